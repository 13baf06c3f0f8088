"""An owner's part of a round: local steps, clipping and noise. Only its result leaves the owner."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.optimizers import OwnerOptimizer
from fedpact.arrays import Floats, Ints
from fedpact.batches import take_rows
from fedpact.contract import LocalTraining
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.data.persons import PersonGroups, Persons
from fedpact.federation.randomness import RandomSource
from fedpact.models.learner import Batch, Learner

_VALUES_AT_ONCE = 16_000_000  # inputs of a batch


@dataclass(frozen=True)
class TensorExamples:
    """Encoded examples on the training device. Each owner reads its own rows."""

    features: Tensor
    labels: Tensor
    class_weights: Tensor | None = None
    persons: Persons | None = None

    @classmethod
    def of(cls, examples: Examples, encoder: Encoder, device: str = "cpu") -> "TensorExamples":
        """Encode `examples`, and put them on `device`."""
        arrays = encoder.inputs(examples.features), encoder.target.encode(examples.labels)
        features, labels = (torch.from_numpy(array).to(device) for array in arrays)
        class_weights = torch.tensor(encoder.class_weights, device=device) if encoder.class_weights else None
        return cls(features, labels, class_weights, examples.persons)

    def take(self, rows: Ints | slice) -> "TensorExamples":
        """Those `rows` alone."""
        features = (
            self.features[rows] if self.features.is_cuda else torch.from_numpy(take_rows(self.features.numpy(), rows))
        )
        persons = None if self.persons is None else self.persons[rows]
        return TensorExamples(features, self.labels[rows], self.class_weights, persons)

    def blank(self, count: int) -> "TensorExamples":
        """Examples of the same shape and type that are all zeros, and so hold nothing private."""
        return TensorExamples(
            self.features.new_zeros(count, *self.features.shape[1:]),
            self.labels.new_zeros(count, *self.labels.shape[1:]),
            self.class_weights,
        )


def add_noise(sources: Sequence[RandomSource], values: Tensor, deviations: Tensor) -> None:
    """Add Normal(0, deviations[o]²) from `sources[o]` to row o of `values`, in place. It is rounded just once."""
    values.addcmul_(
        torch.from_numpy(sources[0].normals(sources, values.shape[1])).to(values.device), deviations[:, None]
    )


def local_updates(
    learner: Learner,
    start: Tensor,
    store: TensorExamples,
    rows: Sequence[Ints],
    sources: Sequence[RandomSource],
    rule: LocalTraining,
    corrections: Tensor | None = None,
    samples: Sequence[int] | None = None,
) -> Tensor:
    """The change that each owner makes to `start`, noise included: (owners, parameters).

    `corrections` are SCAFFOLD's c − c_i. They come from values that were already public. `samples` are the public
    counts, which scale the steps and the noise. They may be left out only where the number of `rows` is public.
    """
    samples = samples or [len(own) for own in rows]
    privacy = rule.noise.mechanism if rule.noise else None
    rate, moved = rule.learning_rate, slice(learner.trainable)
    parameters = start.expand(len(rows), -1).clone()
    step = torch.empty_like(parameters)
    deviations = start.new_tensor([rule.deviation(count) for count in samples])
    noised = partial(add_noise, sources)
    seeds = [int(source.words(1)[0]) for source in sources]
    optimizer = OwnerOptimizer(rule.optimizer, rate)
    with learner.training(seeds[0]):
        for parts in _steps(store, rows, samples, sources, rule):
            pull = (start - parameters).mul_(rate * rule.proximal) if rule.proximal else None
            if privacy is None and rule.optimizer == "sgd" and len(parts) == 1:
                learner.add_gradients(parameters, parameters, parts[0](), None)
            else:
                # The step is treated apart: added to very large weights, its noise would be lost to rounding.
                _sum_gradients(step.zero_(), learner, parameters, parts, privacy.example_clip if privacy else None)
                if privacy:
                    privacy.privatise_step(step, deviations, noised)
                optimizer.adjust(step[:, moved])  # after the noise, so it costs no ε
                parameters += step
            if pull is not None:
                parameters[:, moved] += pull[:, moved]
            if corrections is not None:
                parameters[:, moved].sub_(corrections[:, moved], alpha=rate)
    updates = parameters.sub_(start)
    if privacy:
        privacy.privatise_update(updates, deviations, noised)
    return updates


def clipped_updates(
    learner: Learner,
    start: Tensor,
    store: TensorExamples,
    rows: Sequence[Ints],
    sources: Sequence[RandomSource],
    rule: LocalTraining,
    samples: Sequence[int],
) -> Tensor:
    """`local_updates` before any noise, for owners who share theirs. It must not leave them as it is."""
    assert rule.noise
    clip = rule.noise.mechanism.example_clip
    if clip is None:
        return local_updates(
            learner, start, store, rows, sources, replace(rule, noise=replace(rule.noise, sigma=0.0)), None, samples
        )
    # The step never touches the weights. Rounded against very large ones, one record could move it by far more than
    # the clip. More than one step is refused by the unpacking.
    step = start.new_zeros(len(rows), len(start))
    with learner.training(int(sources[0].words(1)[0])):
        (parts,) = _steps(store, rows, samples, sources, rule)
        _sum_gradients(step, learner, start.expand(len(rows), -1).clone(), parts, clip)
    return step


def _sum_gradients(
    into: Tensor, learner: Learner, at: Tensor, parts: list[Callable[[], Batch]], clip: float | None
) -> None:
    for part in parts:
        learner.add_gradients(into, at, part(), clip)


def _steps(
    store: TensorExamples,
    rows: Sequence[Ints],
    samples: Sequence[int],
    sources: Sequence[RandomSource],
    rule: LocalTraining,
) -> Iterator[list[Callable[[], Batch]]]:
    """Each step's examples, in parts that are fetched when they are called for.

    Their weights carry the step: minus the learning rate over the batch size. A person's rows share one weight.
    """
    pairs, shares = zip(rows, sources, strict=True), list[Floats]()
    if store.persons is None or not rule.sample_rate:
        drawn = [_draw(len(own), source, rule) for own, source in pairs]
    else:
        drawn = []
        for own, source in pairs:
            picks, sizes, weights_of_picks = _draw_persons(PersonGroups.of(store.persons[own]), source, rule)
            drawn.append((picks, sizes))
            shares.append(weights_of_picks)
    counts = np.array([sizes for _, sizes in drawn])
    filled = np.arange(max(1, counts.max())) < counts[..., None]
    index = np.empty(filled.shape, dtype=np.int64)
    index[:] = np.array([own[0] if len(own) else 0 for own in rows])[:, None, None]
    index[filled] = np.concatenate([own[picks] for own, (picks, _) in zip(rows, drawn, strict=True)])
    step_size = np.array([-rule.learning_rate / rule.batch(count) for count in samples], dtype=np.float32)
    device = store.features.device
    if not len(store.labels):  # padding needs a row to point at
        store = store.blank(1)
    step_sizes = filled * step_size[:, None, None]
    if shares:
        step_sizes[filled] *= np.concatenate(shares)
    weights = torch.from_numpy(step_sizes).to(device)
    picked = torch.from_numpy(index).to(device)

    def batch(step: int, part: slice) -> Batch:
        chosen = picked[:, step, part]
        features = store.features.index_select(0, chosen.reshape(-1)).unflatten(0, chosen.shape)
        labels, own_weights = store.labels[chosen], weights[:, step, part]
        return Batch(
            features, labels, own_weights if store.class_weights is None else own_weights * store.class_weights[labels]
        )

    size = max(2, _VALUES_AT_ONCE // (len(rows) * store.features.shape[1:].numel()))
    for step, width in enumerate(np.maximum(counts.max(axis=0), 1).tolist()):
        yield [partial(batch, step, slice(first, min(first + size, width))) for first in range(0, width, size)]


def _draw(samples: int, source: RandomSource, rule: LocalTraining) -> tuple[Ints, Ints]:
    """The examples of all steps in a row, and the number in each step."""
    if not samples:
        return np.zeros(0, dtype=np.int64), np.zeros(rule.local_steps, dtype=np.int64)
    if rule.sample_rate:
        sampled = source.uniform(rule.local_steps, samples) < rule.sample_rate
        return np.flatnonzero(sampled) % samples, sampled.sum(axis=1)
    size = int(rule.batch(samples))
    per_epoch = samples // size
    epochs = source.uniform(-(-rule.local_steps // per_epoch), samples).argsort(axis=1)
    return epochs[:, : per_epoch * size].ravel()[: rule.local_steps * size], np.full(rule.local_steps, size)


def _draw_persons(groups: PersonGroups, source: RandomSource, rule: LocalTraining) -> tuple[Ints, Ints, Floats]:
    """`_draw`, where a step takes all rows of a person or none, and then each example's weight."""
    assert rule.noise
    assert rule.sample_rate
    sampled = (source.uniform(rule.local_steps, len(groups.sizes)) < rule.sample_rate)[:, groups.place]
    picks = np.nonzero(sampled)[1]
    return picks, sampled.sum(axis=1), rule.noise.rows_per_person * groups.weights[picks]
