"""Where 90% of runs from a warm start should end. The constants were set on the benchmarks' development tasks."""

import math

import numpy as np

from fedpact.forecast.profile import Profile
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.forecaster import Forecaster, ScoredPurchase
from fedpact.forecast.versioned.lift import LiftCurve, LiftFormula
from fedpact.scores import Z90, ScoreInterval

_SURE_SIGNAL = 0.9
_IF_UNLIKE = 1.1  # of the lift: what owners at other sites take from it, but for about one time in ten


def lift_interval(
    forecaster: Forecaster, curve: LiftCurve | BoostedCurve, scored: ScoredPurchase, unknown: float
) -> ScoreInterval:
    """The lead over the publisher's best model on the same test rows. An `unknown` share of the rows may be unlike."""
    assert scored.profile
    if isinstance(curve, BoostedCurve):
        return _by_boosting(forecaster, curve, scored.profile, float(scored.harm), unknown)
    alike, harm = _by_descent(forecaster.lift, curve, scored.profile), float(scored.harm)
    low, high = harmed(alike.low, alike.high, harm)
    lift = alike.accuracy - harm
    return ScoreInterval(accuracy=lift, low=min(low, lift - _IF_UNLIKE * unknown * lift), high=high)


def harmed(low: float, high: float, harm: float) -> tuple[float, float]:
    """An interval's ends after `harm`, which is known only to within a factor of two or so."""
    return low - 2 * harm, high - harm / 4


def _by_boosting(
    forecaster: Forecaster, curve: BoostedCurve, profile: Profile, harm: float, unknown: float
) -> ScoreInterval:
    """Each doubt is as far as it alone would move an end."""
    rows, signal, gap = curve.own, forecaster.lift.signal(curve), forecaster.boosted.gap_left(curve)
    closed, behind = float(forecaster.boosted.closed(curve, profile)), rows.best.score - rows.own_kind.score
    lift, way = signal * gap * closed - harm - behind, max(0.0, closed)
    added, lost = gap * way, harm / (signal * gap * way) if harm else 0.0
    # Where the owners bring little, their noise may undo as much as they add. Another kind of model differs more.
    luck = math.hypot(0.28 * gap * (1 - way) ** 3, 0.3 * math.sqrt(gap / curve.test_rows), 1 / curve.test_rows, behind)
    by_size = max(0.5, _IF_UNLIKE * unknown) * added * (1 - lost)
    low = lift - math.hypot(by_size, luck, 0.75 * added * math.sqrt(lost))
    # A gap is larger than it looks where the publisher's own score was lucky.
    above = math.hypot(1.1 * added, 1.2 * way * rows.best.error) * (1 - lost) ** 0.25
    high = lift + (1 - signal) * added + math.hypot(above, 0.7 * luck)
    low = min(low, 0 if signal < _SURE_SIGNAL else np.inf)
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
    # A lower score would vary more, by the root of its errors, so the lower end lies farther off.
    skew = sampling**2 / max(1 - centre, sampling, 1e-12) / 2
    low = centre - np.hypot(skew + np.hypot(skew, sampling), lift.accuracy - lift.low)
    return float(low), min(1.0, float(centre + np.hypot(sampling, lift.high - lift.accuracy)))
