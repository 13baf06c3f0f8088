"""Federated gradient descent on a PyTorch model."""
