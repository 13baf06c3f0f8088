"""What the publisher measures in noised updates: evidence for the flags, and contributions."""
