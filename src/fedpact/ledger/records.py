"""What a ledger holds: the terms, one record for each round, and the close."""

from collections.abc import Iterable
from typing import Any, Literal

from pydantic import Field

from fedpact.contract import Contract, TrainingSettings
from fedpact.identity.signatures import Signed
from fedpact.records import Record, omitted_if

FORMAT = 3
AT_LIMIT = "it would have passed its max_epsilon"
"""A reason in `Round.dropped`."""


def stored(values: Iterable[float]) -> tuple[float, ...]:
    """With as many digits as evidence needs."""
    return tuple(float(f"{value:.7g}") for value in values)


class Evidence(Record):
    """One update, as audits see it. Energies are sums of squares."""

    norm: float
    quiet: float
    """Its energy in the quiet directions."""
    signal: float
    """Its energy in the directions in which the publisher's rows move the model."""
    expected: float
    """That energy for an update from the publisher's rows. Zero if none was made."""
    sketch: tuple[float, ...]
    agreement: tuple[float, float] | None = omitted_if(None)
    """In round 1, for an owner who was appraised: the agreement of its labels that it shows, and its standard error."""
    count: tuple[float, float] | None = omitted_if(None)
    """Under boosting: its persons, as a share of those that the contract expects, and the deviation of their noise."""


class Flag(Record):
    """An audit's finding against one owner."""

    name: str
    kind: Literal["extra-noise", "zeros", "pure-noise", "replay", "false-appraisal"]
    round: int
    """The first in which the evidence sufficed."""
    evidence: str
    is_conclusive: bool = omitted_if(True)
    """False if an honest owner with other data could give that evidence. Such a flag withholds nothing."""


class Contribution(Record):
    """A gain in the scenario's metric on the publisher's rows, with its standard error."""

    value: float
    error: float


class SaleProof(Record):
    """What the publisher and the owners signed before the contract."""

    commitment: str
    """The exact text whose hash the offer holds."""
    offer: Signed
    invitations: tuple[Signed, ...]
    bids: tuple[Signed, ...]
    picks: tuple[Signed, ...]


class Terms(Record):
    """The first record. Only `contract` decides anything: the rest tells how it came about."""

    kind: Literal["terms"] = "terms"
    format: int = FORMAT
    contract: Contract
    scenario: dict[str, Any]
    plan: dict[str, Any]
    fingerprints: dict[str, str]
    versions: dict[str, str]
    proof: SaleProof | None = omitted_if(None)


class Attempt(Record):
    """One request to a cohort. Whatever comes of it, it counts against every member who did not decline."""

    cohort: tuple[int, ...]
    query: str = "update"
    """The statistic's name."""
    outcome: Literal["summed", "incomplete", "impossible", "interrupted"] = "interrupted"
    declined: tuple[int, ...] = ()
    confirmed: tuple[int, ...] = omitted_if(())
    """How many of the others each member had confirmed, unless each had confirmed them all."""

    @property
    def senders(self) -> list[int]:
        """The members from whom a message may have left."""
        declined = set(self.declined)
        return [owner for owner in self.cohort if owner not in declined]


class Round(Record):
    """One round. Owners go by their place in `Contract.owners`."""

    kind: Literal["round"] = "round"
    number: int
    asked: tuple[int, ...]
    dropped: dict[int, str] = Field(default_factory=dict)
    """Those of `asked` whose update was not used, with the reason."""
    declined: tuple[int, ...] = ()
    """Those of `dropped` who sent nothing at all, and so spent no privacy."""
    accuracy: float | None = None
    """On the test set, if there is one. It is reported, and decides nothing."""
    checkpoint_sha256: str = ""
    contributions: dict[int, Contribution] = Field(default_factory=dict)
    evidence: dict[int, Evidence] = Field(default_factory=dict)
    signal_directions: int = 0
    step: tuple[float, ...] = ()
    """The sketch of the model's change."""
    model_norm: float = 0.0
    reply_size: int = omitted_if(0)
    """The length of the replies in `evidence`, unless the contract has one for all rounds."""
    attempts: tuple[Attempt, ...] = omitted_if(())
    """All that was asked in this round, unless the contract has one release a round."""
    accuracy_error: float | None = omitted_if(None)
    """The standard error of an `accuracy` that comes from a private sum."""
    acceptances: dict[int, Signed] = omitted_if({})
    """Each owner's signed acceptance of its contract, in the first round that had it."""

    def releases(self, settings: TrainingSettings) -> list[tuple[str, list[int]]]:
        """Each statistic that was asked, with the owners from whom it may have left. That counts against their ε."""
        if self.attempts or not (settings.secure or settings.has_one_release_a_round):
            return [(attempt.query, attempt.senders) for attempt in self.attempts]
        declined = set(self.declined)
        return [(settings.statistics[0].statistic, [owner for owner in self.asked if owner not in declined])]


class Close(Record):
    """The last record."""

    kind: Literal["close"] = "close"
    paid: int
    """In minor units."""
    withheld: int
    model_sha256: str | None
    """None only for a run that was closed early, without its data."""
    unfinished: Round | None = omitted_if(None)
    """For a run that was closed early: the round that it stopped in, as far as that got."""


class Payout(Record):
    """One owner's pay, in minor units."""

    name: str
    rounds: int
    data_pay: int
    pool_pay: int
    base_pay: int
    withheld: int
    amount: int
    """The three kinds of pay, less what is withheld."""


class WorkerPayout(Record):
    """What an owner owes one of its workers, out of its own pay, in minor units."""

    owner: str
    worker: int
    amount: int
