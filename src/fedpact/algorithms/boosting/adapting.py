"""Go only as far from the publisher's model towards the joint one as the publisher's rows bear out."""

from dataclasses import dataclass, replace

import numpy as np
from scipy import special

from fedpact.algorithms.boosting.own_model import OwnModel
from fedpact.algorithms.boosting.own_regression import tweedie_losses
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.models.trees.ensemble import Ensemble, Term
from fedpact.models.trees.links import IdentityLink, Link, Logarithm

_SHARES = np.linspace(0, 1, 21)
_MOST_UNDONE = 0.5
_ALIKE = 0.98  # the prior chance that owners are like the publisher, if their rows fill the cells alike
_UNLIKE_INPUTS = 0.015  # of `Booster.unlikeness`, at which those odds are halved
_LEVEL = 0.3  # of a row's deviation: how far an unlike site's level may lie off
_LEAST_SHARE = 0.1


@dataclass(frozen=True, eq=False)
class Adapted:
    """`model` lies `share` of the way from the publisher's to the joint one."""

    model: Ensemble
    share: float


def adapted(own: OwnModel, start: Ensemble | None, joint: Ensemble, publisher: Examples, unlikeness: float) -> Adapted:
    """The posterior mean of the share and of a shift in level. Either owners are alike, or any share is as likely.

    The joint model went on from `start`, which is one of `own`'s, or else from none.
    """
    rows, link = publisher.take(own.rows), joint.link
    theirs, from_best = joint.scores(rows.features), start is own.ensemble
    if start:
        theirs = honest_scores(
            theirs, start.scores(rows.features), own.held_out if from_best else own.regression_held_out
        )
    truths = link.truths(rows.labels)
    weights = np.ones(len(rows)) if rows.persons is None else PersonGroups.of(rows.persons).weights ** 0.5
    judge = _Judge(link, truths, weights, own)
    # For each share: with the joint model's level, and with a level of the publisher's own.
    chances, shifts = np.zeros((2, len(_SHARES))), np.zeros((2, len(_SHARES), link.width))
    for place, share in enumerate(_SHARES.tolist()):
        scores = own.held_out + share * (theirs - own.held_out)
        level = _level_gap(link, theirs, scores)
        chances[0, place], shifts[0, place] = -judge.loss(scores + level), level
        pulls, curvatures = judge.slopes(scores)
        leeway = (share * _LEVEL) ** 2 * (weights.sum() / curvatures if isinstance(link, IdentityLink) else 4)
        shifts[1, place] = leeway * pulls / (1 + leeway * curvatures)
        chances[1, place] = (pulls * shifts[1, place] - np.log1p(leeway * curvatures)).sum() / 2 - judge.loss(scores)
    odds = _ALIKE / (1 - _ALIKE) / (1 + (unlikeness / _UNLIKE_INPUTS) ** 2)
    if isinstance(
        link, IdentityLink
    ):  # the publisher's few rows tell a skewed label's mean far less well than the owners'
        chances[0] += np.log(odds)
    else:
        chances[0, :-1] = -np.inf
        chances[0, -1] += np.log(odds) if from_best else -np.inf
    chances[0, -1] += np.log(len(_SHARES)) * from_best
    chances = special.softmax(chances)
    share, shift = float(chances.sum(axis=0) @ _SHARES), np.tensordot(chances, shifts, 2)
    if share < _LEAST_SHARE and chances[0].sum() < 0.5:
        return Adapted(own.ensemble, 0.0)
    return Adapted(between(own.ensemble, joint, share, shift), max(share, 0.01))


def _level_gap(link: Link, theirs: Floats, scores: Floats) -> float:
    """What must be added to a number's `scores` for them to have the mean that `theirs` have."""
    if not isinstance(link, IdentityLink):
        return 0.0
    return link.shift_for(scores, float(link.limited(theirs).mean() - link.limited(scores).mean()))


def honest_scores(joint: Floats, start: Floats, held_out: Floats) -> Floats:
    """The joint model's scores of the publisher's rows, as they would be had its start not seen them.

    The start remembers some of each row's label, and the owners' sums undo a part of that. So taking all of it out
    would wrong the joint model. The part is judged from how far that has moved, and is taken to be at most a half.
    """
    remembered, change = start - held_out, joint - start
    undone = min(_MOST_UNDONE, float(change.var(axis=1).sum() / (remembered.var(axis=1).sum() + 1e-300)) / 4)
    return joint - (1 - undone) * remembered


class _Judge:
    """Minus the log likelihood of the publisher's rows. A number's variance is that of its `own` model's errors.

    Under a logarithmic link, half of it is Tweedie's and half the squared error, which minds an amount that explodes.
    """

    def __init__(self, link: Link, truths: Floats, weights: Floats, own: OwnModel) -> None:
        self._link, self._truths, self._weights = link, truths, {0.0: weights}
        if isinstance(link, IdentityLink):
            means, powers = link.means(own.held_out), (0.0, own.power) if isinstance(link, Logarithm) else (0.0,)
            variances = {power: np.mean((truths - means) ** 2 / np.abs(means) ** power) + 1e-12 for power in powers}
            self._weights = {power: weights / variance / len(powers) for power, variance in variances.items()}

    def _means(self, scores: Floats) -> Floats:
        return self._link.limited(scores) if isinstance(self._link, IdentityLink) else self._link.means(scores)

    def loss(self, scores: Floats) -> float:
        """Of all rows."""
        if not isinstance(self._link, IdentityLink):
            return float(self._link.losses(scores, self._truths) @ self._weights[0])
        means, truths = self._means(scores), self._truths
        return sum(
            float((tweedie_losses(means + 1e-12, truths, power) if power else (means - truths) ** 2 / 2)[0] @ weights)
            for power, weights in self._weights.items()
        )

    def slopes(self, scores: Floats) -> tuple[Floats, Floats]:
        """Minus its gradient in a shift of each output, and its curvature."""
        means, pulls, curvatures = self._means(scores), np.zeros(len(scores)), np.zeros(len(scores))
        for power, weights in self._weights.items():
            factors, steepness = np.ones_like(means), self._link.variances(means, self._truths)
            if isinstance(self._link, Logarithm):
                factors, steepness = (means + 1e-12) ** (1 - power), means ** (2 - power)
            pulls += (self._link.residuals(means, self._truths) * factors) @ weights
            curvatures += steepness @ weights
        return pulls, curvatures


def between(own: Ensemble, joint: Ensemble, share: float, shift: Floats) -> Ensemble:
    """The terms that the joint model has from the publisher's stand just once."""
    common = len(own.terms) if _begins_with(joint, own) else 0
    terms = (
        *own.terms[:common],
        *(term.times(1 - share) for term in own.terms[common:]),
        *(term.times(share) for term in joint.terms[common:]),
    )
    slopes, intercept = (a + share * (b - a) for a, b in ((own.slopes, joint.slopes), (own.intercept, joint.intercept)))
    return replace(joint, terms=terms, slopes=slopes, intercept=intercept + shift)


def _begins_with(joint: Ensemble, own: Ensemble) -> bool:
    def facts(term: Term) -> tuple[bytes, bytes, int]:
        return term.partition.code.tobytes(), term.values.tobytes(), term.first_output

    return list(map(facts, joint.terms[: len(own.terms)])) == list(map(facts, own.terms))
