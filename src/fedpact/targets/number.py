"""A label that is a number."""

from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from fedpact.arrays import Floats
from fedpact.targets.base import Array, Target


@dataclass(frozen=True)
class Number(Target):
    """A model learns (label − centre)/scale."""

    task = "regression"
    loss = "squared"
    metrics = ("r2",)
    dtype = np.float64
    wording = "a number"

    centre: float = 0.0
    scale: float = 1.0
    unit: str | None = None
    """What stands beside the labels in the public rows."""

    def stored(self) -> dict[str, Any]:
        return {"label_centre": self.centre, "label_scale": self.scale, "label_unit": self.unit}

    def fitted(self, labels: Array) -> Self:
        return replace(self, centre=float(labels.mean()), scale=float(labels.std()) or 1.0)

    def encode(self, labels: Array) -> Array:
        return ((labels - self.centre) / self.scale).astype(np.float32)

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=count)

    def flipped(self, encoded: Array) -> Array:
        return -encoded

    def expected(self, outputs: Array) -> Array:
        return outputs.astype(np.float64) * self.scale + self.centre

    def decide(self, outputs: Array, metric: str) -> Array:
        return self.expected(outputs)[..., 0]

    @np.errstate(all="ignore")  # a model that has diverged has outputs that are not finite
    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        errors = (outputs[..., 0] - encoded).astype(np.float64)
        squares = np.einsum("...i,...i", errors, errors) / len(encoded)
        return np.asarray(1 - squares / max(encoded.var(dtype=np.float64), 1e-12))

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        """Errors are in the label's unit."""
        errors = np.abs(outputs[:, 0] - encoded).astype(np.float64) * self.scale
        r2 = float(self.score("r2", outputs, encoded))
        return {"r2": r2, "rmse": float(np.sqrt(np.square(errors).mean())), "mae": float(errors.mean())}

    def constant_outputs(self) -> Array:
        return np.zeros(1, np.float32)

    def chance(self, metric: str) -> float:
        return 0.0

    def distances(self, encoded: Array) -> Array:
        return np.asarray(np.abs(self.moments(encoded)))

    def centred(self, means: Floats, error: float) -> Self:
        return replace(self, centre=self.centre + float(means[0]) * self.scale)

    def scaled(self, deviations: Floats) -> Self:
        return replace(self, scale=self.scale * float(deviations[0]))
