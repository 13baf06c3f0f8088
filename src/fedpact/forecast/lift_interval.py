"""Where 90% of runs from a warm start should end. The constants were set on the tasks of `benchmarks/tasks.py`."""

import numpy as np

from fedpact.forecast.profile import Profile
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.forecaster import Forecaster, ScoredPurchase
from fedpact.forecast.versioned.lift import LiftCurve, LiftFormula
from fedpact.scores import Z90, ScoreInterval

_SURE_SIGNAL = 0.9


def lift_interval(
    forecaster: Forecaster, curve: LiftCurve | BoostedCurve, scored: ScoredPurchase, unknown: float
) -> ScoreInterval:
    """The lead over the publisher's best model on the same test rows. An `unknown` share of the rows may be unlike."""
    assert scored.profile
    if isinstance(curve, BoostedCurve):
        alike = _by_boosting(forecaster, curve, scored.profile)
    else:
        alike = _by_descent(forecaster.lift, curve, scored.profile)
    low, high = harmed(alike.low, alike.high, harm := float(scored.harm))
    return ScoreInterval(accuracy=alike.accuracy - harm, low=low - 0.8 * unknown * max(0, low), high=high)


def harmed(low: float, high: float, harm: float) -> tuple[float, float]:
    """An interval's ends after `harm`, which is known only to within a factor of two or so."""
    return low - 2 * harm, high - harm / 4


def _by_boosting(forecaster: Forecaster, curve: BoostedCurve, profile: Profile) -> ScoreInterval:
    rows, signal, added = curve.own, forecaster.lift.signal(curve), float(forecaster.boosted.added(curve, profile))
    behind = rows.best.score - rows.own_kind.score
    lift, luck = signal * added - behind, (added + behind) / 4 / curve.test_rows + 1 / curve.test_rows**2
    low = min(lift - Z90 * np.sqrt((0.35 * added) ** 2 + luck), 0 if signal < _SURE_SIGNAL else np.inf)
    high = added - behind + Z90 * np.sqrt((0.6 * added) ** 2 + 4 * luck)
    return ScoreInterval(accuracy=lift, low=low, high=min(high, max(lift, 1 - rows.alone.low)))


def _by_descent(formula: LiftFormula, curve: LiftCurve, profile: Profile) -> ScoreInterval:
    rows, gap, signal = curve.own, formula.gap(curve), formula.signal(curve)
    added, lift = float(formula.added(curve, profile)), float(formula.score(curve, profile)) - rows.best.score
    # The test's luck grows with how much the two models differ. Another kind of model differs more.
    luck = (gap + abs(lift)) / 2 / curve.test_rows + 1 / curve.test_rows**2
    doubt = (0.1 * rows.best.error) ** 2 + float(formula.harm(curve, profile) / 2) ** 2
    doubt += 0 if rows.is_linear else (rows.own_kind.error / 2) ** 2
    below = np.sqrt((0.2 * added) ** 2 + (0.3 * gap) ** 2 + luck + doubt)
    above = np.sqrt((0.7 * added) ** 2 + 4 * luck + doubt)
    if_learnable = lift + (1 - signal) * max(0.0, added)
    low = min(lift - Z90 * below, 0 if signal < _SURE_SIGNAL else np.inf)
    return ScoreInterval(accuracy=lift, low=low, high=min(if_learnable + Z90 * above, max(lift, 1 - rows.alone.low)))


def score_interval(curve: LiftCurve | BoostedCurve, lift: ScoreInterval) -> tuple[float, float]:
    """The ends for the score itself, which is also as unsure as the publisher's score alone."""
    alone = curve.own.alone
    centre = alone.accuracy + lift.accuracy
    sampling = (alone.accuracy - alone.low) * np.sqrt(1 + curve.own.scored_rows / curve.test_rows)
    low = centre - np.hypot(sampling, lift.accuracy - lift.low)
    return float(low), min(1.0, float(centre + np.hypot(sampling, lift.high - lift.accuracy)))
