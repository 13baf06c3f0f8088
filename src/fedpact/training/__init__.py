"""Local steps, aggregation and rounds. Importing this package does not import PyTorch."""
