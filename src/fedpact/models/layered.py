"""Fast paths for plain stacks of layers.

An example's gradient for a linear layer is an outer product, so its norm is a product of two norms, and it
is never held in memory.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedpact.models.learner import Batch, Learner, output_gradient
from fedpact.privacy.clipping import clip_factors

_EXAMPLES_AT_ONCE = 64  # keeps a convolution's patches in the cache


def layers_of(module: nn.Module) -> list[nn.Module]:
    if type(module) is nn.Sequential:
        return [layer for child in module for layer in layers_of(child)]
    return [module]


def _outer_squares(inputs: Tensor, errors: Tensor) -> Tensor:
    """The squared norm of each example's gradient for a linear layer's weight and bias."""
    return (torch.linalg.vector_norm(inputs, dim=-1).square_() + 1) * torch.linalg.vector_norm(errors, dim=-1).square_()


def _linear(inputs: Tensor, weight: Tensor, bias: Tensor) -> Tensor:
    if weight.shape[1] <= 16 < inputs.shape[1] and weight.shape[2] > 128:  # a narrow product is faster transposed
        return torch.baddbmm(bias[..., None], weight, inputs.mT).mT.contiguous()
    return torch.baddbmm(bias[:, None], inputs, weight.mT)


class DenseLearner(Learner):
    """Linear layers with ReLU between them, for many owners in one batched pass."""

    owners_at_once = 4096

    def training(self, seed: int) -> AbstractContextManager[None]:  # type: ignore[override]
        return nullcontext()

    def add_gradients(self, into: Tensor, parameters: Tensor, batch: Batch, clip: float | None) -> None:
        pieces = list(self.named(parameters).values())
        inputs, outputs = list[Tensor](), batch.features.flatten(2)
        for weight, bias in zip(pieces[::2], pieces[1::2], strict=True):
            inputs.append(outputs.relu_() if inputs else outputs)
            outputs = _linear(inputs[-1], weight, bias)
        errors = [output_gradient(outputs, batch.labels)]
        for weight, hidden in zip(pieces[:1:-1][1::2], inputs[:0:-1], strict=True):
            errors.insert(0, torch.bmm(errors[0], weight).mul_(hidden.sign()))
        weights = batch.weights
        if clip is not None:
            factors = clip_factors(torch.stack(list(map(_outer_squares, inputs, errors))).sum(dim=0).sqrt_(), clip)
            weights = weights * factors
            if not factors.all():  # zero times NaN is NaN, and would show that the example was in the batch
                inputs, errors = ([part.nan_to_num(0, 0, 0) for part in parts] for parts in (inputs, errors))
        targets = pieces if into is parameters else list(self.named(into).values())
        for weight, bias, x, error in zip(targets[::2], targets[1::2], inputs, errors, strict=True):
            error *= weights[..., None]
            weight.baddbmm_(error.mT, x)
            bias += error.sum(dim=1)


class ConvolutionLearner(Learner):
    """Convolutions and then linear layers. One backward pass gives both the norms and the gradient."""

    def forward(self, named: dict[str, Tensor], features: Tensor) -> Tensor:
        return self._trace(named, features)[-1][2]

    def _trace(
        self, named: dict[str, Tensor], x: Tensor, track: bool = False
    ) -> list[tuple[nn.Module, Tensor, Tensor]]:
        """Each layer that has parameters, with its input and its output."""
        values, steps = iter(named.values()), list[tuple[nn.Module, Tensor, Tensor]]()
        for layer in layers_of(self.module):
            before = x
            if isinstance(layer, nn.Conv2d):
                # With the channels last, convolving and pooling are several times faster on a CPU.
                weight = next(values).to(memory_format=torch.channels_last)
                x = functional.conv2d(
                    x.to(memory_format=torch.channels_last), weight, next(values), layer.stride, layer.padding
                )
            elif isinstance(layer, nn.Linear):
                x = functional.linear(x, next(values), next(values))
            else:
                x = x.relu() if isinstance(layer, nn.ReLU) else layer(x)
                continue
            steps.append((layer, before.detach(), x.requires_grad_() if track else x))
        return steps

    def _add(
        self, into: Tensor, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor, *, clip: float | None
    ) -> None:
        if clip is None:
            super()._add(into, at, features, labels, weights, clip=None)
            return
        named, targets = self.named(at.clone()), list(self.named(into).values())
        for x, y, w in zip(*(part.split(_EXAMPLES_AT_ONCE) for part in (features, labels, weights)), strict=True):
            layers, inputs, outputs = zip(*self._trace(named, x, track=True), strict=True)
            errors = torch.autograd.grad(outputs[-1], outputs, output_gradient(outputs[-1].detach(), y))
            pairs = [
                _convolution_gradients(layer, seen, error) if isinstance(layer, nn.Conv2d) else (seen, error)
                for layer, seen, error in zip(layers, inputs, errors, strict=True)
            ]
            squares = [
                _outer_squares(a, b) if a.ndim == 2 else a.flatten(1).square().sum(dim=1) + b.square().sum(dim=1)
                for a, b in pairs
            ]
            factors = clip_factors(torch.stack(squares).sum(dim=0).sqrt_(), clip)
            w = w * factors
            for weight, bias, pair in zip(targets[::2], targets[1::2], pairs, strict=True):
                a, b = pair if factors.all() else (part.nan_to_num(0, 0, 0) for part in pair)
                if a.ndim == 2:
                    weight.addmm_((b * w[:, None]).T, a)
                else:
                    weight += torch.tensordot(w, a, 1).permute(0, 3, 1, 2)
                bias.addmv_(b.T, w)


def _convolution_gradients(layer: nn.Conv2d, inputs: Tensor, errors: Tensor) -> tuple[Tensor, Tensor]:
    """Each example's gradients: the weight's as (examples, out, height, width, in), and the bias's."""
    (tall, wide), (rows, columns) = layer.kernel_size, map(int, layer.padding)
    padded = functional.pad(inputs.permute(0, 2, 3, 1), (0, 0, columns, columns, rows, rows))
    patches = padded.unfold(1, tall, layer.stride[0]).unfold(2, wide, layer.stride[1]).permute(0, 1, 2, 4, 5, 3)
    errors = errors.permute(0, 2, 3, 1).flatten(1, 2)
    gradients = torch.bmm(errors.mT, patches.reshape(len(inputs), errors.shape[1], -1))
    return gradients.unflatten(2, (tall, wide, -1)), errors.sum(dim=1)
