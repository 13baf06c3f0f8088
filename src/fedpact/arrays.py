"""The types of NumPy arrays, and two helpers on them."""

from functools import reduce
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from fedpact.errors import InputError

Floats = NDArray[np.float64]
Ints = NDArray[np.int64]
Bools = NDArray[np.bool_]

_SUMMED_AT_ONCE = 4096  # beyond NumPy's buffer, the order of a sum depends on the number of rows


def vector(name: str, values: ArrayLike, *, above: float = -np.inf, least: float = -np.inf) -> Floats:
    """`values` as a one-dimensional array of finite numbers within the given bounds."""
    array = np.asarray(values, dtype=np.float64)
    if array.ndim != 1 or not array.size:
        raise InputError(f"{name} must be a list of at least one number.")
    lowest = array.min()
    if not (np.isfinite(array.max()) and lowest > above and lowest >= least):
        bound = f" above {above:g}" if above > -np.inf else f" at least {least:g}" if least > -np.inf else ""
        raise InputError(f"Every {name} must be a finite number{bound}.")
    return array


def apportion(total: int, weights: ArrayLike) -> list[int]:
    """Split `total` into whole parts in proportion to `weights`, by largest remainder.

    The arithmetic is in integers, so the parts add up exactly and are the same on every machine.
    Equal remainders favour the earlier part.
    """
    if not total:
        return [0] * np.size(weights)
    ratios = [float(weight).as_integer_ratio() for weight in np.asarray(weights, dtype=float)]
    scale = max(denominator for _, denominator in ratios)
    whole = [numerator * (scale // denominator) for numerator, denominator in ratios]
    size = sum(whole)
    splits = [divmod(int(total) * weight, size) for weight in whole]  # a NumPy integer would overflow
    parts = [part for part, _ in splits]
    for index in sorted(range(len(parts)), key=lambda i: -splits[i][1])[: total - sum(parts)]:
        parts[index] += 1
    return parts


def row_products(rows: NDArray[Any], matrix: NDArray[Any]) -> NDArray[Any]:
    """rows @ matrix.T, with each row rounded alike whatever rows are beside it. BLAS does not promise that."""
    parts = (slice(start, start + _SUMMED_AT_ONCE) for start in range(0, max(1, rows.shape[1]), _SUMMED_AT_ONCE))
    return np.asarray(reduce(np.add, (np.einsum("ri,oi->ro", rows[:, part], matrix[:, part]) for part in parts)))
