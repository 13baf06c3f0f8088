"""Many plans or runs at once: cheats, grids, mechanisms and the papers."""
