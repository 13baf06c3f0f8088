"""What a study finds. Every interval is at 95%, and covers both the sampling and the noise. Unknown is None."""

from fedpact.contract.study import Family
from fedpact.records import Record


class Coefficient(Record):
    """A regression's term, on the link's scale and in its column's own units."""

    term: str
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


class StudyResult(Record):
    """Each part is empty unless the study asks for it."""

    coefficients: tuple[Coefficient, ...] = ()
    fit: Fit | None = None
    exact: bool = False
    """Whether it rests on exact sums, and so has no noise and no ε."""
