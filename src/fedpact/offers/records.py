"""What the publisher and the owners sign. Each record names the one before it by its hash."""

import math
from collections.abc import Iterator
from datetime import date, datetime
from typing import Annotated, Any, Literal, Self

from pydantic import AwareDatetime, Field, model_validator

from fedpact.contract import AuditPolicy, OwnerContract, Pay, Rules, TrainingSettings
from fedpact.contract.exact import broken_terms
from fedpact.data.dictionary import Dictionary
from fedpact.data.label_trends import MOST_TRENDS, Trend
from fedpact.forecast.appraisal import AppraisalQuery, Appraiser
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.ledger.statements import Statement
from fedpact.mechanisms import Award, Bid
from fedpact.mechanisms.lists.records import ListKind, Outlook, OwnerLines, PriceLine, PriceRule, SaleTerms
from fedpact.money import decimals_of, to_major
from fedpact.offers.code import Code
from fedpact.offers.pins import Pins
from fedpact.privacy import Noise
from fedpact.records import Record, omitted_if
from fedpact.scenario.fields import LARGEST, MAX_OWNERS, NonNegative, Whole

FORMAT = 1
SET_AFTER_THE_SALE = {"server_learning_rate", "warm_start"}
"""The settings of training that depend on who takes part. They touch no owner's privacy or pay."""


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
    """These three are None if no owner gets a price list."""
    appraiser: Appraiser | None
    plan: dict[str, Any] | None = omitted_if(None)
    """The plan whose terms are on offer, where the publisher has computed them."""


class AppraisalTerms(Record):
    """The one query that a bid answers."""

    query: AppraisalQuery
    sigma: Annotated[float, Field(gt=0)]
    delta: Annotated[float, Field(gt=0, lt=1)]


class OfferTerms(Record):
    """What all owners are told alike."""

    kind: Literal["offer"] = "offer"
    publisher: str
    purpose: str
    closes: date | None
    currency: str
    mechanism: ListKind | Literal["agreed", "computed"]
    """How the pay of owners without agreed terms is set: by a kind of price list, or by the publisher beforehand."""
    in_turn: bool
    commitment: str
    tiers: dict[str, Noise]
    """Those with noise."""
    training: TrainingSettings
    own_model: str | None = None
    own_loss: str | None = None
    """Release 0.2 named code by these two, with no hash."""
    dictionary: Dictionary
    appraisal: AppraisalTerms | None
    audit_policy: AuditPolicy
    by_contribution: float
    shares_model: bool
    keys: PublicKeys | None = omitted_if(None)
    """The publisher's. Release 0.2 left them out."""
    code: Code | None = omitted_if(None)
    """What owners must run, if the model or the loss is not built in."""
    trends: Annotated[tuple[Trend, ...], Field(max_length=MOST_TRENDS)] = omitted_if(())
    """By these an owner's check tells reversed labels."""
    ceiling: Annotated[float, Field(gt=0, le=LARGEST)] | None = omitted_if(None)
    """The most that a list pays for a line, as a multiple of the publisher's guess of its cost."""
    answer_within_seconds: Annotated[int, Field(ge=1, le=1_000_000)] | None = omitted_if(None)
    pay_within_days: Annotated[int, Field(ge=0, le=3650)] | None = omitted_if(None)
    """These two are None where the publisher promises nothing."""
    rules: Rules = omitted_if(1)
    closes_at: AwareDatetime | None = omitted_if(None)
    """Bids close then, if `closes` is not earlier."""
    accept_within_seconds: Annotated[int, Field(ge=1, le=100_000_000)] | None = omitted_if(None)
    fewest_owners: Annotated[int, Field(ge=1, le=MAX_OWNERS)] | None = omitted_if(None)
    """Training starts only if so many winners accept."""

    @model_validator(mode="after")
    def _asks_about_the_offered_data(self) -> Self:
        if self.appraisal and not self.appraisal.query.encoder.reads_like(self.dictionary.encoder):
            raise ValueError("its appraisal is for other columns or classes")
        return self

    @property
    def predates_homes(self) -> bool:
        """Whether it is from release 0.2, whose keys lay in folders that were sent. It is only verified and closed."""
        return self.keys is None

    @property
    def is_boosting(self) -> bool:
        """Whether what is trained is an ensemble."""
        return self.training.algorithm == "boosting"

    @property
    def pins(self) -> Pins:
        """The code and the pretrained weights that would run on an owner's rows."""
        return Pins(self.code, self.dictionary.encoder.extractor, unpinned=bool(self.own_model or self.own_loss))

    @property
    def appraisal_noise(self) -> Noise | None:
        """As an account records the appraisal: one step over all rows."""
        if (asked := self.appraisal) is None:
            return None
        owners = self.training.owners_per_person
        return Noise("record", asked.sigma, 1, 1.0, asked.delta, 1.0, 1.0, owners_per_person=owners)

    @property
    def appraisal_epsilon(self) -> float | None:
        """Worked out from the appraisal's noise."""
        return noise.epsilon(1) if (noise := self.appraisal_noise) else None

    @property
    def delta(self) -> float | None:
        """The largest that any ε of the offer is at. None if nothing has noise."""
        return max((part.delta for part in (*self.tiers.values(), self.appraisal) if part), default=None)

    def epsilon(self, tier: str) -> float:
        """Worked out from the tier's noise, and so not the publisher's word."""
        return self.tiers[tier].epsilon(self.training.planned_releases)

    @property
    def tier_names(self) -> list[str]:
        """Of all that a line can be in. Exact sums have one tier, with no noise."""
        secure = self.training.secure
        return [secure.exact_tier] if secure and secure.exact_tier else list(self.tiers)

    def tier_epsilon(self, tier: str | None) -> float | None:
        """That of a line's `tier`. None if it adds no noise."""
        return self.epsilon(tier) if tier and tier in self.tiers else None

    def exact_problems(self) -> Iterator[str]:
        """A study has noise, or else keeps to all the terms of exact sums."""
        if not self.training.is_exact:
            if self.training.algorithm == "study" and not self.tiers:
                yield "The offer is for a study with no noise, but not under the terms of exact sums."
            return
        beside = {"tiers with noise": self.tiers, "an appraisal": self.appraisal, "code or weights": self.pins.listed}
        for fault in (*broken_terms(self.training), *(what for what, found in beside.items() if found)):
            yield f"The offer is for exact sums, but has {fault}."

    def major(self, minor: int) -> float:
        """An amount of a contract, in the currency's ordinary units."""
        return float(to_major(minor, decimals_of(self.currency)))

    def line_of(self, contract: OwnerContract) -> PriceLine:
        """A contract as a line, whose price is all of its pay."""
        pay = contract.pay
        return PriceLine(samples=contract.samples, tier=contract.tier, price=self.major(pay.data + pay.pool + pay.base))

    def is_past(self, time: datetime) -> bool:
        """Whether bids have closed by then. The last day ends in UTC."""
        return bool((self.closes and time.date() > self.closes) or (self.closes_at and time > self.closes_at))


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
    """Fixed terms in place of `lines`, which take only a yes or a no. The price is all of the pay."""
    appraised: bool
    page: str = ""
    """The hash of the page that puts this into words."""
    pay: Pay | None = omitted_if(None)
    """The parts of the fixed price, where the publisher has computed it."""

    @property
    def was_agreed(self) -> bool:
        """Whether its fixed terms were settled between the two parties, and not computed."""
        return self.agreed is not None and self.pay is None

    @property
    def on_offer(self) -> tuple[tuple[int, str | None], ...]:
        """The samples and the tier of all that the owner may take."""
        return ((self.agreed.samples, self.agreed.tier),) if self.agreed else self.lines


