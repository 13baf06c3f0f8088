"""One parameter's gradient for each example, in whichever form is cheapest to measure and to add up.

A linear layer's is Σ_t δ_t·a_tᵀ over an example's positions t, where a is its input and δ the gradient at its output.
Its squared norm is Σ_ts (a_t·a_s)(δ_t·δ_s), which needs no such matrix. A convolution is that over patches.
"""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

_CANCELLATION = 1e-6  # of (Σ_t ‖a_t‖·‖δ_t‖)², which rounding can hide from a norm whose terms cancel


class ExampleGradients(ABC):
    """One parameter's gradient for each example. Tensors have the examples on their first axis."""

    @abstractmethod
    def squared_norms(self) -> Tensor:
        """Each example's squared norm, never less than the true one."""

    @abstractmethod
    def add_to(self, total: Tensor, weights: Tensor) -> None:
        """Add their weighted sum to `total`, which has the parameter's shape."""

    @abstractmethod
    def dense(self, shape: torch.Size) -> Tensor:
        """The gradients in full, as (examples, *shape)."""

    def drop_non_finite(self) -> None:
        """Put zero for NaN and infinity. Their weight is zero, but zero times NaN would show the example."""
        for name, value in vars(self).items():
            if isinstance(value, Tensor) and value.is_floating_point():
                setattr(self, name, value.nan_to_num(0, 0, 0))


@dataclass
class WholeGradients(ExampleGradients):
    """The gradients themselves."""

    values: Tensor

    def squared_norms(self) -> Tensor:
        return _row_squares(self._rows())

    def _rows(self) -> Tensor:
        return self.values.reshape(len(self.values), -1)

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        total.view(-1).addmv_(self._rows().T, weights)

    def dense(self, shape: torch.Size) -> Tensor:
        return self.values.reshape(-1, *shape)


@dataclass
class OuterProducts(ExampleGradients):
    """`inputs` are (examples, positions, in), and `errors` are (examples, positions, out)."""

    inputs: Tensor
    errors: Tensor

    def squared_norms(self) -> Tensor:
        return _norms_of_products(self.inputs @ self.inputs.mT, self.errors)

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        weighted = (self.errors * weights[:, None, None]).flatten(0, 1)
        total.view(len(total), -1).addmm_(weighted.T, self.inputs.flatten(0, 1))

    def dense(self, shape: torch.Size) -> Tensor:
        return (self.errors.mT @ self.inputs).reshape(-1, *shape)


@dataclass
class KernelGradients(ExampleGradients):
    """A convolution's, as (examples, out, height, width, in), which is the order in which patches are quick to copy."""

    factors: ExampleGradients

    def squared_norms(self) -> Tensor:
        return self.factors.squared_norms()

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        channels_last = total.new_zeros(total.movedim(1, -1).shape)
        self.factors.add_to(channels_last, weights)
        total += channels_last.movedim(-1, 1)

    def dense(self, shape: torch.Size) -> Tensor:
        return self.factors.dense(torch.Size([shape[0], *shape[2:], shape[1]])).movedim(-1, 2)

    def drop_non_finite(self) -> None:
        self.factors.drop_non_finite()


@dataclass
class LookedUpRows(ExampleGradients):
    """An embedding's. `tokens` are (examples, positions), and `errors` are (examples, positions, width)."""

    tokens: Tensor
    errors: Tensor

    def squared_norms(self) -> Tensor:
        return _norms_of_products((self.tokens[:, :, None] == self.tokens[:, None]).to(self.errors), self.errors)

    def add_to(self, total: Tensor, weights: Tensor) -> None:
        total.index_add_(0, self.tokens.flatten(), (self.errors * weights[:, None, None]).flatten(0, 1))

    def dense(self, shape: torch.Size) -> Tensor:
        rows = self.tokens[..., None].expand_as(self.errors)
        return self.errors.new_zeros(len(rows), *shape).scatter_add_(1, rows, self.errors)


def _row_squares(rows: Tensor) -> Tensor:
    return torch.linalg.vector_norm(rows, dim=1).square_()


def _norms_of_products(input_products: Tensor, errors: Tensor) -> Tensor:
    error_products = errors @ errors.mT
    # The squares of tiny errors underflow, while huge inputs can still make their gradient long.
    underflow = errors.shape[-1] * errors.shape[1] * torch.finfo(errors.dtype).tiny
    error_products.diagonal(dim1=1, dim2=2).add_(underflow)
    products = error_products.mul_(input_products)
    longest = products.diagonal(dim1=1, dim2=2).sqrt().sum(dim=1)
    return products.sum(dim=(1, 2)).clamp_(min=0) + _CANCELLATION * longest.square_()


def of_linear(inputs: Tensor, errors: Tensor) -> ExampleGradients:
    """A linear layer's gradients from (examples, positions, in) and (examples, positions, out), in the smaller form."""
    (_, positions, width), outputs = inputs.shape, errors.shape[2]
    if width * outputs < positions * (width + outputs) * 2 and positions > 1:
        return WholeGradients(errors.mT @ inputs)
    return OuterProducts(inputs, errors)


def of_convolution(
    inputs: Tensor, errors: Tensor, kernel: torch.Size, settings: Any, examples: int
) -> ExampleGradients:
    """`inputs` and `errors` have the channels on axis 1. `settings` are the stride, the padding and the dilation."""
    strides, paddings, dilations = settings
    patches = inputs.movedim(1, -1)
    if any(paddings):
        patches = functional.pad(
            patches, [0, 0, *(side for padding in reversed(paddings) for side in (padding, padding))]
        )
    for axis, (size, stride, dilation) in enumerate(zip(kernel, strides, dilations, strict=True), 1):
        patches = patches.unfold(axis, dilation * (size - 1) + 1, stride)[..., ::dilation]
    width = math.prod(kernel) * inputs.shape[1]
    patches = patches.movedim(1 + len(kernel), -1).reshape(examples, -1, width)
    return KernelGradients(of_linear(patches, errors.movedim(1, -1).reshape(examples, -1, errors.shape[1])))


def joined(uses: list[ExampleGradients], shape: torch.Size) -> ExampleGradients:
    """The gradients of a parameter that a pass used several times. Their norm is that of the sum."""
    if len(uses) == 1:
        return uses[0]
    products = [use for use in uses if isinstance(use, OuterProducts)]
    if len(products) == len(uses):
        return of_linear(torch.cat([use.inputs for use in products], 1), torch.cat([use.errors for use in products], 1))
    return WholeGradients(sum((use.dense(shape) for use in uses[1:]), uses[0].dense(shape)))
