"""The one route from a purchase to its score: add up the owners' terms, and score the sums."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, TypeVar

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract import Appraisal, TrainingSettings
from fedpact.errors import InputError
from fedpact.forecast.profile import (
    PROFILE_TERMS,
    SAMPLES,
    SQUARES,
    WEIGHT,
    Profile,
    profile_of_sums,
    profile_sums,
    side_by_side,
)
from fedpact.forecast.versioned.appraisal import AppraisalFormula
from fedpact.forecast.versioned.boosted import BoostedCurve, BoostedFormula
from fedpact.forecast.versioned.cells import CellsFormula
from fedpact.forecast.versioned.lift import LiftCurve, LiftFormula
from fedpact.forecast.versioned.surface import Surface, SurfaceFormula
from fedpact.forecast.versioned.unlike import OwnersData, UnlikeFormula
from fedpact.forecast.versioned.widths import WidthFormula, WidthTable
from fedpact.market.curves import Curve
from fedpact.privacy import Noise

Measured = Surface | LiftCurve | BoostedCurve
_Formula = TypeVar("_Formula")


@dataclass(frozen=True)
class ForecastBasis:
    """All that a score follows from, beside the purchase. A model needs a `stated` curve, a `measured` one, or both."""

    training: TrainingSettings
    noise: Noise | None
    stated: Curve | None
    measured: Measured | None
    unlike: OwnersData | None
    study: WidthTable | None = None

    @property
    def needs_profile(self) -> bool:
        """Without one, the total of samples is all that matters."""
        return self.measured is not None or self.unlike is not None


class ScoredPurchase(NamedTuple):
    """`score` is that of a federation with this `profile` and with data like the publisher's, less `harm`."""

    score: Floats
    profile: Profile | None
    harm: Floats


@dataclass(frozen=True)
class Forecaster:
    """One version of the arithmetic that prices follow from."""

    lift: LiftFormula
    surface: SurfaceFormula
    unlike: UnlikeFormula
    appraisal: AppraisalFormula
    for_boosting: BoostedFormula | None = None
    for_cells: CellsFormula | None = None
    for_studies: WidthFormula | None = None

    @property
    def boosted(self) -> BoostedFormula:
        """Version 1 has none."""
        return _present(self.for_boosting)

    @property
    def cells(self) -> CellsFormula:
        """Version 1 has none."""
        return _present(self.for_cells)

    @property
    def widths(self) -> WidthFormula:
        """Version 1 has none."""
        return _present(self.for_studies)

    def useful(self, measured: Measured | None, appraisal: Appraisal) -> float:
        """What one of an owner's rows is worth, in rows like the publisher's."""
        return (self.boosted if isinstance(measured, BoostedCurve) else self.unlike).useful(appraisal)

    def sums(self, basis: ForecastBasis, names: Sequence[str], samples: Floats, sigma: Any, steps: Any) -> Floats:
        """The terms of the owners on the last axis, added up. The sums of two purchases add up to those of both.

        The first two are the number of owners and their samples. `names` are read only if the owners' data differs.
        """
        if basis.study:
            return self.widths.sums(basis.study, samples, sigma)
        if not basis.needs_profile:
            return side_by_side((samples > 0).sum(axis=-1), samples.sum(axis=-1))
        formula = self.boosted if isinstance(basis.measured, BoostedCurve) else self.unlike
        traits = formula.traits(basis.unlike, names) if basis.unlike else None
        return profile_sums(basis.training, basis.noise, samples, sigma, steps, traits)

    def score(self, basis: ForecastBasis, sums: Floats) -> ScoredPurchase:
        """What the purchases with these `sums` are expected to score."""
        total, harm = sums[..., SAMPLES], np.zeros(())
        if table := basis.study:
            return ScoredPurchase(
                self.widths.halvings(table, self.widths.width(table, basis.training, sums)), None, harm
            )
        if not basis.needs_profile:
            assert basis.stated
            return ScoredPurchase(basis.stated(total), None, harm)
        profile = profile_of_sums(basis.training, sums)
        if basis.unlike is None:
            return ScoredPurchase(self._score_if_alike(basis, sums, total, profile), profile, harm)
        mean_traits = sums[..., PROFILE_TERMS:] / sums[..., WEIGHT, None]
        if isinstance(basis.measured, BoostedCurve):
            counted, lost = self.boosted.worth(mean_traits)
            floor = basis.measured.own.own_kind.score
        else:
            warm = basis.measured if isinstance(basis.measured, LiftCurve) else None
            size = warm.rule.effective_samples(profile) if warm else profile.samples
            counted, lost = self.unlike.worth(basis.unlike, mean_traits, size, warm.own.training_rows if warm else 0)
            floor = basis.unlike.guessing
        profile = profile._replace(samples=counted * profile.samples, noise=profile.noise / np.sqrt(counted))
        score = self._score_if_alike(basis, sums, counted * total, profile)
        harm = lost * (score - floor).clip(min=0)
        return ScoredPurchase(score - harm, profile, harm)

    def _score_if_alike(self, basis: ForecastBasis, sums: Floats, total: Floats, profile: Profile) -> Floats:
        """With both curves, the stated one gives the score without noise, and the measured one what noise takes."""
        if basis.measured is None:
            assert basis.stated
            return basis.stated(total)
        score = self.measured_score(basis.measured, profile)
        if basis.stated is None:
            return score
        owners = sums[..., SAMPLES] ** 2 / sums[..., SQUARES]
        clean = Profile(total, owners, np.zeros_like(total), np.full_like(total, basis.training.local_steps))
        return basis.stated(total) - (self.measured_score(basis.measured, clean) - score)

    def measured_score(self, measured: Measured, profile: Profile) -> Floats:
        """What a calibration's curve gives for a federation whose data is like the publisher's."""
        if isinstance(measured, BoostedCurve):
            gap = self.lift.signal(measured) * self.boosted.gap_left(measured)
            return measured.own.own_kind.score + gap * self.boosted.closed(measured, profile)
        if isinstance(measured, LiftCurve):
            return self.lift.score(measured, profile)
        return self.surface.score(measured, profile)

    def without_noise(self, measured: Measured) -> Curve:
        """A calibration's score against the owners' samples, if they add no noise."""
        if isinstance(measured, BoostedCurve):
            return self.boosted.without_noise(measured, self.lift.signal(measured))
        if isinstance(measured, LiftCurve):
            return self.lift.without_noise(measured)
        return self.surface.without_noise(measured)


def _present(formula: _Formula | None) -> _Formula:
    if formula is None:
        raise InputError("The sale holds measurements that its version of the forecast cannot read. It was changed.")
    return formula
