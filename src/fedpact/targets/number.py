"""A label that is a number."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Self

import numpy as np

from fedpact.arrays import Floats
from fedpact.errors import SettingError
from fedpact.tables import as_text, is_missing, unit_fault, unit_of
from fedpact.tables.cells import is_spreadsheet_error
from fedpact.tables.gaps import Gaps
from fedpact.tables.units import MAGNITUDES
from fedpact.tables.wild import moments
from fedpact.targets.base import Array, LabelCells, PublicLabels, Target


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
    gaps: Gaps | None = None

    @classmethod
    def infer(cls, public: PublicLabels) -> Self:
        """Its unit is what stands beside most of the labels, if anything."""
        units = Counter(unit_of(cell)[1] for cell in (*public.publisher, *public.test))
        bare = units.pop("", 0)
        unit = units.most_common(1)[0][0] if units.total() > bare else None
        return cls(unit=None if unit and unit.lower() in MAGNITUDES else unit)

    @classmethod
    def stated(cls, column: str, values: Sequence[Any] | None, names: tuple[str, ...] | None) -> Self:
        if values is None or isinstance(values[0], str):
            raise SettingError(f"training.columns needs the range of {column}. Add it.")
        return cls(centre=(values[0] + values[1]) / 2, scale=(values[1] - values[0]) / 2)

    def read(self, labels: LabelCells) -> Array:
        for row, cell in enumerate(labels.cells):
            if is_missing(cell) or is_spreadsheet_error(cell):
                labels.lacking(row)
        numbers = labels.numbers(partial(unit_fault, self.unit))
        for row in np.flatnonzero(self.gaps.among(numbers)).tolist() if self.gaps else ():
            code = as_text(float(numbers[row]))
            labels.bad(row, f"has the {labels.column} {code}, a code for a gap. Give its value, or remove the row.")
        return numbers

    def stored(self) -> dict[str, Any]:
        return {
            "label_centre": self.centre,
            "label_scale": self.scale,
            "label_unit": self.unit,
            "label_gaps": self.gaps,
        }

    def fitted(self, labels: Array) -> Self:
        centre, scale = moments(labels)
        return replace(self, centre=centre, scale=scale or 1.0)

    def encode(self, labels: Array) -> Array:
        return ((labels - self.centre) / self.scale).astype(np.float32)

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return rng.normal(size=count)

    def flipped(self, encoded: Array) -> Array:
        return -encoded

    def amounts(self, labels: Array) -> Floats | None:
        return labels

    @property
    def stated_range(self) -> tuple[float, float] | None:
        return self.centre - self.scale, self.centre + self.scale

    def expected(self, outputs: Array) -> Array:
        numbers = outputs.astype(np.float64) * self.scale + self.centre
        return np.where(np.abs(numbers) < 1e-6 * abs(self.centre), 0, numbers)  # or rounding leaves a zero negative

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
