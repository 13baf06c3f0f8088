"""Accuracy as a function of a federation's profile, with parameters that were fitted to pilots.

    accuracy = chance + (g(n) − chance) / (1 + c·ν^d·n^e·m^f + h/m + k·ln(longest/E)²)

g is P2's log curve or the power curve, n the samples, ν the noise, m the owners and E the local steps. The first
term under the line is what noise costs, the second what few and unlike owners cost, and the third short rounds.
"""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fedpact.arrays import Floats
from fedpact.forecast.profile import Profile
from fedpact.market.curves import Curve, LogCurve, PowerCurve
from fedpact.records import Record

CurveKind = Literal["log", "power"]


class Surface(Record):
    """A fitted accuracy, with what is needed for its interval."""

    curve: CurveKind
    parameters: tuple[float, ...]
    """Three of g, and then ln c, d, e, f, h and k."""
    chance: float
    least: tuple[float, float, float, float]
    """The least samples, owners, noise and steps of any pilot."""
    most: tuple[float, float, float, float]
    covariance: tuple[tuple[float, ...], ...] = ()
    variances: tuple[float, ...] = (2e-5, 1e-4, 1e-3)
    """A run's variance about the fit, for each unit of its three sources."""
    scored_on: float | None = None
    """The number of examples that would give the sampling error of the pilots' and the test's scores together."""


@dataclass(frozen=True)
class SurfaceFormula:
    """Turns a `Surface` into scores."""

    few_rows: float
    """Fewer cannot show that more data would lead to a perfect model, as some curves say."""
    errors_kept: float
    """Such a curve is then held to this share of the errors that the largest pilots make."""

    def score(self, surface: Surface, profile: Profile, parameters: Floats | None = None) -> Floats:
        """The fit at `profile`, or what other `parameters` would give there."""
        values = np.array(surface.parameters) if parameters is None else parameters
        c, d, e, f, h, k = values[3:]
        most_samples, most_owners, most_noise, most_steps = surface.most
        size, owners = profile.samples / most_samples, np.minimum(profile.owners, most_owners)
        noise = profile.noise / most_noise if most_noise else np.zeros(())
        penalty = np.exp(c) * noise**d * np.minimum(size, 2) ** e * (owners / most_owners) ** f
        penalty = penalty + h * (1 / owners - 1 / most_owners) + k * np.log(most_steps / profile.steps) ** 2
        clean = np.clip(self._curve(surface, values)(profile.samples), surface.chance, self.ceiling(surface))
        return surface.chance + (clean - surface.chance) / np.maximum(1 + penalty, 0.5)

    def ceiling(self, surface: Surface) -> float:
        """The most that g is believed to reach."""
        promises_all = surface.curve == "log" or sum(surface.parameters[:2]) >= 1
        if promises_all and surface.scored_on and surface.scored_on < self.few_rows:
            return 1 - self.errors_kept * (1 - surface.parameters[0])
        return 1.0

    def without_noise(self, surface: Surface) -> Curve:
        """g alone."""
        return self._curve(surface, np.array(surface.parameters))

    def _curve(self, surface: Surface, values: Floats) -> Curve:
        level, second, exponent = map(float, values[:3])
        if surface.curve == "log":
            return LogCurve(level / float(np.logaddexp(0, second)), float(np.exp(second)) / surface.most[0])
        return PowerCurve(level + second, max(second, 1e-12) * surface.most[0] ** exponent, exponent)
