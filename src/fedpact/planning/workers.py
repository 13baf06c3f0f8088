"""Join the workers to the market: measure what their data costs, then find each owner's worker budget."""

from collections.abc import Mapping
from dataclasses import dataclass, fields
from functools import lru_cache

import numpy as np
from pydantic import ValidationError

from fedpact.arrays import Floats
from fedpact.events import Stage, advance
from fedpact.files import cache_folder
from fedpact.market.costs import CostCurve, fit_cost_curve
from fedpact.planning.results import CrewPlan, SupplyPoint
from fedpact.scenario import Scenario
from fedpact.scenario.market import Owner
from fedpact.scenario.problems import describe
from fedpact.scenario.workers import Workers
from fedpact.workers import Crew, Harvest, Policy, collect, obsa, threshold_policy
from fedpact.workers.store import Learning, cached_policy

_MEASURING, _CHECKING, _WORKING = range(3)  # independent random streams
_BUDGETS = 36


@dataclass(frozen=True, eq=False)
class Supply:
    """A crew with its policy, what it collected at each budget, and the cost that was fitted to that."""

    crew: Crew
    settings: Workers
    policy: Policy
    learning_curve: tuple[float, ...]
    measured: Harvest
    curve: CostCurve

    def workers_gain(self, samples: float) -> float:
        """The workers' pay less their fatigue, when they collect so many."""
        gains = self.measured.rewards.sum(axis=0).mean(axis=1)
        return float(np.interp(samples, np.maximum.accumulate(self.measured.samples), gains)) if samples else 0.0


def _settings(scenario: Scenario, owner: Owner) -> Workers:
    given = scenario.workers.model_dump() | owner.model_dump(include=set(Workers.model_fields), exclude_none=True)
    try:
        return Workers.model_validate(given)
    except ValidationError as error:
        raise scenario.problem(describe(error, Workers, given, f"market.owners.{owner.name}")) from None


def staff(workers: int, settings: Workers) -> tuple[Crew, Policy, tuple[float, ...]]:
    """A crew, its policy and that policy's learning curve. A learned policy is trained here, or found in the cache."""
    crew = Crew(workers, **settings.model_dump(include={field.name for field in fields(Crew)}))
    if settings.policy == "threshold":
        return crew, threshold_policy, ()
    shared = settings.model_dump(include={field.name for field in fields(Learning)})
    learning = Learning(settings.policy, seed=settings.policy_seed, **shared)
    trained = cached_policy(crew, learning, cache_folder("policies"))
    return crew, trained.policy, trained.rewards


@lru_cache(maxsize=64)
def measure(workers: int, settings: Workers, seed: int) -> Supply:
    """One crew's supply over its range of budgets, and the rising, convex cost fitted to it."""
    crew, policy, learning_curve = staff(workers, settings)
    low, high = crew.budget_range
    # A rule needs no training, so it can be trusted with far smaller budgets.
    budgets = np.append(0, np.geomspace(low if learning_curve else low / 30, high, _BUDGETS))
    measured = collect(crew, policy, budgets, settings.supply_episodes, (seed, _MEASURING))
    curve = fit_cost_curve(measured.samples, measured.spent, 1e-6 * crew.fatigue / crew.yield_mean)
    return Supply(crew, settings, policy, learning_curve, measured, curve)


def measure_supplies(scenario: Scenario) -> dict[int, Supply]:
    """The supply of each owner with workers, by its place in the roster."""
    owners = scenario.market.owners if scenario.market else ()
    hiring = [(place, owner.workers, _settings(scenario, owner)) for place, owner in enumerate(owners) if owner.workers]
    for _, workers, settings in hiring:
        staff(workers, settings)
    supplies = {}
    for place, workers, settings in hiring:
        supplies[place] = measure(workers, settings, scenario.seed)
        advance(Stage.SUPPLY, len(supplies), len(hiring))
    return supplies


def hire(scenario: Scenario, supplies: Mapping[int, Supply], samples: Floats) -> dict[int, CrewPlan]:
    """Find each worker budget by OBSA, then check it on fresh episodes."""
    crews, wanted = {}, [place for place in supplies if samples[place]]
    for place in wanted:
        supply = supplies[place]
        crew, measured, episodes = supply.crew, supply.measured, supply.settings.supply_episodes
        search = obsa(crew, supply.policy, samples[place], (scenario.seed, _MEASURING), episodes)
        fresh = collect(crew, supply.policy, [search.budget], 2 * episodes, (scenario.seed, _CHECKING, place))
        points = zip(
            measured.spent, measured.samples, measured.error, supply.curve.total(measured.samples), strict=True
        )
        crews[place] = CrewPlan(
            workers=crew.workers,
            policy=supply.settings.policy,
            budget=search.budget,
            lowest_budget=crew.budget_range[0],
            spent=fresh.spent[0],
            collected=fresh.samples[0],
            error=fresh.error[0],
            earnings=fresh.earned.mean(axis=(1, 2)).tolist(),
            utilities=fresh.rewards.mean(axis=(1, 2)).tolist(),
            status=search.status,
            supply=[SupplyPoint(**dict(zip(SupplyPoint.model_fields, point, strict=True))) for point in points],
            learning_curve=supply.learning_curve[:: len(supply.learning_curve) // 100 or 1],
        )
        advance(Stage.WORKER_BUDGETS, len(crews), len(wanted))
    return crews


def work(scenario: Scenario, place: int, planned: CrewPlan) -> tuple[float, list[float]]:
    """One real episode at the planned budget: the samples collected, and each worker's earnings."""
    owners = scenario.market.owners if scenario.market else ()
    crew, policy, _ = staff(planned.workers, _settings(scenario, owners[place]))
    episode = collect(crew, policy, [planned.budget], 1, (scenario.seed, _WORKING, place))
    return float(episode.samples[0]), episode.earned.ravel().tolist()
