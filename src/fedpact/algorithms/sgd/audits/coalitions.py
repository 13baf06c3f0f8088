"""Score the models that sets of owners would have made in a round."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from fedpact.arrays import Bools, Floats
from fedpact.models.dense import DenseLearner
from fedpact.models.learner import Learner

_VALUES_AT_ONCE = 600_000  # hidden activations: few enough to stay in the cache


class Coalitions:
    """The characteristic function of one round: called with a row of members for each coalition, it gives their scores.

    A coalition's model is `start` plus its members' `steps`, so an owner who sends zeros changes nothing. A score
    that is not finite counts as zero.
    """

    def __init__(
        self, learner: Learner, start: Tensor, steps: Tensor, features: Tensor, score: Callable[[NDArray[Any]], Floats]
    ) -> None:
        self._learner = learner
        self._features = features
        self._score = score
        self._parts = torch.cat([start[None], steps])
        self._first = None
        if isinstance(learner, DenseLearner) and len(steps) <= max(64, features[0].numel()):
            # The first layer is linear in the parameters, so each owner's part of it is computed once.
            weight, bias, *later = learner.named(self._parts).values()
            self._later_layers = list(zip(later[::2], later[1::2], strict=True))
            self._first = (weight @ features.flatten(1).T).add_(bias[..., None])

    def __call__(self, members: Bools) -> Floats:
        # Every coalition has `start`, which is the first of the parts.
        rows = torch.from_numpy(np.insert(members, 0, True, axis=1)).to(self._parts)
        size = 1 if self._first is None else max(1, _VALUES_AT_ONCE // self._first[0].numel())
        scores = [self._score(self._outputs(chunk).cpu().numpy()) for chunk in rows.split(size)]
        return np.nan_to_num(np.concatenate(scores), posinf=0, neginf=0)

    def _outputs(self, rows: Tensor) -> Tensor:
        if self._first is None:
            return self._learner.outputs(rows[0] @ self._parts, self._features)[None]
        values = torch.tensordot(rows, self._first, 1)
        for weight, bias in self._later_layers:
            coalition_weight = torch.tensordot(rows, weight, 1)
            coalition_bias = (rows @ bias)[..., None]
            values = torch.baddbmm(coalition_bias, coalition_weight, values.relu_())
        return self._learner.linked(values.mT)
