"""Run pilots on the publisher's rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedpact.contract import OwnerContract
from fedpact.errors import FedpactError
from fedpact.forecast.design import FederationDesign, Trial
from fedpact.parallel import one_thread
from fedpact.training.federation import Federation
from fedpact.training.spec import TaskSpec
from fedpact.training.task import LearningTask


@dataclass
class PilotContext:
    """What all pilots share. `spec` holds the publisher's rows alone, so they cannot touch any others."""

    spec: TaskSpec
    design: FederationDesign

    @cached_property
    def task(self) -> LearningTask:
        """Built once in each worker."""
        return LearningTask(self.spec)


def run_pilot(context: PilotContext, trial: Trial) -> float | None:
    """The score on the publisher's rows that the pilot did not train on. None if it diverged."""
    task, design = context.task, context.design
    owners = []
    for place, size in enumerate(trial.sizes):
        noise = None
        if design.noise and trial.sigmas and trial.steps:
            noise = replace(design.noise, sigma=trial.sigmas[place], local_steps=trial.steps[place])
        owners.append(OwnerContract(name=str(place), samples=size, noise=noise))
    federation = Federation(task, design.training.model_copy(update={"seed": trial.seed}), owners)
    # The rows to score on are set aside first, so that a skewed deal does not skew them too.
    public = task.data.publisher
    order = np.random.default_rng([trial.seed, 1]).permutation(len(public))
    pool, unseen = np.split(order, [max(sum(trial.sizes), len(public) // 2)])
    simulation = federation.simulation(task.deal(public.take(pool), trial.sizes, trial.seed), trial.sizes)
    with one_thread():
        try:
            model = federation.finish(simulation)
        except FedpactError:
            return None
        score = task.score(model, task.validation.take(unseen))
    return None if np.isnan(score) else score
