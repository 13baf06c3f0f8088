"""A limit on ε that holds when each release is chosen after the results of those before it.

`composed_epsilon` is for releases that are fixed beforehand. An account instead refuses any release that would take
`filter_epsilon` past its limit (ε, δ). Whatever is asked of it, and in whatever order, this holds:

1. While every release takes all rows, each is Gaussian with μ = 1/σ. A bound on Σμ² composes adaptively with no loss
   (Smith and Thakurta 2022; Koskela, Tobaben and Honkela 2023), so the limit is met on the exact Gaussian curve.
2. Once any is sampled, all are counted by their Rényi divergence at one order. A bound on that sum composes adaptively
   (Feldman and Zrnic 2021), if the order is fixed beforehand. Here it depends on the limit and δ alone.
3. A history ends under just one of the two rules, and the histories under each have their own δ. The first release is
   chosen before any result, so if it is sampled, or if none ever is, the limit holds at δ. A publisher who sees results
   of the first kind, and only then decides whether to sample, gets at most (ε, 2δ). Some such excess is the price of
   losing nothing in 1, where the Gaussian releases alone may use all of δ.
4. A history that one limit admits is admitted by every higher one, at that one's order. So if the limit is changed,
   even because of results, the highest that its owner would ever set still holds. A new δ is a new promise.
"""

import math
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray
from scipy.special import logsumexp

from fedpact.privacy.accounting import Releases, composed_epsilon

# Whole orders have a closed form. Changing this list would change the filter of every account that has a limit.
_ORDERS = np.array([*range(2, 33), 36, 40, 44, 48, 56, 64, 80, 96, 128, 192, 256, 384, 512])
_ROUNDING = 1 + 1e-6  # covers the error of the integral
_SMALLEST_SAMPLED_SIGMA = 0.2  # below it sampling gains next to nothing, and the integral's grid is too coarse


def filter_epsilon(releases: Iterable[Releases], delta: float, moved: Iterable[Releases] = ()) -> float:
    """The least limit that admits all these releases, as every higher one does.

    In `releases` a neighbour adds one vector to the sum. In `moved` it may instead move a vector by up to the bound,
    as a row that is added to a person does.
    """
    kinds = [(release, False) for release in releases] + [(release, True) for release in moved]
    kinds = [(release, is_moved) for release, is_moved in kinds if release.steps]
    if all(release.rate == 1 for release, _ in kinds):
        return composed_epsilon((release for release, _ in kinds), delta)
    divergences = sum(steps * _divergences(sigma, rate, is_moved) for (sigma, rate, steps), is_moved in kinds)
    # Canonne, Kamath and Steinke 2020, Proposition 12
    offsets = np.log1p(-1 / _ORDERS) - np.log(delta * _ORDERS) / (_ORDERS - 1)
    epsilons, lowest = divergences + offsets, _lowest_limits(offsets)
    highest = np.append(math.inf, lowest[:-1])
    return float(np.max(np.minimum(epsilons, highest), where=epsilons > lowest, initial=0))


def _lowest_limits(offsets: NDArray[np.float64]) -> NDArray[np.float64]:
    """Each order serves the limits from this one up to those of the order before it.

    A limit takes the order that would admit the most Gaussian releases at 1.25 times that limit. That is a little
    lower than its own best, as the divergence of a sampled release rises steeply past some order.
    """
    even = (_ORDERS[1:] * offsets[:-1] - _ORDERS[:-1] * offsets[1:]) / np.diff(_ORDERS)
    return np.minimum.accumulate(np.append(even / 1.25, 0).clip(0))


@lru_cache(maxsize=4096)
def _divergences(sigma: float, rate: float, moved: bool) -> NDArray[np.float64]:
    """Of one step, at each order and in either direction."""
    unsampled = _ORDERS / (2 * sigma**2)
    if rate == 1 or sigma < _SMALLEST_SAMPLED_SIGMA:
        return unsampled
    return np.minimum(unsampled, (_moved if moved else _added)(sigma, rate) * _ROUNDING)


def _added(sigma: float, rate: float) -> NDArray[np.float64]:
    import dp_accounting  # takes a second to import

    accountant = dp_accounting.rdp.RdpAccountant(_ORDERS.tolist())
    accountant.compose(dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(sigma)))
    return np.maximum(accountant.rdp, 0)


def _moved(sigma: float, rate: float) -> NDArray[np.float64]:
    """The vector is at most the bound from zero, and from what it was.

    So in both directions δ(ε ≥ 0) is at most that of adding a vector (Balle, Barthe and Gaboardi 2018, Theorem 2). The
    symmetric pair with just that curve has the moments 1 + E[(Lᵅ − 1)(1 − L¹⁻ᵅ); L > 1], where L is the likelihood
    ratio of adding one. They can be twice as far above 1 as those of adding one are.
    """
    orders = _ORDERS[:, None]
    spacing = (orders + 12 * sigma) / 8000
    output = 0.5 + spacing * np.arange(1, 8001)  # L passes 1 at a half
    loss = np.logaddexp(math.log1p(-rate), math.log(rate) + (output - 0.5) / sigma**2).clip(1e-300)
    weight = np.log(spacing / (sigma * math.sqrt(2 * math.pi))) - output**2 / (2 * sigma**2)
    excess = orders * loss + np.log(-np.expm1(-orders * loss)) + np.log(-np.expm1((1 - orders) * loss))
    return np.logaddexp(0, logsumexp(weight + excess, axis=1)) / (_ORDERS - 1)
