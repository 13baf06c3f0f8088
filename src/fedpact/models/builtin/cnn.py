"""P2's convolutional network."""

from torch import nn

from fedpact.errors import InputError
from fedpact.models.builtin import Builtin, mlp


def build(shape: tuple[int, ...], outputs: int, sizes: Builtin) -> nn.Module:
    """Two 5×5 convolutions with pooling, and then the perceptron."""
    if len(shape) not in (2, 3) or min(shape[-2:]) < 4:
        raise InputError(f'training.model = "cnn" takes images as (channels, height, width), not {shape}. Use "mlp".')
    layers: list[nn.Module] = []
    if len(shape) == 2:
        layers.append(nn.Unflatten(1, (1, shape[0])))
        shape = (1, *shape)
    for width in sizes.channels:
        layers += [nn.Conv2d(shape[0], width, 5, padding=2), nn.MaxPool2d(2), nn.ReLU()]
        shape = (width, shape[1] // 2, shape[2] // 2)
    return nn.Sequential(*layers, *mlp.build(shape, outputs, sizes))
