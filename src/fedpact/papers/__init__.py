"""What only the two papers need: their mechanism, `evolve`, `design` and their figures."""
