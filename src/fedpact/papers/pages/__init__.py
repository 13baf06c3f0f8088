"""The documents of `evolve` and `design`."""
