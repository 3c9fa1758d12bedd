"""The lasso family of Chapter 3."""
