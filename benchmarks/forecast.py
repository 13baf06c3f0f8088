"""Forecasts for a start from an untrained model, against real trainings.

python benchmarks/forecast.py [--tuning] [--few-pilots]
"""

import os
import sys
import tempfile

import numpy as np
from forecast_cases import case

from fedpact import load
from fedpact.algorithms.sgd.algorithm import GradientDescent
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import OwnerContract
from fedpact.federation.holdings import dealt
from fedpact.planning.planner import Planner
from fedpact.scenario.job import Job


class Case:
    def __init__(self, number):
        self.scenario = load(case(number), {"calibration.pilots": 15} if "--few-pilots" in sys.argv else None)
        self.job = Job(self.scenario)
        self.task = LearningTask(self.job.task)
        self.planner = Planner(self.job)
        self.plan = self.planner.plan()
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
        examples = dealt(self.job.task, self.task.data.owners, [owner.samples for owner in owners], seed)
        settings = self.job.training.model_copy(update={"seed": seed})
        return self.task.score(GradientDescent.trained(self.task, settings, owners, examples), self.task.test)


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


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as os.environ["FEDPACT_CACHE"]:
        forecast(range("--tuning" not in sys.argv, 20, 2))
