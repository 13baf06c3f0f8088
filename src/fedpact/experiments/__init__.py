"""Many plans or runs: `compare`, `stress` and `sweep`."""
