"""Modules, their gradients and their scores. Importing this package does not import PyTorch."""