class SignedBid(Record):
    """An owner's answer. It holds nothing of its rows but `counts`, which are noised."""

    kind: Literal["bid"] = "bid"
    invitation: str
    name: str
    number: int
    """A later bid replaces an earlier one."""
    time: AwareDatetime
    rows: Annotated[Whole, Field(le=LARGEST)]
    """The public size of its file. An owner who has only said no puts no rows forward."""
    capacity: Whole
    """The most rows that it will train on. 0 says no to the offer."""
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

    @property
    def declines(self) -> bool:
        """Whether it says no to all."""
        return self.capacity == 0

    def takes(self, invitation: Invitation) -> bool:
        """Whether it says yes to anything in the invitation."""
        return any(self.allows(*line) for line in invitation.on_offer)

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
    """The hashes of the model's metadata and the certificate. Release 0.2 also had one of the list of peers."""
    address: str | None = omitted_if(None)
    """Where the owner reaches the publisher."""
    peers: tuple[PublicKeys, ...] = omitted_if(())
    """Under secure aggregation, all owners with a contract."""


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


def named_lines(lines: OwnerLines, tiers: list[str]) -> tuple[tuple[int, str | None], ...]:
    """An owner's lines as its invitation has them: without the guesses, and with the names of the `tiers`."""
    names = [tiers[tier] for tier in lines.tiers] if lines.tiers else [None] * len(lines.samples)
    return tuple(zip(lines.samples, names, strict=True))


def keys_of(signed: Signed, keys: PublicKeys) -> PublicKeys:
    """The `keys` that a record names, with the one that really signed it."""
    return keys.model_copy(update={"signing": signed.key})


def line_costs(invitation: Invitation, bid: SignedBid | None, pick: Pick | None) -> list[float | None]:
    """What each line costs by the bid, and None for one that it refuses. A pick refuses all lines but its own."""
    if bid is None or bid.unit_cost is None:
        picked = (pick.line.samples, pick.line.tier) if bid and pick and pick.line else None
        return [0.0 if bid and line == picked and bid.allows(*line) else None for line in invitation.lines]
    costs = bid.as_bid()
    return [costs.cost(*line) if bid.allows(*line) else None for line in invitation.lines]
