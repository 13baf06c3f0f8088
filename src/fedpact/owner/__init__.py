"""What stays on an owner's machine: its settings and its privacy account. Neither needs Flower or PyTorch."""
