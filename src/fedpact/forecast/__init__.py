"""Measure how accuracy depends on data and noise. Only running pilots imports PyTorch."""
