"""The sections that describe the data market."""

import os
import re
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    WithJsonSchema,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from fedpact.errors import InputError, suggest
from fedpact.mechanisms.registry import MECHANISMS
from fedpact.records import omitted_if
from fedpact.scenario.fields import (
    AS_TEXT,
    IN_PYTHON,
    MAX_OWNERS,
    MAX_WORKERS,
    TEXT_SCHEMA,
    Count,
    Fraction,
    Name,
    NonNegative,
    Positive,
    Section,
    Whole,
    code_or,
    refuse_repeats,
)
from fedpact.scenario.problems import describe
from fedpact.scenario.roster import COSTS_MEND, RosterKeys, read_owners
from fedpact.scenario.table_keys import TableKeys
from fedpact.scenario.workers import WorkerOverrides, Workers
from fedpact.tables import plain_name


def _baseline(value: Any) -> Any:
    if value is None or (isinstance(value, str) and value in ("own-rows", "none")) or hasattr(value, "predict"):
        return value
    if type(value) is not bool and isinstance(value, Real) and -1 <= float(value) <= 1:
        return float(value)
    raise ValueError(
        f'is {value!r:.80}. Give "own-rows", "none", or the score of your model as a fraction such as 0.85. '
        "From Python, a fitted estimator will do too."
    )


_BASELINE_AS_JSON = PlainSerializer(lambda value: IN_PYTHON if hasattr(value, "predict") else value, when_used="json")
_BASELINE_SCHEMA = WithJsonSchema({"anyOf": [{"enum": ["own-rows", "none"]}, {"type": "number", "maximum": 1}]})


class PublisherSection(Section):
    """What the publisher values, and what it asks for."""

    value: Positive | None = None
    """λ: what one whole unit of accuracy is worth. At 200000, a point is worth 2,000. Agreed terms need none.

    For a study, it is what halving the width of the interval of `study.term` is worth.
    """
    max_budget: NonNegative | None = None
    """A cap on the data budget."""
    max_spend: NonNegative | None = None
    """Ask for the best model or narrowest interval that costs at most this in all, in place of the greatest gain."""
    target_accuracy: Fraction | None = None
    """Ask for the cheapest plan whose forecast reaches this."""
    baseline: Annotated[Any, PlainValidator(_baseline), _BASELINE_AS_JSON, _BASELINE_SCHEMA] = None
    """What a federation must beat: "own-rows" (the default, if there are any), a score, an estimator, or "none"."""
    name: Name | None = None
    """Who asks, as an offer names it to owners."""
    purpose: Annotated[str, Field(min_length=1, max_length=2000)] | None = None
    """What the model is for, as an offer states it."""
    answer_within_seconds: Annotated[int, Field(ge=1, le=1_000_000)] | None = omitted_if(None)
    """An offer promises that no answer is late before then, and `serve` waits at least so long."""
    pay_within_days: Annotated[int, Field(ge=0, le=3650)] | None = omitted_if(None)
    """An offer promises the pay so many days after the run ends, at the latest."""
    bid_within_seconds: Annotated[int, Field(ge=1, le=100_000_000)] | None = omitted_if(None)
    """Bids close so long after the offer is made, or at a hub once all have answered. There it is a week by default."""
    accept_within_seconds: Annotated[int, Field(ge=1, le=100_000_000)] | None = omitted_if(None)
    """How long the start waits for winners to accept, and a hub for a pick. At a hub it is three days by default."""
    fewest_owners: Annotated[Count, Field(le=MAX_OWNERS)] | None = omitted_if(None)
    """Training starts only if so many winners accept. At a hub it is 1 by default."""
    shares_model: bool = True
    """Whether owners get the model. It takes three quarters of the rounds, and no fault that an audit proves."""


class Accuracy(Section):
    """An assumed curve of accuracy against samples."""

    curve: Literal["log", "power"]
    """"log" is alpha·ln(1 + beta·samples). "power" is ceiling − scale·samples^(−exponent)."""
    alpha: Positive | None = None
    """The log curve's height."""
    beta: Positive | None = None
    """The log curve's gain for each sample."""
    ceiling: Positive | None = None
    """The accuracy that the power curve approaches."""
    scale: Positive | None = None
    """How far the power curve lies below its ceiling at one sample."""
    exponent: Annotated[Positive, Field(le=10)] | None = None
    """How fast the power curve closes that gap."""

    @model_validator(mode="after")
    def _has_its_constants(self) -> Self:
        needed = ("alpha", "beta") if self.curve == "log" else ("ceiling", "scale", "exponent")
        for key in ("alpha", "beta", "ceiling", "scale", "exponent"):
            if (getattr(self, key) is None) == (key in needed):
                mend = "Add" if key in needed else "Remove"
                raise ValueError(f"has the {self.curve} curve, which takes {', '.join(needed)}. {mend} {key}.")
        return self


