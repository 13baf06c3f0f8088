"""Join the market and the privacy game into one plan."""
