"""Logistic or linear regression."""

import math

from torch import nn

from fedpact.models.builtin import Builtin


def build(shape: tuple[int, ...], outputs: int, sizes: Builtin) -> nn.Module:
    """One linear layer. Its loss is convex, so it starts at zero: a random start would only add noise."""
    layer = nn.Linear(math.prod(shape), outputs)
    nn.init.zeros_(layer.weight)
    nn.init.zeros_(layer.bias)
    return nn.Sequential(nn.Flatten(), layer)
