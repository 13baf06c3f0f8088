"""A noised information matrix, made fit to invert."""

from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Bools, Floats

_CLEAR = 4.0  # an eigenvalue of fewer deviations of its noise tells too little
_NULL = 1e-9  # of the mean eigenvalue, with exact sums
_LONGEST_STEP = 1.5  # on the scale of a log or a logit


@dataclass(frozen=True)
class Information:
    """Its eigenvalues, none of them below the noise, and its eigenvectors as columns."""

    values: Floats
    vectors: Floats
    weak: Bools
    """Marks the directions in which the rows say too little to be heard."""
    noise: float

    @classmethod
    def of(cls, matrix: Floats, noise: float) -> "Information":
        """`noise` is the deviation on each entry of the diagonal."""
        values, vectors = np.linalg.eigh(matrix)
        edge = noise * np.sqrt(2 * len(values))  # noise alone spreads equal eigenvalues so far each way
        middle = float(np.median(values))
        if noise and (bulk := np.abs(values - middle) < np.minimum(edge, middle / 2)).sum() > 2:
            centre, seen = values[bulk].mean(), values.var()
            kept = max(0.0, 1 - edge**2 / 4 / seen)
            values = np.where(bulk, centre + kept * (values - centre), values)
        least = max(_CLEAR * noise, _NULL * abs(values).mean(), 1e-300)
        return cls(
            np.maximum(values, least if noise else least / _NULL * (values < least)), vectors, values < least, noise
        )

    def power(self, exponent: float) -> Floats:
        """The matrix to that power."""
        return np.asarray(self.vectors * self.values**exponent @ self.vectors.T)

    def step(self, score: Floats, whitening: Floats, spreads: Floats | None) -> Floats:
        """Newton's step in the coefficients. With `spreads` it is damped, in its least certain directions first."""
        step = whitening.T @ self.power(-1) @ score
        if spreads is None or np.abs(step * spreads).max(initial=0) <= _LONGEST_STEP:
            return np.asarray(step)
        moves = whitening * spreads
        for damping in np.geomspace(1e-3, 1e12, 76):
            step = whitening.T @ np.linalg.solve(self.power(1) + damping * moves @ moves.T, score)
            if np.abs(step * spreads).max() <= _LONGEST_STEP:
                break
        return np.asarray(step)
