"""A label that says whether an event was seen, beside a column that says when."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Annotated, Any, Self

import numpy as np
from pydantic import Field

from fedpact.arrays import Floats
from fedpact.errors import InputError, SettingError
from fedpact.records import Record
from fedpact.tables import Cell, as_text, category_places, is_missing
from fedpact.tables.cells import is_spreadsheet_error
from fedpact.tables.gaps import Gaps
from fedpact.targets.base import Array, LabelCells, PublicLabels, Target
from fedpact.targets.metrics import concordance
from fedpact.targets.number import Number

_AT_ONCE = 1e-30  # stands for a time of 0, which has no sign
_SHORTEST, _LONGEST = 1e-6, 1e6  # of encoded times
LARGEST_LOG = 30.0
_STATE_THEM = 'state training.classes with the value for no event first, such as ["alive", "dead"]'


class FollowUp(Record):
    """Where a table tells how long each person was followed, and how its label is written."""

    time_column: Annotated[str, Field(min_length=1)]
    not_seen: str = "0"
    seen: str = "1"
    share: Annotated[float, Field(gt=0, lt=1)] | None = None
    """Of the public rows, those whose event was seen."""

    @classmethod
    def of(cls, time_column: str, names: tuple[str, ...] | None) -> Self:
        """`names` are those of `training.classes`."""
        if names and len(names) != 2:
            raise SettingError(f"training.classes has {len(names)} values. For survival, {_STATE_THEM}.")
        return cls(time_column=time_column, **dict(zip(("not_seen", "seen"), names or (), strict=False)))

    def places(self, cells: Sequence[Cell]) -> Array:
        """1 for an event, 0 for none, and −1 for a cell that says neither."""
        return category_places([as_text(cell) for cell in cells], (self.not_seen, self.seen), gaps=False)


@dataclass(frozen=True, kw_only=True)
class Survival(Target):
    """A label is a time, which is negative where no event was seen. It is encoded in units of `scale`.

    A model's output is the logarithm of a hazard that is constant in time, in those units. Unlike Cox's likelihood,
    that gives each row a term of its own, which can be clipped.
    """

    task = "survival"
    loss = "hazard"
    metrics = ("c_index",)
    dtype = np.float64
    wording = "whether the event was seen"

    follow_up: FollowUp
    scale: float = 1.0
    """The time at risk for each event, so that an output of 0 is the usual hazard."""
    gaps: Gaps | None = None
    """Among the times."""

    @property
    def time_column(self) -> str:
        return self.follow_up.time_column

    @classmethod
    def class_of(cls, cell: Cell) -> str:
        return as_text(cell)

    @classmethod
    def infer(cls, public: PublicLabels) -> Self:
        assert public.time_column
        follow_up = FollowUp.of(public.time_column, public.names)
        places = follow_up.places(public.publisher)
        strange = (as_text(public.publisher[row]) for row in np.flatnonzero(places < 0).tolist())
        if not public.names and (text := next((one for one in strange if not is_missing(one)), None)):
            raise InputError(
                f"{public.column} has the value {text[:80]!r}, but must say whether the event was seen. Write 1 or 0, "
                f"or {_STATE_THEM}."
            )
        if not (places == 1).any():
            raise InputError(
                f"None of the publisher's rows has the {public.column} {follow_up.seen!r}, which stands for an event. "
                "Add such rows, or mend training.classes."
            )
        return cls(follow_up=follow_up)

    @classmethod
    def stated(cls, column: str, values: Sequence[Any] | None, names: tuple[str, ...] | None) -> Self:
        """From the time's `column`, and its `values`."""
        if values is None or isinstance(values[0], str) or values[0] < 0:
            raise SettingError(f"training.columns needs the range of {column}, from 0 up. Add it, such as [0, 3650].")
        return cls(follow_up=FollowUp.of(column, names), scale=values[1])

    def read(self, labels: LabelCells) -> Array:
        follow_up, places = self.follow_up, self.follow_up.places(labels.cells)
        for row in np.flatnonzero(places < 0).tolist():
            if is_missing(cell := labels.cells[row]) or is_spreadsheet_error(cell):
                labels.lacking(row)
            else:
                mend = f"Write {follow_up.seen!r} if the event was seen, and {follow_up.not_seen!r} if not."
                labels.bad(row, f"has the {labels.column} {as_text(cell)[:80]!r}. {mend}")
        times = Number(gaps=self.gaps).read(labels.beside(self.time_column))
        for row in np.flatnonzero(times < 0).tolist():
            mend = "A time counts from the start of the follow-up. Mend it, or remove the row."
            labels.bad(row, f"has the negative {self.time_column} {as_text(float(times[row]))}. {mend}")
        return np.where(places == 1, 1, -1) * np.fmax(times, _AT_ONCE)

    def stored(self) -> dict[str, Any]:
        return {"follow_up": self.follow_up, "label_scale": self.scale, "label_gaps": self.gaps}

    def fitted(self, labels: Array) -> Self:
        events, at_risk = int((labels > 0).sum()), float(self.times(labels).sum())
        follow_up = self.follow_up.model_copy(update={"share": (events + 1) / (len(labels) + 2)})
        return replace(self, follow_up=follow_up, scale=at_risk / max(events, 1) or 1.0)

    @np.errstate(over="ignore")
    def encode(self, labels: Array) -> Array:
        return np.copysign((np.abs(labels) / self.scale).clip(_SHORTEST, _LONGEST), labels).astype(np.float32)

    def made_up(self, count: int, rng: np.random.Generator) -> Array:
        return rng.uniform(-self.scale, self.scale, count)

    def flipped(self, encoded: Array) -> Array:
        return -encoded

    def outcomes(self, labels: Array) -> Array:
        return (labels > 0).astype(np.int64)

    def times(self, labels: Array) -> Floats:
        return np.where(np.abs(labels) > _AT_ONCE, np.abs(labels), 0)

    @property
    def label_ends(self) -> tuple[float, float]:
        return -self.scale, self.scale

    def expected(self, outputs: Array) -> Array:
        """The hazard: events for each unit of time at risk."""
        return np.asarray(np.exp(outputs.astype(np.float64).clip(-LARGEST_LOG, LARGEST_LOG)) / self.scale)

    def outputs_for(self, numbers: Floats) -> Floats:
        return np.log(numbers * self.scale)

    def decide(self, outputs: Array, metric: str) -> Array:
        return self.expected(outputs)[..., 0]

    def score(self, metric: str, outputs: Array, encoded: Array) -> Floats:
        return concordance(outputs[..., 0], np.abs(encoded), encoded > 0)

    def all_scores(self, metric: str, outputs: Array, encoded: Array) -> dict[str, float]:
        return {metric: float(self.score(metric, outputs, encoded))}

    def constant_outputs(self) -> Array:
        return np.zeros(1, np.float32)

    def chance(self, metric: str) -> float:
        return 0.5

    def moments(self, encoded: Array) -> Array:
        return np.asarray(np.abs(encoded)[:, None])

    def distances(self, encoded: Array) -> Array:
        return (encoded[:, None] > 0).astype(np.float32)

    def centred(self, means: Floats, error: float) -> Self:
        """Its scale becomes the mean time, which `scaled` then divides by about the share of events."""
        return replace(self, scale=self.scale * max(float(means[0]), error, 1e-4))

    def scaled(self, deviations: Floats) -> Self:
        return replace(self, scale=self.scale / min(1.0, float(deviations[0])))
