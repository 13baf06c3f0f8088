"""How an ensemble's scores stand for a label. Scores, means and truths are all (outputs, rows)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import optimize, special

from fedpact.arrays import Floats
from fedpact.targets import Target
from fedpact.targets.survival import Survival

_LARGEST_LOG = 30.0


@dataclass(frozen=True)
class Link(ABC):
    """One kind for each kind of `target`."""

    target: Target

    @property
    def width(self) -> int:
        """How many scores a row has."""
        return self.target.width

    @abstractmethod
    def truths(self, labels: NDArray[Any]) -> Floats:
        """What `means` should be on average, for labels as they were read."""

    @abstractmethod
    def means(self, scores: Floats) -> Floats:
        """The probabilities, or the expected number."""

    @abstractmethod
    def scores_for(self, means: Floats) -> Floats:
        """The inverse of `means`."""

    @abstractmethod
    def losses(self, scores: Floats, truths: Floats) -> Floats:
        """Each row's, by which two models are told apart."""

    def residuals(self, means: Floats, truths: Floats) -> Floats:
        """What was seen, less what these `means` expect."""
        return truths - means

    def variances(self, means: Floats, truths: Floats) -> Floats:
        """Of the `residuals`, which also fall so fast as a score rises. A number's are known but for a factor."""
        return means * (1 - means)

    def outputs(self, scores: Floats) -> Floats:
        """What the target takes from any model, as (rows, width)."""
        return scores.T

    def constant_scores(self, labels: NDArray[Any]) -> Floats:
        """The best for all of these rows. A class that they lack is rare, but not impossible."""
        prior = 0.5 if self.target.names else 0.0
        return self.scores_for((self.truths(labels).sum(axis=1) + prior) / (len(labels) + 2 * prior))


class Softmax(Link):
    """For one of more than two classes."""

    def truths(self, labels: NDArray[Any]) -> Floats:
        return (labels == np.arange(self.width)[:, None]).astype(np.float64)

    def means(self, scores: Floats) -> Floats:
        return special.softmax(scores, axis=0)

    def scores_for(self, means: Floats) -> Floats:
        return np.log(means)

    def losses(self, scores: Floats, truths: Floats) -> Floats:
        return -(special.log_softmax(scores, axis=0) * truths).sum(axis=0)


class Sigmoid(Link):
    """For several labels, each with its log odds."""

    def truths(self, labels: NDArray[Any]) -> Floats:
        return self.target.encode(labels).T.astype(np.float64)

    def means(self, scores: Floats) -> Floats:
        return special.expit(scores)

    def scores_for(self, means: Floats) -> Floats:
        return special.logit(means)

    def losses(self, scores: Floats, truths: Floats) -> Floats:
        return (np.logaddexp(0, scores) - scores * truths).sum(axis=0)


class Binary(Sigmoid):
    """For two classes: the log odds of the second."""

    @property
    def width(self) -> int:
        return 1

    def truths(self, labels: NDArray[Any]) -> Floats:
        return (labels[None] == 1).astype(np.float64)

    def outputs(self, scores: Floats) -> Floats:
        return np.column_stack([-scores[0], scores[0]]) / 2


class Hazard(Link):
    """For a time to an event. Means are hazards, and a truth is a time, which is negative if no event ended it."""

    def truths(self, labels: NDArray[Any]) -> Floats:
        return self.target.encode(labels)[None].astype(np.float64)

    def means(self, scores: Floats) -> Floats:
        return np.exp(scores.clip(-_LARGEST_LOG, _LARGEST_LOG))

    def scores_for(self, means: Floats) -> Floats:
        return np.log(means)

    def losses(self, scores: Floats, truths: Floats) -> Floats:
        # A logarithm of the time is added, so that a mean loss is above zero in any unit: it is half the deviance.
        expected = self.variances(self.means(scores), truths)
        return (expected - (truths > 0) * (1 + np.log(expected)))[0]

    def residuals(self, means: Floats, truths: Floats) -> Floats:
        return (truths > 0) - self.variances(means, truths)

    def variances(self, means: Floats, truths: Floats) -> Floats:
        """The events that are expected in each row's time."""
        return means * np.abs(truths)

    def constant_scores(self, labels: NDArray[Any]) -> Floats:
        truths = self.truths(labels)
        return np.log(((truths > 0).sum(axis=1) + 0.5) / (np.abs(truths).sum(axis=1) + 0.5))


@dataclass(frozen=True)
class IdentityLink(Link):
    """For a number, in the unit that the target encodes it in. No output lies outside `limits`, in that unit too."""

    limits: tuple[float, float] = (-np.inf, np.inf)

    def truths(self, labels: NDArray[Any]) -> Floats:
        centre, scale = self._label_scaling
        return (labels[None] - centre) / scale

    def means(self, scores: Floats) -> Floats:
        return scores

    def scores_for(self, means: Floats) -> Floats:
        return means

    def losses(self, scores: Floats, truths: Floats) -> Floats:
        return np.square(self.means(scores) - truths)[0] / 2

    def variances(self, means: Floats, truths: Floats) -> Floats:
        return np.ones_like(means)

    def outputs(self, scores: Floats) -> Floats:
        return scores.T.clip(*self.limits)

    def limited(self, scores: Floats) -> Floats:
        """`means` as a user gets them: within the limits."""
        return scores.clip(*self.limits)

    def shift_for(self, scores: Floats, rise: float) -> float:
        """What must be added to these rows' `scores` for the mean of their `limited` ones to `rise` so much."""
        before = self.limited(scores).mean()

        def short(shift: float) -> float:
            return float(self.limited(scores + shift).mean() - before - rise)

        reach = 5 * abs(rise) / (before if isinstance(self, Logarithm) else 1)
        return float(optimize.brentq(short, -reach, reach)) if short(-reach) < 0 < short(reach) else 0.0

    @property
    def _label_scaling(self) -> tuple[float, float]:
        centre, above = self.target.expected(np.array([[0.0], [1.0]]))[:, 0].tolist()
        return centre, above - centre


class Logarithm(IdentityLink):
    """For an amount that is never negative. Means are multiples of the public mean, and scores their logarithms."""

    def truths(self, labels: NDArray[Any]) -> Floats:
        return labels[None] / self._label_scaling[0]

    def means(self, scores: Floats) -> Floats:
        return np.exp(scores.clip(-_LARGEST_LOG, _LARGEST_LOG))

    def scores_for(self, means: Floats) -> Floats:
        return np.log(means)

    def outputs(self, scores: Floats) -> Floats:
        centre, scale = self._label_scaling
        return ((self.means(scores).T - 1) * centre / scale).clip(*self.limits)

    def limited(self, scores: Floats) -> Floats:
        centre, scale = self._label_scaling
        return 1 + self.outputs(scores).T * scale / centre


def link_for(target: Target, *, logarithmic: bool = False, limits: tuple[float, float] = (-np.inf, np.inf)) -> Link:
    """The other arguments are for a number alone."""
    if isinstance(target, Survival):
        return Hazard(target)
    if not target.names:
        return (Logarithm if logarithmic else IdentityLink)(target, limits)
    if not target.one_per_row:
        return Sigmoid(target)
    return Binary(target) if target.width == 2 else Softmax(target)
