"""What the publisher and each owner are bound to. Money is in whole minor units."""

import math
from typing import Literal

from pydantic import Field
from scipy import special

from fedpact.contract.appraisal import Appraisal
from fedpact.contract.settings import TrainingSettings
from fedpact.contract.stopping import Ceiling
from fedpact.privacy import Noise
from fedpact.records import Record, omitted_if

ROUNDING = 1e-5  # of a norm: well above what float32 loses
AuditPolicy = Literal["withhold", "report", "off"]
Rules = Literal[1, 2]
"""Of audits and pay. Under 1, every flag withholds, and any part of the rounds earns its share and the model."""
RULES: Rules = 2


class Pay(Record):
    """What an owner gets if it gives every round that it is asked for."""

    data: int = Field(default=0, ge=0)
    pool: int = Field(default=0, ge=0)
    base: int = Field(default=0, ge=0)
    guaranteed: int = Field(default=0, ge=0)
    """What it keeps of `data` where the rest of all owners' data pay is shared by contribution."""


class OwnerContract(Record):
    """One owner's terms: what it trains on, how that is protected, and what it is paid."""

    name: str
    samples: int = Field(gt=0)
    rows: int | None = Field(default=None, gt=0)
    """The declared size of its file. Under privacy, each row is used with the chance samples/rows."""
    tier: str | None = None
    noise: Noise | None = None
    max_epsilon: float | None = None
    pay: Pay = Pay()
    agreed: bool = False
    """Whether that pay was settled beforehand, so that no contribution changes it."""
    worker_pay: tuple[int, ...] = ()
    """What it owes each of its workers, out of its own pay."""
    appraisal: Appraisal | None = omitted_if(None)
    """What it claimed of its data before the sale."""
    ceilings: tuple[Ceiling, ...] | None = omitted_if(None)
    """On its pay for a part of the rounds. None if it had no price list with tiers."""


class Valuation(Record):
    """How contribution is measured."""

    method: Literal["shapley", "leave-one-out"]
    permutations: int
    validation_rows: int


class UpdateBounds(Record):
    """What an owner's honest update is like."""

    deviation: float = Field(ge=0)
    """The noise on each coordinate."""
    fresh_deviation: float = Field(ge=0)
    """The part of it that is added last, and that no later step can undo."""
    reach: float | None
    """The greatest length that clipping allows, before noise."""

    @classmethod
    def of(cls, noise: Noise | None, samples: int, declared_rows: int | None) -> "UpdateBounds":
        """For an owner with this contract."""
        if noise is None:
            return cls(deviation=0, fresh_deviation=0, reach=None)
        privacy = noise.mechanism
        return cls(
            deviation=privacy.deviation(samples),
            fresh_deviation=privacy.last_deviation(samples),
            reach=privacy.reach(samples, declared_rows or samples),
        )

    def longest(self, size: int, level: float) -> float:
        """The length that `size` honest numbers pass with the chance `level`. Without privacy nothing bounds it."""
        if self.reach is None:
            return math.inf
        return float(self.reach + self.deviation * math.sqrt(special.chdtri(size, level))) * (1 + ROUNDING)


class AuditTerms(Record):
    """What updates are held against. It depends on the model, and so is added once that is built."""

    parameters: int | None = Field(gt=0)
    """The length of an update. None where each round has its own."""
    quiet_directions: int = Field(ge=0)
    """How many directions no gradient of the model has."""
    bounds: tuple[UpdateBounds, ...]
    """For each of `Contract.owners`."""


class Contract(Record):
    """All that training, each ε and each payout depend on, apart from the data, the model and the rounds."""

    currency: str
    decimals: int = Field(ge=0, le=4)
    training: TrainingSettings
    owners: tuple[OwnerContract, ...] = Field(min_length=1)
    outsiders: dict[int, str] = Field(default_factory=dict)
    """Owners who do not take part, by their place in the roster."""
    by_contribution: float = Field(default=0, ge=0, le=1)
    """The part of all data pay that is shared by contribution."""
    valuation: Valuation | None = None
    audit_policy: AuditPolicy = "off"
    audit: AuditTerms | None = None
    """None if no audits are run."""
    repeatable: bool = omitted_if(False)
    """Whether it is for a simulation with a stated seed or imagined owners, which guarantees nothing."""
    nonce: str | None = omitted_if(None)
    """For a simulation with secret noise: what keeps that apart from the noise of all other runs."""
    rules: Rules = omitted_if(1)

    @property
    def names(self) -> list[str]:
        """Of the owners who take part."""
        return [owner.name for owner in self.owners]
