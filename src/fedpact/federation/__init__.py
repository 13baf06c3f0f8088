"""Rounds of noised sums between a publisher and its owners, on NumPy arrays."""
