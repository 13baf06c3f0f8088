"""Go only as far from the publisher's model towards the joint network as the publisher's rows bear out."""

from dataclasses import dataclass

import numpy as np
import torch
from scipy import special

from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.models.blend import Blend
from fedpact.models.scaling import OutputScaling, fit_scaling
from fedpact.models.trees.links import IdentityLink, Softmax, link_for
from fedpact.targets import Target

_SHARES = np.linspace(0, 1, 21)
_LEAST_SHARE, _MOST_SHARE = 0.12, 0.88  # beyond these, one model does as well as both
_ODDS_OF_ALL = 3  # that the joint model is the best, where it is of the same kind as the publisher's
_ODDS_OF_ONE_LEVEL = 19  # that the publisher's labels lie as high as the owners'
_LEVEL = 0.3  # of a row's deviation: how far they may lie off otherwise
_LEAST_FACTOR = 0.25
_FEW_ROWS = 300  # a model of fewer is seldom the better one, and they seldom show a skewed label's tail


@dataclass(frozen=True)
class HeldOut:
    """Two models' outputs for some of the publisher's `rows`, as if neither had seen them."""

    rows: Examples
    own: Floats
    joint: Floats


def adapted(target: Target, held_out: HeldOut, *, same_kind: bool, lowest: float | None) -> Blend | None:
    """By the posterior mean of the share, and of a shift in level. None if the publisher's model is to be kept."""
    own, joint = held_out.own, held_out.joint
    judge, scaling = _Judge(target, held_out), _calibration(target, held_out)
    theirs = joint * scaling.factor + scaling.offsets
    # A number's level is the joint model's at any share, as that has far more rows behind it.
    stretch = 1.0
    if lowest is not None and (above := own.mean() - lowest) > 0:  # amounts are off by a factor, more than by a sum
        stretch = round(float(np.clip((theirs.mean() - lowest) / above, 0.5, 2)), 6)
    own = own * stretch
    gap = np.zeros(target.width) if target.names else (theirs - own).mean(axis=0)

    def level_at(share: float) -> tuple[float, float, Floats]:
        return judge.level((1 - share) * (own + gap) + share * theirs)

    likelihoods = np.array([level_at(share)[0] for share in _SHARES.tolist()])
    likelihoods[-1] += np.log1p((_ODDS_OF_ALL * same_kind + _FEW_ROWS / held_out.rows.person_count) * len(_SHARES))
    share = round(float(special.softmax(likelihoods) @ _SHARES), 2)
    if share < _LEAST_SHARE:
        return None
    if share > _MOST_SHARE:
        _, unlike, shifts = judge.level(joint)
        return Blend(share=1, factor=1, shifts=(shifts * unlike * (unlike > 0.5)).round(6).tolist(), lowest=lowest)
    _, unlike, shifts = level_at(share)
    shifts = unlike * shifts + (1 - share) * gap + share * np.array(scaling.offsets)
    return Blend(share=share, factor=scaling.factor, own_factor=stretch, shifts=shifts.round(6).tolist(), lowest=lowest)


def _calibration(target: Target, held_out: HeldOut) -> OutputScaling:
    """Clipping bends a classifier's confidence, and it is not to lose for that. One that knows nothing gets no help."""
    plain = OutputScaling(factor=1, offsets=(0,) * target.width)
    if target.loss != "softmax":
        return plain
    fitted = fit_scaling(torch.from_numpy(held_out.joint), torch.from_numpy(target.encode(held_out.rows.labels)), plain)
    return fitted if fitted.factor > _LEAST_FACTOR else plain


class _Judge:
    """The likelihood of the publisher's rows. A number's variance is that of the better model's errors."""

    def __init__(self, target: Target, held_out: HeldOut) -> None:
        rows = held_out.rows
        self._target, self._link = target, Softmax(target) if target.loss == "softmax" else link_for(target)
        self._truths = self._link.truths(rows.labels)
        self._weights = np.ones(len(rows)) if rows.persons is None else PersonGroups.of(rows.persons).weights ** 0.5
        self._leeway = 4 * _LEVEL**2
        if isinstance(self._link, IdentityLink):
            errors = (outputs.T - self._truths for outputs in (held_out.own, held_out.joint))
            variance = min(float(error.var()) for error in errors) + 1e-12
            is_skewed = rows.labels.min() >= 0 and rows.labels.std() > rows.labels.mean() / 2
            doubt = 1 + is_skewed * _FEW_ROWS / rows.person_count
            self._weights, self._leeway = self._weights / (variance * doubt), variance * _LEVEL**2

    def level(self, outputs: Floats) -> tuple[float, float, Floats]:
        """The log likelihood, the chance that the publisher's level differs from that of `outputs`, and by how much."""
        target, means = self._target, self._link.means(outputs.T)
        pulls = self._link.residuals(means, self._truths) @ self._weights
        curvatures = self._link.variances(means, self._truths) @ self._weights
        # Raising all classes alike changes nothing, so they have one direction fewer.
        free = 1 - 1 / target.width if target.loss == "softmax" else 1
        stiffness = self._leeway * curvatures / free
        shifts = self._leeway * pulls / (1 + stiffness)
        odds = float((pulls * shifts - free * np.log1p(stiffness)).sum() / 2 - np.log(_ODDS_OF_ONE_LEVEL))
        loss = float(self._link.losses(outputs.T, self._truths) @ self._weights)
        return float(np.logaddexp(0, odds)) - loss, float(special.expit(odds)), shifts
