"""A score with its interval."""

from fedpact.records import Record

Z90 = 1.645
LOPSIDED = 0.8  # of all rows, in one class: beyond that, accuracy hides what is learned


class ScoreInterval(Record):
    """A score, or a difference of two, with its 90% interval."""

    accuracy: float
    low: float
    high: float

    @classmethod
    def around(cls, score: float, error: float) -> "ScoreInterval":
        """From a standard error. No score is above 1."""
        return cls(accuracy=score, low=score - Z90 * error, high=min(1.0, score + Z90 * error))
