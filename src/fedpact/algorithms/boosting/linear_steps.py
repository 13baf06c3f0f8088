"""The linear term's step: Newton's, with curvatures from the guide's rows, and shrunk by the answer's evidence.

Owners' rows may spread far in a direction in which the guide's do not, and a step along it would overshoot. So every
direction is given some more curvature. That starts large, falls from round to round, and rises as soon as an answer
shows that the last step took more of the pull than it should have.
"""

import math
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting import posterior
from fedpact.algorithms.boosting.kept_scores import usable_inputs
from fedpact.algorithms.boosting.residuals import Response
from fedpact.arrays import Floats
from fedpact.models.trees.ensemble import Ensemble

_MOST_DIRECTIONS = 256
_LEAST_DAMPING, _FIRST_DAMPING, _MOST_DAMPING = 0.1, 3.0, 1000.0  # in units of the mean curvature
_EASING = 0.75
_RATE = 0.6


class LinearState(NamedTuple):
    """What one step hands to the next. The last two are (outputs, inputs and the intercept)."""

    belief: Floats
    damping: Floats
    """Now, and the least that it may fall to."""
    step: Floats
    pulls: Floats


@dataclass(frozen=True, eq=False)
class LinearSteps:
    """The guide's `inputs` end in a 1. A row counts with a weight that keeps them within the `radius`."""

    radius: float
    inputs: Floats
    mean_weight: float
    directions: Floats
    """(inputs, directions): the principal ones, or all if they are few."""
    along: Floats
    """Each row's weighted square along each direction."""
    energies: Floats
    """Its mean over all directions that there are."""

    @classmethod
    def of(cls, model: Ensemble, features: NDArray[Any]) -> "LinearSteps":
        """For a guide with these `features`."""
        plain, lengths = usable_inputs(model, features)
        radius = float(f"{np.quantile(lengths, 0.6):.3g}")
        inputs, weights = np.column_stack([plain, np.ones(len(plain))]), 1 / np.maximum(lengths, radius)
        rooted = inputs * np.sqrt(weights)[:, None]
        if inputs.shape[1] <= _MOST_DIRECTIONS:
            directions = np.linalg.eigh(rooted.T @ rooted)[1]
        else:
            from sklearn.utils.extmath import randomized_svd  # slow to import

            count = min(_MOST_DIRECTIONS, len(inputs) // 4 + 1)
            directions = randomized_svd(rooted, count, n_iter=2, random_state=0)[2].T
        energies = np.square(rooted).mean(axis=1)
        return cls(radius, inputs, float(weights.mean()), directions, np.square(rooted @ directions), energies)

    def first_state(self, outputs: int) -> LinearState:
        """Before any answer."""
        nothing = np.zeros((outputs, self.inputs.shape[1]))
        return LinearState(posterior.flat_belief(), np.array([_FIRST_DAMPING, _LEAST_DAMPING]), nothing, nothing)

    def after(
        self, last: LinearState, pulls: Floats, error: float, response: Response, samples: float, unlikeness: float
    ) -> LinearState:
        """For `pulls` with noise of deviation `error`."""
        mean = response.curvatures @ self.energies[:, None] / len(self.inputs)
        curvatures = response.curvatures @ self.along / len(self.inputs)
        if self._has_rest:  # all other directions are taken to be as steep as the flattest that is known
            rest = np.maximum(mean, curvatures.min(axis=1, keepdims=True) / 2)
            curvatures = np.hstack([curvatures, np.broadcast_to(rest, pulls.shape)])
        damping = self._damping(last, pulls, error, curvatures, mean)
        curvatures = curvatures + max(damping[0], _FIRST_DAMPING * unlikeness) * mean
        deviations = np.sqrt(response.dispersion * curvatures * self.mean_weight / samples + error**2)
        precisions = curvatures / deviations
        seen = self._by_direction(pulls) / deviations
        along, belief = posterior.shrunk(seen, precisions**2, response.error_size / self.radius**2, last.belief)
        count, steps = self.directions.shape[1], _RATE * precisions * along
        step = steps[:, :count] @ self.directions.T + (steps[:, count:] if self._has_rest else 0)
        reach = self.radius * np.linalg.norm(step, axis=1, keepdims=True) / math.sqrt(response.error_size)
        return LinearState(belief, damping, step / np.maximum(1, reach * (1 + min(unlikeness, 5)) / 2), pulls)

    @property
    def _has_rest(self) -> bool:
        return self.directions.shape[1] < len(self.directions)

    def _by_direction(self, values: Floats) -> Floats:
        along = values @ self.directions
        return np.hstack([along, values - along @ self.directions.T]) if self._has_rest else along

    def _damping(self, last: LinearState, pulls: Floats, error: float, curvatures: Floats, mean: Floats) -> Floats:
        now, least = last.damping.tolist()
        before, after = (float((values * last.step).sum()) for values in (last.pulls, pulls))
        if after >= -0.3 * before - 3 * error * np.linalg.norm(last.step):
            return np.array([max(least, _EASING * now), max(_LEAST_DAMPING, _EASING**0.25 * least)])
        expected = (curvatures * np.square(self._by_direction(last.step))).sum()
        needed = float((before - after - expected) / (mean * np.square(last.step)).sum())
        return np.minimum([max(2 * now, needed), max(least, min(needed, 2 * now) / 2)], _MOST_DAMPING)
