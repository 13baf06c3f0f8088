"""Tables and arrays as examples: read, split and encoded. Nothing here imports PyTorch."""
