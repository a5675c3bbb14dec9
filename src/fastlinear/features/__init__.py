"""Columns into sparse rows, and coefficients back to names."""
