"""What model a federation will train: from a stated curve, from a calibration, or from both."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats, Ints
from fedpact.errors import SettingError
from fedpact.forecast.design import FederationDesign
from fedpact.forecast.lift import LiftCurve
from fedpact.forecast.profile import (
    PROFILE_TERMS,
    SAMPLES,
    SQUARES,
    WEIGHT,
    Profile,
    profile_of_sums,
    profile_terms,
    shared_variance,
)
from fedpact.forecast.records import Calibration
from fedpact.forecast.unlike import OwnersData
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

    def of(self, names: Iterable[str]) -> "AccuracyModel":
        """This model for just these owners, in this order. It then values each by its appraisal."""
        return replace(self, names=tuple(names)) if self.unlike else self

    def terms(self, name: str, samples: ArrayLike, tiers: ArrayLike | None) -> Floats:
        """One owner's part in the sums that `accuracy_of_sums` takes, on a new last axis. Searches add these up."""
        sigma = steps = None
        if tiers is not None:
            sigma, steps = np.moveaxis(np.array(self.design.levels)[np.asarray(tiers, dtype=np.int64)], -1, 0)
        terms = profile_terms(self.design.training, self.design.noise, samples, sigma, steps)
        if self.unlike is None:
            return terms
        return np.concatenate([terms, terms[..., WEIGHT, None] * self.unlike.terms(name)], axis=-1)

    def accuracy_of_sums(self, sums: Floats) -> Floats:
        """`accuracy`, from the sum of the owners' `terms`."""
        return self._outcome(sums)[0]

    def _outcome(self, sums: Floats) -> tuple[Floats, Profile, Floats]:
        """The score, the profile of as good a federation with data like the publisher's, and the harm beside that."""
        sums = sums + self._settled_sums
        profile, total = profile_of_sums(self.design.training, sums), sums[..., SAMPLES]
        surface = self.calibration.surface if self.calibration else None
        counts, lost = np.ones(()), np.zeros(())
        if self.unlike:
            warm = surface if isinstance(surface, LiftCurve) else None
            size = warm.rule.effective_samples(profile) if warm else profile.samples
            means = sums[..., PROFILE_TERMS:] / sums[..., WEIGHT, None]
            counts, lost = self.unlike.worth(means, size, warm.own.training_rows if warm else 0)
            profile = profile._replace(samples=counts * profile.samples, noise=profile.noise / np.sqrt(counts))
        score = self._curve(counts * total) if surface is None else surface.accuracy(profile)
        if surface and self.stated:
            steps = np.float64(self.design.training.local_steps)
            clean = Profile(counts * total, total**2 / sums[..., SQUARES], np.zeros_like(total), steps + 0 * total)
            score = self.stated(counts * total) - (surface.accuracy(clean) - score)
        harm = lost * (score - self.unlike.guessing).clip(min=0) if self.unlike else lost
        return score - harm, profile, harm

    @cached_property
    def _settled_sums(self) -> Floats | float:
        tiers = self.settled_tiers or [None] * len(self.settled_samples)
        names = self.settled_names or [""] * len(self.settled_samples)
        return sum(self.terms(*owner) for owner in zip(names, self.settled_samples, tiers, strict=True))

    def _sums(self, samples: ArrayLike, tiers: ArrayLike | None) -> Floats | None:
        """None unless the owners are named, and differ."""
        sizes = np.asarray(samples, dtype=float)
        if self.unlike is None or len(self.names) != sizes.shape[-1]:
            return None
        places = None if tiers is None else np.broadcast_to(np.asarray(tiers, dtype=np.int64), sizes.shape)
        each = [
            self.terms(name, sizes[..., i], None if places is None else places[..., i])
            for i, name in enumerate(self.names)
        ]
        return np.sum(each, axis=0) if each else 0 * self.terms("", 1.0, None)

    def _as_if_alike(self, samples: ArrayLike, tiers: ArrayLike | None) -> tuple[Profile, float]:
        if (sums := self._sums(samples, tiers)) is None:
            return self.profile(samples, tiers), 0.0
        _, profile, harm = self._outcome(sums)
        return profile, float(harm)

    def accuracy(self, samples: ArrayLike, tiers: ArrayLike | None = None) -> Floats:
        """The expected score. An assumed curve is not clipped, so it can lie outside 0 to 1."""
        if (sums := self._sums(samples, tiers)) is not None:
            return self.accuracy_of_sums(sums)
        total = np.sum(samples, axis=-1) + sum(self.settled_samples)
        if self.calibration is None:
            return self._curve(total)
        measured = self.calibration.surface.accuracy(self.profile(samples, tiers))
        if self.stated is None:
            return measured
        lost = self.calibration.surface.accuracy(self.profile(samples, None)) - measured
        return self.stated(total) - lost

    def forecast(self, samples: ArrayLike, tiers: ArrayLike | None = None) -> Forecast:
        """One federation's score with its interval. It is empty if nothing is known of it."""
        calibration = self.calibration
        least = -np.inf if self.design.metric == "r2" and not self.stated else 0
        if not (calibration or self.stated) or not least <= (accuracy := float(self.accuracy(samples, tiers))) <= 1:
            return Forecast()
        source = calibration.source if calibration else None
        if calibration is None or self.stated:
            return Forecast(accuracy=accuracy, basis="assumed", source=source)
        profile, harm = self._as_if_alike(samples, tiers)
        low, high = _harmed(*calibration.surface.interval(profile), harm)
        return Forecast(accuracy=accuracy, low=max(low, least), high=high, basis="measured", source=source)

    @cached_property
    def baseline(self) -> float:
        """The score without buying anything more. A purchase is worth what it adds to this."""
        scores = [self.alone.accuracy] if self.alone and self.counts_from_alone else []
        if self.settled_samples:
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
        if isinstance(surface, LiftCurve) and alone == surface.own.alone:
            profile, harm = self._as_if_alike(samples, tiers)
            alike = surface.lift(profile)
            low, high = _harmed(alike.low, alike.high, harm)
            return ScoreInterval(accuracy=alike.accuracy - harm, low=low, high=high)
        lift = forecast.accuracy - alone.accuracy
        below = 0 if forecast.low is None else forecast.accuracy - forecast.low
        above = 0 if forecast.high is None else forecast.high - forecast.accuracy
        low = lift - np.hypot(below, alone.high - alone.accuracy)
        return ScoreInterval(accuracy=lift, low=low, high=lift + np.hypot(above, alone.accuracy - alone.low))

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
        if outside := " and ".join(self.calibration.beyond(self.profile(samples, tiers))):
            doubts.append(f"The plan lies far outside what was measured, with {outside}. Its forecast is a guess.")
        return doubts

    def loss_constants(self, samples: float, owners: int) -> tuple[float, float]:
        """P1's B and C for equal owners, with the error rate as its loss: 1 − accuracy ≈ B + C·Σσ², over the tiers."""
        surface = self._measured.surface
        sigmas, steps = np.array(self.design.levels).T
        # Two of the owners have the profile of all, but for the number.
        pair = self.design.profile(np.full((len(sigmas), 2), samples / owners), sigmas[:, None], steps[:, None])
        training = self.design.training
        noise = pair.noise * np.sqrt(2 / owners * shared_variance(training, owners) / shared_variance(training, 2))
        every = Profile(pair.samples * owners / 2, pair.owners * owners / 2, noise, pair.steps)
        clean = surface.accuracy(every._replace(noise=0 * every.noise))
        power = owners * sigmas**2
        weight = float(power @ (clean - surface.accuracy(every)) / (power @ power))
        return float(f"{max(1 - clean.max(), 1e-3):.4g}"), float(f"{max(weight, 0):.4g}")

    @property
    def _measured(self) -> Calibration:
        if self.calibration is None:
            raise SettingError("has no accuracy curve. Add an [accuracy] section, or give training.dataset.")
        return self.calibration

    @cached_property
    def _curve(self) -> Curve:
        return self.stated or self._measured.surface.without_noise

    def profile(self, samples: ArrayLike, tiers: ArrayLike | None) -> Profile:
        """The federation's size and noise, with the settled owners."""
        sizes = _appended(np.asarray(samples, dtype=float), self.settled_samples)
        if tiers is None:
            return self.design.profile(sizes)
        sigmas, steps = np.array(self.design.levels).T
        places = _appended(np.asarray(tiers, dtype=np.int64), self.settled_tiers)
        return self.design.profile(sizes, sigmas[places], steps[places])


def _harmed(low: float, high: float, harm: float) -> tuple[float, float]:
    """An interval's ends after `harm`, which is known only to within a factor of two or so."""
    return low - 2 * harm, high - harm / 4


def _appended(rows: np.ndarray, tail: tuple[float, ...]) -> np.ndarray:
    tails = np.broadcast_to(np.array(tail, dtype=rows.dtype), (*rows.shape[:-1], len(tail)))
    return np.concatenate([rows, tails], axis=-1) if tail else rows
