"""A label that is any number of tags: several labels for one row."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import special

from fedpact.arrays import Floats
from fedpact.targets.base import Array, Target
from fedpact.targets.classes import Classes

MOST_TAGS = 52  # the bits that a float holds exactly


@dataclass(frozen=True)
class Tags(Target):
    """A label is one number, with a bit for each of `names`. It is encoded as a row of zeros and ones."""

    task = "multilabel"
    loss = "sigmoid"
    metrics = Classes.metrics
    dtype = np.int64
    wording = "any of"
    one_per_row = False

    def stored(self) -> dict[str, Any]:
        return {"tags": self.names, "class_shares": self.shares}

    def fitted(self, labels: Array) -> Self:
        return replace(self, shares=tuple(((self.encode(labels).sum(axis=0) + 1) / (len(labels) + 2)).tolist()))

    def encode(self, labels: Array) -> Array:
        return (labels.astype(np.int64)[:, None] >> np.arange(self.width) & 1).astype(np.float32)

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return rng.integers(2**self.width, size=count)

    def flipped(self, encoded: Array) -> Array:
        return 1 - encoded

    def expected(self, outputs: Array) -> Array:
        return np.asarray(special.expit(outputs))

    def decide(self, outputs: Array, metric: str) -> Array:
        return outputs > 0

    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        """The mean over the tags, each taken as two classes."""
        pair, scores = np.zeros((2, *outputs.shape[:-1]), outputs.dtype), []
        for tag, share in enumerate(self.shares):
            pair[1] = outputs[..., tag]
            classes = Classes(("no", "yes"), (1 - share, share))
            scores.append(classes.score(metric, np.moveaxis(pair, 0, -1), encoded[:, tag].astype(np.int64)))
        return np.asarray(np.mean(scores, axis=0))

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        return {name: float(self.score(name, outputs, encoded)) for name in self.metrics}

    def constant_outputs(self) -> Array:
        return np.asarray(special.logit(np.array(self.shares, np.float32)))

    def chance(self, metric: str) -> float:
        shares = np.array(self.shares)
        rarer = float(np.minimum(shares, 1 - shares).mean())
        return {"accuracy": 1 - rarer, "average_precision": rarer}.get(metric, 0.5)

    def centred(self, means: Floats, error: float) -> Self:
        least = min(max(error, 1e-4), 0.5)
        return replace(self, shares=tuple(means.clip(least, 1 - least).tolist()))
