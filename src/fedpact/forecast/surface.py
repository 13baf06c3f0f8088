"""Fit a `Surface` to pilots, and say how sure the fit is."""

import numpy as np
from scipy.optimize import least_squares, nnls

from fedpact.arrays import Floats
from fedpact.errors import ConvergenceError
from fedpact.forecast.profile import Profile
from fedpact.forecast.versioned.surface import CurveKind, Surface, SurfaceFormula
from fedpact.forecast.versioned.versions import newest_forecaster
from fedpact.scores import Z90

_LEAST_SCATTER = 0.002
# (least, expected, deviation, most) of each parameter. Weak priors keep what the pilots cannot tell sensible.
_CURVES: dict[CurveKind, list[tuple[float, ...]]] = {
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


def surface_interval(formula: SurfaceFormula, surface: Surface, profile: Profile) -> tuple[float, float]:
    """Where 90% of runs should end: the fit's uncertainty, one run's variance and the scores' sampling error."""
    centre, values = float(formula.score(surface, profile)), np.array(surface.parameters)
    moved = [formula.score(surface, profile, values + step) for step in 1e-6 * np.eye(len(values))]
    slopes = (np.array(moved) - centre) / 1e-6
    variance = slopes @ np.array(surface.covariance) @ slopes + float(_scatter(formula, surface, profile)) ** 2
    if scored_on := surface.scored_on:
        variance += centre * (1 - centre) / scored_on
        ceiling = formula.ceiling(surface)
        if ceiling < min(1, float(formula.without_noise(surface)(profile.samples))):
            # The curve is not to be trusted here, so all that it promises beyond the pilots is in doubt.
            variance += (ceiling - values[0]) ** 2 + values[0] * (1 - values[0]) / scored_on
            centre -= ceiling - values[0]
    half = Z90 * float(np.sqrt(variance))
    return max(0.0, centre - half), min(1.0, centre + half)


def _variance_sources(formula: SurfaceFormula, surface: Surface, profile: Profile) -> Floats:
    """What makes runs differ, on the last axis: few samples, few owners, and the accuracy that noise takes."""
    lost = formula.score(surface, profile._replace(noise=0 * profile.noise)) - formula.score(surface, profile)
    return np.stack([surface.most[0] / profile.samples, 1 / profile.owners, lost], axis=-1)


def _scatter(formula: SurfaceFormula, surface: Surface, profile: Profile) -> Floats:
    return np.sqrt(_variance_sources(formula, surface, profile) @ np.array(surface.variances) + _LEAST_SCATTER**2)


def fit_surface(
    profile: Profile, scores: Floats, chance: float, curve: CurveKind, scored_on: float | None = None
) -> Surface:
    """Fit the pilots' `scores` by robust least squares, under weak priors."""
    formula = newest_forecaster().surface
    lowest, expected, deviation, highest = np.array([*_CURVES[curve], *_SHARED], dtype=np.float64).T
    start = expected.copy()
    start[0] = np.clip(np.quantile(scores, 0.9), 2e-3, 0.999)
    bounds = {"least": np.min(profile, axis=1).tolist(), "most": np.max(profile, axis=1).tolist()}
    surface = Surface(curve=curve, parameters=start.tolist(), chance=chance, **bounds)
    for _ in range(4):  # the weights follow from the fit, and the fit from the weights
        scatter = _scatter(formula, surface, profile)

        def misses(values: Floats, surface: Surface = surface, scatter: Floats = scatter) -> Floats:
            return np.concatenate(
                [(formula.score(surface, profile, values) - scores) / scatter, (values - expected) / deviation]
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
        sources = _variance_sources(formula, surface, profile)
        facts = {
            "parameters": found.x.tolist(),
            "variances": nnls(sources / scatter[:, None] ** 2, squares)[0].tolist(),
            "covariance": np.linalg.pinv(found.jac.T @ found.jac, hermitian=True).tolist(),
        }
        surface = Surface(**surface.model_dump() | facts)
    return surface.model_copy(update={"scored_on": scored_on})


def held_out_errors(profile: Profile, scores: Floats, chance: float) -> dict[CurveKind, float]:
    """Each curve's mean error on the largest pilots, when it is fitted to the others."""
    largest = profile.samples > 0.6 * profile.samples.max()
    fitted, held = (Profile(*(part[rows] for part in profile)) for rows in (~largest, largest))

    def error(curve: CurveKind) -> float:
        surface = fit_surface(fitted, scores[~largest], chance, curve)
        return float(np.abs(newest_forecaster().surface.score(surface, held) - scores[largest]).mean())

    return {curve: error(curve) for curve in _CURVES}
