"""What a ledger holds: the terms, one record for each round, and the close."""

from typing import Any, Literal

from pydantic import Field

from fedpact.results import Record

Policy = Literal["withhold", "report"]


class Party(Record):
    """An owner who takes part."""

    name: str
    claim: float = Field(gt=0)
    """Its claim on the budget: what the plan bought, or what its workers really collected."""
    samples: int = Field(gt=0)
    """The whole number that it trains on."""
    tier: str | None = None
    sigma: float | None = Field(default=None, gt=0)
    worker_earnings: tuple[float, ...] = ()
    """What each of its workers earned while collecting those samples."""


class WorkerPayout(Record):
    """What an owner owes one of its workers, out of its own pay, in minor units."""

    owner: str
    worker: int
    amount: int


class Pool(Record):
    scale: float
    loss_floor: float
    noise_weight: float
    base_reward: float


class UpdateBounds(Record):
    """What an owner's honest update is like."""

    deviation: float = Field(ge=0)
    """The noise on each coordinate."""
    fresh_deviation: float = Field(ge=0)
    """The part of it that is added last, and that no later step can undo."""
    reach: float | None
    """The greatest length that clipping allows, before noise."""


class Audit(Record):
    policy: Policy
    parameters: int = Field(gt=0)
    quiet_directions: int = Field(ge=0)
    """How many directions no gradient of the model has."""
    promises: tuple[UpdateBounds, ...]


class Evidence(Record):
    """One update, as audits see it. Energies are sums of squares."""

    norm: float
    quiet: float
    """Its energy in the quiet directions."""
    signal: float
    """Its energy in the directions in which the publisher's rows move the model."""
    expected: float
    """That energy for an update from the publisher's rows. Zero if it was not rehearsed."""
    sketch: tuple[float, ...]


class Flag(Record):
    name: str
    kind: Literal["extra-noise", "zeros", "pure-noise", "replay"]
    round: int
    """The first in which the evidence sufficed."""
    evidence: str


class Contribution(Record):
    """A gain in the scenario's metric on the publisher's rows, with its standard error."""

    value: float
    error: float


class Contract(Record):
    """All that payouts depend on, apart from what happens in the rounds."""

    currency: str
    decimals: int = Field(ge=0, le=4)
    budget: float
    pool: Pool | None
    parties: tuple[Party, ...] = Field(min_length=1)
    outsiders: dict[int, str] = Field(default_factory=dict)
    """Owners who do not take part, by their place in the roster."""
    rounds: int = Field(gt=0)
    by_contribution: float = Field(default=0, ge=0, le=1)
    """The part of the budget that is shared by contribution."""
    audit: Audit | None = None


class Terms(Record):
    kind: Literal["terms"] = "terms"
    contract: Contract
    scenario: dict[str, Any]
    plan: dict[str, Any]
    fingerprints: dict[str, str]
    versions: dict[str, str]


class Round(Record):
    """One round. Owners go by their place in `Contract.parties`."""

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


class Close(Record):
    kind: Literal["close"] = "close"
    paid: int
    """In minor units."""
    withheld: int
    model_sha256: str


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
