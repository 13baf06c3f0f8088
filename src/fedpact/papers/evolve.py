"""`evolve`: where a scenario's owners end up, and how sure that is."""

from collections.abc import Sequence

import numpy as np

from fedpact.arrays import Floats
from fedpact.errors import ConvergenceError, InputError
from fedpact.events import Stage, advance
from fedpact.evolution import Game, basins, course, imitate
from fedpact.evolution.basins import nearest_tipping
from fedpact.evolution.imitation import destinations
from fedpact.evolution.settling import settling
from fedpact.mechanisms.analysis import EquilibriumPlan, TierPlan
from fedpact.papers.mechanism.game import describe_equilibrium, played_game
from fedpact.planning.planner import Planner
from fedpact.planning.results import PrivacyPlan
from fedpact.records import Record, Tabular
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job

_MOST_IMITATED_TIERS = 30


class Frequency(Record):
    """How often something ended at `shares`, with a 95% Wilson interval."""

    shares: tuple[float, ...]
    chance: float
    low: float
    high: float


class Moment(Record):
    """The shares at one time, and what each tier then pays."""

    time: float
    shares: tuple[float, ...]
    utilities: tuple[float, ...]


class Tipping(Record):
    """A start that ends elsewhere."""

    shares: tuple[float, ...]
    distance: float
    """The share of owners who would have to start in another tier."""


class Population(Record):
    """Simulated populations of whole owners, and where they were heading at `time`."""

    owners: int
    runs: int
    time: float
    exploration: float
    outcomes: tuple[Frequency, ...]


class Evolution(Tabular):
    """The course of the privacy game, its ends and how likely each is."""

    format: int = 1
    tiers: tuple[TierPlan, ...]
    equilibria: tuple[EquilibriumPlan, ...]
    start: tuple[float, ...]
    outcome: tuple[float, ...]
    settling_time: float
    """From then on, every share is within 0.01 of its end."""
    transients: tuple[Moment, ...]
    """Where the shares slow down and look settled, but are not."""
    course: tuple[Moment, ...]
    basins: tuple[Frequency, ...]
    """The share of uniformly drawn starts that end at each equilibrium that does not repel."""
    tipping: Tipping | None
    """The nearest start found that ends elsewhere."""
    population: Population | None
    privacy: PrivacyPlan
    notes: tuple[str, ...]

    def _rows(self) -> Sequence[Record]:
        return self.equilibria


def game_for(scenario: Scenario, start: Sequence[float] | None) -> tuple[PrivacyPlan, Game, Floats]:
    """The privacy game among the owners whom the scenario's plan brings."""
    if scenario.privacy is None:
        raise scenario.problem("there is no privacy game. Add a [privacy] section.")
    if scenario.market and scenario.market.solver is None:  # only the papers' mechanism has a game
        scenario = load(scenario, {"market.solver": "exact"})
    job = Job(scenario)
    if not job.mechanism.pooled:
        raise scenario.problem(f'under {job.mechanism_name} there is no pool to play for. Set market.solver = "exact".')
    privacy = Planner(job).plan().privacy
    if privacy is None or not privacy.clients:
        raise scenario.problem("the market has no deal, so nobody plays. `plan()` gives the reason.")
    game = played_game(privacy)
    return privacy, game, game.shares(privacy.start if start is None else start)


def follow_game(
    scenario: Scenario,
    start: Sequence[float] | None,
    time: float | None,
    exploration: float,
    draws: int,
) -> Evolution:
    """Follow the game of the scenario's plan from `start`, from random starts, and among whole owners."""
    if not (0 < (1 if time is None else time) < np.inf and 0 <= exploration < np.inf and 1 <= draws <= 10**6):
        raise InputError("`time=` must be above 0, `exploration=` at least 0, and `draws=` from 1 to 1,000,000.")
    privacy, game, first = game_for(scenario, start)
    rng, notes = np.random.default_rng(scenario.seed), []
    settled = settling(game, first)
    horizon = time or 1.5 * settled.time or 1 / game.speed
    advance(Stage.STARTS, 1, 3)
    draws = max(1, min(draws, 4_000_000 // game.tiers**2 + 100))
    found = basins(game, rng, draws)
    tipping = nearest_tipping(game, first, rng) if game.tiers <= 100 else None
    advance(Stage.STARTS, 2, 3)

    population, runs = None, max(1, draws // 4)
    if game.tiers > _MOST_IMITATED_TIERS:
        notes.append(f"Whole owners are simulated for at most {_MOST_IMITATED_TIERS} tiers.")
    else:
        try:
            outcomes = destinations(game, imitate(game, first, horizon, rng, runs, exploration))
            chances = tuple(_chance(shares, count, runs) for shares, count in outcomes)
            population = Population(
                owners=game.clients, runs=runs, time=horizon, exploration=exploration, outcomes=chances
            )
        except ConvergenceError as error:
            notes.append(f"Whole owners were not simulated. {error}")
    advance(Stage.STARTS, 3, 3)
    if not first.all():
        notes.append("A tier that starts empty stays empty, because there is nobody in it to copy.")
    if game.tiers > 100:
        notes.append("Tipping points are searched for at most 100 tiers.")
    return Evolution(
        tiers=privacy.tiers,
        equilibria=tuple(map(describe_equilibrium, found.equilibria)),
        start=first.tolist(),
        outcome=settled.end.tolist(),
        settling_time=settled.time,
        transients=_moments(game, first, settled.lulls),
        course=_moments(game, first, np.linspace(0, horizon, 201)),
        basins=tuple(
            _chance(equilibrium.shares, count, draws)
            for equilibrium, count in zip(found.equilibria, found.counts, strict=True)
            if count or equilibrium.stability != "unstable"
        ),
        tipping=None if tipping is None else Tipping(shares=tipping.tolist(), distance=abs(tipping - first).sum() / 2),
        population=population,
        privacy=privacy,
        notes=tuple(notes),
    )


def _chance(shares: Floats, count: int, trials: int) -> Frequency:
    from scipy.stats import binomtest  # slow to import

    interval = binomtest(count, trials).proportion_ci(method="wilson")
    return Frequency(shares=shares.tolist(), chance=count / trials, low=interval.low, high=interval.high)


def _moments(game: Game, start: Floats, times: Floats) -> tuple[Moment, ...]:
    path = course(game, start, times) if len(times) else ()
    return tuple(
        Moment(time=time, shares=shares.tolist(), utilities=game.utilities(shares).tolist())
        for time, shares in zip(times, path, strict=True)
    )
