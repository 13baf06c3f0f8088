"""How the joint model does on an owner's rows, and whether it beats a model of them. That stays with the owner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from pydantic import ValidationError

from fedpact.algorithms.boosting.own_model import own_model_of
from fedpact.arrays import Bools, Ints
from fedpact.data.dataset import Dataset, Examples
from fedpact.events import warn
from fedpact.explaining.answers import UnusableModel, finite_outputs
from fedpact.explaining.performance import FEWEST_IN_A_GROUP, performance_on
from fedpact.explaining.results import Performance
from fedpact.federation.task import TaskSpec
from fedpact.forecast.ensemble_rows import suits_trees
from fedpact.forecast.publisher_rows import FEWEST_OWN_ROWS
from fedpact.models.predictor import Predictor
from fedpact.parallel import one_thread
from fedpact.scores import ScoreInterval
from fedpact.targets import Target, standard_error


def on_own_rows(joint: Predictor, rows: Examples) -> Performance | None:
    """None if there are too few to tell, or if the model has diverged."""
    if len(rows) < FEWEST_IN_A_GROUP:
        return None
    try:
        with np.errstate(all="ignore"):
            return performance_on(joint, finite_outputs(joint, rows.features), rows.labels)
    except (UnusableModel, ValidationError):  # a record takes no score that has overflowed
        return None


def lead_over_own(joint: Predictor, rows: Examples) -> tuple[float, ScoreInterval] | None:
    """The cross-validated score of the best model of `rows`, and the joint model's lead on the same ones."""
    theirs, metric = joint.metadata.encoder, joint.metadata.metric
    if rows.person_count < FEWEST_OWN_ROWS:
        return None
    try:
        joint_outputs = finite_outputs(joint, rows.features)
    except UnusableModel:
        warn("The model gives no usable number for some of your rows. Take this up with the publisher.")
        return None
    ours, none = theirs.refitted(rows.features, rows.labels), rows.take(slice(0))
    spec = TaskSpec(Dataset(none, rows, none, ours), None, metric, "cpu", None, private=False, seed=0)
    scored, alone_outputs = (
        _with_trees(spec) if joint.metadata.is_ensemble or suits_trees(ours) else _by_regression(spec)
    )
    joint_outputs = joint_outputs[scored]

    def score_of(outputs: NDArray[Any], target: Target, used: Bools) -> float:
        return float(target.score(metric, outputs[used], target.encode(rows.labels[scored])[used]))

    def lead(used: Bools) -> float:
        return score_of(joint_outputs, theirs.target, used) - score_of(alone_outputs, ours.target, used)

    every = np.ones(len(scored), dtype=bool)
    alone = score_of(alone_outputs, ours.target, every)
    persons = None if rows.persons is None else rows.persons[scored]
    return alone, ScoreInterval.around(lead(every), standard_error(lead, len(scored), persons))


def _with_trees(spec: TaskSpec) -> tuple[Ints, NDArray[Any]]:
    """The rows that are scored, and their outputs from fits that did not see them."""
    own = own_model_of(spec)
    return own.rows, own.ensemble.link.outputs(own.held_out)


def _by_regression(spec: TaskSpec) -> tuple[Ints, NDArray[Any]]:
    """For images and the like, on which trees would take longer than the run did."""
    from fedpact.forecast.cross_validation import held_out_outputs  # imports PyTorch

    with one_thread():
        return held_out_outputs(spec.as_regression())
