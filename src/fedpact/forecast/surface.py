"""Accuracy as a function of a federation's profile, fitted to pilots.

    accuracy = chance + (g(n) − chance) / (1 + c·ν^d·n^e·m^f + h/m + k·ln(longest/E)²)

g is P2's log curve or the power curve, n the samples, ν the noise, m the owners and E the local steps. The first
term under the line is what noise costs, the second what few and unlike owners cost, and the third short rounds.
"""

from typing import Literal

import numpy as np
from scipy.optimize import least_squares, nnls

from fedpact.arrays import Floats
from fedpact.errors import ConvergenceError
from fedpact.forecast.profile import Profile
from fedpact.market import Curve, LogCurve, PowerCurve
from fedpact.records import Record
from fedpact.scores import Z90

Kind = Literal["log", "power"]
_FEW_ROWS = 500
_ERRORS_KEPT = 0.5  # of those that the largest pilots make
_LEAST_SCATTER = 0.002
# (least, expected, deviation, most) of each parameter. Weak priors keep what the pilots cannot tell sensible.
_CURVES: dict[Kind, list[tuple[float, ...]]] = {
    "power": [(0, 0.8, 1, 1), (0, 0.03, 0.3, 1), (0.15, 0.65, 0.15, 1.5)],  # g(largest), gap to the ceiling, exponent
    "log": [(1e-3, 0.8, 1, 1), (-5, 10, 30, 300), (-1, 0, 1, 1)],  # g(largest), ln(β·largest), unused
}
_SHARED = [
    (-20, -3, 3, 5),  # ln c
    (0.5, 1.4, 0.3, 3),  # d
    (-0.5, 0, 0.1, 0.5),  # e
    (-1, 0, 0.2, 1),  # f
    (0, 0, 0.3, 3),  # h
    (-0.2, 0, 0.05, 1),  # k
]


class Surface(Record):
    """A fitted accuracy, with what is needed for its interval."""

    curve: Kind
    parameters: tuple[float, ...]
    chance: float
    least: tuple[float, float, float, float]
    """The least samples, owners, noise and steps of any pilot."""
    most: tuple[float, float, float, float]
    covariance: tuple[tuple[float, ...], ...] = ()
    variances: tuple[float, ...] = (2e-5, 1e-4, 1e-3)
    """A run's variance about the fit, for each unit of its three sources."""
    scored_on: float | None = None
    """The number of examples that would give the sampling error of the pilots' and the test's scores together."""

    def accuracy(self, profile: Profile, parameters: Floats | None = None) -> Floats:
        """The fit at `profile`, or what other `parameters` would give there."""
        values = np.array(self.parameters) if parameters is None else parameters
        c, d, e, f, h, k = values[3:]
        size, owners = profile.samples / self.most[0], np.minimum(profile.owners, self.most[1])
        noise = profile.noise / self.most[2] if self.most[2] else np.zeros(())
        penalty = np.exp(c) * noise**d * np.minimum(size, 2) ** e * (owners / self.most[1]) ** f
        penalty = penalty + h * (1 / owners - 1 / self.most[1]) + k * np.log(self.most[3] / profile.steps) ** 2
        clean = np.clip(self._curve(values)(profile.samples), self.chance, self._ceiling)
        return self.chance + (clean - self.chance) / np.maximum(1 + penalty, 0.5)

    @property
    def _ceiling(self) -> float:
        """A few hundred rows cannot show that more data would lead to a perfect model, as some curves say."""
        promises_all = self.curve == "log" or sum(self.parameters[:2]) >= 1
        if promises_all and self.scored_on and self.scored_on < _FEW_ROWS:
            return 1 - _ERRORS_KEPT * (1 - self.parameters[0])
        return 1.0

    @property
    def without_noise(self) -> Curve:
        """g alone."""
        return self._curve(np.array(self.parameters))

    def _curve(self, values: Floats) -> Curve:
        level, second, exponent = map(float, values[:3])
        if self.curve == "log":
            return LogCurve(level / float(np.logaddexp(0, second)), float(np.exp(second)) / self.most[0])
        return PowerCurve(level + second, max(second, 1e-12) * self.most[0] ** exponent, exponent)

    def interval(self, profile: Profile) -> tuple[float, float]:
        """Where 90% of runs should end: the fit's uncertainty, one run's variance and the scores' sampling error."""
        centre, values = float(self.accuracy(profile)), np.array(self.parameters)
        slopes = (
            np.array([self.accuracy(profile, values + step) - centre for step in 1e-6 * np.eye(len(values))]) / 1e-6
        )
        variance = slopes @ np.array(self.covariance) @ slopes + float(self._scatter(profile)) ** 2
        variance += centre * (1 - centre) / self.scored_on if self.scored_on else 0
        if self.scored_on and self._ceiling < min(1, float(self.without_noise(profile.samples))):
            # The curve is not to be trusted here, so all that it promises beyond the pilots is in doubt.
            variance += (self._ceiling - values[0]) ** 2 + values[0] * (1 - values[0]) / self.scored_on
            centre_of_doubt = centre - (self._ceiling - values[0])
            half = Z90 * float(np.sqrt(variance))
            return max(0.0, centre_of_doubt - half), min(1.0, centre_of_doubt + half)
        half = Z90 * float(np.sqrt(variance))
        return max(0.0, centre - half), min(1.0, centre + half)

    def _variance_sources(self, profile: Profile) -> Floats:
        """What makes runs differ, on the last axis: few samples, few owners, and the accuracy that noise takes."""
        lost = self.accuracy(profile._replace(noise=0 * profile.noise)) - self.accuracy(profile)
        return np.stack([self.most[0] / profile.samples, 1 / profile.owners, lost], axis=-1)

    def _scatter(self, profile: Profile) -> Floats:
        return np.sqrt(self._variance_sources(profile) @ np.array(self.variances) + _LEAST_SCATTER**2)


