"""What the fast paths for plain stacks of layers share.

An example's gradient for a linear layer is an outer product, so its norm is a product of two norms, and it is never
held in memory. Here a is a layer's input, and its error δ is the gradient of an example's loss at the layer's output.
"""

import torch
from torch import Tensor, nn


def layers_of(module: nn.Module) -> list[nn.Module]:
    """The layers in the order in which they run, with nested `nn.Sequential`s flattened."""
    if type(module) is nn.Sequential:
        return [layer for child in module for layer in layers_of(child)]
    return [module]


def weights_and_biases(named: dict[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's (weight, bias), from the first layer to the last."""
    values = list(named.values())
    return list(zip(values[::2], values[1::2], strict=True))


def linear_squared_norms(inputs: Tensor, errors: Tensor) -> Tensor:
    """The squared norm of each example's gradient for a linear layer's weight and bias: (‖a‖² + 1)·‖δ‖²."""
    input_squares = torch.linalg.vector_norm(inputs, dim=-1).square_()
    error_squares = torch.linalg.vector_norm(errors, dim=-1).square_()
    # The squares of tiny errors underflow, while huge inputs can still make their gradient long.
    underflow = errors.shape[-1] * torch.finfo(errors.dtype).tiny
    return (input_squares + 1) * (error_squares + underflow)


def finite_part(values: Tensor) -> Tensor:
    """Zero in place of NaN and infinity.

    An example whose gradient is not finite has a clip factor of zero. But zero times NaN is NaN, and would show that
    the example was in the batch.
    """
    return values.nan_to_num(0, 0, 0)