def _tier_names(value: Any) -> Any:
    return [name for name in re.split(r"\s*[;,|]\s*", value) if name] if isinstance(value, str) else value


_TierNames = Annotated[tuple[Name, ...], BeforeValidator(_tier_names)]


class OwnerBid(Section):
    """What an owner says that taking part costs it. What it leaves out is as the roster has it."""

    name: Name
    """Its name in the roster."""
    unit_cost: Positive | None = None
    """For one sample. An owner with workers bids what they were measured to cost."""
    fixed_cost: NonNegative | None = None
    """For taking part at all."""
    capacity: NonNegative | None = None
    """The most samples that it will bring."""
    leak_price: NonNegative | None = None
    """For one unit of leakage. It replaces the roster's `tier_costs` too."""
    tier_costs: dict[str, NonNegative] | None = None
    """For each tier that it names."""
    refuses: _TierNames | None = None
    """The tiers that it will not take."""
    max_epsilon: Positive | None = None
    """It refuses every tier with a greater ε."""


class Owner(WorkerOverrides):
    """An owner with workers may also give any key of `[workers]`, for its workers alone."""

    name: Name
    """A name that no other owner has."""
    unit_cost: Positive | None = None
    """What one sample costs the owner."""
    workers: Annotated[Count, Field(le=MAX_WORKERS)] | None = None
    """In place of `unit_cost`: how many workers collect its data."""
    fixed_cost: NonNegative = 0
    """What taking part at all costs the owner."""
    capacity: NonNegative | None = None
    """The most samples that the owner can bring."""
    rows: Whole | None = None
    """How many rows it declares. That is public, so give a round number. By default, those found, or its capacity."""
    max_epsilon: Positive | None = None
    """The owner is put in no tier with a greater ε. If there is none, it stays out."""
    leak_price: NonNegative | None = None
    """This owner's price for one unit of leakage. By default, `privacy.leak_price`."""
    tier_costs: dict[str, NonNegative] = Field(default_factory=dict)
    """This owner's cost for a tier, by name. In a roster, each is a column such as `tier_cost_open`."""
    refuses: _TierNames = ()
    """The tiers that it will not take. In a roster, with semicolons between them."""
    quality: Annotated[float, Field(ge=0, le=1)] | None = None
    """What one of its rows is worth beside one of the publisher's. It takes the place of an appraisal."""
    label_noise: Annotated[float, Field(ge=0, le=1)] = 0
    """For a simulation that deals rows out: the share of this owner's labels that are made random."""
    agreed_samples: Whole | None = None
    """Agreed terms: the samples that it brings. By default, its capacity or all its rows."""
    agreed_tier: Name | None = None
    """Agreed terms: its tier's name. It may be left out where there is only one."""
    agreed_pay: NonNegative | None = None
    """Agreed terms: all that it is paid. By default, nothing."""

    @property
    def has_agreed_terms(self) -> bool:
        """Whether any of the three keys is given."""
        return (self.agreed_samples, self.agreed_tier, self.agreed_pay) != (None, None, None)

    @property
    def lacks_costs(self) -> bool:
        """Whether it is for sale, but does not say at what cost."""
        return self.unit_cost is None and self.workers is None and not self.has_agreed_terms

    @model_validator(mode="after")
    def _has_one_source(self) -> Self:
        if self.unit_cost and self.workers:
            self.exactly_one("unit_cost", "workers")
        if not self.workers and (given := self.model_dump(include=set(Workers.model_fields), exclude_none=True)):
            raise ValueError(f"has {', '.join(given)} but no workers. Remove that, or give workers.")
        return self


class EachMember(Section):
    """First guesses, or agreed terms, for every member of a hub. Each key is as in `owners`."""

    rows: Whole | None = None
    """About how many rows it has."""
    unit_cost: Positive | None = None
    """What one sample costs it."""
    fixed_cost: NonNegative = 0
    """What taking part at all costs it."""
    agreed_samples: Whole | None = None
    """Agreed terms: the samples that it brings. By default, all its rows."""
    agreed_tier: Name | None = None
    """Agreed terms: its tier's name."""
    agreed_pay: NonNegative | None = None
    """Agreed terms: all that it is paid."""


