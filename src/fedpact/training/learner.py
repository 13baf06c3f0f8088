"""A model as a function of one flat vector of parameters, for many owners at once."""

from dataclasses import dataclass

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Batch:
    """One step's examples, as (owners, examples, ...). Padding has a weight of zero."""

    features: Tensor
    labels: Tensor
    weights: Tensor


def output_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    """Each example's gradient of its cross-entropy with respect to the model's outputs."""
    gradient = outputs.softmax(dim=-1)
    return gradient.scatter_add_(-1, labels[..., None], gradient.new_full((*labels.shape, 1), -1.0))


def clip_factors(norms: Tensor, bound: float) -> Tensor:
    """What brings each norm within `bound`. A norm that is not finite gives zero, and a zero norm one."""
    return (bound / norms).clamp_(max=1).nan_to_num_(nan=0.0)


class Learner:
    """Linear layers with ReLU between them, for many owners in one batched pass.

    An example's gradient for a linear layer is an outer product, so its norm is a product of two norms,
    and no per-example gradient is ever held in memory.
    """

    def __init__(self, module: nn.Module) -> None:
        self.module = module
        self.shapes = {name: p.shape for name, p in module.named_parameters() if p.requires_grad}
        self.sizes = [shape.numel() for shape in self.shapes.values()]
        self.size = sum(self.sizes)

    def initial(self) -> Tensor:
        return torch.cat([self.module.get_parameter(name).detach().reshape(-1) for name in self.shapes])

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of `flat` in the shapes of the model's parameters. Leading axes are kept."""
        pieces = zip(self.shapes.items(), flat.split(self.sizes, dim=-1), strict=True)
        return {name: piece.view((*flat.shape[:-1], *shape)) for (name, shape), piece in pieces}

    @torch.no_grad()
    def outputs(self, parameters: Tensor, features: Tensor) -> Tensor:
        self.module.eval()
        named = self.named(parameters)
        return torch.cat([torch.func.functional_call(self.module, named, part) for part in features.split(512)])

    def add_gradients(self, into: Tensor, parameters: Tensor, batch: Batch, clip: float | None) -> None:
        """into[o] += Σ_b weights[o, b]·gradient of example b at parameters[o], each clipped to `clip`."""
        pieces = list(self.named(parameters).values())
        inputs, outputs = list[Tensor](), batch.features.flatten(2)
        for weight, bias in zip(pieces[::2], pieces[1::2], strict=True):
            inputs.append(outputs.relu_() if inputs else outputs)
            outputs = torch.baddbmm(bias[:, None], inputs[-1], weight.mT)
        errors = [output_gradient(outputs, batch.labels)]
        for weight, hidden in zip(pieces[:1:-1][1::2], inputs[:0:-1], strict=True):
            errors.insert(0, torch.bmm(errors[0], weight).mul_(hidden.sign()))
        weights = batch.weights
        if clip is not None:
            squares = sum(
                (torch.linalg.vector_norm(x, dim=-1).square_() + 1) * error.square().sum(-1)
                for x, error in zip(inputs, errors, strict=True)
            )
            weights = weights * clip_factors(torch.as_tensor(squares).sqrt(), clip)
        targets = list(self.named(into).values())
        for weight, bias, x, error in zip(targets[::2], targets[1::2], inputs, errors, strict=True):
            error *= weights[..., None]
            weight.baddbmm_(error.mT, x)
            bias += error.sum(dim=1)
