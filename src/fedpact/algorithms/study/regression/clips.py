"""How far out to clip, and how to share a person's length among the blocks. Only noised sums have a say."""

import math
from typing import NamedTuple

import numpy as np

from fedpact.algorithms.study.regression.scores import RESIDUAL_EDGES, Blocks
from fedpact.arrays import Floats

NOISE_TO_SAMPLING = 0.36
"""Clips widen with the rows and with ε until the noise is this share of the sampling error."""
USUAL_FAR = 3.5
_INFORMATION_NOISE = 0.02  # of an eigenvalue, up to which its clip widens
_LEAST_CLIP, _LEAST_INFORMATION_CLIP = 1.5, 2.0  # times an average person's


class Clips(NamedTuple):
    """That of the score is for a dispersion of 1."""

    score: float
    information: float


def shares_for(size: int, persons: float, noise: float, *, searching: bool, unbounded: bool) -> Blocks:
    """`noise` is on the mean of all averaged rounds. The less the information can be heard, the more it gets."""
    loudness = _LEAST_INFORMATION_CLIP * size * noise * math.sqrt(2 * size) / persons
    if searching:
        residuals = 0.15 * unbounded
        return Blocks(0.35, 0.55 - residuals, 0.0, 0.04, 0.06, residuals)
    information = float(np.clip(3 * loudness, 0.14, 0.5))
    spread = 0.1 if unbounded else 0.05
    return Blocks(0.98 - information - spread, information, spread, 0.0, 0.02, 0.0)


def clips_for(size: int, persons: float, noise: float, shares: Blocks) -> Clips:
    """For `size` coefficients, where the averaged rounds have those `shares` and that `noise`."""
    score = NOISE_TO_SAMPLING * math.sqrt(persons * shares.score) / noise
    information = _INFORMATION_NOISE * persons * math.sqrt(shares.information) / noise
    return Clips(max(score, _LEAST_CLIP * math.sqrt(size)), max(information, _LEAST_INFORMATION_CLIP * size))


def far_residual(counts: Floats, noise: float) -> float:
    """The residual that weights must allow for, in the unit of this histogram.

    Clipping both tails alike moves nothing. Where one is longer, its unseen end is taken to be longer too.
    """
    half, ends = len(counts) // 2, []
    for tail in (counts[half + 1 :], counts[:half][::-1]):
        beyond = tail[::-1].cumsum()[::-1]
        clear = np.flatnonzero(beyond > 2.5 * noise * np.sqrt(np.arange(len(tail), 0, -1)) + 1e-3 * counts.sum())
        seen = np.flatnonzero(clear != np.arange(len(clear)))
        ends.append(RESIDUAL_EDGES[half + max(0, (seen[0] if len(seen) else len(clear)) - 1)] * 2**0.25)
    longer, shorter = max(ends), min(ends)
    return float(longer * (1.6 + 1.6 * (1 - shorter / longer)))
