"""A finished run. Money is in the currency's ordinary units."""

from collections.abc import Sequence
from pathlib import Path

from fedpact.federation.algorithm import Saved
from fedpact.ledger.records import Flag
from fedpact.planning.results import Plan
from fedpact.records import Record, Tabular, omitted_if
from fedpact.scores import ScoreInterval
from fedpact.studies.results import StudyResult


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
    """What its updates added to the metric on the publisher's rows, if that was measured. Under boosting, it is the
    share of the untrained model's loss that they remove."""
    contribution_error: float | None = None


class Run(Tabular):
    """A trained and paid federation."""

    format: int = 1
    plan: Plan
    accuracy: float | None
    """The saved model's score in the plan's metric, on the test set. None if it is unknown, or there is no model."""
    interval: ScoreInterval | None = None
    """That score, with the 90% interval that the test set's size leaves."""
    alone: float | None = None
    """The test score of the publisher's own model or of a better one that it brought, or else the stated `baseline`."""
    lead: ScoreInterval | None = None
    """The saved model's test score less `alone`. Where the publisher's own is saved in its place, the joint one's."""
    saved: Saved = "federated"
    """With a baseline, "alone" if the publisher's rows bear out nothing of the joint model."""
    joint: float | None = omitted_if(None)
    """The test score of the model that the rounds ended with."""
    share: float | None = omitted_if(None)
    """How far the saved model goes from the publisher's own to the joint one, from 0 to 1."""
    own: float | None = omitted_if(None)
    """The test score of the publisher's own model, unless `publisher.baseline` states a score."""
    brought: float | None = omitted_if(None)
    """The test score of an estimator in `publisher.baseline`, or of an earlier model that was only to be beaten."""
    scores: dict[str, float]
    """Every metric that fits the task, on the test set."""
    estimates: dict[str, float | None] = omitted_if({})
    """What an algorithm found that gives numbers, and no model."""
    study: StudyResult | None = omitted_if(None)
    """What a study found."""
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
