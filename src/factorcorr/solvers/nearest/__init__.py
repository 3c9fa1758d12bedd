"""The nearest correlation matrix under weights, bounds and an eigenvalue floor."""
