"""What a mechanism may tell beside its awards: how it chose them, and the game that sets the tiers."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fedpact.contract import PrivacyTier
from fedpact.evolution import Stability
from fedpact.mechanisms.lists.records import Outlook, PriceLine, SaleRecord
from fedpact.mechanisms.tender import Award
from fedpact.records import Record


class Iteration(Record):
    """One step of ASOSA. Tuples of numbers have an entry for each owner."""

    budget: float
    publisher_utility: float
    samples: tuple[float, ...]
    prices: tuple[float, ...]
    utilities: tuple[float, ...]
    left: tuple[str, ...]
    returned: tuple[str, ...]


class BudgetPoint(Record):
    """The publisher's utility at another budget."""

    budget: float
    utility: float
    allowed: bool
    """False above `max_budget`, and where an owner would lose money."""


class TierPlan(PrivacyTier):
    """A tier, and who takes it."""

    owners: int | None = None
    """How many owners take it."""
    pool_pay: float | None = None
    """What each of them gets from the pool."""
    regret: float | None = None
    """The most that one of them could gain in another tier."""


class EquilibriumPlan(Record):
    """An equilibrium of the privacy game in a large population."""

    shares: tuple[float, ...]
    stable: bool
    stability: Stability
    corners: tuple[tuple[float, ...], ...]
    """Empty for a single point. For a set of equilibria, the members that bound it."""
    eigenvalues: tuple[float, ...]
    pool: float
    loss: float
    utilities: tuple[float, ...]


class GamePlan(Record):
    """P1's game among `clients` owners, played out. With none, there is no pool."""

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


@dataclass(frozen=True)
class ListAnalysis:
    """A sale by price lists. Mappings go by owners' names."""

    price_lists: Mapping[str, tuple[PriceLine, ...]]
    at_guesses: Mapping[str, Award]
    """What would be awarded if every owner bid its guess. The verdict rests on that, and so on no bid."""
    outlook: Outlook
    record: SaleRecord


@dataclass(frozen=True)
class Analysis:
    """Mappings go by owners' names."""

    budget: float | None = None
    """All data pay, where it is one sum that the awards share."""
    regrets: Mapping[str, float] = field(default_factory=dict)
    """The most that each could gain by bringing another amount. By default, what it would gain by staying out."""
    tier_regrets: Mapping[str, float] = field(default_factory=dict)
    game: GamePlan | None = None
    """Its pool and base reward are paid on top of the awards."""
    iterations: tuple[Iteration, ...] = ()
    utility_by_budget: tuple[BudgetPoint, ...] = ()
    frontier: tuple[FrontierPoint, ...] = ()
    sensitivities: tuple[Sensitivity, ...] = ()
    lists: ListAnalysis | None = None