class Market(TableKeys):
    """The owners, and the mechanism that chooses among them."""

    owners: tuple[Owner, ...] = Field(default=(), min_length=1, max_length=MAX_OWNERS)
    """The owners. Or give `roster`, the path of a table with a row for each."""
    members: EachMember | None = omitted_if(None)
    """For `submit`: ask every member of the hub who is not among the `owners`, on these terms."""
    solver: Annotated[Any, code_or(*MECHANISMS), AS_TEXT, TEXT_SCHEMA] | None = None
    """"auction", "menu", "vcg", "exact", "agreed", another that `compare` shows, or "my_module:name".

    By default "auction", or "menu" under a cap on spending, or the papers' "exact" if a key of their pool is stated.
    """
    uncertainty: Annotated[float, Field(ge=0, lt=1)] = 0.5
    """u: each cost in the roster is a guess, and may be this share higher or lower."""
    draw_costs: bool = True
    """Whether `compare` draws each owner's true costs within `uncertainty`, or takes the roster for the truth."""
    bids: Annotated[tuple[OwnerBid, ...], Field(max_length=MAX_OWNERS)] | None = None
    """What owners really bid, or the path of a table like the roster. One with no row stays out."""
    earlier_bids: Annotated[tuple[OwnerBid, ...], Field(max_length=MAX_OWNERS)] | None = omitted_if(None)
    """What owners bid in earlier sales. Each price list rests on the guesses as the other owners' bids correct them."""
    appraisal: Annotated[float, Field(ge=0, le=100)] = 0
    """The ε of one private query, before the sale, about how useful each owner's data is. 0 asks none."""
    table_notes: SkipJsonSchema[tuple[str, ...]] = Field(default=(), exclude=True, repr=False)

    @model_validator(mode="before")
    @classmethod
    def _read_roster(cls, data: Any, info: ValidationInfo) -> Any:
        return with_roster(data, (info.context or {}).get("folder", Path()))

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        if not self.owners and not self.members:
            raise ValueError("names nobody. Add market.owners or market.roster, or for a hub market.members.")
        refuse_repeats(owner.name for owner in self.owners)
        refuse_repeats(bid.name for bid in self.bids or ())
        known = {owner.name: owner for owner in self.owners}
        for bid in self.bids or ():
            if bid.name not in known:
                raise ValueError(
                    f"has a bid from {bid.name!r}, who is not among the owners. {suggest(bid.name, known)}"
                )
            if bid.unit_cost and known[bid.name].workers:
                raise ValueError(f"has a unit_cost in the bid of {bid.name}, whose workers set its costs. Remove it.")
        return self

    @model_validator(mode="after")
    def _owners_have_terms_or_costs(self) -> Self:
        if not (self.buys or self.members) and not any(owner.has_agreed_terms for owner in self.owners):
            raise ValueError("has no agreed terms. Give owners agreed_samples, agreed_tier or agreed_pay.")
        for owner in self.owners if self.buys else ():
            if owner.lacks_costs:
                raise ValueError(f"has no cost for {owner.name}. {COSTS_MEND}")
        return self

    def as_bid(self) -> list[Owner | None]:
        """Each owner with its bid in place of the guesses. None for one who should have bid, and did not."""
        if self.bids is None:
            return list(self.owners)
        said = {bid.name: bid.model_dump(exclude_none=True) for bid in self.bids}
        found: list[Owner | None] = []
        for owner in self.owners:
            if owner.has_agreed_terms or owner.name not in said:
                found.append(owner if owner.has_agreed_terms else None)
                continue
            bid = said[owner.name]
            costs = ({} if "leak_price" in bid else owner.tier_costs) | bid.get("tier_costs", {})
            found.append(owner.model_copy(update=bid | {"tier_costs": costs}))
        return found

    @property
    def buys(self) -> bool:
        """Whether its mechanism needs a value and costs."""
        return _buys(self.solver)


def _buys(solver: Any) -> bool:
    return getattr(MECHANISMS.get(solver) if isinstance(solver, str) else solver, "buys", True)


def with_roster(market: Any, folder: Path, currency: Any = "USD") -> Any:
    """The market section with its `roster`, and the path of its `bids`, replaced by the rows of those files."""
    if not isinstance(market, dict) or not ("roster" in market or isinstance(market.get("bids"), str | os.PathLike)):
        return market
    stated = {key: value for key, value in market.items() if key in TableKeys.model_fields}
    try:
        tables = TableKeys.model_validate(stated)
    except ValidationError as error:
        raise InputError(describe(error, TableKeys, stated, "market")) from None
    keys = RosterKeys(str(currency).upper(), tables.file_keys("market"), tables.ignore_columns)
    found, notes = {key: value for key, value in market.items() if key != "roster"}, [*market.get("table_notes", ())]
    if "roster" in market:
        if "owners" in market:
            raise InputError("market has both roster and owners. Keep one of them.")
        path = folder / Path(str(market["roster"])).expanduser()
        found["owners"], notes = read_owners(path, Owner, keys, needs_costs=_buys(market.get("solver")))
    if isinstance(market.get("bids"), str | os.PathLike):
        bids, more = read_owners(folder / Path(market["bids"]).expanduser(), OwnerBid, keys)
        owners = found["owners"] if isinstance(found.get("owners"), list | tuple) else ()
        spelled = {plain_name(str(owner.get("name"))): owner.get("name") for owner in owners if isinstance(owner, dict)}
        found["bids"] = [bid | {"name": spelled.get(plain_name(bid["name"]), bid["name"])} for bid in bids]
        notes += more
    return found | {"table_notes": notes} if notes else found
