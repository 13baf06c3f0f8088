"""What model a federation will train: from a stated curve, from a calibration, or from both."""

import operator
from collections.abc import Container, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Annotated, Literal

import numpy as np
from numpy.typing import ArrayLike
from pydantic import Field

from fedpact.arrays import Floats, Ints
from fedpact.errors import SettingError
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.lift_interval import harmed, lift_interval, score_interval
from fedpact.forecast.profile import Profile, shared_variance
from fedpact.forecast.records import Calibration
from fedpact.forecast.surface import surface_interval
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.forecaster import ForecastBasis, Forecaster, ScoredPurchase
from fedpact.forecast.versioned.lift import LiftCurve
from fedpact.forecast.versioned.surface import Surface
from fedpact.forecast.versioned.unlike import OwnersData
from fedpact.forecast.versioned.versions import forecaster_of
from fedpact.forecast.versioned.widths import WidthTable
from fedpact.market.curves import Curve, GainCurve
from fedpact.records import Record
from fedpact.scores import ScoreInterval


class Forecast(Record):
    """`low` and `high` bound a 90% interval, if the forecast was measured."""

    accuracy: float | None = None
    low: float | None = None
    high: float | None = None
    basis: Literal["assumed", "measured"] | None = None
    source: str | None = None
    """The data that stood in for the owners' when it was measured."""


