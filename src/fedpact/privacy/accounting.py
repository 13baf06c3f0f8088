"""(ε, δ) of repeated Gaussian noise, with and without Poisson sampling. σ is per unit of sensitivity.

Two data sets are neighbours if one is the other with one record added. With `replaced`, they are neighbours if one
record was exchanged for another.
"""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from functools import lru_cache, reduce
from typing import Any, NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import log_ndtr

from fedpact.errors import InputError

_ROOT_TOLERANCE = 1e-12
_ROUNDING = 1 + 1e-9  # covers the floating-point error of composition
_SMALLEST_SAMPLED_SIGMA = 0.05  # below it one step's loss is too large to take its exponential
_SMALLEST_RESOLVED_DELTA = 1e-10  # below it the distribution's cut-off tails and rounding begin to matter
_LARGEST_EXPONENT = 500  # dp-accounting's own search for ε takes exp(ε), which overflows at 710


Shares = Mapping[float, int]
"""How many releases have each share. One with the share s has noise of σ/√s, so a round of training has the share 1."""


class Releases(NamedTuple):
    """What an accountant must know: `steps` Gaussian releases, each of a Poisson sample at `rate`."""

    sigma: float
    """Per unit of sensitivity."""
    rate: float
    steps: int


@lru_cache(maxsize=4096)
def gaussian_epsilon(sigma: float, delta: float, releases: int = 1) -> float:
    """ε on the exact Gaussian curve, after `releases` independent releases.

    Args:
        sigma: The deviation of the noise, per unit of sensitivity.
        delta: δ of the guarantee.
        releases: How many there are.

    Example:
        from fedpact.privacy import gaussian_epsilon

        print(gaussian_epsilon(sigma=5, delta=1e-5, releases=10))
    """
    if not releases:
        return 0.0
    epsilon = _gaussian_root(sigma / math.sqrt(releases), delta)
    # The root may lie a tolerance too low, and a guarantee may not.
    return float(epsilon + 2 * _ROOT_TOLERANCE * (1 + epsilon)) if epsilon else 0.0


def _gaussian_root(sigma: float, delta: float) -> float:
    """Balle and Wang (2018), Theorem 8, solved for ε.

    It is dp-accounting's value to the last bit. That library takes a second and 30 MB, which tables can do without.
    """
    if sigma < 0 or not 0 <= delta <= 1:
        raise InputError(f"σ must not be negative and δ must be from 0 to 1. They are {sigma:g} and {delta:g}.")
    if delta == 1 or sigma == math.inf:
        return 0.0
    if sigma == 0 or delta == 0:
        return math.inf

    def excess(epsilon: float) -> float:
        threshold = epsilon * sigma + 1 / (2 * sigma)
        with_it, without = log_ndtr(1 / sigma - threshold), epsilon + log_ndtr(-threshold)
        return (with_it + np.log1p(-np.exp(without - with_it)) if without < with_it else -math.inf) - np.log(delta)

    if excess(0) < 0:
        return 0.0
    low, high = 0.0, 1.0
    while excess(high) > 0:
        low, high = high, 10 * high
    return float(brentq(excess, low, high, xtol=_ROOT_TOLERANCE))


def gaussian_sigma(epsilon: float, delta: float, releases: int = 1) -> float:
    """The least σ whose `releases` releases stay within ε.

    Args:
        epsilon: The guarantee over all releases.
        delta: δ of the guarantee.
        releases: How many there are.

    Example:
        from fedpact.privacy import gaussian_sigma

        print(gaussian_sigma(epsilon=3, delta=1e-5, releases=10))
    """
    return least_sigma(lambda sigma: gaussian_epsilon(sigma, delta, releases), epsilon, 1e-10)


@lru_cache(maxsize=4096)
def sampled_epsilon(sigma: float, delta: float, rate: float, steps: int) -> float:
    """ε of `steps` DP-SGD steps with Poisson sampling, for one record added or removed. It is an upper bound.

    Args:
        sigma: The deviation of the noise, per unit of sensitivity.
        delta: δ of the guarantee.
        rate: The chance that a record is in a step.
        steps: How many there are.

    Example:
        from fedpact.privacy import sampled_epsilon

        print(sampled_epsilon(sigma=1.5, delta=1e-5, rate=0.05, steps=100))
    """
    return composed_epsilon([Releases(sigma, rate, steps)], delta)


def composed_epsilon(releases: Iterable[Releases], delta: float, *, replaced: bool = False) -> float:
    """ε of all `releases` together: the least of three sound bounds.

    They are the exact Gaussian curve with no credit for sampling, the privacy loss distribution rounded
    pessimistically, and Rényi's bound where that distribution fails.
    """
    steps: Counter[tuple[float, float]] = Counter()
    for sigma, rate, count in releases:
        steps[sigma, rate] += count
    return _composed(tuple(Releases(*kind, count) for kind, count in sorted(steps.items()) if count), delta, replaced)


