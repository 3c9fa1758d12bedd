"""The guarantees."""
