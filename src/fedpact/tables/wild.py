"""A few wild values among a column's public numbers, and a centre and a spread that they do not move."""

import numpy as np

from fedpact.arrays import Bools, Floats

_FEW = 0.1  # of the numbers that differ from the median
_FEWEST = 8
_JUMP = 5  # from one distance to the next. A long tail thins out more gently.
_FAR = 100  # times the distance within which all but a few lie


@np.errstate(over="ignore")
def wild(numbers: Floats, jump: float = _JUMP) -> Bools:
    """Marks the few that lie `jump` times as far from the median as all others. NaN is not wild."""
    known = np.sort(numbers[np.isfinite(numbers)])
    distances = np.abs(numbers - (known[len(known) // 2] if len(known) else 0))
    rising = np.sort(distances[distances > 0])
    if len(rising) < _FEWEST:
        return np.zeros(len(numbers), dtype=bool)
    tail = rising[-1 - max(1, int(_FEW * len(rising))) :]
    before_a_jump = tail[:-1][tail[1:] > jump * tail[:-1]]
    return np.asarray(distances > before_a_jump.min(initial=tail[0] * _FAR * jump / _JUMP))


def moments(numbers: Floats) -> tuple[float, float]:
    """The mean and the deviation of finite numbers, even if their squares would overflow."""
    size = float(np.abs(numbers).max())
    unit = size if size > 1e100 else 1.0
    return float((numbers / unit).mean()) * unit, float((numbers / unit).std()) * unit
