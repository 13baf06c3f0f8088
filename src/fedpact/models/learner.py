"""Any model as a function of one flat vector. This is the general path, and `layered` has the fast ones."""

import copy
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedpact.privacy.clipping import clip_rows

_GRADIENT_VALUES = 8_000_000  # per-example gradient entries in memory at once


@dataclass(frozen=True)
class Batch:
    """One step's examples, as (owners, examples, ...). Padding comes last, and has a weight of zero."""

    features: Tensor
    labels: Tensor
    weights: Tensor


def losses(outputs: Tensor, labels: Tensor) -> Tensor:
    """Each example's cross-entropy, or half its squared error if the labels are floats."""
    if labels.is_floating_point():
        return (outputs[:, 0] - labels).square() / 2
    return functional.cross_entropy(outputs, labels, reduction="none")


def output_gradient(outputs: Tensor, labels: Tensor) -> Tensor:
    """The gradient of `losses` with respect to the outputs."""
    if labels.is_floating_point():
        return outputs - labels[..., None]
    gradient = outputs.sub(outputs.amax(dim=-1, keepdim=True)).exp_()  # softmax is slow on rows this short
    gradient /= gradient.sum(dim=-1, keepdim=True)
    return gradient.scatter_add_(-1, labels[..., None], gradient.new_full((*labels.shape, 1), -1.0))


