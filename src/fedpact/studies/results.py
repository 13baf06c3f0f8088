"""What studies find."""

from fedpact.results import Record
from fedpact.studies.estimates import Estimate


class CheatResult(Record):
    cheat: str
    caught: float
    """The share of seeds in which an audit flagged it."""
    accuracy_lost: Estimate
    gain: dict[str, Estimate]
    """Under each payment rule: its pay less its true costs, above that of honesty."""


class Stress(Record):
    format: int = 1
    owner: str
    currency: str
    metric: str
    seeds: int
    audit: str
    honest_profit: dict[str, Estimate]
    cheats: tuple[CheatResult, ...]
