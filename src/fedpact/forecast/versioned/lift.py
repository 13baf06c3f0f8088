"""The score of a federation that starts from the publisher's model and keeps training on the publisher's rows.

The publisher has n rows, trains on t of them, and the owners add N effective samples. Over going alone, that adds

    lift = G·(1 − (n / (t + N))^b)

G is the gap: what endless data would add. Two things show it. One is how much better the publisher's model does on the
rows that it was fitted to than on others, and the other is how much worse it does with a quarter of them.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import expit

from fedpact.arrays import Floats
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.step_rule import StepRule
from fedpact.market.curves import Curve, GainCurve, PowerCurve
from fedpact.records import Record


class LiftCurve(Record):
    """What was measured for a warm start. It stands where a `Surface` does for a cold one."""

    curve: Literal["lift"] = "lift"
    own: OwnRows
    """What the publisher's rows tell."""
    rule: StepRule
    test_rows: int
    stated_step: float | None = None
    """The server's learning rate, if that is not tuned."""
    harm: tuple[tuple[float, float], ...] = ()
    """With a stated step: the score that pilots lost, at each deviation of a round's update."""


@dataclass(frozen=True)
class LiftFormula:
    """Turns a `LiftCurve` into scores."""

    exponent: float
    """b."""
    by_overfitting: float
    by_learning_curve: float
    """G is the sum of its two signs, with these weights."""
    largest_gap: float
    """As a share of the errors that are left."""
    typical_signal: float
    """How far a task that can be learned gets from guessing to a perfect score."""
    least_signal: float
    """A smaller chance that it can be learned is not worth paying for."""
    stable_step: float
    """The longest step that tuning is taken to choose, for `StepRule.longest_path`."""

    def score(self, curve: LiftCurve, profile: Profile) -> Floats:
        """What the federation is expected to score."""
        added = self.signal(curve) * self.added(curve, profile)
        return curve.own.own_kind.score + added - self.harm(curve, profile)

    def without_noise(self, curve: LiftCurve) -> Curve:
        """The score against the owners' samples."""
        rows, gap = curve.own, max(self.signal(curve) * self.gap(curve), 1e-12)
        whole = PowerCurve(rows.own_kind.score + gap, gap * rows.rows**self.exponent, self.exponent)
        return GainCurve(whole, rows.training_rows, 0.0)

    def gap(self, curve: LiftCurve) -> float:
        """G, if the labels can be learned at all."""
        fit = curve.own.own_kind
        overfitting, slope = fit.training_score - fit.score, fit.score - curve.own.learning_curve[0][1]
        gap = self.by_overfitting * overfitting + self.by_learning_curve * slope
        return max(0.0, min(gap, self.largest_gap * (1 - fit.score)))

    def signal(self, curve: LiftCurve | BoostedCurve) -> float:
        """How sure it is that the labels can be learned, from 0 to 1. A model overfits random labels too."""
        best, guessing = curve.own.best, curve.own.guessing
        lead, typical = max(best.score - guessing, 0), self.typical_signal * (1 - guessing)
        # The odds of a typical task against one that cannot be learned, for this lead over guessing.
        spread = np.hypot(best.error, typical / 2)
        log_odds = ((lead / best.error) ** 2 - ((lead - typical) / spread) ** 2) / 2 - np.log(spread / best.error)
        chance = float(expit(log_odds))
        return chance if chance > self.least_signal else 0.0

    def added(self, curve: LiftCurve, profile: Profile) -> Floats:
        """The lift, if the labels can be learned."""
        rows = curve.own
        # Too few rounds, or too small a step, end the run on its way. The first part of the way gains the most.
        way = self._progress(curve, profile)
        samples = rows.training_rows + curve.rule.effective_samples(profile)
        at_start, at_end = (1 - (rows.rows / count) ** self.exponent for count in (rows.training_rows, samples))
        return self.gap(curve) * (at_start + (at_end - at_start) * way * (2 - way))

    def harm(self, curve: LiftCurve, profile: Profile) -> Floats:
        """The score that a stated step loses under the federation's noise."""
        if not curve.harm:
            return np.zeros(())
        return np.interp(profile.noise, *np.array(curve.harm).T)

    def _progress(self, curve: LiftCurve, profile: Profile) -> Floats:
        """From 0 to 1: how far a run can go, with a stated step or else the longest stable one.

        The measure is the best path for as many clean rows as the publisher has, after which most is learned.
        """
        rule, step = curve.rule, curve.stated_step
        if rule.training.server_optimizer == "adam":
            return np.minimum(1, (step or np.inf) * rule.training.rounds / rule.distance)
        path = step * rule.path_of_unit_step(profile) if step else rule.longest_path(self.stable_step)
        return np.minimum(1, path / rule.distance * np.sqrt(rule.energy / (rule.parameters * rule.own_rows)))
