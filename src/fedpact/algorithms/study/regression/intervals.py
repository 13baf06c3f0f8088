"""Standard errors and intervals: Var(β) = A⁻¹ (V + s² I) A⁻¹, where A and V are themselves noised."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtr, stdtrit

from fedpact.algorithms.study.regression.information import Information
from fedpact.algorithms.study.regression.scores import ScoreSums
from fedpact.arrays import Bools, Floats
from fedpact.studies.results import Coefficient

DROWNED = "The noise is too great for so many terms. Leave some out, or buy more rows or ε."
TOO_FEW = "Too few rows or events bear on it, or other terms nearly repeat it. Merge categories, or buy more rows or ε."
NOT_IDENTIFIED = "No rows tell it apart from the other terms. Merge categories, or leave a term out."
NOT_SETTLED = "Its estimate did not settle, as when a group has no events or only events. Merge categories."
_LOUDEST = 0.7  # how far noise may spread the eigenvalues, over their mean
_MOST_IN_WEAK = 0.1  # of a term's squared length, beyond what noise puts there
_MOST_UNSETTLED, _MOST_UNSETTLED_EXACT = 3.0, 1e-4  # standard errors
_MOST_DRIFT = 0.55  # on the scale of a log or a logit
_UNLIKE_THE_MODEL = 0.35  # how far a term's variance is expected to be from what the model and one dispersion give


@dataclass(frozen=True)
class Solution:
    """Where Newton's method has ended."""

    beta: Floats
    moved: Floats
    """The step from where the `sums` were taken."""
    whitening: Floats
    sums: ScoreSums
    share: float
    """Of all rows, that the sums rest on."""
    pulls: Floats
    """What `lost_pull` gives."""
    spreads: Floats
    """How far a step in each estimate moves a row's linear predictor."""

    @property
    def is_drifting(self) -> Bools:
        """In a group with no events every step is as long as the last, however small the error seems."""
        drifting = np.abs(self.moved * self.spreads) > _MOST_DRIFT
        return np.asarray(drifting | (drifting.any() & (self.spreads == 0) & (np.abs(self.moved) > _MOST_DRIFT)))


def coefficients(names: Sequence[str], solution: Solution) -> Iterator[Coefficient]:
    """For the last of the estimates, which have the `names`."""
    sums, size = solution.sums, len(solution.beta)
    information, (scale, scale_error) = Information.of(sums.information, sums.noise.information), _dispersion(sums)
    inverse, weak = information.power(-1), information.vectors[:, information.weak]
    # The last step is only as right as the information that it was taken with.
    score_variance = sums.noise.score**2 + information.noise**2 * np.square(inverse @ sums.score).sum()
    for place, name in enumerate(names, -len(names)):
        contrast, estimate = solution.whitening[:, place], float(solution.beta[place])
        if information.noise * np.sqrt(2 * size) > _LOUDEST * np.trace(sums.information) / size:
            yield Coefficient(term=name, reason=DROWNED if information.noise else NOT_IDENTIFIED)
            continue
        if np.square(contrast @ weak).sum() > _most_in_weak(information) * (contrast @ contrast):
            yield Coefficient(term=name, reason=TOO_FEW if information.noise else NOT_IDENTIFIED)
            continue
        influence = inverse @ contrast
        length, by_model = float(influence @ influence), float(influence @ contrast)
        measured = float(influence @ sums.spread @ influence), sums.noise.spread * length
        sampling, doubt = (part / solution.share for part in _sampling(*measured, scale * by_model, scale_error))
        # In a weak direction the information may be far less than it is taken for.
        added = (
            score_variance * (length + 4 * np.square(influence @ weak).sum()) + sampling * solution.pulls[place] ** 2
        )
        error = float(np.sqrt(sampling + added))
        limit = _MOST_UNSETTLED * error if information.noise else _MOST_UNSETTLED_EXACT * error + 1e-9 * abs(estimate)
        if solution.is_drifting[place] or not abs(solution.moved[place]) <= limit:
            yield Coefficient(term=name, reason=NOT_SETTLED)
            continue
        # The variance is an estimate, so the interval is Student's, with Satterthwaite's degrees of freedom.
        unsure = doubt**2 + (information.noise * length / by_model * (sampling + 2 * added)) ** 2
        freedom = 2 * error**4 / unsure if unsure else np.inf
        half = float(stdtrit(freedom, 0.975)) * error
        yield Coefficient(
            term=name,
            estimate=estimate,
            error=error,
            low=estimate - half,
            high=estimate + half,
            p_value=float(2 * stdtr(freedom, -abs(estimate) / error)) if error else None,
            noise_share=float(added / error**2) if error else 0.0,
        )


def _most_in_weak(information: Information) -> float:
    strong = information.values[~information.weak]
    if not information.noise or not len(strong):
        return 1e-12
    return min(0.5, _MOST_IN_WEAK + float(information.weak.sum() * (information.noise / np.median(strong)) ** 2))


def _dispersion(sums: ScoreSums) -> tuple[float, float]:
    """The trace of V over that of A, and its relative error. Two blocks measure the first."""
    trace, error = float(np.trace(sums.spread)), 0.0
    if sums.noise.spread:
        weights = 1 / np.array([sums.noise.length**2, sums.noise.spread**2 * len(sums.score)])
        trace, error = float(weights @ [sums.length, trace] / weights.sum()), float(weights.sum() ** -0.5)
    trace = max(trace, error, 1e-150)
    return trace / max(float(np.trace(sums.information)), 1e-150), error / trace


def _sampling(measured: float, noise: float, by_model: float, model_error: float) -> tuple[float, float]:
    """The sandwich variance, drawn towards the model's as far as it is noised, and the doubt that is left."""
    if not noise:
        return max(measured, 0.0), 0.0
    prior = by_model * np.hypot(_UNLIKE_THE_MODEL, model_error)
    gain = prior**2 / (prior**2 + noise**2)
    return max(by_model + gain * (measured - by_model), by_model / 3), float(np.sqrt(1 - gain) * prior)
