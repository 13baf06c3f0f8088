"""Correct a roster's guesses by earlier bids, so that no owner's own reach its list.

A roster tends to be off for all owners alike, and each owner's costs then differ by the `uncertainty`. The others'
bids tell of that common error. It is not enough to leave an owner's bid out of its own guess: a list is also made from
the others' guesses, into which that bid has gone. So each list has a factor of its own, for all the guesses in it.
"""

import math
from collections.abc import Iterable, Mapping

_ROSTER_DOUBT = 0.4  # the deviation of the logarithm of the common error, before any bid
_FARTHEST = 5.0  # a bid that is more times off counts as this, since it is a gift or a refusal
_STEP = 0.05  # of a factor's logarithm. In a large market most lists then share one search.


def corrections(names: Iterable[str], ratios: Mapping[str, float], uncertainty: float) -> dict[str, float]:
    """The factor of each owner of whom another has bid. `ratios` are the earlier bids over their guesses."""
    logs = {name: math.log(min(max(ratio, 1 / _FARTHEST), _FARTHEST)) for name, ratio in ratios.items()}
    spread, factors = uncertainty**2 / 3, {}
    for name in names:
        if others := [value for other, value in logs.items() if other != name]:
            # The logarithm of a cost that is right on average lies half its variance below zero.
            error = (math.fsum(others) + len(others) * spread / 2) / (len(others) + spread / _ROSTER_DOUBT**2)
            # Also a factor of 1 is listed: whether any is decides how a menu is served, and so reaches every list.
            factors[name] = round(math.exp(round(error / _STEP) * _STEP), 3)
    return factors
