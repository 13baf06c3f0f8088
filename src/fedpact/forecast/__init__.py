"""Measure how accuracy depends on data and noise. Only what is measured for gradient descent imports PyTorch."""
