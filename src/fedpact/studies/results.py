"""What a study finds. Every interval is at 95%, and covers both the sampling and the noise. Unknown is None."""

from typing import Literal

from fedpact.contract.study import Family
from fedpact.records import Record

Measure = Literal[
    "count", "gaps", "outside", "mean", "deviation", "lower quartile", "median", "upper quartile", "share", "bin"
]


class Coefficient(Record):
    """A regression's term, on the link's scale and in its column's own units."""

    term: str
    label: str | None = None
    """The term for a reader, with the category that it is compared with."""
    estimate: float | None = None
    error: float | None = None
    """The standard error."""
    low: float | None = None
    high: float | None = None
    p_value: float | None = None
    noise_share: float | None = None
    """The share of its variance that is noise, and not sampling."""
    reason: str | None = None
    """Why it has no numbers."""


class Fit(Record):
    """What a regression was fitted to. Under noise, the counts are noised too."""

    formula: str
    family: Family
    event: str | None
    """The outcome's value that counts as the event."""
    persons: int | None
    """Those who were used. Without a `person_column`, each row is one."""
    rows: int | None
    left_out: int | None
    """The rows with a gap, or with a value that the formula cannot take."""
    count_error: float | None
    """The deviation of the noise on those two."""
    pieces: int | None = None
    """For hazards: on how many pieces of time the baseline is constant."""


class SummaryCell(Record):
    """One figure of the table.

    `count` is of the known values, `gaps` of the others, and `outside` of those beyond the column's stated range.
    These three describe the very rows of the study, so their intervals cover the noise alone. `share` is that of a
    category among the known values, and `bin` that of a bar of the histogram.
    """

    column: str | None
    """None for the count of a whole group."""
    group: str | None
    """A value of `by`, or None for all rows."""
    measure: Measure
    level: str | None = None
    """The category, or the bin in words."""
    start: float | None = None
    end: float | None = None
    """A bin holds its `start`, and not its `end`. The outermost bins are open, and have None."""
    estimate: float | None = None
    low: float | None = None
    high: float | None = None
    noise_share: float | None = None
    """The share of its variance that is noise, and not sampling."""
    mostly_noise: bool = False
    """Whether the noise passes the sampling error, and is so large beside the figure that this says little."""
    is_date: bool = False
    """Whether the estimate and its interval, or a bin's ends, are days since 1970."""
    date: str | None = None
    """Then the estimate as a date, such as 2024-02-29."""
    note: str | None = None
    """Why it has no numbers, or what to know about them."""


class CurvePoint(Record):
    """A point of a Kaplan–Meier curve. The band holds for each time by itself. Join the points by straight lines."""

    group: str | None
    """A value of `by`, or None for all rows."""
    time: float
    survival: float
    error: float
    low: float
    high: float
    at_risk: int
    """Those who are followed beyond this time. The first point has all."""
    mostly_noise: bool = False


class CurveSummary(Record):
    """One curve's counts, and the time by which half have had the event. What the curve does not reach is None."""

    group: str | None
    count: int | None = None
    events: int | None = None
    count_error: float | None = None
    """The deviation of the noise on `count`. That on `events` is less."""
    median: float | None = None
    low: float | None = None
    high: float | None = None
    note: str | None = None
    """Why it has no curve, or no median."""


class LogRank(Record):
    """The test of whether the groups' curves differ. Its variance includes the noise."""

    chi_square: float | None = None
    degrees: int | None = None
    p_value: float | None = None
    noise_share: float | None = None
    note: str | None = None
    """Why it has no numbers, or which groups it leaves out."""


class StudyResult(Record):
    """Each part is empty unless the study asks for it."""

    coefficients: tuple[Coefficient, ...] = ()
    fit: Fit | None = None
    summary: tuple[SummaryCell, ...] = ()
    curves: tuple[CurvePoint, ...] = ()
    medians: tuple[CurveSummary, ...] = ()
    log_rank: LogRank | None = None
    counted: Literal["rows", "persons"] = "rows"
    """What the summary and the curves are of. A person counts once, and its rows share that weight equally."""
    public_rows: int = 0
    """How many of the publisher's own rows are in it. They have no noise."""
    exact: bool = False
    """Whether it rests on exact sums, and so has no noise and no ε."""
