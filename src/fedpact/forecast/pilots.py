"""Run pilots on the publisher's rows."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedpact.errors import FedpactError
from fedpact.forecast.design import Trial
from fedpact.parallel import one_thread
from fedpact.scenario import Scenario
from fedpact.training.federation import Federation, Member
from fedpact.training.task import LearningTask


@dataclass
class Bench:
    """Its scenario holds the publisher's rows alone, so a pilot cannot touch the owners' or the test set."""

    scenario: Scenario

    @cached_property
    def task(self) -> LearningTask:
        return LearningTask(self.scenario)


def run_pilot(bench: Bench, trial: Trial) -> float | None:
    """The score on the publisher's rows that the pilot did not train on. None if it diverged."""
    task, scenario = bench.task, bench.scenario
    noises = (
        list(map(scenario.noise, trial.sigmas, trial.steps))
        if trial.sigmas and trial.steps
        else [None] * len(trial.sizes)
    )
    members = [Member(size, task.rule(noise)) for size, noise in zip(trial.sizes, noises, strict=True)]
    federation, public = Federation(task, members, trial.seed), task.data.publisher
    # The rows to score on are set aside first, so that a skewed deal does not skew them too.
    order = np.random.default_rng([trial.seed, 1]).permutation(len(public))
    pool, unseen = np.split(order, [max(sum(trial.sizes), len(public) // 2)])
    examples = task.deal(public.take(pool), trial.sizes, trial.seed)
    owners = task.simulation(examples, federation.sizes, federation.rules, trial.seed)
    with one_thread():
        try:
            for _ in range(scenario.training.rounds):
                federation.train(owners)
        except FedpactError:
            return None
        score = task.score(federation.server.parameters, task.validation.take(unseen))
    return None if np.isnan(score) else score