@lru_cache(maxsize=4096)
def _composed(releases: tuple[Releases, ...], delta: float, replaced: bool) -> float:
    if not releases:
        return 0.0
    sensitivity = 2 if replaced else 1
    sigma, _, steps = releases[0]
    if releases[1:]:
        sigma, steps = math.fsum(r.steps / r.sigma**2 for r in releases) ** -0.5, 1
    unsampled = gaussian_epsilon(sigma / sensitivity, delta, steps)
    if all(release.rate == 1 for release in releases):
        return unsampled
    epsilon = unsampled
    if min(release.sigma for release in releases) >= _SMALLEST_SAMPLED_SIGMA:
        # A grid in proportion to ε costs the same at every scale. Refine until ε has found its scale.
        scale = math.inf
        while 0 < epsilon < scale / 2:
            scale = epsilon
            epsilon = min(epsilon, _loss_distribution_epsilon(releases, delta, replaced, scale))
    # Where the distribution works it is all but exact, so the slower Rényi bound cannot beat it.
    if (epsilon == unsampled or delta < _SMALLEST_RESOLVED_DELTA) and not replaced:
        epsilon = min(epsilon, _renyi_epsilon(releases, delta))
    return epsilon


def _loss_distribution_epsilon(releases: tuple[Releases, ...], delta: float, replaced: bool, scale: float) -> float:
    """`scale` is a bound on ε that is already known."""
    from dp_accounting import NeighboringRelation
    from dp_accounting.pld import privacy_loss_distribution

    def distribution(release: Releases) -> Any:
        step = privacy_loss_distribution.from_gaussian_mechanism(
            release.sigma,
            sampling_prob=release.rate,
            value_discretization_interval=min(scale / (150 * math.sqrt(sum(r.steps for r in releases))), 50),
            neighboring_relation=NeighboringRelation.REPLACE_ONE if replaced else NeighboringRelation.ADD_OR_REMOVE_ONE,
        )
        return step.self_compose(release.steps)

    whole = reduce(lambda one, other: one.compose(other), map(distribution, releases))
    if scale < _LARGEST_EXPONENT:
        return float(whole.get_epsilon_for_delta(delta)) * _ROUNDING

    def excess(epsilon: float) -> float:
        return float(whole.get_delta_for_epsilon(epsilon)) - delta

    if excess(scale) > 0 or excess(0) <= 0:
        return scale if excess(0) > 0 else 0.0
    return float(brentq(excess, 0, scale, xtol=1e-9 * scale)) + 2e-9 * scale


def _renyi_epsilon(releases: tuple[Releases, ...], delta: float) -> float:
    import dp_accounting

    # Whole orders have a closed form, which is quick and always converges.
    accountant = dp_accounting.rdp.RdpAccountant([*range(2, 64), 96, 128, 192, 256, 384, 512, 1024])
    for sigma, rate, steps in releases:
        accountant.compose(dp_accounting.PoissonSampledDpEvent(rate, dp_accounting.GaussianDpEvent(sigma)), steps)
    return float(accountant.get_epsilon(delta)) * _ROUNDING


@lru_cache(maxsize=1024)
def sampled_sigma(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The least noise multiplier whose `steps` DP-SGD steps stay within ε."""
    return least_sigma(lambda sigma: sampled_epsilon(sigma, delta, rate, steps), epsilon, 1e-5)


def printed_sigma(epsilon: float, delta: float, rounds: int = 1, sensitivity: float = 1.0) -> float:
    """P1's Eq. 2, σ = sensitivity·√(2T·ln(1.25/δ))/ε, where P1 takes sensitivity = 2·clip/samples.

    For comparison only. It wastes noise at small ε, and at large ε it promises more than it gives.

    Args:
        epsilon: The guarantee that is asked of the formula.
        delta: δ of the guarantee.
        rounds: T.
        sensitivity: How far one record can move a round's update.

    Example:
        from fedpact.privacy import printed_sigma

        print(printed_sigma(epsilon=1, delta=1e-5, rounds=30))
    """
    return sensitivity * math.sqrt(2 * rounds * math.log(1.25 / delta)) / epsilon


def least_sigma(epsilon_of: Callable[[float], float], epsilon: float, tolerance: float) -> float:
    """The least σ, to a relative `tolerance`, at which the falling `epsilon_of` is within `epsilon`."""
    if not 0 < epsilon < math.inf:
        raise InputError("epsilon must be a finite number above 0.")
    high = 1.0
    while epsilon_of(high) > epsilon:
        high *= 2
    while epsilon_of(high / 2) <= epsilon:
        high /= 2
    sigma = float(brentq(lambda s: epsilon_of(s) - epsilon, high / 2, high, xtol=tolerance * high / 2))
    while epsilon_of(sigma) > epsilon:
        sigma *= 1 + tolerance
    return sigma
