"""Tables of observations with gaps: `estimate` and `pairwise`."""
