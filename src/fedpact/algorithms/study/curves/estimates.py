"""A Kaplan–Meier curve from the counts in each piece. Its variance is Greenwood's, and the noise's by the slopes."""

import math

import numpy as np
from scipy.optimize import isotonic_regression

from fedpact.algorithms.study.curves.statistic import PieceCounts, cell_slopes
from fedpact.algorithms.study.tallies.bounds import Z, share_bounds
from fedpact.arrays import Floats
from fedpact.studies.results import CurvePoint, CurveSummary

_FEWEST = 3.5  # deviations of the noise on the number at risk, below which a curve ends
_MOSTLY_NOISE = 0.1
_UNEVEN = 0.15  # the part of its piece by which a crossing may be off


def usable_pieces(counts: PieceCounts, noise: float) -> int:
    """How many, from the first, have enough at risk."""
    return int(np.logical_and.accumulate(counts.at_risk > _FEWEST * noise * np.sqrt(counts.risk_cells) + 1e-6).sum())


def curve_of(
    group: str | None, counts: PieceCounts, noise: float, ends: Floats, is_whole: bool
) -> tuple[list[CurvePoint], CurveSummary]:
    """`ends` are those of the pieces, and `is_whole` says whether all times are whole numbers."""
    everyone, used = max(float(counts.reaching[0]), 0), usable_pieces(counts, noise)
    summary = CurveSummary(
        group=group,
        count=round(everyone),
        events=round(float(np.clip(counts.events.sum(), 0, everyone))),
        count_error=noise * math.sqrt(3 * len(ends) + 1),
    )
    if not used:
        note = "It has too few rows to tell from the noise." if noise else "It has no rows."
        return [], summary.model_copy(update={"note": note})
    risk, events = counts.at_risk[:used], counts.events[:used]
    staying = (1 - events / risk).clip(1e-12)
    raw = staying.cumprod()
    survival = isotonic_regression(raw, increasing=False).x.clip(0, 1).round(10)
    sampling = survival**2 * ((1 - staying) / staying / risk).cumsum().clip(0)
    upto, padding = np.tri(used) * raw[:, None] / (staying * risk), ((0, 0), (0, len(ends) - used))
    noises = noise**2 * (cell_slopes(np.pad(-upto, padding), np.pad(upto * (1 - staying), padding)) ** 2).sum(axis=1)
    # The size of a sample with no censoring that would be as precise.
    size = np.divide(survival * (1 - survival), sampling, out=risk.copy(), where=(sampling > 0) & (survival < 1))
    low, high = share_bounds(survival, size.clip(risk.clip(max=everyone), max(everyone, 1e-6)), noises)
    at_risk = isotonic_regression(counts.reaching[: used + 1], increasing=False).x.clip(0, everyone).round()
    times, survival, low, high = np.r_[0, ends[:used]], np.r_[1, survival], np.r_[1, low], np.r_[1, high]
    errors = np.r_[0, np.sqrt(sampling + noises)]
    is_noise = np.r_[False, (noises > sampling) & (Z * np.sqrt(noises) > _MOSTLY_NOISE)]
    names = "time", "survival", "error", "low", "high", "at_risk", "mostly_noise"
    rows = zip(*(one.tolist() for one in (times, survival, errors, low, high, at_risk, is_noise)), strict=True)
    points = [CurvePoint(group=group, **dict(zip(names, row, strict=True))) for row in rows]
    lines = {"median": (survival, 0.0), "low": (low, -_UNEVEN), "high": (high, _UNEVEN)}
    found = {name: _halfway(times, line, shift, is_whole) for name, (line, shift) in lines.items()}
    unreached = "The curve does not fall to a half." if found["median"] is None else None
    return points, summary.model_copy(update={**found, "note": unreached})


def _halfway(times: Floats, line: Floats, shift: float, is_whole: bool) -> float | None:
    """When the `line` first falls to a half, moved by a `shift` within that piece."""
    if not (reached := line <= 0.5).any():
        return None
    at = int(reached.argmax())
    within = np.clip((line[at - 1] - 0.5) / (line[at - 1] - line[at]) + shift, 1e-6, 1)
    time = float(times[at - 1] + within * (times[at] - times[at - 1]))
    return float(math.ceil(time)) if is_whole else time
