"""What model a federation will train: from the scenario's curve, from a calibration, or from both."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fedpact.basics import Floats, Ints, Progress
from fedpact.forecast.calibrating import calibration_of
from fedpact.forecast.profile import Profile, profile_of
from fedpact.forecast.records import Calibration
from fedpact.market import Curve, LogCurve, PowerCurve
from fedpact.parallel import Compute
from fedpact.planning.privacy import missing_constants
from fedpact.planning.results import Forecast, TierPlan
from fedpact.scenario import Scenario


def unmeasured(scenario: Scenario) -> list[str]:
    """What the scenario leaves out, so that it needs a calibration."""
    wanted = [f"privacy.{key}" for key in missing_constants(scenario.privacy)] if scenario.privacy else []
    return wanted + (["[accuracy]"] if scenario.market and not scenario.accuracy else [])


@dataclass(frozen=True)
class AccuracyModel:
    """Methods take each owner's samples on the last axis, and its tier's place in `tiers`."""

    scenario: Scenario
    tiers: Sequence[TierPlan]
    calibration: Calibration | None

    @classmethod
    def of(
        cls, scenario: Scenario, tiers: Sequence[TierPlan], compute: Compute, progress: Progress, always: bool = False
    ) -> "AccuracyModel":
        """Calibrates only if the scenario leaves something to measure, or if `always`."""
        wanted = unmeasured(scenario)
        if not wanted and not always:
            return cls(scenario, tiers, None)
        if scenario.training.dataset is None and not scenario.calibration.measurements:
            mend = (
                f"{wanted[-1]} is missing. Add it, or to have it measured,"
                if wanted
                else "there is nothing to measure on:"
            )
            raise scenario.problem(f"{mend} give training.dataset or calibration.measurements.")
        noises = [(tier.sigma, tier.local_steps or scenario.training.local_steps) for tier in tiers]
        return cls(scenario, tiers, calibration_of(scenario, noises, compute, progress))

    @property
    def measured(self) -> Calibration:
        if self.calibration is None:
            raise self.scenario.problem("has no accuracy curve. Add an [accuracy] section.")
        return self.calibration

    @cached_property
    def curve(self) -> Curve:
        """Accuracy with no noise, for a total of samples."""
        if stated := self.scenario.accuracy:
            constants = stated.model_dump(exclude_none=True, exclude={"curve"})
            return LogCurve(**constants) if stated.curve == "log" else PowerCurve(**constants)
        return self.measured.surface.without_noise

    def shape(self, samples: ArrayLike, chosen: Ints | None) -> Profile:
        if chosen is None:
            return profile_of(self.scenario, samples)
        steps = np.array([tier.local_steps or self.scenario.training.local_steps for tier in self.tiers])
        return profile_of(self.scenario, samples, np.array([tier.sigma for tier in self.tiers])[chosen], steps[chosen])

    def accuracy(self, samples: Floats, chosen: Ints | None) -> Floats:
        if self.calibration is None:
            return self.curve(samples.sum(axis=-1))
        measured = self.calibration.surface.accuracy(self.shape(samples, chosen))
        if self.scenario.accuracy is None:
            return measured
        lost = self.calibration.surface.accuracy(self.shape(samples, None)) - measured
        return self.curve(samples.sum(axis=-1)) - lost

    def forecast(self, samples: Floats, chosen: Ints | None) -> Forecast:
        accuracy, calibration = float(self.accuracy(samples, chosen)), self.calibration
        source = calibration and calibration.source
        if not 0 <= accuracy <= 1:
            return Forecast()
        if calibration is None or self.scenario.accuracy:
            return Forecast(accuracy=accuracy, basis="assumed", source=source)
        low, high = calibration.surface.interval(self.shape(samples, chosen))
        return Forecast(accuracy=accuracy, low=low, high=high, basis="measured", source=source)

    def loss_constants(self, samples: float, owners: int) -> tuple[float, float]:
        """P1's B and C, with the error rate as its loss: 1 − accuracy ≈ B + C·Σσ², over the tiers."""
        # Equal owners: two of them have the shape of all, but for the number.
        pair = self.shape(np.full((len(self.tiers), 2), samples / owners), np.arange(len(self.tiers))[:, None])
        shape = Profile(
            pair.samples * owners / 2, pair.owners * owners / 2, pair.noise * np.sqrt(2 / owners), pair.steps
        )
        clean = self.measured.surface.accuracy(shape._replace(noise=0 * shape.noise))
        power = owners * np.array([tier.sigma for tier in self.tiers]) ** 2
        weight = float(power @ (clean - self.measured.surface.accuracy(shape)) / (power @ power))
        return float(f"{max(1 - clean.max(), 1e-3):.4g}"), float(f"{weight:.4g}")
