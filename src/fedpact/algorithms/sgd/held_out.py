"""What the publisher's model and the joint one would say of the publisher's rows, had they not been trained on them."""

from collections.abc import Sequence

import numpy as np

from fedpact.algorithms.boosting.own_model import own_model_of
from fedpact.algorithms.sgd.adapting import HeldOut
from fedpact.algorithms.sgd.alone import first_model
from fedpact.algorithms.sgd.fitted import FittedNetwork
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Floats, Ints
from fedpact.contract import AloneSettings, WarmStart
from fedpact.data.partition import folds, validation_rows
from fedpact.federation.algorithm import Baseline
from fedpact.federation.task import TaskSpec
from fedpact.models.dense import DenseLearner

_ENOUGH_ROWS = 2000  # after which no further fold is fitted

Fits = list[tuple[Ints, FittedNetwork]]


def own_spec(spec: TaskSpec, baseline: Baseline) -> TaskSpec:
    """That of the publisher's best model without trees."""
    return spec.as_regression() if baseline.is_regression and not spec.is_linear else spec


def held_out_outputs(joint: FittedNetwork, baseline: Baseline, start: WarmStart | None) -> HeldOut:
    """For all rows, unless they are very many or a network is costly to fit. The validation rows are always in."""
    task, spec, publisher = joint.task, joint.task.spec, joint.task.data.publisher
    own, theirs = np.full((2, len(publisher), task.encoder.outputs), np.nan)
    parts, fits = _parts(task), Fits()
    if baseline.is_ensemble:
        model = own_model_of(spec)
        own[model.rows] = model.ensemble.link.outputs(model.held_out)
    elif baseline.fit:
        fits = _fits(own_spec(spec, baseline), baseline.fit, parts)
        for part, fit in fits:
            own[part] = fit.outputs(publisher.take(part))
    unseen = parts[0] if start else np.flatnonzero(np.isfinite(own[:, 0]))
    theirs[unseen] = joint.outputs(publisher.take(unseen))
    if start and parts[1:]:
        is_own = fits and own_spec(spec, baseline) is spec and start.fit == baseline.fit
        theirs[np.concatenate(parts[1:])] = _forgetting(
            joint, start, fits[1:] if is_own else _fits(spec, start.fit, parts[1:])
        )
    known = np.flatnonzero(np.isfinite(own + theirs).all(axis=1))
    return HeldOut(publisher.take(known), own[known], theirs[known])


def _parts(task: LearningTask) -> list[Ints]:
    """The validation rows, and then folds of the others."""
    publisher = task.data.publisher
    parts = [validation_rows(publisher)]
    if isinstance(task.learner, DenseLearner) or (len(task.encoder.shape) == 1 and not task.encoder.tokens):
        places = np.setdiff1d(np.arange(len(publisher)), parts[0])
        others = publisher.take(places)
        for fold in folds(others.labels, min(4, others.person_count), np.random.default_rng(1), others.persons):
            if sum(map(len, parts)) < _ENOUGH_ROWS:
                parts.append(places[fold])
    return parts


def _fits(spec: TaskSpec, settings: AloneSettings, parts: Sequence[Ints]) -> Fits:
    return [(part, FittedNetwork.alone(spec, settings, spec.dataset.publisher.without(part))) for part in parts]


def _forgetting(joint: FittedNetwork, start: WarmStart, fits: Fits) -> Floats:
    """The joint model's outputs for rows that it was trained on, less what it remembers of their labels.

    What the first model remembers shows against `fits` that did not see them. Owners' updates undo some of that: no
    more than their part of each round, and no more than the outputs have moved.
    """
    task, publisher = joint.task, joint.task.data.publisher
    rows = publisher.take(np.concatenate([part for part, _ in fits]))
    first, last = FittedNetwork(task, first_model(task, start.fit), None).raw_outputs(rows), joint.raw_outputs(rows)
    remembered = first - np.concatenate([fit.raw_outputs(publisher.take(part)) for part, fit in fits])
    moved = np.sqrt((last - first).var(axis=0).sum() / (remembered.var(axis=0).sum() + 1e-300))
    return joint.scaled(last - (1 - min(1 - start.share, moved / 2)) * remembered)
