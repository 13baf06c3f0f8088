"""Summaries, regressions and survival curves, with intervals, from noised or exact sums."""
