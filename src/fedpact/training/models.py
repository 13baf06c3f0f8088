"""The built-in models."""

import math

from torch import nn


def build_model(kind: str, shape: tuple[int, ...], outputs: int, hidden: int) -> nn.Module:
    inputs = math.prod(shape)
    if kind == "linear":
        layer = nn.Linear(inputs, outputs)
        nn.init.zeros_(layer.weight)  # the loss is convex, so a random start would only add noise
        nn.init.zeros_(layer.bias)
        return nn.Sequential(nn.Flatten(), layer)
    return nn.Sequential(nn.Flatten(), nn.Linear(inputs, hidden), nn.ReLU(), nn.Linear(hidden, outputs))
