"""``decompose``: a matrix as low rank plus sparse."""
