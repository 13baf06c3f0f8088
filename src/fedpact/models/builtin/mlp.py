"""A multilayer perceptron."""

import math

from torch import nn

from fedpact.models.builtin import Builtin


def build(shape: tuple[int, ...], outputs: int, sizes: Builtin) -> nn.Sequential:
    """One hidden layer of `sizes.hidden` ReLUs."""
    return nn.Sequential(
        nn.Flatten(), nn.Linear(math.prod(shape), sizes.hidden), nn.ReLU(), nn.Linear(sizes.hidden, outputs)
    )
