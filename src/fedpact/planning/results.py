"""A plan. Owners and tiers keep the scenario's order, and what cannot be known is None."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Literal

from fedpact.evolution import Stability
from fedpact.results import Record, Tabular

if TYPE_CHECKING:
    from pandas import DataFrame


class SupplyPoint(Record):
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


class Iteration(Record):
    """One step of ASOSA. Tuples of numbers have an entry for each owner."""

    budget: float
    publisher_utility: float
    samples: tuple[float, ...]
    prices: tuple[float, ...]
    utilities: tuple[float, ...]
    left: tuple[str, ...]
    returned: tuple[str, ...]


class OwnerPlan(Record):
    name: str
    samples: float
    payment: float
    """Its share of the data budget."""
    utility: float
    """That payment less its data and fixed costs."""
    regret: float
    """The most that it could gain by bringing another amount."""
    excluded: str | None
    """Why it does not take part."""
    crew: CrewPlan | None = None


class BudgetPoint(Record):
    budget: float
    utility: float
    allowed: bool
    """False above `max_budget`, and where an owner would lose money."""


class MarketPlan(Record):
    budget: float
    samples: float
    price: float | None
    """What the budget pays for one sample."""
    publisher_utility: float
    """The value of the accuracy less the data budget."""
    no_deal: str | None
    owners: tuple[OwnerPlan, ...]
    solver: str = "exact"
    iterations: tuple[Iteration, ...] = ()
    utility_by_budget: tuple[BudgetPoint, ...] = ()

    @property
    def members(self) -> list[OwnerPlan]:
        return [owner for owner in self.owners if owner.excluded is None]


class TierPlan(Record):
    name: str
    sigma: float
    local_steps: int | None
    cost: float
    epsilon: float | None
    owners: int | None = None
    """How many owners take it."""
    pool_pay: float | None = None
    """What each of them gets from the pool."""
    regret: float | None = None
    """The most that one of them could gain in another tier."""


class EquilibriumPlan(Record):
    shares: tuple[float, ...]
    stable: bool
    stability: Stability
    corners: tuple[tuple[float, ...], ...]
    """Empty for a single point. For a set of equilibria, the members that bound it."""
    eigenvalues: tuple[float, ...]
    pool: float
    loss: float
    utilities: tuple[float, ...]


class OwnerTier(Record):
    name: str
    tier: str
    epsilon: float | None
    regret: float
    """The most that it could gain in another tier."""
    total_pay: float
    """From the budget, the pool and the base reward."""
    net: float
    """That pay less its data, fixed and privacy costs."""


class PrivacyPlan(Record):
    unit: Literal["record", "client"]
    delta: float
    tiers: tuple[TierPlan, ...]
    clients: int = 0
    pool_scale: float | None = None
    loss_floor: float | None = None
    noise_weight: float | None = None
    speed: float = 1.0
    base_reward: float = 0.0
    equilibria: tuple[EquilibriumPlan, ...] | None = None
    start: tuple[float, ...] | None = None
    outcome: tuple[float, ...] | None = None
    """Where the starting shares end, in a large population."""
    pure_equilibrium: bool | None = None
    """Whether whole owners have an equilibrium. None if the game is too large to search."""
    pool: float = 0.0
    """The pool for the tiers really assigned."""
    owners: tuple[OwnerTier, ...] = ()


class Forecast(Record):
    """`low` and `high` bound a 90% interval, if the forecast was measured."""

    accuracy: float | None = None
    low: float | None = None
    high: float | None = None
    basis: Literal["assumed", "measured"] | None = None
    source: str | None = None
    """The data that stood in for the owners' when it was measured."""


class FrontierPoint(Record):
    """A plan that no cheaper one beats."""

    total_pay: float
    accuracy: float
    budget: float
    pool_scale: float | None
    owners: int
    least_epsilon: float | None
    most_epsilon: float | None


class Sensitivity(Record):
    """The plan's result if `input` is really `factor` times what the scenario states."""

    input: str
    factor: float
    accuracy: float | None
    """None where the curve lies outside 0 to 1."""
    total_pay: float
    publisher_net: float
    losers: int
    """How many owners then lose money."""


class Plan(Tabular):
    format: int = 1
    currency: str
    market: MarketPlan | None
    privacy: PrivacyPlan | None
    forecast: Forecast
    metric: str = "accuracy"
    """What "accuracy" stands for, here and in a run."""
    total_pay: float
    """The budget, the pool and all base rewards, each in whole minor units."""
    publisher_net: float | None
    """The value of the accuracy less `total_pay`."""
    frontier: tuple[FrontierPoint, ...] = ()
    sensitivities: tuple[Sensitivity, ...] = ()
    notes: tuple[str, ...]
    """What a reader must know before relying on the numbers."""

    def _rows(self) -> Sequence[Record]:
        return self.market.owners if self.market else self.privacy.tiers if self.privacy else ()

    def to_frame(self) -> "DataFrame":
        """The owners, with their tiers and all their pay. Without a market, the tiers."""
        frame = super().to_frame()
        if self.market and self.privacy and self.privacy.owners:
            for key in ("tier", "epsilon", "total_pay", "net"):
                frame[key] = frame["name"].map({owner.name: getattr(owner, key) for owner in self.privacy.owners})
        return frame
