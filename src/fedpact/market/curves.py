"""Accuracy as a function of the total number of samples. Neither curve is clipped to [0, 1]."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fedpact.arrays import Floats, vector


@dataclass(frozen=True)
class LogCurve:
    """g(Z) = α·ln(1 + βZ), P2's Eq. 2."""

    alpha: float
    beta: float

    def __post_init__(self) -> None:
        vector("alpha and beta", [self.alpha, self.beta], above=0)

    def __call__(self, samples: ArrayLike) -> Floats:
        return self.alpha * np.log1p(self.beta * np.asarray(samples, dtype=float))

    def samples_at_slope(self, slope: float) -> float:
        """The Z at which one more sample adds `slope`."""
        return max(0.0, self.alpha / slope - 1 / self.beta)


@dataclass(frozen=True)
class PowerCurve:
    """g(Z) = ceiling − scale·Z^(−exponent), which levels off as real accuracy does."""

    ceiling: float
    scale: float
    exponent: float

    def __post_init__(self) -> None:
        vector("scale and exponent", [self.scale, self.exponent], above=0)

    def __call__(self, samples: ArrayLike) -> Floats:
        with np.errstate(divide="ignore", over="ignore"):
            return self.ceiling - self.scale * np.asarray(samples, dtype=float) ** -self.exponent

    def samples_at_slope(self, slope: float) -> float:
        """The Z at which one more sample adds `slope`."""
        return (self.scale * self.exponent / slope) ** (1 / (1 + self.exponent))


@dataclass(frozen=True)
class GainCurve:
    """curve(held + Z) − baseline: what Z samples add, for a publisher that does not start from nothing."""

    curve: "Curve"
    held: float
    baseline: float

    def __call__(self, samples: ArrayLike) -> Floats:
        return self.curve(self.held + np.asarray(samples, dtype=float)) - self.baseline

    def samples_at_slope(self, slope: float) -> float:
        """The Z at which one more sample adds `slope`."""
        return max(0.0, self.curve.samples_at_slope(slope) - self.held)


Curve = LogCurve | PowerCurve | GainCurve
