"""What a plan says of a study. A width is high − low of a 95% interval, which for a ratio is that of its logarithm.

A width is None where the study would give no number, and a power where no effect is stated either.
"""

from typing import Literal

from fedpact.records import Record


class PlannedInterval(Record):
    """A regression's term, a described mean or share, or a survival curve's band."""

    term: str
    is_ratio: bool
    alone: float | None
    """Its width from the publisher's rows alone."""
    width: float | None
    smallest_effect: float | None
    """The ratio or the difference that the plan finds with a power of 80%."""


class PlannedStep(Record):
    """One owner's rows, on top of those before it. The cheapest for a row come first."""

    name: str
    samples: float
    pay: float
    width: float | None
    power: float | None


class TierProspect(Record):
    """The widths for other numbers of the owners' `samples`, if all were in this tier."""

    tier: str
    samples: tuple[float, ...]
    widths: tuple[float | None, ...]


class StudyPlan(Record):
    """All but `intervals` is about `term`."""

    term: str
    is_ratio: bool
    basis: Literal["public rows", "guesses"]
    """It is "guesses" if the publisher's rows say too little of any column."""
    own_rows: int
    guesses: dict[str, str]
    """What was taken for each such column."""
    effect: float | None
    target_width: float | None
    """As stated, or as follows from `study.target_power`."""
    alone_width: float | None
    alone_power: float | None
    width: float | None = None
    power: float | None = None
    low: float | None = None
    high: float | None = None
    """With `low`, a 90% interval for `width`. A guess has none."""
    without_noise: float | None = None
    """The width that the same rows would give."""
    if_secure: float | None = None
    """Under local noise, the width that secure aggregation would give at the same ε."""
    halvings: float = 0.0
    """How often the plan halves the width of going alone. `publisher.value` is the worth of one."""
    intervals: tuple[PlannedInterval, ...] = ()
    purchases: tuple[PlannedStep, ...] = ()
    prospects: tuple[TierProspect, ...] = ()
