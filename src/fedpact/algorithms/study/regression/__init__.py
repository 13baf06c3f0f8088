"""Regressions by Newton's method on noised sums, with intervals that cover the sampling and the noise."""
