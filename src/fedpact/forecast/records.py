"""A calibration, as it is stored."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpact.arrays import Floats
from fedpact.forecast.profile import Profile
from fedpact.forecast.versioned.boosted import BoostedCurve
from fedpact.forecast.versioned.forecaster import Measured
from fedpact.forecast.versioned.lift import LiftCurve
from fedpact.forecast.versioned.surface import CurveKind, Surface
from fedpact.forecast.versioned.versions import newest_forecaster
from fedpact.market.curves import Curve
from fedpact.records import Record, Tabular

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 3
_POOR = 0.03


class Pilot(Record):
    """One pilot's profile and score."""

    samples: float
    owners: float
    noise: float
    """The deviation on each coordinate of a round's joined update."""
    steps: float
    accuracy: float | None
    """None if training diverged."""


class Pilots(Record):
    """The pilots that have finished, by their number, and the settings that they hold for."""

    format: int = 1
    """2 for a warm start, and 3 for boosting."""
    settings: dict[str, Any]
    pilots: dict[int, Pilot]

    def arrays(self) -> tuple[Profile, Floats]:
        """The profiles and scores of the pilots that did not diverge."""
        rows = [
            list(pilot.model_dump().values()) for _, pilot in sorted(self.pilots.items()) if pilot.accuracy is not None
        ]
        *profile, scores = np.array(rows, dtype=float).reshape(-1, 5).T
        return Profile(*profile), scores


class Calibration(Pilots, Tabular):
    """Pilots, and the accuracy that was fitted to them."""

    source: str
    """What stood in for the owners' data."""
    metric: str
    surface: Measured
    held_out_errors: dict[CurveKind, float]
    """Each curve's mean error on the largest pilots, when fitted to the others. "log" needs a fifth less to win."""
    loss_floor: float | None = None
    """P1's B, at the size of this scenario's market."""
    noise_weight: float | None = None
    """P1's C."""

    @property
    def most_samples(self) -> float:
        """The samples of the largest pilot that did not diverge."""
        return max(pilot.samples for pilot in self.pilots.values() if pilot.accuracy is not None)

    @property
    def without_noise(self) -> Curve:
        """The score against the owners' samples, if they add no noise."""
        return newest_forecaster().without_noise(self.surface)

    def _rows(self) -> Sequence[Record]:
        return list(self.pilots.values())

    def to_frame(self) -> "DataFrame":
        """The pilots. Their noise has another name than σ in a table of measurements, since it is another thing."""
        return super().to_frame().rename(columns={"noise": "update_deviation"})

    @property
    def doubts(self) -> Iterator[str]:
        """Why the fit may be poor."""
        surface = self.surface
        if failed := sum(pilot.accuracy is None for pilot in self.pilots.values()):
            yield f"Training diverged in {failed} of {len(self.pilots)} pilots. Lower training.learning_rate."
        if not isinstance(surface, Surface):
            if newest_forecaster().lift.signal(surface) < 0.5:
                yield "Alone, the publisher does not clearly beat guessing. Its rows cannot tell what more would add."
            if isinstance(surface, LiftCurve) and not surface.own.is_linear:
                yield "The forecast's rules were fitted to linear models. For this one, rely on the interval."
            if isinstance(surface, BoostedCurve) and surface.own.own_kind != surface.own.blend:
                yield "The forecast's rules were fitted to trees. For a regression, rely on the interval."
            return
        error = self.held_out_errors[surface.curve]
        if surface.parameters[0] < surface.chance + 0.05 * (1 - surface.chance):
            yield "The pilots did no better than guessing, so they say little. Check training.learning_rate and metric."
        elif error > _POOR + np.sqrt(0.25 / (surface.scored_on or np.inf)):  # few rows alone make scores scatter
            poor = f"The fit is poor: it misses held-out pilots by {100 * error:.1f} points on average."
            yield f"{poor} Rely on the interval, not on the forecast."

    def beyond(self, shape: Profile) -> Iterator[str]:
        """How a plan lies far outside what was measured."""
        if not isinstance(self.surface, Surface):  # its interval grows with what it promises
            return
        least, most = Profile(*map(np.float64, self.surface.least)), Profile(*map(np.float64, self.surface.most))  # type: ignore[arg-type]
        if shape.samples > 10 * most.samples:
            yield f"{shape.samples / most.samples:,.0f} times the samples of the largest pilot"
        if shape.samples < least.samples / 2:
            yield "far fewer samples than the smallest pilot"
        if shape.noise > 2 * most.noise:
            yield "far more noise than any pilot"
        if shape.owners > 10 * most.owners:
            yield f"{shape.owners / most.owners:,.0f} times the owners of any pilot"
