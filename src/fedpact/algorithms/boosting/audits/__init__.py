"""What the publisher measures in noised sums: evidence for the flags, and contributions."""
