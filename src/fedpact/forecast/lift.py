"""The score of a federation that starts from the publisher's own model and keeps training on its rows.

The publisher has n rows, trains on t of them, and the owners add N effective samples. Over going alone, that adds

    lift = G·(1 − (n / (t + N))^b)

G is the gap: what endless data would add. Two things show it. One is how much better the publisher's model does on its
own rows than on others, and the other is how much worse it does with a quarter of them. The constants were fitted on
the development tasks of `benchmarks/tasks.py`.
"""

from typing import Literal

import numpy as np
from scipy.special import expit

from fedpact.arrays import Floats
from fedpact.forecast.profile import Profile
from fedpact.forecast.publisher_rows import OwnRows
from fedpact.forecast.tuning import StepRule
from fedpact.market.curves import Curve, GainCurve, PowerCurve
from fedpact.records import Record
from fedpact.scores import Z90, ScoreInterval

_EXPONENT = 0.4
_BY_OVERFITTING, _BY_LEARNING_CURVE = 0.5, 0.2
_LARGEST_GAP = 0.8  # of the errors that are left
_TYPICAL_SIGNAL = 0.4  # of the way from guessing to a perfect score
_SURE_SIGNAL = 0.9
_NO_SIGNAL = 0.1  # a smaller chance is not worth paying for


class LiftCurve(Record):
    """It stands where a `Surface` does, for a warm start."""

    curve: Literal["lift"] = "lift"
    own: OwnRows
    rule: StepRule
    test_rows: int
    stated_step: float | None = None
    """The server's learning rate, if that is not tuned."""
    harm: tuple[tuple[float, float], ...] = ()
    """With a stated step: the score that pilots lost, at each deviation of a round's update."""

    @property
    def gap(self) -> float:
        """G, if the labels can be learned at all."""
        fit = self.own.own_kind
        overfitting, slope = fit.training_score - fit.score, fit.score - self.own.learning_curve[0][1]
        gap = _BY_OVERFITTING * overfitting + _BY_LEARNING_CURVE * slope
        return max(0.0, min(gap, _LARGEST_GAP * (1 - fit.score)))

    @property
    def signal(self) -> float:
        """How sure it is that they can, from 0 to 1. A model overfits random labels too."""
        best, typical = self.own.best, _TYPICAL_SIGNAL * (1 - self.own.guessing)
        lead = max(best.score - self.own.guessing, 0)
        # The odds of a typical task against one that cannot be learned, for this lead over guessing.
        spread = np.hypot(best.error, typical / 2)
        log_odds = ((lead / best.error) ** 2 - ((lead - typical) / spread) ** 2) / 2 - np.log(spread / best.error)
        chance = float(expit(log_odds))
        return chance if chance > _NO_SIGNAL else 0.0

    def accuracy(self, profile: Profile) -> Floats:
        """The expected score."""
        return self.own.own_kind.score + self.signal * self._added(profile) - self._harm(profile)

    @property
    def without_noise(self) -> Curve:
        """The score against the owners' samples."""
        gap = max(self.signal * self.gap, 1e-12)
        whole = PowerCurve(self.own.own_kind.score + gap, gap * self.own.rows**_EXPONENT, _EXPONENT)
        return GainCurve(whole, self.own.training_rows, 0.0)

    def lift(self, profile: Profile) -> ScoreInterval:
        """The lead over the publisher's best model on the same test rows, with where 90% of runs should end."""
        own, gap, added = self.own, self.gap, float(self._added(profile))
        lift = float(self.accuracy(profile)) - own.best.score
        # The test's luck grows with how much the two models differ. Another kind of model differs more.
        luck = (gap + abs(lift)) / 2 / self.test_rows + 1 / self.test_rows**2
        doubt = (0.1 * own.best.error) ** 2 + float(self._harm(profile) / 2) ** 2
        doubt += 0 if own.own_kind.settings.penalty else (own.own_kind.error / 2) ** 2
        below = np.sqrt((0.2 * added) ** 2 + (0.3 * gap) ** 2 + luck + doubt)
        above = np.sqrt((0.7 * added) ** 2 + 4 * luck + doubt)
        if_learnable = lift + (1 - self.signal) * max(0.0, added)
        low = min(lift - Z90 * below, 0 if self.signal < _SURE_SIGNAL else np.inf)
        return ScoreInterval(accuracy=lift, low=low, high=min(if_learnable + Z90 * above, max(lift, 1 - own.alone.low)))

    def interval(self, profile: Profile) -> tuple[float, float]:
        """Where 90% of runs should end."""
        lift, centre = self.lift(profile), float(self.accuracy(profile))
        sampling = (self.own.alone.accuracy - self.own.alone.low) * np.sqrt(1 + self.own.scored_rows / self.test_rows)
        low = centre - np.hypot(sampling, lift.accuracy - lift.low)
        return float(low), min(1.0, float(centre + np.hypot(sampling, lift.high - lift.accuracy)))

    def _added(self, profile: Profile) -> Floats:
        own, rule = self.own, self.rule
        # Too few rounds, or too small a step, end the run on its way. The first part of the way gains the most.
        way = rule.progress(profile, self.stated_step)
        samples = own.training_rows + rule.effective_samples(profile)
        at_start, at_end = (1 - (own.rows / count) ** _EXPONENT for count in (own.training_rows, samples))
        return self.gap * (at_start + (at_end - at_start) * way * (2 - way))

    def _harm(self, profile: Profile) -> Floats:
        if not self.harm:
            return np.zeros(())
        return np.interp(profile.noise, *np.array(self.harm).T)
