"""The documents of `evolve`, `design` and `reproduce`."""
