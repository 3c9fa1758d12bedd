"""Thin scikit-learn estimators over the verbs."""
