"""Each cell's curvature, from the owners' noised answer and from the guide's rows as far as those are alike."""

import math
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats

_UNLIKE = 0.3  # the unlikeness at which the guide is trusted by half


@dataclass(frozen=True, eq=False)
class CellCurvatures:
    """For one partition, as (outputs, cells) and for a mean over rows."""

    seen: Floats
    noise: float
    guides: Floats
    one_row: Floats
    """What a typical row of the guide adds."""
    luck: Floats
    """The variance by which `seen` and `guides` would differ with no noise, if the rows were alike."""

    def excess(self) -> Floats:
        """Three sums for `unlikeness_of`. Those of several partitions add up."""
        expected = self.luck + self.noise**2
        weights = 1 / (expected + 0.1 * self.guides**2)
        beyond = weights * (np.square(self.seen - self.guides) - expected)
        return np.array([beyond.sum(), (weights * self.guides**2).sum(), beyond.size])

    def estimate(self, unlikeness: float) -> Floats:
        """Too small a curvature makes a step overshoot, so a doubtful one is raised."""
        guides, noise = self.guides, self.noise
        doubt = self.luck + unlikeness * np.square(guides + guides.mean(axis=1, keepdims=True)) / 4
        doubt = np.maximum(doubt, np.square(self.seen - guides) - 9 * noise**2)  # a cell that owners alone fill
        heard = doubt / (doubt + noise**2)
        least = np.clip(noise, 1e-6 * self.one_row, self.one_row) / 2
        likeliest = np.maximum(guides + heard * (self.seen - guides), least)
        return np.hypot(likeliest, (1 - trust_at(unlikeness)) * noise * np.sqrt(heard))


def unlikeness_of(excess: Floats) -> float:
    """The mean square of the relative difference between a cell's share of the owners' rows and of the guide's."""
    beyond, out_of, cells = excess.tolist()
    return max(0.0, (beyond - 3 * math.sqrt(2 * cells)) / (out_of + 30))


def trust_at(unlikeness: float) -> float:
    """From 0 to 1: how far the guide's rows can stand for the owners'."""
    return 1 / (1 + unlikeness / _UNLIKE)
