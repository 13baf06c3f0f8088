"""Many bracketed roots at once, by Chandrupatla's method.

SciPy has the same method, but on a small market its bookkeeping takes several times as long as the market does, and
a plan solves thousands of markets.
"""

from collections.abc import Callable

import numpy as np

from fedpact.arrays import Floats, Ints

_STEPS = 200
_ROUNDING = np.finfo(float).eps


def roots(function: Callable[[Floats, Ints], Floats], low: Floats, high: Floats) -> Floats:
    """For each row, the x between `low` and `high` at which function(x, rows) is zero, or NaN if none was found.

    Both x and the function should be of the order of one, since the tolerances are absolute.
    """
    found = np.full(len(low), np.nan)
    rows = np.arange(len(low))
    # The root lies between a, the newest point, and b. The point dropped last is c.
    a, fa = low, function(low, rows)
    b, fb = high, function(high, rows)
    c, fc = b, fb
    for _ in range(_STEPS):
        nearer = np.where(np.abs(fa) < np.abs(fb), a, b)
        width = np.abs(b - a)
        tolerance = 4 * _ROUNDING * (1 + np.abs(nearer))
        bracketed = np.sign(fa) == -np.sign(fb)
        done = (np.minimum(np.abs(fa), np.abs(fb)) <= _ROUNDING) | (bracketed & (width < tolerance))
        found[rows[done]] = nearer[done]
        if not (going := bracketed & ~done).any():
            break
        if not going.all():
            rows, a, fa, b, fb, c, fc, width, tolerance = (
                part[going] for part in (rows, a, fa, b, fb, c, fc, width, tolerance)
            )
        with np.errstate(all="ignore"):  # a step that is not finite is not taken
            along = (a - b) / (c - b)
            rise = (fa - fb) / (fc - fb)
            smooth = (rise**2 < along) & ((1 - rise) ** 2 < 1 - along)
            step = fa / (fb - fc) * (fc / (fb - fa) - (c - a) / (b - a) * fb / (fc - fa))
        edge = tolerance / (2 * width)
        x = a + np.clip(np.where(smooth & np.isfinite(step), step, 0.5), edge, 1 - edge) * (b - a)
        fx = function(x, rows)
        same = np.sign(fx) == np.sign(fa)
        c, fc = np.where(same, a, b), np.where(same, fa, fb)
        b, fb = np.where(same, b, a), np.where(same, fb, fa)
        a, fa = x, fx
    return found
