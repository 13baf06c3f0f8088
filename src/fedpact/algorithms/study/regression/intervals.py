"""Standard errors and intervals: Var(β) = A⁻¹ (V + s² I) A⁻¹, where A and V are themselves noised."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy.special import stdtr, stdtrit

from fedpact.algorithms.study.regression.information import Information
from fedpact.algorithms.study.regression.scores import Sums
from fedpact.arrays import Floats
from fedpact.studies.results import Coefficient

TOO_FEW = "Too few rows or events bear on it, or other terms nearly repeat it. Merge categories, or buy more rows or ε."
NOT_IDENTIFIED = "No rows tell it apart from the other terms. Merge categories, or leave a term out."
NOT_SETTLED = "Its estimate did not settle, as when a group has no events or only events. Merge categories."
_MOST_IN_WEAK = 0.1  # of a term's squared length, beyond what noise puts there
_MOST_UNSETTLED, _MOST_UNSETTLED_EXACT = 3.0, 1e-6  # standard errors
_UNLIKE_THE_MODEL = 0.35  # how far a term's variance is expected to be from what the model and one dispersion give


def dispersion(sums: Sums) -> tuple[float, float]:
    """The trace of V over that of A, and its relative error."""
    size = len(sums.score)
    traces, noises = np.array([sums.length, np.trace(sums.spread)]), np.array([sums.noise.length, sums.noise.spread])
    variances = np.square(noises * [1, np.sqrt(size)])
    weights = 1 / variances if variances.all() else np.array([0.0, 1.0])
    error = float(weights.sum() ** -0.5) if variances.all() else 0.0
    trace = max(float(weights @ traces / weights.sum()), error, 1e-300)
    return trace / max(float(np.trace(sums.information)), 1e-300), error / trace


def coefficients(
    names: Sequence[str], beta: Floats, moved: Floats, whitening: Floats, sums: Sums, share: float, *, linear: bool
) -> Iterator[Coefficient]:
    """For the last of the estimates `beta`, which have the `names`.

    `moved` is the step from where the `sums` were taken, and `share` that of all rows which they rest on.
    """
    information, (scale, scale_error) = Information.of(sums.information, sums.noise.information), dispersion(sums)
    inverse, is_exact = information.power(-1), not information.noise
    distance = float(np.linalg.norm(inverse @ sums.score))
    strong = information.values[~information.weak]
    by_chance = information.weak.sum() * (information.noise / np.median(strong)) ** 2 if len(strong) else 0.0
    for place, name in enumerate(names, len(beta) - len(names)):
        contrast = whitening[:, place]
        influence = inverse @ contrast
        in_weak = np.square(contrast @ information.vectors)[information.weak].sum() / (contrast @ contrast)
        if in_weak > (1e-12 if is_exact else min(0.5, _MOST_IN_WEAK + by_chance)):
            yield Coefficient(term=name, reason=NOT_IDENTIFIED if is_exact else TOO_FEW)
            continue
        length, by_model = influence @ influence, scale * (influence @ contrast)
        sampling, doubt = _sampling(
            influence @ sums.spread @ influence, sums.noise.spread * length, by_model, scale_error
        )
        sampling /= share
        noise = length * (sums.noise.score**2 + (information.noise * distance) ** 2)
        error = float(np.sqrt(sampling + noise))
        limit = _MOST_UNSETTLED_EXACT if is_exact else np.inf if linear else _MOST_UNSETTLED
        if not abs(moved[place]) <= limit * error + 1e-9 * is_exact * abs(beta[place]):
            yield Coefficient(term=name, reason=NOT_SETTLED)
            continue
        # The variance is an estimate, so the interval is Student's, with Satterthwaite's degrees of freedom.
        by_information = information.noise * length / (influence @ contrast) * (sampling + 2 * noise)
        unsure = (doubt / share) ** 2 + by_information**2
        freedom = 2 * error**4 / unsure if unsure else np.inf
        half, estimate = float(stdtrit(freedom, 0.975)) * error, float(beta[place])
        yield Coefficient(
            term=name,
            estimate=estimate,
            error=error,
            low=estimate - half,
            high=estimate + half,
            p_value=float(2 * stdtr(freedom, -abs(estimate) / error)) if error else None,
            noise_share=float(noise / error**2) if error else 0.0,
        )


def _sampling(measured: float, noise: float, by_model: float, model_error: float) -> tuple[float, float]:
    """The sandwich variance, drawn towards the model's as far as it is noised, and the doubt that is left."""
    prior = by_model * np.hypot(_UNLIKE_THE_MODEL, model_error)
    gain = prior**2 / (prior**2 + noise**2) if noise else 1.0
    variance = by_model + gain * (measured - by_model)
    return max(variance, by_model / 3 if noise else 0.0), float(np.sqrt(1 - gain) * prior)
