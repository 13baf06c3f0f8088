"""Fast paths for plain stacks of layers.

An example's gradient for a linear layer is an outer product, so its norm is a product of two norms, and it
is never held in memory. Below, a is a layer's input, and its error δ is the gradient of an example's loss with
respect to the layer's output.
"""

from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedpact.models.learner import Batch, Learner, output_gradient
from fedpact.privacy.clipping import clip_factors

_EXAMPLES_AT_ONCE = 64  # keeps a convolution's patches in the cache


def layers_of(module: nn.Module) -> list[nn.Module]:
    """The layers in the order in which they run, with nested `nn.Sequential`s flattened."""
    if type(module) is nn.Sequential:
        return [layer for child in module for layer in layers_of(child)]
    return [module]


def _weights_and_biases(named: dict[str, Tensor]) -> list[tuple[Tensor, Tensor]]:
    """Each layer's (weight, bias), from the first layer to the last."""
    values = list(named.values())
    return list(zip(values[::2], values[1::2], strict=True))


def _squared_norms(inputs: Tensor, errors: Tensor) -> Tensor:
    """The squared norm of each example's gradient for a linear layer's weight and bias: (‖a‖² + 1)·‖δ‖²."""
    input_squares = torch.linalg.vector_norm(inputs, dim=-1).square_()
    error_squares = torch.linalg.vector_norm(errors, dim=-1).square_()
    # The squares of tiny errors underflow, while huge inputs can still make their gradient long.
    underflow = errors.shape[-1] * torch.finfo(errors.dtype).tiny
    return (input_squares + 1) * (error_squares + underflow)


def _finite(values: Tensor) -> Tensor:
    """Zero in place of NaN and infinity.

    An example whose gradient is not finite has a clip factor of zero. But zero times NaN is NaN, and would show that
    the example was in the batch.
    """
    return values.nan_to_num(0, 0, 0)


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.shape[1] <= 16 < inputs.shape[1] and weight.shape[2] > 128:  # a narrow product is faster transposed
        return torch.baddbmm(bias[..., None], weight, inputs.mT).mT.contiguous()
    return torch.baddbmm(bias[:, None], inputs, weight.mT)


class DenseLearner(Learner):
    """Linear layers with ReLU between them, for many owners in one batched pass."""

    owners_at_once = 4096

    def training(self, seed: int) -> AbstractContextManager[None]:  # type: ignore[override]
        """Does nothing, since these layers draw no random numbers and have no training mode."""
        return nullcontext()

    def add_gradients(self, into: Tensor, parameters: Tensor, batch: Batch, clip: float | None) -> None:
        """Add each owner's weighted sum of per-example gradients to its row of `into`, by backpropagation.

        An example's gradient is δ·aᵀ for a layer's weight and δ for its bias. With `clip`, the example's weight is
        multiplied by min(1, clip/norm), where the norm is taken over all layers. `into` may be `parameters`.
        """
        layers = _weights_and_biases(self.named(parameters))
        inputs, outputs = _forward_pass(layers, batch.features.flatten(2))
        errors = _backward_pass(layers, inputs, output_gradient(outputs, batch.labels))

        example_weights = batch.weights
        if clip is not None:
            squares = [_squared_norms(layer_input, error) for layer_input, error in zip(inputs, errors, strict=True)]
            factors = clip_factors(torch.stack(squares).sum(dim=0).sqrt_(), clip)
            example_weights = example_weights * factors
            if not factors.all():
                inputs = [_finite(layer_input) for layer_input in inputs]
                errors = [_finite(error) for error in errors]

        sums = layers if into is parameters else _weights_and_biases(self.named(into))
        for (weight_sum, bias_sum), layer_input, error in zip(sums, inputs, errors, strict=True):
            error *= example_weights[..., None]
            weight_sum.baddbmm_(error.mT, layer_input)
            bias_sum += error.sum(dim=1)


def _forward_pass(layers: list[tuple[Tensor, Tensor]], features: Tensor) -> tuple[list[Tensor], Tensor]:
    """Each layer's input, and the last layer's output. All are (owners, examples, width)."""
    inputs = [features]
    for weight, bias in layers[:-1]:
        inputs.append(_linear(inputs[-1], weight, bias).relu_())
    return inputs, _linear(inputs[-1], *layers[-1])


def _backward_pass(layers: list[tuple[Tensor, Tensor]], inputs: list[Tensor], last_error: Tensor) -> list[Tensor]:
    """Each layer's error δ, from the first layer to the last: δ_(l−1) = (δ_l·W_l) ⊙ [a_l > 0]."""
    errors = [last_error]
    for index in range(len(layers) - 1, 0, -1):
        weight, _ = layers[index]
        relu_slope = inputs[index].sign()  # the input came out of a ReLU, so its sign is 0 or 1
        errors.insert(0, torch.bmm(errors[0], weight).mul_(relu_slope))
    return errors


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
        return _LinearGradients(_finite(self.inputs), _finite(self.errors))

    def squared_norms(self) -> Tensor:
        return _squared_norms(self.inputs, self.errors)

    def add_to(self, weight_sum: Tensor, bias_sum: Tensor, example_weights: Tensor) -> None:
        weight_sum.addmm_((self.errors * example_weights[:, None]).T, self.inputs)
        bias_sum.addmv_(self.errors.T, example_weights)


class _ConvolutionGradients(NamedTuple):
    """A convolution's per-example gradients: (examples, out, height, width, in) and (examples, out)."""

    weight: Tensor
    bias: Tensor

    def finite(self) -> "_ConvolutionGradients":
        return _ConvolutionGradients(_finite(self.weight), _finite(self.bias))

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
        parameters = iter(_weights_and_biases(named))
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
        sums = _weights_and_biases(self.named(into))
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
        last_error = output_gradient(outputs[-1].detach(), labels)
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
