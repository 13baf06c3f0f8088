"""An owner's part of a round: local steps, clipping and noise. Only its result leaves the owner."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from fedpact.basics import Ints
from fedpact.data.dataset import Examples
from fedpact.data.encoding import Encoder
from fedpact.models.learner import Batch, Learner, clip_rows
from fedpact.privacy import Noise
from fedpact.training.randomness import RandomSource


@dataclass(frozen=True)
class LocalTraining:
    """How an owner trains in a round."""

    learning_rate: float
    local_steps: int
    batch_size: int
    proximal: float = 0.0
    noise: Noise | None = None

    @property
    def sample_rate(self) -> float | None:
        return self.noise.sample_rate if self.noise and self.noise.unit == "record" else None

    def batch(self, samples: int) -> float:
        """The expected number of examples in a step. Sample counts are public, so it leaks nothing."""
        return self.sample_rate * samples if self.sample_rate else min(self.batch_size, samples)

    def deviation(self, samples: int) -> float:
        """The noise on each coordinate of a whole round's update."""
        if self.noise is None or self.noise.unit == "client":
            return self.noise.sigma if self.noise else 0.0
        return (
            self.learning_rate * self.noise.sigma * self.noise.clip * math.sqrt(self.local_steps) / self.batch(samples)
        )


@dataclass(frozen=True)
class TensorExamples:
    """Encoded examples on the training device. Each owner reads its own rows."""

    features: Tensor
    labels: Tensor

    @classmethod
    def of(cls, examples: Examples, encoder: Encoder, device: str = "cpu") -> "TensorExamples":
        arrays = encoder.inputs(examples.features), encoder.targets(examples.labels)
        return cls(*(torch.from_numpy(array).to(device) for array in arrays))

    def take(self, rows: Ints | slice) -> "TensorExamples":
        return TensorExamples(self.features[rows], self.labels[rows])


def local_updates(
    learner: Learner,
    start: Tensor,
    store: TensorExamples,
    rows: Sequence[Ints],
    sources: Sequence[RandomSource],
    rule: LocalTraining,
    corrections: Tensor | None = None,
) -> Tensor:
    """The change that each owner makes to `start`, noise included: (owners, parameters).

    `corrections` are SCAFFOLD's c − c_i. They come from values that were already public.
    """
    noise, rate, moved = rule.noise, rule.learning_rate, slice(learner.trainable)
    parameters = start.expand(len(rows), -1).clone()
    step = torch.empty_like(parameters)
    deviations = start.new_tensor([rule.deviation(len(own)) for own in rows])
    seeds = [int(source.words(1)[0]) for source in sources]
    with learner.training(seeds[0]):
        for batch in _batches(store, rows, sources, rule):
            pull = (start - parameters).mul_(rate * rule.proximal) if rule.proximal else None
            if noise is None:
                learner.add_gradients(parameters, parameters, batch, None)
            elif noise.unit == "record":
                # The step is noised apart: added to very large weights, the noise would be lost to rounding.
                learner.add_gradients(step.zero_(), parameters, batch, noise.clip)
                sources[0].add_noise(sources, step, deviations / math.sqrt(rule.local_steps))
                parameters += step
            else:
                learner.add_gradients(step.zero_(), parameters, batch, None)
                parameters += clip_rows(step, rate * noise.clip)
            if pull is not None:
                parameters[:, moved] += pull[:, moved]
            if corrections is not None:
                parameters[:, moved].sub_(corrections[:, moved], alpha=rate)
    updates = parameters.sub_(start)
    if noise and noise.unit == "client":
        sources[0].add_noise(sources, clip_rows(updates, noise.update_bound), deviations)
    return updates


def _batches(
    store: TensorExamples, rows: Sequence[Ints], sources: Sequence[RandomSource], rule: LocalTraining
) -> Iterator[Batch]:
    """Each step's examples. Their weights carry the step: minus the learning rate over the batch size."""
    drawn = [_draw(len(own), source, rule) for own, source in zip(rows, sources, strict=True)]
    counts = np.array([sizes for _, sizes in drawn])
    filled = np.arange(max(1, counts.max())) < counts[..., None]
    index = np.empty(filled.shape, dtype=np.int64)
    index[:] = np.array([own[0] for own in rows])[:, None, None]
    index[filled] = np.concatenate([own[picks] for own, (picks, _) in zip(rows, drawn, strict=True)])
    step_size = np.array([-rule.learning_rate / rule.batch(len(own)) for own in rows], dtype=np.float32)
    device = store.features.device
    weights = torch.from_numpy(filled * step_size[:, None, None]).to(device)
    picked = torch.from_numpy(index).to(device)
    for step, width in enumerate(np.maximum(counts.max(axis=0), 1).tolist()):
        chosen = picked[:, step, :width]
        features = store.features.index_select(0, chosen.reshape(-1)).unflatten(0, chosen.shape)
        yield Batch(features, store.labels[chosen], weights[:, step, :width])


def _draw(samples: int, source: RandomSource, rule: LocalTraining) -> tuple[Ints, Ints]:
    """The examples of all steps in a row, and the number in each step."""
    if rule.sample_rate:
        sampled = source.uniform(rule.local_steps, samples) < rule.sample_rate
        return np.flatnonzero(sampled) % samples, sampled.sum(axis=1)
    size = int(rule.batch(samples))
    per_epoch = samples // size
    epochs = source.uniform(-(-rule.local_steps // per_epoch), samples).argsort(axis=1)
    return epochs[:, : per_epoch * size].ravel()[: rule.local_steps * size], np.full(rule.local_steps, size)
