"""Numerical solvers: arrays in, arrays and a status out."""
