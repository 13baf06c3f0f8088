"""Data, models, local steps and aggregation. Importing this package does not import PyTorch."""
