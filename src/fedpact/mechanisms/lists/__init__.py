"""Price lists: each owner gets a price for every line, made without its own bid, and takes the one it likes best."""
