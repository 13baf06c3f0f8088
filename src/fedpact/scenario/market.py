"""The sections that describe the data market."""

import math
from numbers import Real
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, PlainValidator, ValidationError, ValidationInfo, WithJsonSchema, model_validator

from fedpact.errors import InputError
from fedpact.mechanisms.registry import MECHANISMS
from fedpact.scenario.fields import (
    AS_TEXT,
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
from fedpact.scenario.workers import WorkerOverrides, Workers
from fedpact.tables import read_table

_TEXT_KEYS = ("policy", "agreed_tier")
_COSTS_MEND = 'Give it a unit_cost, workers or agreed terms, or set market.solver = "agreed".'


def _baseline(value: Any) -> Any:
    if value in ("own-rows", "none", None):
        return value
    if type(value) is not bool and isinstance(value, Real) and -1 <= float(value) <= 1:
        return float(value)
    raise ValueError(f'is {value!r}. Give "own-rows", "none", or the score of your model as a fraction such as 0.85.')


_BASELINE_SCHEMA = WithJsonSchema({"anyOf": [{"enum": ["own-rows", "none"]}, {"type": "number", "maximum": 1}]})


class PublisherSection(Section):
    """What the publisher values, and what it asks for."""

    value: Positive | None = None
    """λ: what one whole unit of accuracy is worth. At 200000, a point is worth 2,000. Agreed terms need none."""
    max_budget: NonNegative | None = None
    """A cap on the data budget."""
    max_spend: NonNegative | None = None
    """Ask for the best model that costs at most this in all, in place of the most profitable one."""
    target_accuracy: Fraction | None = None
    """Ask for the cheapest plan whose forecast reaches this."""
    baseline: Annotated[Any, PlainValidator(_baseline), _BASELINE_SCHEMA] = None
    """What a federation must beat: "own-rows", a model's score, or "none". In format 2, "own-rows" by default."""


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
    exponent: Positive | None = None
    """How fast the power curve closes that gap."""

    @model_validator(mode="after")
    def _has_its_constants(self) -> Self:
        needed = ("alpha", "beta") if self.curve == "log" else ("ceiling", "scale", "exponent")
        for key in ("alpha", "beta", "ceiling", "scale", "exponent"):
            if (getattr(self, key) is None) == (key in needed):
                mend = "Add" if key in needed else "Remove"
                raise ValueError(f"has the {self.curve} curve, which takes {', '.join(needed)}. {mend} {key}.")
        return self


class Owner(WorkerOverrides):
    """An owner with workers may also give any key of `[workers]`, for its own."""

    name: Name
    """A name of its own."""
    unit_cost: Positive | None = None
    """What one sample costs the owner."""
    workers: Annotated[Count, Field(le=MAX_WORKERS)] | None = None
    """In place of `unit_cost`: how many workers collect its data."""
    fixed_cost: NonNegative = 0
    """What taking part at all costs the owner."""
    capacity: NonNegative | None = None
    """The most samples that the owner can bring."""
    rows: Whole | None = None
    """How many rows it declares that its file has. That is public. By default, those found, or else its capacity."""
    max_epsilon: Positive | None = None
    """The owner is put in no tier with a greater ε. If there is none, it stays out."""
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


class Market(Section):
    """The owners, and the mechanism that chooses among them."""

    owners: tuple[Owner, ...] = Field(min_length=1, max_length=MAX_OWNERS)
    """The owners. Or give `roster`, the path of a table with a row for each."""
    solver: Annotated[Any, code_or(*MECHANISMS), AS_TEXT, TEXT_SCHEMA] = "exact"
    """The mechanism: "exact", "agreed", "asosa-printed", another that `compare` shows, or "my_module:name"."""

    @model_validator(mode="before")
    @classmethod
    def _read_roster(cls, data: Any, info: ValidationInfo) -> Any:
        return with_roster(data, (info.context or {}).get("folder", Path()))

    @model_validator(mode="after")
    def _names_differ(self) -> Self:
        refuse_repeats(owner.name for owner in self.owners)
        return self

    @model_validator(mode="after")
    def _owners_have_terms_or_costs(self) -> Self:
        if not self.buys and not any(owner.has_agreed_terms for owner in self.owners):
            raise ValueError("has no agreed terms. Give owners agreed_samples, agreed_tier or agreed_pay.")
        for owner in self.owners if self.buys else ():
            if owner.lacks_costs:
                raise ValueError(f"has no cost for {owner.name}. {_COSTS_MEND}")
        return self

    @property
    def buys(self) -> bool:
        """Whether its mechanism needs a value and costs."""
        return _buys(self.solver)


def _buys(solver: Any) -> bool:
    return getattr(MECHANISMS.get(solver) if isinstance(solver, str) else solver, "buys", True)


def with_roster(market: Any, folder: Path) -> Any:
    """The market section with its `roster` replaced by the owners in that file."""
    if not isinstance(market, dict) or "roster" not in market:
        return market
    if "owners" in market:
        raise InputError("market has both roster and owners. Keep one of them.")
    rest = {key: value for key, value in market.items() if key != "roster"}
    path = folder / Path(str(market["roster"])).expanduser()
    return {**rest, "owners": _read_owners(path, _buys(market.get("solver")))}


def _read_owners(path: Path, needs_costs: bool) -> list[dict[str, Any]]:
    optional = [key for key in Owner.model_fields if key != "name"]
    table = read_table(path, ["name"], optional)
    table.refuse_totals("name")
    if len(table.rows) > MAX_OWNERS:
        raise InputError(f"{path} has {len(table.rows):,} owners. The limit is {MAX_OWNERS:,}.")
    if needs_costs and not {"unit_cost", "workers", "agreed_samples", "agreed_tier", "agreed_pay"} & set(table.keys):
        raise InputError(f"{path} has no column 'unit_cost'. Add it, or one named 'workers'.")
    columns = table.numbers((key for key in optional if key in table.keys and key not in _TEXT_KEYS), blanks=[""])
    texts = {key: table.texts(key) for key in _TEXT_KEYS if key in table.keys}
    owners, rows = [], dict[str, int]()
    for row, name in enumerate(table.texts("name")):
        given = {"name": name} | {key: cells[row] for key, cells in columns.items() if not math.isnan(cells[row])}
        given |= {
            key: cells[row].lower() if key == "policy" else cells[row] for key, cells in texts.items() if cells[row]
        }
        number = table.rows[row][0]
        try:
            owner = Owner.model_validate(given)
        except ValidationError as error:
            raise InputError(describe(error, Owner, given, f"{path}, row {number}")) from None
        if needs_costs and owner.lacks_costs:
            raise InputError(f"{path}, row {number} has no cost. {_COSTS_MEND}")
        if rows.setdefault(owner.name, number) != number:
            raise InputError(
                f"{table.where(row, 'name')}: {name!r} is also in row {rows[owner.name]}. "
                "Give each owner a name of its own."
            )
        owners.append(given)
    return owners