class Learner:
    """The vector holds each trainable parameter once, and then `statistics`: buffers that training changes.

    If `forgetful`, each pass goes through a new copy of the module, so that it cannot keep anything of a record.
    """

    owners_at_once = 1

    def __init__(
        self, module: nn.Module, outputs: int, statistics: Sequence[str] = (), forgetful: bool = False
    ) -> None:
        self.module, self.width, self.vectorised = module, outputs, True
        self._pristine = copy.deepcopy(module) if forgetful else None
        trainable = {name: value for name, value in module.named_parameters() if value.requires_grad}
        self._first = {name: value.detach().clone() for name, value in trainable.items()}
        self._first |= {name: module.get_buffer(name).clone() for name in statistics}
        self._statistics = tuple(statistics)
        self.sizes = [value.numel() for value in self._first.values()]
        self.size, self.trainable = sum(self.sizes), sum(self.sizes[: len(trainable)])
        # The rest is kept as it was built, so that nothing a forward pass leaves behind reaches the saved model.
        names = {id(value): name for name, value in trainable.items()} | {
            id(module.get_buffer(n)): n for n in statistics
        }
        self._state: dict[str, str | Tensor] = {
            key: names.get(id(value)) or value.detach().clone()
            for key, value in module.state_dict(keep_vars=True).items()
        }

    def initial(self) -> Tensor:
        """The model as it was built."""
        return torch.cat([value.reshape(-1) for value in self._first.values()])

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of `flat` in the shapes of the model's parameters. Leading axes are kept."""
        pieces = zip(self._first.items(), flat.split_with_sizes(self.sizes, dim=-1), strict=True)
        return {name: piece.view((*flat.shape[:-1], *first.shape)) for (name, first), piece in pieces}

    def state_dict(self, flat: Tensor) -> dict[str, Tensor]:
        """The module's whole state at `flat`, on the CPU, ready to save."""
        named = self.named(flat)
        values = {key: named[value] if isinstance(value, str) else value for key, value in self._state.items()}
        return {key: value.cpu().clone(memory_format=torch.contiguous_format) for key, value in values.items()}

    def _forget(self) -> None:
        if self._pristine is not None:
            shared = {id(value): value for value in self._pristine.parameters() if value.requires_grad}
            self.module = copy.deepcopy(self._pristine, shared).train(self.module.training)

    def forward(self, named: dict[str, Tensor], features: Tensor) -> Tensor:
        """A row of logits, or one number, for each example."""
        outputs = torch.func.functional_call(self.module, named, (features,)).reshape(len(features), -1)
        return functional.pad(outputs, (1, 0)) if outputs.shape[1] < self.width else outputs  # one logit, two classes

    @torch.no_grad()
    def outputs(self, parameters: Tensor, features: Tensor) -> Tensor:
        """`forward` in evaluation mode, in batches and without gradients."""
        self._forget()
        self.module.eval()
        named = self.named(parameters.clone())
        return torch.cat([self.forward(named, part) for part in features.split(500)])

    def outputs_apart(self, parameters: Tensor, features: Tensor) -> Tensor:
        """`outputs` for private rows. Each passes through the model alone, and one on which it fails gives zeros."""

        def alone(row: Tensor) -> Tensor:
            try:
                return self.outputs(parameters, row)
            except Exception:
                return parameters.new_zeros(1, self.width)

        return torch.cat([alone(row) for row in features.split(1)])

    @contextmanager
    def training(self, seed: int) -> Iterator[None]:
        """Dropout draws from PyTorch's global generator, so that is seeded here and then put back."""
        device = next(iter(self._first.values())).device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            (torch.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(seed)
            self.module.train()
            yield

    def add_gradients(self, into: Tensor, parameters: Tensor, batch: Batch, clip: float | None) -> None:
        """into[o] += Σ_b weights[o, b]·gradient of example b at parameters[o], each clipped to `clip`."""
        for owner, count in enumerate(batch.weights.count_nonzero(dim=1).tolist()):
            if count:
                own = (part[owner, :count] for part in (batch.features, batch.labels, batch.weights))
                self._add(into[owner], parameters[owner], *own, clip=clip)

    def _add(
        self, into: Tensor, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor, *, clip: float | None
    ) -> None:
        if clip is None:
            into += self._unless_a_record_fails(partial(self._gradient, at), at, features, labels, weights)
            return
        at, size = at.clone(), max(1, _GRADIENT_VALUES // self.size)

        def clipped_sum(x: Tensor, y: Tensor, w: Tensor) -> Tensor:
            return clip_rows(self.example_gradients(at, x, y), clip).T @ w

        for chunk in zip(features.split(size), labels.split(size), weights.split(size), strict=True):
            into += self._unless_a_record_fails(clipped_sum, at, *chunk)

    def _unless_a_record_fails(self, gradient_sum: Callable[..., Tensor], at: Tensor, *batch: Tensor) -> Tensor:
        """Under privacy, an example on which the model raises has a zero gradient. A failure would show it."""
        try:
            return gradient_sum(*batch)
        except Exception:
            if self._pristine is None:
                raise
        if len(batch[0]) == 1:
            return torch.zeros_like(at)
        first, second = zip(*(part.tensor_split(2) for part in batch), strict=True)
        return self._unless_a_record_fails(gradient_sum, at, *first) + self._unless_a_record_fails(
            gradient_sum, at, *second
        )

    def _gradient(self, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of gradients, followed by the change in the statistics."""
        self._forget()
        before = self.named(at)
        named = {name: value.clone().requires_grad_(name not in self._statistics) for name, value in before.items()}
        loss = losses(self.forward(named, features), labels) @ weights
        pieces = torch.autograd.grad(loss, [v for v in named.values() if v.requires_grad], materialize_grads=True)
        changes = [named[name] - before[name] for name in self._statistics]
        return torch.cat([piece.to_dense().reshape(-1) for piece in (*pieces, *changes)])

    def example_gradients(self, at: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """(examples, parameters). Each example passes through the model alone, so none can affect another."""
        if not self.vectorised:
            pairs = zip(features.split(1), labels.split(1), strict=True)
            return torch.stack([self._gradient(at, x, y, at.new_ones(1)) for x, y in pairs])

        def loss(named: dict[str, Tensor], x: Tensor, y: Tensor) -> Tensor:
            return losses(self.forward(named, x[None]), y[None])[0]

        self._forget()
        each = torch.vmap(torch.func.grad(loss), (None, 0, 0), randomness="different")
        pieces = each(self.named(at.clone()), features, labels).values()
        return torch.cat([piece.reshape(len(features), -1) for piece in pieces], dim=1)
