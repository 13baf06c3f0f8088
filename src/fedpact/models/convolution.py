"""A fast path for plain convolutional networks, such as the built-in one.

It keeps the channels last, which the general path cannot do to a user's code, and needs no `torch.vmap`.
`benchmarks/networks.py convolution` measures what that gains.
"""

from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedpact.models.learner import Learner
from fedpact.models.stacks import finite_part, layers_of, linear_squared_norms, weights_and_biases
from fedpact.privacy.clipping import clip_factors

_EXAMPLES_AT_ONCE = 64  # keeps a convolution's patches in the cache


class _LayerPass(NamedTuple):
    """A layer that has parameters, with its input and its output in one forward pass."""

    layer: nn.Module
    inputs: Tensor
    outputs: Tensor


class _LinearGradients(NamedTuple):
    """A linear layer's per-example gradients as their two factors: δ·aᵀ for the weight, and δ for the bias."""

    inputs: Tensor
    errors: Tensor

    def finite(self) -> "_LinearGradients":
        return _LinearGradients(finite_part(self.inputs), finite_part(self.errors))

    def squared_norms(self) -> Tensor:
        return linear_squared_norms(self.inputs, self.errors)

    def add_to(self, weight_sum: Tensor, bias_sum: Tensor, example_weights: Tensor) -> None:
        weight_sum.addmm_((self.errors * example_weights[:, None]).T, self.inputs)
        bias_sum.addmv_(self.errors.T, example_weights)


class _ConvolutionGradients(NamedTuple):
    """A convolution's per-example gradients: (examples, out, height, width, in) and (examples, out)."""

    weight: Tensor
    bias: Tensor

    def finite(self) -> "_ConvolutionGradients":
        return _ConvolutionGradients(finite_part(self.weight), finite_part(self.bias))

    def squared_norms(self) -> Tensor:
        return self.weight.flatten(1).square().sum(dim=1) + self.bias.square().sum(dim=1)

    def add_to(self, weight_sum: Tensor, bias_sum: Tensor, example_weights: Tensor) -> None:
        channels_last = torch.tensordot(example_weights, self.weight, 1)
        weight_sum += channels_last.permute(0, 3, 1, 2)
        bias_sum.addmv_(self.bias.T, example_weights)


class ConvolutionLearner(Learner):
    """Convolutions and then linear layers. One backward pass gives both the norms and the gradient."""

    def forward(self, named: dict[str, Tensor], features: Tensor) -> Tensor:
        """The model's outputs, with `named` in place of its own parameters."""
        return self._trace(named, features)[-1].outputs

    def _trace(self, named: dict[str, Tensor], x: Tensor, track: bool = False) -> list[_LayerPass]:
        """The forward pass. With `track`, autograd can differentiate with respect to each layer's output."""
        parameters = iter(weights_and_biases(named))
        passes = []
        for layer in layers_of(self.module):
            inputs = x
            if isinstance(layer, nn.Conv2d):
                weight, bias = next(parameters)
                # With the channels last, convolving and pooling are several times faster on a CPU.
                weight = weight.to(memory_format=torch.channels_last)
                x = x.to(memory_format=torch.channels_last)
                x = functional.conv2d(x, weight, bias, layer.stride, layer.padding)
            elif isinstance(layer, nn.Linear):
                weight, bias = next(parameters)
                x = functional.linear(x, weight, bias)
            else:
                x = x.relu() if isinstance(layer, nn.ReLU) else layer(x)
                continue
            passes.append(_LayerPass(layer, inputs.detach(), x.requires_grad_() if track else x))
        return passes

    def _add(
        self, into: Tensor, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor, *, clip: float | None
    ) -> None:
        if clip is None:
            super()._add(into, at, features, labels, weights, clip=None)
            return
        named = self.named(at.clone())  # `into` may be `at`, and every chunk must see the same parameters
        sums = weights_and_biases(self.named(into))
        for start in range(0, len(features), _EXAMPLES_AT_ONCE):
            chunk = slice(start, start + _EXAMPLES_AT_ONCE)
            gradients = self._layer_gradients(named, features[chunk], labels[chunk])
            squares = [gradient.squared_norms() for gradient in gradients]
            factors = clip_factors(torch.stack(squares).sum(dim=0).sqrt_(), clip)
            example_weights = weights[chunk] * factors
            if not factors.all():
                gradients = [gradient.finite() for gradient in gradients]
            for (weight_sum, bias_sum), gradient in zip(sums, gradients, strict=True):
                gradient.add_to(weight_sum, bias_sum, example_weights)

    def _layer_gradients(
        self, named: dict[str, Tensor], features: Tensor, labels: Tensor
    ) -> list[_LinearGradients | _ConvolutionGradients]:
        """The per-example gradients of each layer that has parameters."""
        layers, inputs, outputs = zip(*self._trace(named, features, track=True), strict=True)
        last_error = self.loss_gradient(outputs[-1].detach(), labels)
        errors = torch.autograd.grad(outputs[-1], outputs, last_error)
        return [
            _convolution_gradients(layer, layer_input, error)
            if isinstance(layer, nn.Conv2d)
            else _LinearGradients(layer_input, error)
            for layer, layer_input, error in zip(layers, inputs, errors, strict=True)
        ]


def _convolution_gradients(layer: nn.Conv2d, inputs: Tensor, errors: Tensor) -> _ConvolutionGradients:
    """An example's gradient is the sum, over output positions, of the error there times the input patch there."""
    height, width = layer.kernel_size
    pad_rows, pad_columns = map(int, layer.padding)
    channels_last = inputs.permute(0, 2, 3, 1)
    padded = functional.pad(channels_last, (0, 0, pad_columns, pad_columns, pad_rows, pad_rows))
    windows = padded.unfold(1, height, layer.stride[0]).unfold(2, width, layer.stride[1])
    patches = windows.permute(0, 1, 2, 4, 5, 3)  # (examples, rows, columns, height, width, in)
    errors = errors.permute(0, 2, 3, 1).flatten(1, 2)  # (examples, positions, out)
    gradients = torch.bmm(errors.mT, patches.reshape(len(inputs), errors.shape[1], -1))
    return _ConvolutionGradients(gradients.unflatten(2, (height, width, -1)), errors.sum(dim=1))
