"""A plan. Owners and tiers keep the scenario's order, and what cannot be known is None."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, SerializerFunctionWrapHandler, model_serializer

from fedpact.contract import Appraisal, SecureTerms
from fedpact.forecast.accuracy_model import Forecast
from fedpact.mechanisms.analysis import BudgetPoint, FrontierPoint, GamePlan, Iteration, Sensitivity
from fedpact.mechanisms.lists.records import Outlook, PriceLine
from fedpact.planning.study_results import StudyPlan
from fedpact.records import Record, Tabular, omitted_if
from fedpact.scores import ScoreInterval

if TYPE_CHECKING:
    from pandas import DataFrame

_FOR_MODELS = ("forecast", "metric", "alone", "lift", "tuned", "frontier", "sensitivities")


class SupplyPoint(Record):
    """What workers collected at one budget."""

    spent: float
    samples: float
    error: float
    """The standard error of `samples`."""
    fitted: float
    """The fitted cost of `samples`."""


class CrewPlan(Record):
    """An owner's workers. Results are means over episodes that the plan was not made from."""

    workers: int
    policy: str
    budget: float
    """What the owner offers them."""
    lowest_budget: float
    """The lower end of the range that was measured and trained on."""
    spent: float
    collected: float
    error: float
    """The standard error of `collected`."""
    earnings: tuple[float, ...]
    """Each worker's gross pay."""
    utilities: tuple[float, ...]
    """Each worker's pay less its fatigue."""
    status: str
    """How the search for the budget ended."""
    supply: tuple[SupplyPoint, ...]
    learning_curve: tuple[float, ...]


class OwnerPlan(Record):
    """One owner's part in the market."""

    name: str
    samples: float
    payment: float
    """Its pay, but for what it gets from a pool and as a base reward."""
    utility: float | None
    """That payment less its data and fixed costs. None if it states no costs."""
    regret: float
    """The most that it could gain by bringing another amount."""
    excluded: str | None
    """Why it does not take part."""
    crew: CrewPlan | None = None
    agreed: bool = False
    """Whether its terms were settled beforehand."""
    price_list: tuple[PriceLine, ...] | None = None
    """Under "auction", "vcg" and "menu": all that it could have sold."""
    appraisal: Appraisal | None = None
    row_worth: float | None = omitted_if(None)
    """By that appraisal: what one of its rows is worth, in rows like the publisher's."""


class MarketPlan(Record):
    """Who brings what, for how much."""

    budget: float
    samples: float
    price: float | None
    """What the budget pays for one sample."""
    publisher_utility: float | None
    """The value of the accuracy less the data budget, above any baseline. None without a value or a forecast."""
    no_deal: str | None
    owners: tuple[OwnerPlan, ...]
    solver: str = "exact"
    iterations: tuple[Iteration, ...] = ()
    utility_by_budget: tuple[BudgetPoint, ...] = ()
    outlook: Outlook | None = None
    """For price lists: what could be expected before the bids."""
    sale: dict[str, Any] | None = None
    """For price lists: what `verify` makes them again from."""
    signed: bool = omitted_if(False)
    """Whether the bids are real owners' signed ones."""

    @property
    def members(self) -> list[OwnerPlan]:
        """The owners who take part."""
        return [owner for owner in self.owners if owner.excluded is None]


class OwnerTier(Record):
    """One owner's tier, and all its pay."""

    name: str
    tier: str
    epsilon: float | None
    epsilon_replaced: float | None = None
    """The same for one record, or a client's whole data, replaced by another."""
    regret: float
    """The most that it could gain in another tier."""
    pool_pay: float = 0.0
    base_pay: float = 0.0
    total_pay: float
    """From the budget, the pool and the base reward."""
    net: float | None
    """That pay less its data, fixed and privacy costs."""


class SecureProspect(Record):
    """The same plan under secure aggregation."""

    noise: float
    """The noise on the model, as a multiple of this plan's."""
    accuracy: float | None
    """What that would add to the score, if it was measured."""
    needs_one_step: bool
    """Whether the scenario's several local steps would have to become one."""


class PrivacyPlan(GamePlan):
    """The tiers, each owner's, and the game if a pool sets them."""

    unit: Literal["record", "client"]
    delta: float
    person_column: str | None = omitted_if(None)
    """The rows of one value in it are one person, whom each ε is for. With None, it is for one row."""
    owners_per_person: Annotated[int, Field(ge=1)] = omitted_if(1)
    """At how many owners each ε allows that person to be."""
    owners: tuple[OwnerTier, ...] = ()
    secure: SecureTerms | None = None
    """None under local noise."""
    if_secure: SecureProspect | None = None
    """Under local noise, what secure aggregation would change."""


Verdict = Literal["federate", "go-alone", "unclear"]


class Gain(Record):
    """What the lift is worth less all pay. Its 90% interval has the doubt about costs too, until the bids are in."""

    amount: float
    low: float
    high: float


class ColumnReading(Record):
    """How one column of the user's table was read. `training.read_as` overrules it."""

    name: str
    read_as: Literal["number", "date", "category", "text", "label", "left out"]
    detail: str


class Plan(Tabular):
    """What to pay, who joins, how private they are, and what model or what intervals to expect."""

    format: int = 1
    currency: str
    market: MarketPlan | None
    privacy: PrivacyPlan | None
    forecast: Forecast = Field(default_factory=Forecast)
    metric: str = "accuracy"
    """What "accuracy" stands for, here and in a run."""
    study: StudyPlan | None = omitted_if(None)
    """For a study, in place of `forecast`, `metric`, `alone` and `lift`."""
    total_pay: float
    """The budget, the pool and all base rewards, each in whole minor units."""
    publisher_net: float | None
    """The value of the accuracy less `total_pay`. With a baseline, only the accuracy above that counts."""
    alone: ScoreInterval | None = None
    """What the publisher scores with no federation."""
    lift: ScoreInterval | None = None
    """What this plan adds to that."""
    gain: Gain | None = None
    verdict: Verdict | None = None
    """"federate" if the gain's whole interval is above zero, "go-alone" if no gain is expected, and else "unclear"."""
    advice: tuple[str, ...] = ()
    """What would change a "go-alone", or settle an "unclear". A value that it names has been tried."""
    tuned: dict[str, int | float | str] = Field(default_factory=dict)
    """The settings that `training.tune` chose, by key."""
    columns: tuple[ColumnReading, ...] = ()
    frontier: tuple[FrontierPoint, ...] = ()
    sensitivities: tuple[Sensitivity, ...] = ()
    notes: tuple[str, ...]
    """What a reader must know before relying on the numbers."""

    @model_serializer(mode="wrap")
    def _without_what_is_for_models(self, handler: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in handler(self).items() if not (self.study and key in _FOR_MODELS)}

    def _rows(self) -> Sequence[Record]:
        return self.market.owners if self.market else self.privacy.tiers if self.privacy else ()

    def to_frame(self) -> "DataFrame":
        """The owners, with their tiers and all their pay. Without a market, the tiers."""
        frame = super().to_frame().drop(columns="price_list", errors="ignore")
        if self.market and self.privacy and self.privacy.owners:
            for key in ("tier", "epsilon", "total_pay", "net"):
                frame[key] = frame["name"].map({owner.name: getattr(owner, key) for owner in self.privacy.owners})
        return frame
