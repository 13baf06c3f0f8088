"""Boosted trees with a linear term, on NumPy arrays."""
