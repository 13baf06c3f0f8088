"""What a refresh adds where owners sell rows that the bought model has learned from already.

A run's noised mean misses the truth by the luck of its rows, and by its noise. Two runs share the luck of the rows that
both had, and none of the noise. If they have the variances 1/e₀ and 1/e₁ and the covariance C, their best blend adds

    (1 − C·e₀)² / (1/e₁ − C²·e₀)

to the e₀ effective samples that were bought. That is e₁ for new rows. For the same rows it is what averaging two noises
gains, which is nothing where there was little noise.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fedpact.arrays import Floats
from fedpact.forecast.profile import WEIGHT, Profile
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.forecaster import ForecastBasis, Forecaster, ScoredPurchase

_NEXT_TO_NOTHING = 1e-6


@dataclass(frozen=True)
class RefreshForecaster(Forecaster):
    """For a refresh its sums have one more term at the end: C, times the owners' weights."""

    def sums(self, basis: ForecastBasis, names: Sequence[str], samples: Floats, sigma: Any, steps: Any) -> Floats:
        """Rows of an owner that `names` lacks count as new."""
        sums = super().sums(basis, names, samples, sigma, steps)
        if (curve := _refreshed(basis)) is None:
            return sums
        shared = np.zeros(sums.shape[:-1])
        if len(names) == samples.shape[-1] > 0:
            apart = (None if one is None else np.expand_dims(one, -1) for one in (sigma, steps))
            weights = super().sums(replace(basis, unlike=None), (), samples[..., None], *apart)[..., WEIGHT]
            places = {name: place for place, name in enumerate(names)}
            for sold in (sold for sold in curve.sold if sold.name in places):
                place = places[sold.name]
                # An owner's smaller choice of rows lies within its larger one, but for rows that it has got since.
                shared = shared + weights[..., place] * sold.weight / np.maximum(samples[..., place], sold.reach)
        return np.concatenate([sums, shared[..., None]], axis=-1)

    def score(self, basis: ForecastBasis, sums: Floats) -> ScoredPurchase:
        """The purchase counts as a smaller one of new rows."""
        if (curve := _refreshed(basis)) is None:
            return super().score(basis, sums)
        as_new = super().score(basis, sums[..., :-1])
        assert as_new.profile
        added = self.blend(curve, as_new.profile, sums[..., -1] / sums[..., WEIGHT])[0]
        part = (added / self.boosted.effective_samples(curve, as_new.profile)).clip(_NEXT_TO_NOTHING, 1)
        profile = as_new.profile._replace(samples=part * as_new.profile.samples, noise=as_new.profile.noise / part**0.5)
        score, floor = self.measured_score(curve, profile), curve.own.own_kind.score
        lost = as_new.harm / np.maximum(as_new.score + as_new.harm - floor, 1e-300)
        harm = lost * (score - floor).clip(min=0)
        return ScoredPurchase(score - harm, profile, harm)

    def blend(self, curve: BoostedCurve, profile: Profile, covariance: Floats) -> tuple[Floats, Floats]:
        """The effective samples that a purchase adds to those that were bought, and its weight beside them."""
        old, new = 1 / max(curve.bought, _NEXT_TO_NOTHING), 1 / self.boosted.effective_samples(curve, profile)
        shared = np.minimum(covariance, np.minimum(old, new) * (1 - _NEXT_TO_NOTHING))
        return (1 - shared / old) ** 2 / (new - shared**2 / old), (old - shared) / (old + new - 2 * shared)


def _refreshed(basis: ForecastBasis) -> BoostedCurve | None:
    """A stated curve says all that samples are worth."""
    curve = basis.measured
    return curve if isinstance(curve, BoostedCurve) and curve.sold and basis.stated is None else None