def fit_surface(
    profile: Profile, scores: Floats, chance: float, curve: Kind, scored_on: float | None = None
) -> Surface:
    """Fit the pilots' `scores` by robust least squares, under weak priors."""
    lowest, expected, deviation, highest = np.array([*_CURVES[curve], *_SHARED], dtype=np.float64).T
    start = expected.copy()
    start[0] = np.clip(np.quantile(scores, 0.9), 2e-3, 0.999)
    bounds = {"least": np.min(profile, axis=1).tolist(), "most": np.max(profile, axis=1).tolist()}
    surface = Surface(curve=curve, parameters=start.tolist(), chance=chance, **bounds)
    for _ in range(4):  # the weights follow from the fit, and the fit from the weights
        scatter = surface._scatter(profile)

        def misses(values: Floats, surface: Surface = surface, scatter: Floats = scatter) -> Floats:
            return np.concatenate(
                [(surface.accuracy(profile, values) - scores) / scatter, (values - expected) / deviation]
            )

        found = least_squares(
            misses,
            surface.parameters,
            bounds=(lowest, highest),
            loss="soft_l1",
            f_scale=2,
            x_scale=deviation,
            max_nfev=2000,
        )
        if not found.success:
            raise ConvergenceError("The accuracy curve could not be fitted. Raise calibration.pilots.")
        squares = found.fun[: len(scores)] ** 2 * len(scores) / max(1, len(scores) - 4)
        facts = {
            "parameters": found.x.tolist(),
            "variances": nnls(surface._variance_sources(profile) / scatter[:, None] ** 2, squares)[0].tolist(),
            "covariance": np.linalg.pinv(found.jac.T @ found.jac, hermitian=True).tolist(),
        }
        surface = Surface(**surface.model_dump() | facts)
    return surface.model_copy(update={"scored_on": scored_on})


def held_out_errors(profile: Profile, scores: Floats, chance: float) -> dict[Kind, float]:
    """Each curve's mean error on the largest pilots, when it is fitted to the others."""
    largest = profile.samples > 0.6 * profile.samples.max()
    fitted, held = (Profile(*(part[rows] for part in profile)) for rows in (~largest, largest))
    return {
        curve: float(
            np.abs(fit_surface(fitted, scores[~largest], chance, curve).accuracy(held) - scores[largest]).mean()
        )
        for curve in ("power", "log")
    }
