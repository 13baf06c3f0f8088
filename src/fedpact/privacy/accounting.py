"""(ε, δ) of repeated Gaussian noise, with and without Poisson sampling. σ is per unit of sensitivity."""

import math
from collections.abc import Callable
from functools import lru_cache

from scipy.optimize import brentq

from fedpact.errors import InputError

_ROOT_TOLERANCE = 1e-12
_ROUNDING = 1 + 1e-9  # covers the floating-point error of composition
_SMALLEST_SAMPLED_SIGMA = 0.1  # below it the loss distribution is too wide to hold in memory


@lru_cache(maxsize=4096)
def gaussian_epsilon(sigma: float, delta: float, releases: int = 1) -> float:
    """ε on the exact Gaussian curve, after `releases` independent releases."""
    from dp_accounting import gaussian_mechanism  # takes a second to import

    if not releases:
        return 0.0
    epsilon = gaussian_mechanism.get_epsilon_gaussian(sigma / math.sqrt(releases), delta, _ROOT_TOLERANCE)
    # The root may lie a tolerance too low, and a guarantee may not.
    return float(epsilon + 2 * _ROOT_TOLERANCE * (1 + epsilon)) if epsilon else 0.0


def gaussian_sigma(epsilon: float, delta: float, releases: int = 1) -> float:
    """The least σ whose `releases` releases stay within ε."""
    return _least_sigma(lambda sigma: gaussian_epsilon(sigma, delta, releases), epsilon, 1e-10)


@lru_cache(maxsize=4096)
def sampled_epsilon(sigma: float, delta: float, rate: float, steps: int) -> float:
    """ε of `steps` DP-SGD steps with Poisson sampling, for one record added or removed.

    The privacy loss distribution is rounded pessimistically, so the result is an upper bound.
    """
    from dp_accounting.pld import privacy_loss_distribution

    epsilon = gaussian_epsilon(sigma, delta, steps)
    if rate == 1 or sigma < _SMALLEST_SAMPLED_SIGMA:
        return epsilon
    # A grid in proportion to ε costs the same at every scale. Refine until ε has found its scale.
    scale = math.inf
    while 0 < epsilon < scale / 2:
        scale = epsilon
        step = privacy_loss_distribution.from_gaussian_mechanism(
            sigma, sampling_prob=rate, value_discretization_interval=scale / (150 * math.sqrt(steps))
        )
        epsilon = min(epsilon, float(step.self_compose(steps).get_epsilon_for_delta(delta)) * _ROUNDING)
    return epsilon


@lru_cache(maxsize=1024)
def sampled_sigma(epsilon: float, delta: float, rate: float, steps: int) -> float:
    """The least noise multiplier whose `steps` DP-SGD steps stay within ε."""
    return _least_sigma(lambda sigma: sampled_epsilon(sigma, delta, rate, steps), epsilon, 1e-5)


def printed_sigma(epsilon: float, delta: float, rounds: int = 1, sensitivity: float = 1.0) -> float:
    """P1's Eq. 2, σ = sensitivity·√(2T·ln(1.25/δ))/ε, where P1 takes sensitivity = 2·clip/samples.

    For comparison only. It wastes noise at small ε, and at large ε it promises more than it gives.
    """
    return sensitivity * math.sqrt(2 * rounds * math.log(1.25 / delta)) / epsilon


def _least_sigma(epsilon_of: Callable[[float], float], epsilon: float, tolerance: float) -> float:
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
