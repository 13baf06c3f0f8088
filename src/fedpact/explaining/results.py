"""What is found out about a model. Its answer is the probability of one class, or else its number or hazard."""

from collections.abc import Sequence
from typing import Literal

from fedpact.records import Record, Tabular
from fedpact.scores import ScoreInterval

ReasonScale = Literal["log odds", "logit", "logarithm", "number"]


class ColumnCurve(Record):
    """The mean answer if every row had the same value in one column: its partial dependence."""

    labels: tuple[str, ...]
    """The values, as they are written."""
    values: tuple[float, ...] | None
    """None for categories."""
    answers: tuple[float, ...]
    own: tuple[float, ...] | None = None
    """Those of the publisher's own model."""
    joint: tuple[float, ...] | None = None
    """Those of the joint model, where the publisher's own was saved in its place."""


class ColumnEffect(Record):
    """How much one column matters."""

    name: str
    effect: float
    """How far the answer moves on average, when a row is given another row's value."""
    own: float | None = None
    joint: float | None = None
    curve: ColumnCurve | None = None
    """None for free text, and for the least of very many columns."""


class FederationChange(Record):
    """From the publisher's own model to the saved one, or to the joint one if that was declined."""

    to: Literal["saved", "joint"]
    moved: float
    """How far the answer moves on average."""
    decisions: float | None
    """The share of rows that get another class."""
    before: float | None
    after: float | None
    """The two models' scores, if the rows have labels."""


class RowReason(Record):
    """What one column's value adds to a row's score: its Shapley value against the usual rows."""

    column: str
    value: str
    adds: float
    error: float = 0.0
    """The standard error, where orders of the columns were sampled."""


class RowReasons(Record):
    """`start`, all that the `reasons` add, and `limited` sum to `score`."""

    row: int | None
    """Counted from 1. None for a row that is made up."""
    of: str | None
    """The class that the score is for."""
    scale: ReasonScale
    """A logit is a class's output less the mean of all classes'. A logarithm is the natural one of the number."""
    start: float
    """The mean score of the usual rows."""
    reasons: tuple[RowReason, ...]
    limited: float = 0.0
    """What it adds that a number is kept within the model's limits."""
    score: float
    answer: float


class AnswerBand(Record):
    """Rows that got like answers."""

    rows: int
    predicted: float
    observed: float
    error: float
    """The standard error of `observed`."""


class GroupScore(Record):
    """How the model does on the rows of one group."""

    name: str
    rows: int
    score: ScoreInterval | None
    """None if the rows are too few, or if the metric needs labels that differ."""
    own: float | None
    predicted: float
    observed: float


class Performance(Record):
    """How the model does on rows with labels."""

    rows: int
    scores: dict[str, float]
    is_probability: bool
    """Whether the bands are of probabilities, and not of a number."""
    bands: tuple[AnswerBand, ...]
    """How well it is calibrated."""
    bands_of: str | None
    """The class that they are for. None for a number, and for each row's likeliest class among many."""


class Explanation(Tabular):
    """Which columns matter to a model, what the federation changed, and how far its answers can be trusted."""

    format: int = 1
    metric: str
    of: str | None
    """The class whose probability the curves and the groups show. None for a number."""
    rows: int
    given: bool = False
    """Whether the rows are the caller's, and not the run's test rows."""
    columns: tuple[ColumnEffect, ...] = ()
    """With the one that matters most first. Empty for a model that takes no table."""
    change: FederationChange | None = None
    reasons: RowReasons | None = None
    performance: Performance | None = None
    by: str | None = None
    groups: tuple[GroupScore, ...] = ()

    def _rows(self) -> Sequence[Record]:
        return self.columns
