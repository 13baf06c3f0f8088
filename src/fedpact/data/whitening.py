"""Make inputs about equally large in every direction, so that clipped gradients learn all of them at one pace."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Floats, row_products
from fedpact.records import Record

MEAN_NORM = 3.0  # of a whitened row. The bias, whose input is 1, then takes a tenth of a gradient's energy.
_MOST_ROWS = 2000
_MOST_DIRECTIONS = 200


class _Identity:
    """A cache's key that is compared by identity, as hashing a million numbers takes as long as converting them."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Identity) and other.value is self.value


@lru_cache(maxsize=8)
def _as_array(rows: _Identity) -> Floats:
    return np.array(rows.value)


class Whitening(Record):
    """x·(Σ + mean eigenvalue·I)^(−1/2), scaled to `MEAN_NORM`, for centred rows x with the covariance Σ.

    That is gain·(x − Σ_k shrink_k·(x·v_k)·v_k). Only the directions v_k of most variance are kept, as the others
    hardly shrink.
    """

    directions: tuple[tuple[float, ...], ...]
    shrink: tuple[float, ...]
    gain: float

    @classmethod
    def fit(cls, rows: NDArray[Any]) -> "Whitening":
        """From the publisher's centred rows, as (rows, inputs)."""
        rows = rows[:: -(-len(rows) // _MOST_ROWS)].astype(np.float64)
        energies, directions = _principal_directions(rows)
        ridge = np.square(rows).sum() / rows.shape[1] or 1.0
        shrink = 1 - np.sqrt(ridge / (energies + ridge))
        unscaled = cls(directions=directions.round(6).tolist(), shrink=shrink.round(6).tolist(), gain=1)
        norm = np.linalg.norm(unscaled.apply(rows), axis=1).mean() or MEAN_NORM
        return cls(directions=unscaled.directions, shrink=unscaled.shrink, gain=float(f"{MEAN_NORM / norm:.6g}"))

    @property
    def _basis(self) -> Floats:
        return _as_array(_Identity(self.directions))

    def apply(self, rows: NDArray[Any], *, row_by_row: bool = False) -> NDArray[Any]:
        """A product of matrices rounds a row by its place among the others. `row_by_row` does not, and is slower."""
        basis = self._basis.astype(rows.dtype).reshape(-1, rows.shape[1])
        times = _times_each_row if row_by_row else np.matmul
        along = times(rows, basis.T) * np.array(self.shrink, dtype=rows.dtype)
        return (rows - times(along, basis)) * self.gain

    def weights_for(self, weights: Floats) -> Floats:
        """The weights that give whitened rows the outputs that `weights` give plain ones."""
        basis, shrink = self._basis.reshape(-1, weights.shape[1]), np.array(self.shrink)
        return (weights + (weights @ basis.T * (shrink / (1 - shrink))) @ basis) / self.gain


def _times_each_row(rows: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    return row_products(rows, np.ascontiguousarray(matrix.T))


def _principal_directions(rows: Floats) -> tuple[Floats, Floats]:
    """The largest eigenvalues of rowsᵀ·rows with their eigenvectors, by way of the smaller Gram matrix."""
    wide = rows.shape[1] > len(rows)
    energies, vectors = np.linalg.eigh(rows @ rows.T if wide else rows.T @ rows)
    kept = np.flatnonzero(energies > 1e-8 * energies[-1])[::-1][:_MOST_DIRECTIONS]
    energies, vectors = energies[kept], vectors[:, kept].T
    return energies, vectors @ rows / np.sqrt(energies)[:, None] if wide else vectors
