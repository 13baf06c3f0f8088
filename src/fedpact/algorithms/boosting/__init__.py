"""Boosted trees and regressions from noised sums over partitions. Nothing here imports PyTorch."""
