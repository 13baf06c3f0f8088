"""A finished run. Money is in the currency's ordinary units."""

from pathlib import Path

from fedpact.planning.results import Plan
from fedpact.results import Record


class OwnerResult(Record):
    name: str
    samples: int
    tier: str | None
    epsilon: float | None
    """Spent over the rounds in which it took part."""
    rounds: int
    data_pay: float
    pool_pay: float
    base_pay: float
    amount: float
    worker_pay: float
    """What it owes its workers, out of `amount`."""


class Run(Record):
    format: int = 1
    plan: Plan
    accuracy: float
    """The plan's metric on the test set, after the last round."""
    scores: dict[str, float]
    """Every metric that fits the task, on the test set."""
    paid: float
    owners: tuple[OwnerResult, ...]
    accuracy_by_round: tuple[float, ...]
    head: str
    """The last hash of the ledger's chain."""
    folder: Path
    notes: tuple[str, ...] = ()
