"""How a run ended for one owner."""

from pathlib import Path

from fedpact.ledger.statements import Statement
from fedpact.records import Result
from fedpact.scores import ScoreInterval


class Membership(Result):
    """A finished run as an owner counted it, and the publisher's statement."""

    format: int = 1
    rounds: int
    epsilon: float | None
    """Under this contract. `account` has the sum over all."""
    statement: Statement
    model: Path | None = None
    """The trained model, if the contract gives it."""
    report: Path | None = None
    """The owner's page."""
    metric: str | None = None
    alone: float | None = None
    """The cross-validated score of a regression on the owner's rows alone."""
    lead: ScoreInterval | None = None
    """The trained model's score on the same rows, less `alone`."""
