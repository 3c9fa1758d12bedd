"""The verbs that start from correlations: ``complete`` and ``nearest``."""
