"""Whether the joint model beats one trained on an owner's rows alone. The answer stays with the owner."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools
from fedpact.data.dataset import Dataset, Examples
from fedpact.federation.task import TaskSpec
from fedpact.forecast.cross_validation import held_out_outputs
from fedpact.forecast.publisher_rows import FEWEST_OWN_ROWS
from fedpact.models.predictor import Predictor
from fedpact.parallel import one_thread
from fedpact.scores import ScoreInterval
from fedpact.targets import Target, standard_error


def lead_over_own(joint: Predictor, rows: Examples) -> tuple[float, ScoreInterval] | None:
    """The cross-validated score of a regression on `rows`, and the joint model's lead on the same ones."""
    theirs, metric = joint.card.encoder, joint.card.metric
    if rows.person_count < FEWEST_OWN_ROWS:
        return None
    ours = theirs.refitted(rows.features, rows.labels)
    none = rows.take(slice(0))
    spec = TaskSpec(Dataset(none, rows, none, ours), None, metric, "cpu", None, private=False, seed=0).as_regression()
    with one_thread():
        scored, alone_outputs = held_out_outputs(spec)
    joint_outputs = np.asarray(joint.outputs_of(rows.features[scored]))

    def score_of(outputs: NDArray[Any], target: Target, used: Bools) -> float:
        return float(target.score(metric, outputs[used], target.encode(rows.labels[scored])[used]))

    def lead(used: Bools) -> float:
        return score_of(joint_outputs, theirs.target, used) - score_of(alone_outputs, ours.target, used)

    every = np.ones(len(scored), dtype=bool)
    alone = score_of(alone_outputs, ours.target, every)
    persons = None if rows.persons is None else rows.persons[scored]
    return alone, ScoreInterval.around(lead(every), standard_error(lead, len(scored), persons))
