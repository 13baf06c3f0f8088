"""Forecasts and joint plans against real trainings.

python benchmarks/forecast.py forecast|joint [--tuning] [--few-pilots]
"""

import itertools
import os
import sys
import tempfile
import time

import numpy as np
from forecast_cases import case

from fedpact import load, market
from fedpact.contract import OwnerContract
from fedpact.forecast.surface import fit_surface
from fedpact.mechanisms.papers.pools import PoolGrid
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job
from fedpact.training.federation import Federation
from fedpact.training.task import LearningTask


class Case:
    def __init__(self, number):
        self.scenario = load(case(number), {"calibration.pilots": 15} if "--few-pilots" in sys.argv else None)
        self.job = Job(self.scenario)
        self.task = LearningTask(self.job.task)
        start = time.process_time()
        self.planner = Planner(self.job)
        self.plan = self.planner.plan()
        self.seconds = time.process_time() - start
        self.samples = np.array([owner.samples for owner in self.plan.market.members])
        names = [tier.name for tier in self.job.tiers]
        self.chosen = [names.index(owner.tier) for owner in self.plan.privacy.owners]
        training = self.scenario.training
        self.name = (
            f"{number:2} {training.dataset if isinstance(training.dataset, str) else 'table'} {training.partition}"
        )

    def train(self, samples, chosen, seed=0):
        owners = [
            OwnerContract(name="", samples=max(1, round(size)), noise=self.scenario.noise(self.job.tiers[tier].sigma))
            for size, tier in zip(samples, chosen, strict=True)
        ]
        federation = Federation(self.task, self.job.training.model_copy(update={"seed": seed}), owners)
        simulation = federation.simulation(
            self.task.deal(self.task.data.owners, federation.sizes, seed), federation.sizes
        )
        return self.task.score(federation.finish(simulation), self.task.test)

    def plays(self, owners):
        """The cheapest pool for each way in which so many owners can split among the tiers."""
        pool = self.planner.tender.pool
        grid = PoolGrid(self.planner.stages.game(pool, owners), pool.start, stated=False)
        grid.sharpen()
        cheapest = {}
        for choices in map(grid.choices, sorted(grid.scales)):
            cheapest.setdefault(tuple(choices.chosen), choices)
        return list(cheapest.values())

    def offer(self, samples, budget, play):
        """Samples, tiers and all that is paid, with the least base reward at which nobody loses."""
        ranked = np.argsort(-samples, kind="stable")[: np.count_nonzero(samples)]
        profits = market.Outcome(self.planner.stages.costs, budget, samples).utilities[ranked] + play.gains
        return samples[ranked], play.chosen, budget + play.pool + len(ranked) * max(0, -profits.min())

    def gain(self, samples, chosen, spend):
        return self.scenario.publisher.value * self.train(samples, chosen) - spend

    def best_forecast(self, offers):
        value, forecaster = self.scenario.publisher.value, self.planner.model
        return max(offers, key=lambda offer: value * forecaster.accuracy(*offer[:2]) - offer[2])


def forecast(numbers):
    rows = []
    for found in map(Case, numbers):
        reach = found.samples.sum() / found.scenario.calibration.largest_pilot
        mixed = np.arange(len(found.samples)) % len(found.job.tiers)  # a plan often puts all owners in one tier
        for chosen in (np.array(found.chosen), mixed):
            told = found.planner.model.forecast(found.samples, chosen)
            results = [found.train(found.samples, chosen, seed) for seed in range(3)]
            rows += [(abs(r - told.accuracy), told.low <= r <= told.high, told.high - told.low) for r in results]
            print(
                f"{found.name}: {reach:.0f}× the largest pilot, tiers {chosen}, forecast {told.accuracy:.3f} "
                f"({told.low:.3f} to {told.high:.3f}), results {np.round(results, 3)}",
                flush=True,
            )
    error, held, width = np.array(rows).T
    print(f"mean error {100 * error.mean():.2f}, held {held.mean():.0%}, median width {100 * np.median(width):.1f}")


def grid(found):
    """12 budgets, for the cheapest two owners, half of them and all, with every split among the tiers."""
    costs, seen = found.planner.stages.costs, set()
    ranks, full = costs.unit_cost.argsort().argsort(), 2 * costs.unit_cost.max() * costs.capacity.sum()
    for count, budget in itertools.product({2, len(costs) // 2, len(costs)}, np.geomspace(full / 20, full, 12)):
        samples = market.equilibrium(costs, budget, ranks < count).samples
        if (key := tuple(samples.round())) not in seen and sum(key) <= len(found.task.data.owners):
            seen.add(key)
            yield from (found.offer(samples, budget, play) for play in found.plays(np.count_nonzero(samples)))


def baselines(found):
    planner, costs = found.planner, found.planner.stages.costs
    calibration, most = (
        planner.model.calibration,
        min(costs.capacity[0], len(found.task.data.owners) // len(costs)),
    )
    log = fit_surface(*calibration.arrays(), calibration.surface.chance, "log").without_noise
    bought = market.solve(market.Publisher(found.scenario.publisher.value, log), costs)
    samples = bought.samples * min(1, most * len(costs) / bought.total)
    plays = found.plays(len(costs))
    return {
        # P2 has the log curve and no pool.
        "P2 alone": found.offer(samples, bought.budget, found.plays(np.count_nonzero(samples))[0]),
        # P1 takes the data as given: all bring what they have, and the base reward covers its cost.
        "P1 alone": found.best_forecast(found.offer(np.full(len(costs), most), 0, play) for play in plays),
        "flat fee": found.best_forecast(
            found.offer(np.full(len(costs), size), 0, plays[0]) for size in np.geomspace(most / 20, most, 20)
        ),
    }


def joint(numbers):
    for found in map(Case, numbers):
        ours, offers = found.gain(found.samples, found.chosen, found.plan.total_pay), list(grid(found))
        start = time.process_time()
        best = max(found.gain(*offer) for offer in offers)
        seconds = time.process_time() - start
        others = ", ".join(f"{name} {found.gain(*offer) / best:.1%}" for name, offer in baselines(found).items())
        print(
            f"{found.name}: joint {ours / best:.1%} of the best of {len(offers)} trainings ({best:,.0f}), "
            f"for {found.seconds / seconds:.1%} of their {seconds:.0f} s; {others}",
            flush=True,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        {"forecast": forecast, "joint": joint}[sys.argv[1]](range("--tuning" not in sys.argv, 20, 2))
