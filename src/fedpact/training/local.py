"""An owner's part of a round: local steps, clipping and noise. Only its result leaves the owner."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch
from torch import Tensor

from fedpact.basics import Ints
from fedpact.contract import LocalTraining
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder
from fedpact.models.learner import Batch, Learner
from fedpact.training.randomness import RandomSource


@dataclass(frozen=True)
class TensorExamples:
    """Encoded examples on the training device. Each owner reads its own rows."""

    features: Tensor
    labels: Tensor
    class_weights: Tensor | None = None

    @classmethod
    def of(cls, examples: Examples, encoder: Encoder, device: str = "cpu") -> "TensorExamples":
        """Encode `examples`, and put them on `device`."""
        arrays = encoder.inputs(examples.features), encoder.targets(examples.labels)
        features, labels = (torch.from_numpy(array).to(device) for array in arrays)
        return cls(
            features, labels, torch.tensor(encoder.class_weights, device=device) if encoder.class_weights else None
        )

    def take(self, rows: Ints | slice) -> "TensorExamples":
        """Those `rows` alone."""
        return TensorExamples(self.features[rows], self.labels[rows], self.class_weights)

    def blank(self, count: int) -> "TensorExamples":
        """Examples of the same shape and type that are all zeros, and so hold nothing private."""
        return TensorExamples(
            self.features.new_zeros(count, *self.features.shape[1:]), self.labels.new_zeros(count), self.class_weights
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
    add_noise = partial(sources[0].add_noise, sources)
    seeds = [int(source.words(1)[0]) for source in sources]
    with learner.training(seeds[0]):
        for batch in _batches(store, rows, samples, sources, rule):
            pull = (start - parameters).mul_(rate * rule.proximal) if rule.proximal else None
            if privacy is None:
                learner.add_gradients(parameters, parameters, batch, None)
            else:
                # The step is treated apart: added to very large weights, its noise would be lost to rounding.
                learner.add_gradients(step.zero_(), parameters, batch, privacy.example_clip)
                privacy.privatise_step(step, deviations, add_noise)
                parameters += step
            if pull is not None:
                parameters[:, moved] += pull[:, moved]
            if corrections is not None:
                parameters[:, moved].sub_(corrections[:, moved], alpha=rate)
    updates = parameters.sub_(start)
    if privacy:
        privacy.privatise_update(updates, deviations, add_noise)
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
        (batch,) = _batches(store, rows, samples, sources, rule)
        learner.add_gradients(step, start.expand(len(rows), -1).clone(), batch, clip)
    return step


def _batches(
    store: TensorExamples,
    rows: Sequence[Ints],
    samples: Sequence[int],
    sources: Sequence[RandomSource],
    rule: LocalTraining,
) -> Iterator[Batch]:
    """Each step's examples. Their weights carry the step: minus the learning rate over the batch size."""
    drawn = [_draw(len(own), source, rule) for own, source in zip(rows, sources, strict=True)]
    counts = np.array([sizes for _, sizes in drawn])
    filled = np.arange(max(1, counts.max())) < counts[..., None]
    index = np.empty(filled.shape, dtype=np.int64)
    index[:] = np.array([own[0] if len(own) else 0 for own in rows])[:, None, None]
    index[filled] = np.concatenate([own[picks] for own, (picks, _) in zip(rows, drawn, strict=True)])
    step_size = np.array([-rule.learning_rate / rule.batch(count) for count in samples], dtype=np.float32)
    device = store.features.device
    if not len(store.labels):  # padding needs a row to point at
        store = store.blank(1)
    weights = torch.from_numpy(filled * step_size[:, None, None]).to(device)
    picked = torch.from_numpy(index).to(device)
    for step, width in enumerate(np.maximum(counts.max(axis=0), 1).tolist()):
        chosen = picked[:, step, :width]
        features = store.features.index_select(0, chosen.reshape(-1)).unflatten(0, chosen.shape)
        labels, own_weights = store.labels[chosen], weights[:, step, :width]
        yield Batch(
            features, labels, own_weights if store.class_weights is None else own_weights * store.class_weights[labels]
        )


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
