"""Run pilots on the publisher's rows."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.optimize import isotonic_regression

from fedpact.algorithms.sgd.algorithm import ONE_PLAIN_OWNER, GradientDescent
from fedpact.algorithms.sgd.alone import first_model
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.contract import OwnerContract
from fedpact.data.partition import folds, shuffled, with_their_persons
from fedpact.errors import FedpactError
from fedpact.events import Stage, advance
from fedpact.federation.holdings import dealt
from fedpact.federation.task import TaskSpec
from fedpact.forecast.design import FederationDesign, Trial
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.parallel import one_thread

_HARM_SIZES = (1000, 100, 30, 10, 3, 1)  # federations whose noise is tried, in multiples of the publisher's rows
_HARM_FOLDS = 3
_MOST_HARM_ROWS = 2000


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
    settings = design.settings_for(design.profile(trial.sizes, trial.sigmas, trial.steps))
    settings = settings.model_copy(update={"seed": trial.seed})
    # The rows to score on are set aside first, so that a skewed deal does not skew them too.
    public = task.data.publisher
    order = shuffled(public, np.random.default_rng([trial.seed, 1]))
    pool = with_their_persons(public, order[: max(sum(trial.sizes), len(public) // 2)])
    if not len(unseen := order[len(pool) :]):
        return None
    examples = dealt(task.spec, public.take(pool), trial.sizes, trial.seed)
    with one_thread():
        try:
            model = GradientDescent.trained(task, settings, owners, examples)
        except FedpactError:
            return None
        scored = task.validation.take(unseen)
        score = task.score(model, scored, task.scaling(model, scored))
    return None if np.isnan(score) else score


def harm_of_step(spec: TaskSpec, design: FederationDesign, own: OwnRows) -> tuple[tuple[float, float], ...]:
    """The score that a warm start loses under a stated step, at each deviation of a round's update.

    The pilots' one owner holds the rows that the first model was fitted to. It brings nothing new, so all that changes
    on the held-out rows is what the step, the clip and the noise cost.
    """
    assert own.own_kind.settings
    rows, levels = spec.dataset.publisher.take(slice(_MOST_HARM_ROWS)), _harm_levels(design, own)
    lost = np.zeros((_HARM_FOLDS, len(levels)))
    with one_thread():
        for fold, held_out in enumerate(folds(rows.labels, 5, np.random.default_rng(3), rows.persons)[:_HARM_FOLDS]):
            task = LearningTask(spec.on(rows.without(held_out), rows.take(held_out)))
            before = task.score(first_model(task, own.own_kind.settings), task.test)
            for place, profile in enumerate(levels):
                after = _score_with_own_rows(task, design, profile, fold)
                lost[fold, place] = before - (own.guessing if np.isnan(after) else after)
            advance(Stage.PILOTS, fold + 1, _HARM_FOLDS)
    # More noise never helps, so what seems otherwise is the luck of few rows.
    harm = isotonic_regression(lost.mean(axis=0)).x.clip(min=0)
    return tuple((float(profile.noise), float(value)) for profile, value in zip(levels, harm, strict=True))


def _harm_levels(design: FederationDesign, own: OwnRows) -> list[Profile]:
    """From the least noise to the most."""
    tiers = sorted(design.levels)
    if not tiers:
        return [design.profile([10 * own.rows])]
    owners = min(design.owners, 10**6)
    profiles = [design.profile(np.full(owners, size * own.rows / owners), *tiers[0]) for size in _HARM_SIZES]
    profiles += [design.profile(np.full(2, size * own.rows / 2), *tiers[-1]) for size in _HARM_SIZES[-2:]]
    by_noise = {float(f"{profile.noise:.3g}"): profile for profile in profiles}
    return [by_noise[noise] for noise in sorted(by_noise)]


def _score_with_own_rows(task: LearningTask, design: FederationDesign, profile: Profile, seed: int) -> float:
    size, noise = len(task.training_rows), None
    if design.noise:
        noise = replace(design.noise, local_steps=round(float(profile.steps)))
        noise = replace(noise, sigma=noise.sigma * float(profile.noise / noise.mechanism.deviation(size)))
    settings = design.settings_for(profile).model_copy(update={"seed": seed} | ONE_PLAIN_OWNER)
    owner = OwnerContract(name="pilot", samples=size, noise=noise)
    try:
        return task.score(GradientDescent.trained(task, settings, [owner], task.training_rows), task.test)
    except FedpactError:
        return np.nan
