"""What a ledger holds: the terms, one record for each round, and the close."""

from typing import Any, Literal

from pydantic import Field

from fedpact.results import Record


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


class Contract(Record):
    """All that payouts depend on, apart from what happens in the rounds."""

    currency: str
    decimals: int = Field(ge=0, le=4)
    budget: float
    pool: Pool | None
    parties: tuple[Party, ...] = Field(min_length=1)
    outsiders: dict[int, str] = Field(default_factory=dict)
    """Owners who do not take part, by their place in the roster."""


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
    accuracy: float = 0.0
    """On the test set. It is reported, and decides nothing."""
    checkpoint_sha256: str = ""


class Close(Record):
    kind: Literal["close"] = "close"
    paid: int
    """In minor units."""


class Payout(Record):
    """One owner's pay, in minor units."""

    name: str
    rounds: int
    data_pay: int
    pool_pay: int
    base_pay: int
    amount: int
