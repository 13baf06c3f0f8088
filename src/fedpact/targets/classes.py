"""A label that is one of several classes."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from fedpact.arrays import Floats, Ints
from fedpact.targets.base import Array, Cuts, Target
from fedpact.targets.metrics import area_under_curve, average_precision, first_largest


@dataclass(frozen=True)
class Classes(Target):
    """A label is its class's place among `names`."""

    task = "classification"
    loss = "softmax"
    metrics = ("accuracy", "balanced_accuracy", "auc", "average_precision")
    dtype = np.int64
    wording = "one of"

    @property
    def rarest(self) -> int:
        """The place of the class that the fewest public rows have."""
        return int(np.argmin(self.shares))

    def stored(self) -> dict[str, Any]:
        return {"classes": self.names, "class_shares": self.shares}

    def fitted(self, labels: Array) -> Self:
        counts = np.bincount(labels, minlength=self.width) + 1
        return replace(self, shares=tuple((counts / counts.sum()).tolist()))

    def encode(self, labels: Array) -> Array:
        return labels

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return np.arange(count) % self.width

    def flipped(self, encoded: Array) -> Array:
        return (encoded + 1) % self.width

    def expected(self, outputs: Array) -> Array:
        return np.asarray(special.softmax(outputs, axis=-1))

    def decide(self, outputs: Array, metric: str) -> Array:
        return self._decided(outputs, metric).astype(np.int64)

    def _decided(self, outputs: Array, metric: str) -> Array:
        """To be right on each class equally often, a rare one needs less evidence."""
        balanced = metric == "balanced_accuracy"
        return first_largest(outputs - np.log(np.array(self.shares, outputs.dtype)) if balanced else outputs)

    def predict(self, outputs: Array, metric: str, names: Array) -> Array:
        return np.asarray(names[self.decide(outputs, metric)])

    @np.errstate(all="ignore")  # a model that has diverged has outputs that are not finite
    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        if metric == "auc":
            return self._auc(outputs, encoded)
        if metric == "average_precision":
            return self._average_precision(outputs, encoded)
        return _share_right(metric, self._decided(outputs, metric), encoded)

    def _evidence(self, outputs: Array, places: list[int]) -> list[Array]:
        """What ranks the examples for each of these classes."""
        if self.width == 2:
            return [outputs[..., place] - outputs[..., 1 - place] for place in places]
        chances = special.log_softmax(outputs.astype(np.float64), axis=-1)
        return [chances[..., place] for place in places]

    def _auc(self, outputs: Array, encoded: Array) -> Floats:
        """Each class against the rest, averaged over the classes that are there."""
        present = np.unique(encoded).tolist()
        if len(present) < 2:
            return np.full(outputs.shape[:-2], 0.5)
        scored = present[1:] if self.width == 2 else present  # with two classes, both have the same area
        pairs = zip(self._evidence(outputs, scored), scored, strict=True)
        return np.asarray(np.mean([area_under_curve(values, encoded == place) for values, place in pairs], axis=0))

    def _average_precision(self, outputs: Array, encoded: Array) -> Floats:
        """For the rarer of two classes, or else averaged over the classes that are there."""
        scored = [self.rarest] if self.width == 2 else np.unique(encoded).tolist()
        pairs = zip(self._evidence(outputs, scored), scored, strict=True)
        return np.asarray(np.mean([average_precision(values, encoded == place) for values, place in pairs], axis=0))

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        """Recall is the rarest class's."""
        decided = self.decide(outputs, metric)
        scores = {name: float(_share_right(name, decided, encoded)) for name in self.metrics[:2]}
        scores |= {name: float(self.score(name, outputs, encoded)) for name in self.metrics[2:]}
        if (rare := encoded == self.rarest).any():
            scores["recall"] = float((decided[rare] == self.rarest).mean())
        return scores

    def constant_outputs(self) -> Array:
        return np.log(np.array(self.shares, np.float32))

    def chance(self, metric: str) -> float:
        if metric == "average_precision" and self.width == 2:
            return min(self.shares)
        return 0.5 if metric == "auc" else 1 / self.width

    def class_counts(self, labels: Array) -> dict[str, int]:
        return dict(zip(self.names, np.bincount(labels, minlength=self.width).tolist(), strict=True))

    def never_predicted(self, metric: str, outputs: Array, encoded: Array) -> list[str]:
        return [self.names[place] for place in np.setdiff1d(encoded, self.decide(outputs, metric))]

    @property
    def stratum_shares(self) -> Floats:
        return np.array(self.shares)

    def strata(self, labels: Array, cuts: Cuts) -> Ints:
        return labels

    def predicted_strata(self, outputs: Array, cuts: Cuts) -> Ints:
        return np.asarray(outputs.argmax(axis=1))

    def balancing_weights(self, labels: Array) -> Floats:
        return np.asarray(1 / self.stratum_shares[labels])

    def groups(self, labels: Array, count: int) -> Ints:
        return labels

    def moments(self, encoded: Array) -> Array:
        return np.asarray(encoded[:, None] == np.arange(self.width), dtype=np.float32)

    def centred(self, means: Floats, error: float) -> Self:
        shares = means.clip(min=max(error, 1e-4))
        return replace(self, shares=tuple((shares / shares.sum()).tolist()))


def _share_right(metric: str, decided: Array, encoded: Array) -> Floats:
    """Accuracy, or balanced accuracy."""
    right = decided == encoded.astype(decided.dtype)
    if metric == "accuracy":
        return np.asarray(right.sum(axis=-1, dtype=np.int32) / len(encoded))
    counts = np.bincount(encoded)
    return np.asarray(right.astype(np.float64) @ (1 / counts[encoded]) / np.count_nonzero(counts))
