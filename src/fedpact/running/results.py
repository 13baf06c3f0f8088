"""A finished run. Money is in the currency's ordinary units."""

from collections.abc import Sequence
from pathlib import Path
from typing import Literal

from pydantic import Field

from fedpact.forecast.own_rows import ScoreInterval
from fedpact.planning.results import Plan
from fedpact.results import Record, Tabular
from fedpact.settlement.records import Flag
from fedpact.settlement.statements import Statement

Saved = Literal["federated", "alone"]


class OwnerResult(Record):
    """What one owner gave, spent and got."""

    name: str
    samples: int
    tier: str | None
    epsilon: float | None
    """Spent over the rounds in which it took part."""
    epsilon_replaced: float | None = None
    """The same for one record, or a client's whole data, replaced by another."""
    rounds: int
    missed_rounds: int = 0
    """Those that it was asked for and did not give."""
    data_pay: float
    pool_pay: float
    base_pay: float
    withheld: float
    amount: float
    worker_pay: float
    """What it owes its workers, out of `amount`."""
    contribution: float | None = None
    """What its updates added to the metric on the publisher's rows, if that was measured."""
    contribution_error: float | None = None


class Run(Tabular):
    """A trained and paid federation."""

    format: int = 1
    plan: Plan
    accuracy: float
    """The saved model's score in the plan's metric, on the test set."""
    interval: ScoreInterval | None = None
    """That score, with the 90% interval that the test set's size leaves."""
    alone: float | None = None
    """The test score of the publisher's own model, or the score that `publisher.baseline` states."""
    lead: ScoreInterval | None = None
    """The federation's test score less `alone`."""
    saved: Saved = "federated"
    """With a baseline, "alone" if the validation rows show the federation's model to be the worse one."""
    scores: dict[str, float]
    """Every metric that fits the task, on the test set."""
    paid: float
    withheld: float
    flags: tuple[Flag, ...]
    owners: tuple[OwnerResult, ...]
    accuracy_by_round: tuple[float, ...]
    head: str
    """The last hash of the ledger's chain."""
    folder: Path
    notes: tuple[str, ...] = ()
    simulated: bool = True
    """Whether all owners were played in one process, with seeded noise."""

    def _rows(self) -> Sequence[Record]:
        return self.owners


class Deployment(Record):
    """Where the files for a federation on several machines were written."""

    format: int = 1
    plan: Plan | None
    """None only while a menu is `waiting`."""
    folder: Path
    owners: dict[str, Path]
    """Each owner's file. Its whole folder is for that owner alone."""
    left_out: dict[str, Path] = Field(default_factory=dict)
    """After bids: the signed notice for each owner who has no contract."""
    waiting: dict[str, Path] = Field(default_factory=dict)
    """Under a menu: the price lists that owners must pick from before anything is awarded."""


class Membership(Record):
    """An owner's own account of a finished run, and the publisher's."""

    format: int = 1
    rounds: int
    epsilon: float | None
    """Under this contract. `fedpact account` has the sum over all."""
    statement: Statement
    model: Path | None = None
    """The trained model, if the contract gives it."""
    report: Path | None = None
    """The owner's own page, for a contract that came from an offer."""
    metric: str | None = None
    alone: float | None = None
    """The cross-validated score of a regression on the owner's rows alone."""
    lead: ScoreInterval | None = None
    """The trained model's score on the same rows, less `alone`."""
