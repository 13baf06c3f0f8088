"""The two papers as one mechanism: P2's market says who brings what, and P1's game sets their tiers."""