@dataclass(frozen=True)
class AccuracyModel:
    """The score that owners with given samples and tiers will reach.

    Methods take each owner's `samples` on the last axis, and in `tiers` its tier's place among the tiers on offer.
    With None for `tiers` they add no noise. Owners whose terms are settled count too, without being named again.
    """

    design: FederationDesign
    stated: Curve | None = None
    calibration: Calibration | None = None
    settled_samples: tuple[float, ...] = ()
    settled_tiers: tuple[int, ...] = ()
    alone: ScoreInterval | None = None
    """The score that the publisher can have for nothing, if that is known."""
    counts_from_alone: bool = False
    """Whether a purchase is worth only what it adds to that. Otherwise it is counted from zero."""
    unlike: OwnersData | None = None
    """How the owners' data differs from the publisher's. It counts for the owners that `of` names."""
    names: tuple[str, ...] = ()
    settled_names: tuple[str, ...] = ()
    forecaster: int = 1
    """The version of the arithmetic that it scores by. A stored sale that names none has version 1."""
    has_real_sites: Annotated[bool, Field(exclude_if=operator.not_)] = False
    """Whether each owner collected its own rows. If they are dealt out of one pool, they are like the publisher's."""
    study: Annotated[WidthTable | None, Field(exclude_if=operator.not_)] = None
    """For a study. Its score is the number of times that a purchase halves the width of an interval."""

    @cached_property
    def arithmetic(self) -> Forecaster:
        """The version that `forecaster` names."""
        return forecaster_of(self.forecaster)

    def of(self, names: Iterable[str]) -> "AccuracyModel":
        """This model for just these owners, in this order. It then values each by its appraisal."""
        return replace(self, names=tuple(names)) if self.unlike or self._sellers else self

    def accuracy(self, samples: ArrayLike, tiers: ArrayLike | None = None) -> Floats:
        """The expected score of a purchase, or of many at once.

        Args:
            samples: What each owner brings, on the last axis.
            tiers: Each owner's tier, as its place in `tender.tiers`. With None, nobody adds noise.

        Returns:
            A score for each purchase. An assumed curve is not clipped, so it can lie outside 0 to 1.

        Example:
            small, large = tender.model.accuracy([[100, 100], [400, 400]], [0, 1])
        """
        return self._scored(samples, tiers).score

    def forecast(self, samples: ArrayLike, tiers: ArrayLike | None = None) -> Forecast:
        """One purchase's score, with its 90% interval if that was measured.

        Args:
            samples: What each owner brings.
            tiers: Each owner's tier, as its place in `tender.tiers`. With None, nobody adds noise.

        Returns:
            The forecast. Its fields are None if nothing is known of the score.

        Example:
            least = tender.model.forecast([400, 400], [0, 1]).low
        """
        calibration = self.calibration
        if not (calibration or self.stated):
            return Forecast()
        scored = self._scored(samples, tiers)
        least = -np.inf if self.design.metric == "r2" and not self.stated else 0
        if not least <= (accuracy := float(scored.score)) <= 1:
            return Forecast()
        source = calibration.source if calibration else None
        if calibration is None or self.stated:
            return Forecast(accuracy=accuracy, basis="assumed", source=source)
        assert scored.profile
        if isinstance(calibration.surface, Surface):
            ends = surface_interval(self.arithmetic.surface, calibration.surface, scored.profile)
            low, high = harmed(*ends, float(scored.harm))
        else:
            low, high = score_interval(calibration.surface, self._warm_lift(calibration.surface, scored, samples))
        return Forecast(accuracy=accuracy, low=max(low, least), high=high, basis="measured", source=source)

    def width(self, samples: ArrayLike, tiers: ArrayLike | None = None, term: int = 0) -> Floats:
        """For a study: the expected width of a 95% interval, for one purchase or for many at once.

        Args:
            samples: What each owner brings, on the last axis.
            tiers: Each owner's tier, as its place in `tender.tiers`. With None, nobody adds noise.
            term: The interval's place in `study.terms`. The first is the one that rows are bought for.

        Returns:
            A width for each purchase. It is infinite where the study would give no number, and for a model.

        Example:
            wide, narrow = tender.model.width([[100, 100], [400, 400]], [0, 1])
        """
        if self.study is None:
            return np.full(np.shape(samples)[:-1], np.inf)
        return self.width_of_sums(self._sums((), samples, tiers), term)

    def width_of_sums(self, sums: Floats, term: int = 0) -> Floats:
        """`width`, from the sum of the owners' `terms`."""
        assert self.study
        return self.arithmetic.widths.width(self.study, self.design.training, sums + self._settled_sums, term)

    def terms(self, name: str, samples: ArrayLike, tiers: ArrayLike | None) -> Floats:
        """One owner's part in the sums that `accuracy_of_sums` takes, on a new last axis. Searches add these up."""
        return self._sums([name], np.expand_dims(samples, -1), None if tiers is None else np.expand_dims(tiers, -1))

    def accuracy_of_sums(self, sums: Floats) -> Floats:
        """`accuracy`, from the sum of the owners' `terms`."""
        return self._scored_sums(sums).score

    def usefulness(self, name: str) -> float:
        """What one of that owner's rows is worth, in rows like the publisher's."""
        measured = self.calibration.surface if self.calibration else None
        return self.arithmetic.useful(measured, self.unlike.of(name)) if self.unlike else 1.0

    def _scored(self, samples: ArrayLike, tiers: ArrayLike | None) -> ScoredPurchase:
        model = self
        if self.unlike and len(self.names) != np.shape(samples)[-1]:  # nobody knows whose samples these are
            model = replace(model, unlike=None)
        if tiers is None and self.settled_tiers:
            model = replace(model, settled_tiers=())
        return model._scored_sums(model._sums(self.names, samples, tiers))

    def _sums(self, names: Sequence[str], samples: ArrayLike, tiers: ArrayLike | None) -> Floats:
        return self.arithmetic.sums(self._basis, names, np.asarray(samples, dtype=float), *self._levels(tiers))

    def _scored_sums(self, sums: Floats) -> ScoredPurchase:
        return self.arithmetic.score(self._basis, sums + self._settled_sums)

    @cached_property
    def _settled_sums(self) -> Floats:
        names = self.settled_names or [""] * len(self.settled_samples)
        return self._sums(names, self.settled_samples, self.settled_tiers or None)

    @cached_property
    def _basis(self) -> ForecastBasis:
        measured = None if (self.stated or self.study) and not self.calibration else self._measured.surface
        return ForecastBasis(self.design.training, self.design.noise, self.stated, measured, self.unlike, self.study)

    def _levels(self, tiers: ArrayLike | None) -> tuple[Floats | None, Floats | None]:
        """The σ and the local steps of each of the `tiers`."""
        if tiers is None:
            return None, None
        sigmas, steps = np.array(self.design.levels).T
        places = np.asarray(tiers, dtype=np.int64)
        return sigmas[places], steps[places]

    @cached_property
    def baseline(self) -> float:
        """The score without buying anything more. A purchase is worth what it adds to this."""
        scores = [self.alone.accuracy] if self.alone and self.counts_from_alone else []
        if self.settled_samples or self.study:
            scores.append(
                float(self.of(()).accuracy(np.zeros(0), np.zeros(0, np.int64) if self.settled_tiers else None))
            )
        return max(scores, default=0.0)

    def lift(self, samples: ArrayLike, tiers: ArrayLike | None = None) -> ScoreInterval | None:
        """What one federation scores above going alone, with its 90% interval. None if either is unknown."""
        forecast, alone = self.forecast(samples, tiers), self.alone
        if alone is None or forecast.accuracy is None:
            return None
        surface = self.calibration.surface if self.calibration and not self.stated else None
        if isinstance(surface, LiftCurve | BoostedCurve) and alone == surface.own.alone:
            return self._warm_lift(surface, self._scored(samples, tiers), samples)
        lift = forecast.accuracy - alone.accuracy
        below = 0 if forecast.low is None else forecast.accuracy - forecast.low
        above = 0 if forecast.high is None else forecast.high - forecast.accuracy
        low = lift - np.hypot(below, alone.high - alone.accuracy)
        return ScoreInterval(accuracy=lift, low=low, high=lift + np.hypot(above, alone.accuracy - alone.low))

    def _warm_lift(self, curve: LiftCurve | BoostedCurve, scored: ScoredPurchase, samples: ArrayLike) -> ScoreInterval:
        return lift_interval(self.arithmetic, curve, scored, max(self.unknown_share(samples), self._resold(samples)))

    def unknown_share(self, samples: ArrayLike) -> float:
        """The share of all samples that may be unlike the publisher's, as nobody has appraised their owners."""
        return 1 - self._share_of(self.unlike.appraisals if self.unlike else (), samples) if self.has_real_sites else 0

    def _resold(self, samples: ArrayLike) -> float:
        """The share that the model which was bought may have learned from already."""
        return self._share_of(self._sellers, samples)

    @property
    def _sellers(self) -> tuple[str, ...]:
        surface = self.calibration.surface if self.calibration else None
        return surface.sellers if isinstance(surface, BoostedCurve) else ()

    def _share_of(self, owners: Container[str], samples: ArrayLike) -> float:
        sizes = _appended(np.asarray(samples, dtype=float), self.settled_samples)
        names = (*self.names, *self.settled_names)
        if len(names) != len(sizes) or not sizes.any():
            return 0.0
        return float(sizes[[name in owners for name in names]].sum() / sizes.sum())

    @cached_property
    def gain_curve(self) -> Curve:
        """What a total of samples adds to the score, with no noise."""
        held = sum(self.settled_samples)
        baseline = self.without_noise().baseline
        return GainCurve(self._curve, held, baseline) if held or baseline else self._curve

    def with_settled(self, samples: ArrayLike, tiers: ArrayLike | None) -> "AccuracyModel":
        """This model once those owners are sure to take part."""
        return replace(
            self,
            names=(),
            settled_names=(*self.settled_names, *self.names),
            settled_samples=(*self.settled_samples, *np.asarray(samples, dtype=float).tolist()),
            settled_tiers=(*self.settled_tiers, *np.asarray(() if tiers is None else tiers).tolist()),
        )

    def without_noise(self) -> "AccuracyModel":
        """The curve alone, as if it had been stated."""
        return replace(self, stated=self._curve, calibration=None, settled_tiers=())

    def doubts(self, samples: Floats, tiers: Ints | None) -> list[str]:
        """Why the measurements may not hold for this federation."""
        if self.calibration is None:
            return []
        doubts = list(self.calibration.doubts)
        if self._resold(samples):
            doubts.append(
                "The rows of owners who sold before count as new only as far as the roster gives them more than then. "
                "Old rows only average out noise, and the interval allows for their adding nothing."
            )
        if outside := " and ".join(self.calibration.beyond(self.profile(samples, tiers))):
            doubts.append(f"The plan lies far outside what was measured, with {outside}. Its forecast is a guess.")
        return doubts

    def loss_constants(self, samples: float, owners: int) -> tuple[float, float]:
        """P1's B and C for equal owners, with the error rate as its loss: 1 − accuracy ≈ B + C·Σσ², over the tiers."""
        score = partial(self.arithmetic.measured_score, self._measured.surface)
        sigmas, steps = np.array(self.design.levels).T
        # Two of the owners have the profile of all, but for the number.
        pair = self.design.profile(np.full((len(sigmas), 2), samples / owners), sigmas[:, None], steps[:, None])
        training = self.design.training
        noise = pair.noise * np.sqrt(2 / owners * shared_variance(training, owners) / shared_variance(training, 2))
        every = Profile(pair.samples * owners / 2, pair.owners * owners / 2, noise, pair.steps)
        clean = score(every._replace(noise=0 * every.noise))
        power = owners * sigmas**2
        weight = float(power @ (clean - score(every)) / (power @ power))
        return float(f"{max(1 - clean.max(), 1e-3):.4g}"), float(f"{max(weight, 0):.4g}")

    @property
    def _measured(self) -> Calibration:
        if self.study:
            raise SettingError('has a study, which that mechanism cannot buy for. Set market.solver = "auction".')
        if self.calibration is None:
            raise SettingError("has no accuracy curve. Add an [accuracy] section, or give training.dataset.")
        return self.calibration

    @cached_property
    def _curve(self) -> Curve:
        return self.stated or self.arithmetic.without_noise(self._measured.surface)

    def profile(self, samples: ArrayLike, tiers: ArrayLike | None) -> Profile:
        """The federation's size and noise, with the settled owners."""
        sizes = _appended(np.asarray(samples, dtype=float), self.settled_samples)
        places = None if tiers is None else _appended(np.asarray(tiers, dtype=np.int64), self.settled_tiers)
        return self.design.profile(sizes, *self._levels(places))


def _appended(rows: np.ndarray, tail: tuple[float, ...]) -> np.ndarray:
    tails = np.broadcast_to(np.array(tail, dtype=rows.dtype), (*rows.shape[:-1], len(tail)))
    return np.concatenate([rows, tails], axis=-1) if tail else rows
