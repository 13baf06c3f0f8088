"""What the publisher and the owners sign. Each record names the one before it by its hash."""

import math
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from fedpact.contract import AuditPolicy, OwnerContract, TrainingSettings
from fedpact.data.dictionary import Dictionary
from fedpact.forecast.appraisal import AppraisalQuery, Appraiser
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.ledger.statements import Statement
from fedpact.mechanisms import Award, Bid
from fedpact.mechanisms.lists.records import ListKind, Outlook, PriceLine, PriceRule, SaleTerms
from fedpact.privacy import Noise
from fedpact.records import Record
from fedpact.scenario.fields import LARGEST, NonNegative, Whole

FORMAT = 1


class Commitment(Record):
    """All that prices follow from, beside the bids and appraisals. Owners get only its hash, and an auditor all."""

    format: int = FORMAT
    salt: str
    """It keeps anyone from trying guesses against the hash."""
    scenario: dict[str, Any]
    data: str
    """The hash of the publisher's rows."""
    sale: SaleTerms | None
    rule: PriceRule | None
    outlook: Outlook | None
    """These three are None if all terms are agreed."""
    appraiser: Appraiser | None


class AppraisalTerms(Record):
    """The one query that a bid answers."""

    query: AppraisalQuery
    sigma: Annotated[float, Field(gt=0)]
    delta: Annotated[float, Field(gt=0, lt=1)]

    @property
    def noise(self) -> Noise:
        """As an account records it: one step over all rows."""
        return Noise("record", self.sigma, 1, 1.0, self.delta, 1.0, 1.0)


class OfferTerms(Record):
    """What all owners are told alike."""

    kind: Literal["offer"] = "offer"
    publisher: str
    purpose: str
    closes: date | None
    currency: str
    mechanism: ListKind | Literal["agreed"]
    in_turn: bool
    commitment: str
    tiers: dict[str, Noise]
    training: TrainingSettings
    own_model: str | None
    """The code that owners must run, if the model is not built in."""
    own_loss: str | None = None
    dictionary: Dictionary
    appraisal: AppraisalTerms | None
    audit_policy: AuditPolicy
    by_contribution: float
    shares_model: bool

    @model_validator(mode="after")
    def _asks_about_the_offered_data(self) -> Self:
        if self.appraisal and not self.appraisal.query.encoder.reads_like(self.dictionary.encoder):
            raise ValueError("its appraisal is for other columns or classes")
        return self

    def epsilon(self, tier: str) -> float:
        """Worked out from the tier's noise, and so not the publisher's word."""
        return self.tiers[tier].epsilon(self.training.planned_releases)

    def is_past(self, time: datetime) -> bool:
        """Whether bids have closed by then. The last day ends in UTC."""
        return self.closes is not None and time.date() > self.closes


class Invitation(Record):
    """What one owner is offered."""

    kind: Literal["invitation"] = "invitation"
    offer: str
    name: str
    salt: str
    """Only the two parties know it, so nobody else can bid first in this owner's name."""
    rows: int | None
    lines: tuple[tuple[int, str | None], ...]
    """Each is a number of samples and a tier."""
    agreed: PriceLine | None
    appraised: bool
    page: str = ""
    """The hash of the page that puts this into words."""


class SignedBid(Record):
    """An owner's answer. It holds nothing of its rows but `counts`, which are noised."""

    kind: Literal["bid"] = "bid"
    invitation: str
    name: str
    number: int
    """A later bid replaces an earlier one."""
    time: AwareDatetime
    rows: Annotated[Whole, Field(gt=0, le=LARGEST)]
    capacity: Whole
    unit_cost: NonNegative | None
    """None if it states no costs, and picks from its list."""
    fixed_cost: NonNegative
    tier_costs: dict[str, NonNegative]
    """For each tier that it accepts."""
    counts: tuple[Annotated[float, Field(ge=-LARGEST, le=LARGEST)], ...] | None
    keys: PublicKeys

    def as_bid(self, agreed: Award | None = None) -> Bid:
        """As a mechanism takes it."""
        unit_cost = math.nan if self.unit_cost is None else self.unit_cost
        return Bid(self.name, unit_cost, self.fixed_cost, min(self.capacity, self.rows), self.tier_costs, None, agreed)

    def allows(self, samples: int, tier: str | None) -> bool:
        """Whether it has so many rows, and accepts the tier."""
        return samples <= min(self.capacity, self.rows) and (tier is None or tier in self.tier_costs)


class PriceList(Record):
    """Under a menu, for an owner who stated no costs."""

    kind: Literal["list"] = "list"
    bid: str
    name: str
    lines: tuple[PriceLine, ...]


class Pick(Record):
    """The line of a `PriceList` that its owner takes. None stays out."""

    kind: Literal["pick"] = "pick"
    name: str
    price_list: Signed
    line: PriceLine | None


class AwardNotice(Record):
    """What came of one owner's bid. It holds nothing of another's."""

    kind: Literal["award"] = "award"
    offer: str
    ledger: str | None
    """The hash of the ledger's first record. None if there is no deal."""
    name: str
    bid: str | None
    price_list: tuple[PriceLine, ...]
    contract: OwnerContract | None
    why_out: str | None
    files: dict[str, str]
    """The hashes of the model's card, the certificate and the list of peers."""


class Acceptance(Record):
    """An owner's consent to its contract."""

    kind: Literal["acceptance"] = "acceptance"
    award: Signed
    time: AwareDatetime


class SignedStatement(Record):
    """The publisher's word on how the run ended for one owner."""

    kind: Literal["statement"] = "statement"
    offer: str
    ledger: str
    statement: Statement
    asked: int
    """The rounds that it was asked for."""
    model: str | None
    """The hash of the model, if this owner gets it."""


def line_costs(invitation: Invitation, bid: SignedBid | None, pick: Pick | None) -> list[float | None]:
    """What each line costs by the bid, and None for one that it refuses. A pick refuses all lines but its own."""
    if bid is None or bid.unit_cost is None:
        picked = (pick.line.samples, pick.line.tier) if bid and pick and pick.line else None
        return [0.0 if bid and line == picked and bid.allows(*line) else None for line in invitation.lines]
    costs = bid.as_bid()
    return [costs.cost(*line) if bid.allows(*line) else None for line in invitation.lines]
