"""How far out to clip, and how to share a person's length among the blocks. Only noised sums have a say.

The constants were set on the development tables of `benchmarks/study_cases.py`.
"""

import math

import numpy as np

from fedpact.algorithms.study.regression.scores import LENGTH_EDGES, Blocks
from fedpact.algorithms.study.regression.start import TAIL
from fedpact.arrays import Floats

_NOISE_TO_SAMPLING = (0.37, 0.7)  # at 3,000 persons, and at most
_INFORMATION_NOISE, _SPREAD_NOISE = 0.02, 0.2  # of an eigenvalue, up to which their clips widen
_AMPLE_CLIP = 10
_LEAST_CLIP, _LEAST_INFORMATION_CLIP = 2.0, 3.2  # times an average person's
_MOST_BIAS, _MOST_BIAS_IF_WEIGHTED = 0.2, 0.9  # of the error. Weights bias only as far as the model is wrong.
_TRIED = np.geomspace(_LEAST_CLIP, 30, 60)
SEARCH_SHARES = Blocks(score=0.3, information=0.4, spread=0.0, weight=0.02, length=0.08, lengths=0.2)
EXACT_SHARES = Blocks(score=0.3, information=0.3, spread=0.3, weight=0.1, length=0.0, lengths=0.0)


def final_shares(size: int, persons: float, noise: float, *, dispersed: bool) -> Blocks:
    """`noise` is on the mean of the averaged rounds. The less the information can be heard, the more it gets."""
    loudness = _LEAST_INFORMATION_CLIP * size * noise * math.sqrt(2 * size) / persons
    information, spread = float(np.clip(3 * loudness, 0.14, 0.5)), 0.1 if dispersed else 0.05
    return Blocks(0.98 - information - spread, information, spread, weight=0.0, length=0.02, lengths=0.0)


def affordable_clip(size: int, persons: float, noise: float, shares: Blocks) -> float:
    """For a dispersion of 1. A clip's bias does not fall with more persons, so it widens as far as noise allows."""
    usual, most = _NOISE_TO_SAMPLING
    ratio = min(most, usual * max(1, persons / 3000) ** 0.27)
    return _slowed(ratio * math.sqrt(persons * shares.score) / noise, _AMPLE_CLIP * math.sqrt(size))


def affordable_spread_clip(size: int, persons: float, noise: float, shares: Blocks) -> float:
    """Likewise."""
    return math.sqrt(_slowed(_SPREAD_NOISE * persons * math.sqrt(shares.spread) / noise, _AMPLE_CLIP**2 * size))


def _slowed(clip: float, ample: float) -> float:
    """Beyond what is `ample`, more ε goes as much to less noise as to a wider clip."""
    return min(clip, math.sqrt(clip * ample))


def information_clip(size: int, persons: float, noise: float, shares: Blocks, *, searching: bool) -> float:
    """One round of the search is much noisier than the mean of those that follow."""
    affordable = _slowed(_INFORMATION_NOISE * persons * math.sqrt(shares.information) / noise, 3 * _AMPLE_CLIP * size)
    return max(affordable / (3 if searching else 1), _LEAST_INFORMATION_CLIP * size)


def least_clip(counts: Floats, count_noise: float, size: int, noise: float, *, weighted: bool) -> float:
    """The least at which clipping should move no estimate by more than a small part of its error.

    `counts` are a histogram of the scores' lengths, signed by their residuals. Its unit, and the result's, is an
    average score's length. `noise` is that on the averaged scores, for a clip of 1.
    """
    half, persons = len(counts) // 2, max(counts.sum(), 1)
    sides = np.append(counts[half] / 2, counts[half + 1 :]), np.append(counts[half] / 2, counts[:half][::-1])
    first, second = (_excess(side, count_noise) for side in sides)
    # What is cut from both tails alike partly cancels.
    bias = (np.maximum(first, second) - np.minimum(first, second) / 2) / math.sqrt(size)
    allowed = (_MOST_BIAS_IF_WEIGHTED if weighted else _MOST_BIAS) * np.sqrt(persons / size + np.square(_TRIED * noise))
    unseen = _LEAST_CLIP * (1 + (not weighted) * min(1.5, 35 * count_noise / persons))
    return max(unseen, float(_TRIED[np.argmax(np.append(bias[:-1] <= allowed[:-1], True))]))


def _excess(counts: Floats, noise: float) -> Floats:
    """The length that each of `_TRIED` would cut off in all. Noise hides a tail's end, so it is taken as Weibull's."""
    clear = np.flatnonzero(counts > 2.5 * noise)
    whole = counts[: clear[-1] + 2].sum() if len(clear) else 0.0
    if whole < 4 * noise:
        return np.zeros(len(_TRIED))

    def straightened(chances: Floats) -> Floats:
        """Against this, the log of a Weibull quantile is a line."""
        return np.log(-np.log(chances))

    ends = np.log(np.append(LENGTH_EDGES[len(counts) - 1 :], 2 * LENGTH_EDGES[-1]))
    beyond = np.minimum.accumulate(np.where(np.arange(len(counts)) > clear[-1], 0, 1 - counts.cumsum() / whole))
    rarest = float(np.clip(2.5 * noise / whole, 0.003, 0.2))
    levels = straightened(np.array([min(0.6, max(0.25, 3 * rarest)), rarest]))
    rising = straightened(beyond.clip(rarest / 4, 0.999)) + 1e-9 * np.arange(len(ends))
    inner, outer = np.interp(levels, rising, ends)
    slope, chances = np.clip((outer - inner) / (levels[1] - levels[0]), 0.2, 2.0), np.geomspace(0.5, 1e-6, 60)
    lengths = np.exp(outer + slope * (straightened(chances) - levels[1]))
    return np.asarray(whole * np.maximum(0, lengths - _TRIED[:, None]) @ -np.gradient(chances))


def lost_pull(tails: Floats, clip: float, size: int, persons: float) -> Floats:
    """For each input: by how many sampling errors its estimate may move because far rows count less.

    That needs the model to be wrong about those rows, as it often is. `clip` is for a dispersion of 1.
    """
    far, usual = (np.minimum(1, clip / (2 * np.sqrt(size + np.square(z)))) for z in (tails, 2.0))
    return np.asarray(math.sqrt(persons) * TAIL * ((1 - far / usual).clip(0) * tails).mean(axis=0))
