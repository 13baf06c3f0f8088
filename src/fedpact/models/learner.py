"""Any model as a function of one flat vector. This is the general path, and `dense` and `convolution` are faster."""

import copy
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial

import torch
from torch import Tensor, nn
from torch.nn import functional

from fedpact.models import modules
from fedpact.models.layer_gradients import ExampleGradients
from fedpact.models.losses import LOSSES, Loss, Tweedie
from fedpact.models.per_example import ExamplesDifferError, example_gradients
from fedpact.privacy.clipping import clip_factors, clip_rows
from fedpact.targets import Target

_GRADIENT_VALUES = 8_000_000  # per-example gradient entries in memory at once


@dataclass(frozen=True)
class Batch:
    """One step's examples, as (owners, examples, ...). Padding comes last, and has a weight of zero."""

    features: Tensor
    labels: Tensor
    weights: Tensor


class Learner:
    """The vector holds each trainable parameter once, and then `statistics`: buffers that training changes.

    It trains on the loss of its `target`, on Tweedie's with a `power`, or on the user's `loss`.
    If `forgetful`, each pass goes through a new copy of the module and the loss, so neither keeps a record.

    `vectorised` says whether many examples' gradients come from one pass. `copied` are the parameters that this takes
    whole gradients of, and `examples_at_once` how many it takes at a time.
    """

    owners_at_once = 1

    def __init__(
        self,
        module: nn.Module,
        target: Target,
        statistics: Sequence[str] = (),
        forgetful: bool = False,
        loss: Loss | None = None,
        power: float | None = None,
    ) -> None:
        self.module, self.target, self.width, self.vectorised = module, target, target.width, True
        self._tweedie = Tweedie.of(power, target) if power else None
        self._built_in = self._tweedie or LOSSES[target.loss]
        self._loss, self._padding = loss or self._built_in.each, modules.padding_token(module)
        self._pristine_loss = copy.deepcopy(self._loss) if forgetful else self._loss
        self._is_training = False
        self._pristine = modules.copy_of(module) if forgetful else None
        trainable = {name: value for name, value in module.named_parameters() if value.requires_grad}
        self._first = {name: value.detach().clone() for name, value in trainable.items()}
        self._first |= {name: module.get_buffer(name).clone() for name in statistics}
        self._statistics = tuple(statistics)
        self.copied: Collection[str] = tuple(trainable)
        self.sizes = [value.numel() for value in self._first.values()]
        self.size, self.trainable = sum(self.sizes), sum(self.sizes[: len(trainable)])
        self.examples_at_once = max(1, _GRADIENT_VALUES // self.size)
        # The rest is kept as it was built, so that nothing a forward pass leaves behind reaches the saved model.
        names = {id(value): name for name, value in trainable.items()} | {
            id(module.get_buffer(n)): n for n in statistics
        }
        frozen = modules.frozen_weights(module if self._pristine is None else self._pristine)
        self._state: dict[str, str | Tensor] = {
            key: names.get(id(value)) or (frozen[key] if key in frozen else value.detach().clone())
            for key, value in module.state_dict(keep_vars=True).items()
        }

    def loss_gradient(self, outputs: Tensor, labels: Tensor) -> Tensor:
        """The gradient of the target's loss at the outputs. A fast path never serves a loss of the user's."""
        return self._built_in.gradient(outputs, labels)

    def linked(self, outputs: Tensor) -> Tensor:
        """What the target takes, from what the module gives."""
        return self._tweedie.linked(outputs) if self._tweedie else outputs

    def initial(self) -> Tensor:
        """The model as it was built."""
        return torch.cat([value.reshape(-1) for value in self._first.values()])

    def named(self, flat: Tensor) -> dict[str, Tensor]:
        """Views of `flat` in the shapes of the model's parameters. Leading axes are kept."""
        pieces = zip(self._first.items(), flat.split_with_sizes(self.sizes, dim=-1), strict=True)
        return {name: piece.view((*flat.shape[:-1], *first.shape)) for (name, first), piece in pieces}

    def state_dict(self, flat: Tensor, without: Collection[str] = ()) -> dict[str, Tensor]:
        """The module's state at `flat`, on the CPU, ready to save."""
        named = self.named(flat)
        values = {key: named[value] if isinstance(value, str) else value for key, value in self._state.items()}
        return {
            key: value.cpu().clone(memory_format=torch.contiguous_format)
            for key, value in values.items()
            if key not in without
        }

    def _forget(self) -> None:
        if self._pristine is not None:
            self.module = modules.copy_of(self._pristine, share_trainable=True)
            self._loss = copy.deepcopy(self._pristine_loss)
        if self._is_training:
            modules.in_training_mode(self.module)
        else:
            self.module.eval()

    def forward(self, named: dict[str, Tensor], features: Tensor) -> Tensor:
        """A row of logits, or one number, for each example."""
        # A model may change its input in place, and a record must not decide how often that happens to another.
        outputs = modules.call(self.module, named, features.clone(), self._mask_of(features)).reshape(len(features), -1)
        return functional.pad(outputs, (1, 0)) if outputs.shape[1] < self.width else outputs  # one logit, two classes

    def _mask_of(self, features: Tensor) -> int | None:
        return None if features.is_floating_point() else self._padding

    def _prepare_to_evaluate(self) -> None:
        was_training, self._is_training = self._is_training, False
        self._forget()
        self._is_training = was_training

    @torch.no_grad()
    def outputs(self, parameters: Tensor, features: Tensor) -> Tensor:
        """`forward` in evaluation mode, `linked`, in batches and without gradients."""
        self._prepare_to_evaluate()
        named, found = self.named(parameters.clone()), parameters.new_empty(len(features), self.width)
        for rows, group in modules.by_length(features, self._mask_of(features)):
            size = 500 if self._padding is None else 32
            found[rows] = torch.cat([self.forward(named, part) for part in group.split(size)])
        return self.linked(found)

    @torch.no_grad()
    def outputs_apart(self, parameters: Tensor, features: Tensor) -> Tensor:
        """`outputs` for private rows. The model sees one at a time, and one on which it fails gives zeros."""

        def alone(row: Tensor) -> Tensor:
            try:
                return self.outputs(parameters, row)
            except Exception:
                return parameters.new_zeros(1, self.width)

        def apart(rows: Tensor) -> Tensor:
            if self.vectorised and self._padding is None:
                with suppress(Exception):
                    self._prepare_to_evaluate()
                    one = partial(Learner.forward, self, self.named(parameters.clone()))
                    found = torch.vmap(one, randomness="different")(rows[:, None])
                    return self.linked(found.reshape(len(rows), self.width).to(parameters))
            return torch.cat([alone(row) for row in rows.split(1)])

        return torch.cat([apart(rows) for rows in features.split(500)])

    @contextmanager
    def training(self, seed: int) -> Iterator[None]:
        """Dropout draws from PyTorch's global generator, so that is seeded here and then put back."""
        device = next(iter(self._first.values())).device
        with torch.random.fork_rng(devices=[device] if device.type == "cuda" else []):
            (torch.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed)(seed)
            self._is_training = True
            yield

    def add_gradients(self, into: Tensor, parameters: Tensor, batch: Batch, clip: float | None) -> None:
        """into[o] += Σ_b weights[o, b]·gradient of example b at parameters[o], each clipped to `clip`."""
        for owner, count in enumerate(batch.weights.count_nonzero(dim=1).tolist()):
            if count:
                examples = (part[owner, :count] for part in (batch.features, batch.labels, batch.weights))
                self._add(into[owner], parameters[owner], *examples, clip=clip)

    def _add(
        self, into: Tensor, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor, *, clip: float | None
    ) -> None:
        if clip is None:
            into += self._unless_a_record_fails(partial(self.gradient, at), at, features, labels, weights)
            return
        at = at.clone()  # `into` may be `at`, and every chunk must see the same parameters
        for rows, group in modules.by_length(features, self._mask_of(features)):
            chunks = -(-len(group) // self.examples_at_once) if self.vectorised else len(group)
            for chunk in zip(
                *(part.tensor_split(chunks) for part in (group, labels[rows], weights[rows])), strict=True
            ):
                into += self._unless_a_record_fails(partial(self._clipped_sum, at, clip), at, *chunk)

    def _clipped_sum(self, at: Tensor, clip: float, features: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        if not self.vectorised:
            return clip_rows(self.gradient(at, features, labels, at.new_ones(1))[None], clip)[0] * weights
        gradients, total = self.example_gradients(at, features, labels), torch.zeros_like(at)
        squares = sum((gradient.squared_norms() for gradient in gradients.values()), torch.zeros_like(weights))
        factors, sums = clip_factors(squares.sqrt_(), clip), self.named(total)
        all_finite = bool(factors.all())
        for name, gradient in gradients.items():
            if not all_finite:
                gradient.drop_non_finite()
            gradient.add_to(sums[name], weights * factors)
        return total

    def _unless_a_record_fails(self, gradient_sum: Callable[..., Tensor], at: Tensor, *batch: Tensor) -> Tensor:
        """Under privacy, an example on which the model raises has a zero gradient. A failure would show it."""
        total, waiting = torch.zeros_like(at), [list(batch)]
        while waiting:
            part, alike = waiting.pop(), None
            try:
                total += gradient_sum(*part)
                continue
            except ExamplesDifferError as difference:
                alike = difference.alike
            except Exception:
                if self._pristine is None:
                    raise
            if len(part[0]) > 1:
                if alike is None or not alike.any():  # NaN is not even like itself
                    alike = torch.arange(len(part[0]), device=at.device) < len(part[0]) // 2
                waiting += [[tensor[rows] for tensor in part] for rows in (~alike, alike)]
        return total

    def gradient(self, at: Tensor, features: Tensor, labels: Tensor, weights: Tensor) -> Tensor:
        """The weighted sum of gradients, followed by the change in the statistics."""
        self._forget()
        if len(features) == 1 and self._statistics:  # BatchNorm refuses a batch of one
            features, labels, weights = (torch.cat([part, part]) for part in (features, labels, weights / 2))
        before = self.named(at)
        named = {name: value.clone().requires_grad_(name not in self._statistics) for name, value in before.items()}
        loss = weights.new_zeros(())
        for rows, group in modules.by_length(features, self._mask_of(features)):
            loss = loss + self._losses(named, group, labels[rows]) @ weights[rows]
        pieces = torch.autograd.grad(loss, [v for v in named.values() if v.requires_grad], materialize_grads=True)
        changes = [named[name] - before[name] for name in self._statistics]
        return torch.cat([piece.to_dense().reshape(-1) for piece in (*pieces, *changes)])

    def _losses(self, named: dict[str, Tensor], features: Tensor, labels: Tensor) -> Tensor:
        found = self._loss(self.forward(named, features), labels.clone())
        if found.numel() != len(labels):
            raise ValueError("training.loss must give one number for each example, and not their mean or sum")
        return found.reshape(len(labels))

    def example_gradients(
        self, at: Tensor, features: Tensor, labels: Tensor, unruled: set[str] | None = None
    ) -> dict[str, ExampleGradients]:
        """Each example's gradient, by parameter's name. A trial collects in `unruled` those that must be `copied`."""

        def loss(named: dict[str, Tensor], example: Tensor, label: Tensor) -> Tensor:
            return self._losses(named, example[None], label[None])[0]

        self._forget()
        return example_gradients(loss, self.named(at.clone()), self.copied, features, labels, unruled)
