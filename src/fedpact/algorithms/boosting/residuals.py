"""What a row says about its scores: a pull on them, and how fast that pull falls as they follow it.

Both are at most 1 long. Noise is sized by that bound, so each pull is stretched towards it by a weight that depends
on the row's scores alone. Such a weight moves no fixed point.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy import optimize

from fedpact.arrays import Floats
from fedpact.models.trees.links import Hazard, IdentityLink, Link, Logarithm, Softmax

_UNCLIPPED = 0.85  # of the rows, under noise
_UNCLIPPED_WITHOUT_NOISE = 0.99
_LARGEST_OFFSET = 0.03
_LARGE = 0.85  # the quantile of the means beyond which a row counts no more
_SURPRISES = 2  # among several labels. A row with more is clipped.
_SMALL_MEANS = 0.5  # the power by which a row with a small mean counts less


class Pulls(NamedTuple):
    """Each is (outputs, rows)."""

    pulls: Floats
    curvatures: Floats
    residuals: Floats


class ResidualRule(NamedTuple):
    """How a number's residual r at the mean m becomes a pull: r/(clip·(m/large)^power) + offset, cut at ±1.

    The offset makes the cut cost both sides alike, so that a skewed label's mean stays the fixed point. Classes and
    hazards need none of this.
    """

    clip: float = 1.0
    offset: float = 0.0
    power: float = 0.0
    large: float = 1.0

    def of(self, link: Link, scores: Floats, truths: Floats) -> Pulls:
        """For rows with these `scores`."""
        means = link.means(scores)
        residuals = link.residuals(means, truths)
        if isinstance(link, Hazard):
            # A row counts until one event is expected of it. That time follows from its scores, so no bias comes of it.
            expected = link.variances(means, truths)
            counted = np.minimum(expected, 1)
            return Pulls(((truths > 0) & (expected <= 1)) - counted, counted, residuals)
        if isinstance(link, IdentityLink):
            sizes, weights, curvatures = self._by_mean(link, means)
            return Pulls((residuals / (self.clip * sizes) + self.offset).clip(-1, 1) * weights, curvatures, residuals)
        weights = class_weights(link, means)
        return Pulls(residuals * weights, weights * means * (1 - means) / steepest(link), residuals)

    def _by_mean(self, link: Link, means: Floats) -> tuple[Any, Any, Floats]:
        if not isinstance(link, Logarithm):
            return 1.0, 1.0, np.ones_like(means)
        ratios = means / self.large
        sizes = ratios**self.power
        weights = np.minimum(ratios**_SMALL_MEANS, sizes / ratios)
        return sizes, weights, weights * ratios / sizes


def class_weights(link: Link, means: Floats) -> Floats:
    """One over the length of each row's residual if its label were the least likely."""
    if isinstance(link, Softmax):
        return 1 / np.sqrt(1 - 2 * means.min(axis=0) + np.square(means).sum(axis=0))
    if link.width == 1:
        return 1 / np.maximum(means[0], 1 - means[0])
    worst = np.square(np.maximum(means, 1 - means)).sum(axis=0)
    return 1 / np.sqrt(np.minimum(worst, (means * (1 - means)).sum(axis=0) + _SURPRISES))


def steepest(link: Link) -> float:
    """What the curvatures of classes are divided by."""
    return 0.3 if isinstance(link, Softmax) else 0.5


@dataclass(frozen=True)
class Response:
    """How pulls answer to an error in the scores, as far as some rows show."""

    rule: ResidualRule
    curvatures: Floats
    """Of those rows: how much a pull rises for each unit of error."""
    unit: float
    """The same for a curvature that is reported as 1."""
    dispersion: float
    """A pull's variance over its curvature."""
    error_size: float
    """The mean square of errors that would be large."""
    pull_square: float


def response_of(link: Link, scores: Floats, truths: Floats, *, noised: bool) -> Response:
    """With a rule that is fitted to these rows."""
    means = link.means(scores)
    if isinstance(link, Hazard):
        return Response(ResidualRule(), ResidualRule().of(link, scores, truths).curvatures + 1e-9, 1.0, 1.0, 4.0, 0.0)
    if not isinstance(link, IdentityLink):
        curvatures = ResidualRule().of(link, scores, truths).curvatures * steepest(link)
        variances = curvatures * class_weights(link, means)
        dispersion = float(variances.sum() / max(curvatures.sum(), 1e-300))
        return Response(ResidualRule(), curvatures + 1e-9, steepest(link), dispersion, 4.0, 0.0)
    rule = _fitted_rule(link, means, truths - means, _UNCLIPPED if noised else _UNCLIPPED_WITHOUT_NOISE)
    pulls, curvatures, residuals = rule.of(link, scores, truths)
    is_free = np.abs(residuals / (rule.clip * (means / rule.large) ** rule.power) + rule.offset) < 1
    slopes = rule.large * (1 + rule.power * residuals / means) if isinstance(link, Logarithm) else 1.0
    # A far shift clips every row. The floor then lets steps be as long as the clip.
    unit = max(float(np.mean(is_free * slopes)), 0.3 * rule.large) / rule.clip
    dispersion = max(float(np.square(pulls).sum() / curvatures.sum()), 1e-3) / unit
    return Response(rule, unit * curvatures, unit, dispersion, 4 * dispersion / unit, float(np.square(pulls).mean()))


def _fitted_rule(link: Link, means: Floats, residuals: Floats, unclipped: float) -> ResidualRule:
    rule = ResidualRule()
    if isinstance(link, Logarithm):
        rule = rule._replace(power=_spread_power(means[0], residuals[0]), large=float(np.quantile(means, _LARGE)))
    sizes, weights, _ = rule._by_mean(link, means)
    weights = np.broadcast_to(weights, means.shape)
    scaled = residuals / sizes
    scaled = scaled - np.average(scaled, weights=weights)
    spread = float(np.quantile(np.abs(scaled - np.median(scaled)), unclipped))
    clip = max(spread, 0.5 * float(np.abs(scaled).mean()), 1e-4)

    def offset_for(clip: float) -> float:
        return float(
            optimize.brentq(lambda at: (weights * (scaled / clip + at).clip(-1, 1)).sum(), -1e3, 1e3, xtol=1e-4)
        )

    # The offset is right on average, but residuals are not equally lopsided everywhere. So it must stay small.
    while abs(offset := offset_for(clip)) > _LARGEST_OFFSET:
        clip *= 1.25
    return rule._replace(clip=clip, offset=offset)


def _spread_power(means: Floats, residuals: NDArray[Any]) -> float:
    """The residuals' size goes with this power of the mean."""
    groups = np.array_split(np.argsort(means), 5)
    levels, spreads = (np.log([np.abs(values[rows]).mean() + 1e-9 for rows in groups]) for values in (means, residuals))
    levels -= levels.mean()
    return float(np.clip((levels @ spreads + 0.01) / (levels @ levels + 0.02), 0, 1))
