"""What `compare`, `stress` and `sweep` find."""

from collections.abc import Sequence

from pydantic import JsonValue

from fedpact.experiments.estimates import Estimate
from fedpact.records import Record, Tabular


class CheatResult(Record):
    """How one way of cheating fares against honest play at the same seeds."""

    cheat: str
    caught: float
    """The share of seeds in which an audit flagged it."""
    accuracy_lost: Estimate | None
    """None if the model has no score."""
    gain: dict[str, Estimate]
    """Under each payment rule: its pay less its true costs, above that of honesty."""


class Stress(Tabular):
    """What one owner would gain by each cheat, how often it would be caught, and what the model would lose."""

    format: int = 1
    owner: str
    currency: str
    metric: str
    seeds: int
    audit: str
    honest_profit: dict[str, Estimate]
    cheats: tuple[CheatResult, ...]

    def _rows(self) -> Sequence[Record]:
        return self.cheats


class Cell(Record):
    """One combination of values at one seed. What does not apply is None."""

    values: dict[str, JsonValue]
    seed: int
    error: str | None = None
    owners: int | None = None
    samples: float | None = None
    budget: float | None = None
    pool: float | None = None
    total_pay: float | None = None
    publisher_net: float | None = None
    epsilon: float | None = None
    """The greatest of any owner."""
    forecast: float | None = None
    accuracy: float | None = None
    paid: float | None = None
    alone: float | None = None
    """The score that the plan expects with no federation."""
    verdict: str | None = None


class Sweep(Tabular):
    """A scenario's results over a grid of values for `keys`, with a cell for each combination and seed."""

    format: int = 1
    keys: tuple[str, ...]
    currency: str
    metric: str
    cells: tuple[Cell, ...]

    def _rows(self) -> Sequence[Record]:
        return self.cells


class MechanismResult(Record):
    """Means over seeds, for the data market at the owners' true costs. No deal counts as zero."""

    name: str
    spending: Estimate | None = None
    samples: Estimate | None = None
    owners: Estimate | None = None
    publisher_utility: Estimate | None = None
    owners_utility: Estimate | None = None
    workers_utility: Estimate | None = None
    welfare: Estimate | None = None
    """The publisher's utility and the owners'."""
    regret: Estimate | None = None
    """The greatest of any owner, outsiders too."""
    false_bid_gain: float | None = None
    """The most that one owner gains by a false bid, as far as a search at the first seed finds."""
    losers: tuple[str, ...] = ()
    """Who loses money in any seed."""
    accuracy: Estimate | None = None
    """Really trained, with the scenario's privacy, in the seeds that have a deal."""
    total_pay: Estimate | None = None
    """For those trainings, with the pool and the base rewards."""
    problem: str | None = None


class Comparison(Tabular):
    """The results of several mechanisms on the same owners, workers and seeds."""

    format: int = 1
    currency: str
    metric: str
    seeds: int
    trained: bool = False
    """Whether utilities and welfare are those of the trained models, with all pay and privacy costs."""
    costs_drawn: bool = False
    """Whether each seed has its own true costs, drawn around the roster's."""
    mechanisms: tuple[MechanismResult, ...]
    notes: tuple[str, ...] = ()

    def _rows(self) -> Sequence[Record]:
        return self.mechanisms
