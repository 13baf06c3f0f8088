"""A model that the publisher brings, as its answers for the publisher's rows and the test's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import special

from fedpact.algorithms.leads import Outputs, lead_interval
from fedpact.arrays import Floats
from fedpact.errors import SettingError
from fedpact.federation.task import TaskSpec
from fedpact.scores import ScoreInterval
from fedpact.targets import Target

_LEAST_CHANCE = 1e-12


@dataclass(frozen=True, eq=False)
class Brought:
    """It is a rival only: training does not go on from it."""

    name: str
    """As a sentence calls it."""
    expected: ScoreInterval
    """Its score on new rows, as far as the publisher's rows tell."""
    test_outputs: Outputs
    """As the data set's target takes them."""
    note: str
    """How `expected` came about."""


def score_on_publishers_rows(spec: TaskSpec, outputs: Outputs) -> ScoreInterval:
    """Of these `outputs` for all of them."""
    found = lead_interval(spec.dataset.encoder.target, spec.metric, spec.dataset.publisher, outputs, 0.0)
    return found.model_copy(update={"high": min(1.0, found.high)})


def as_outputs(target: Target, expected: Floats, names: Sequence[str], whose: str) -> Outputs:
    """From each row's number, or from its probability of each of `names`. `whose` is the key that brought them."""
    if bool(names) != bool(target.names) or not set(names) <= set(target.names):
        theirs, ours = (", ".join(map(repr, some[:6])) or "a number" for some in (names, target.names))
        raise SettingError(f"{whose} predicts {theirs}, but the label is {ours}. Bring a model of this label.")
    if not np.isfinite(expected).all():
        raise SettingError(f"{whose} gives answers that are not finite. Bring a model that answers for every row.")
    if not names:
        return target.outputs_for(expected.reshape(-1, 1))
    chances = np.zeros((len(expected), target.width))
    chances[:, [target.names.index(name) for name in names]] = expected
    chances = chances.clip(_LEAST_CHANCE, 1 - _LEAST_CHANCE)
    return np.asarray(np.log(chances) if target.one_per_row else special.logit(chances))
