"""A fast path for stacks of linear layers, which trains many owners in one pass.

Here a is a layer's input, and its error δ is the gradient of an example's loss at the layer's output.
"""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor

from fedpact.models.learner import Batch, Learner
from fedpact.models.stacks import finite_part, linear_squared_norms, weights_and_biases
from fedpact.privacy.clipping import clip_factors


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
        layers = weights_and_biases(self.named(parameters))
        inputs, outputs = _forward_pass(layers, batch.features.flatten(2))
        errors = _backward_pass(layers, inputs, self.loss_gradient(outputs, batch.labels))

        example_weights = batch.weights
        if clip is not None:
            squares = [
                linear_squared_norms(layer_input, error) for layer_input, error in zip(inputs, errors, strict=True)
            ]
            factors = clip_factors(torch.stack(squares).sum(dim=0).sqrt_(), clip)
            example_weights = example_weights * factors
            if not factors.all():
                inputs = [finite_part(layer_input) for layer_input in inputs]
                errors = [finite_part(error) for error in errors]

        sums = layers if into is parameters else weights_and_biases(self.named(into))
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
