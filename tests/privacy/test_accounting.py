import math

import numpy as np
import pytest
from dp_accounting import gaussian_mechanism
from helpers import small
from opacus.accountants import PRVAccountant
from scipy.stats import norm

import fedpact
from fedpact.privacy import Noise, gaussian_epsilon, gaussian_sigma, printed_sigma, sampled_epsilon


def test_known_values():
    assert gaussian_sigma(1, 1e-5) == pytest.approx(3.730632, abs=1e-6)
    assert gaussian_epsilon(1 / math.sqrt(2 * 0.02), 1e-5, releases=100) == pytest.approx(9.997256, abs=1e-6)
    assert sampled_epsilon(1.5, 1e-5, 0.05, 300) == pytest.approx(2.890, abs=1e-3)


def test_the_printed_formula_wastes_noise_or_breaks_its_promise():
    assert printed_sigma(1, 1e-5) / gaussian_sigma(1, 1e-5) == pytest.approx(1.30, abs=0.005)
    for promised, true in [(8.42, 8.42), (10, 10.394), (16, 18.899), (20, 25.44)]:
        assert gaussian_epsilon(printed_sigma(promised, 1e-5), 1e-5) == pytest.approx(true, abs=5e-3)


@pytest.mark.parametrize("sigma", [0.3, 1, 4, 50])
@pytest.mark.parametrize("steps", [1, 40])
def test_epsilon_is_never_below_the_exact_curve_and_within_a_percent(sigma, steps):
    mu = math.sqrt(steps) / sigma

    def delta(epsilon):
        return norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon + norm.logcdf(-mu / 2 - epsilon / mu))

    for epsilon in (gaussian_epsilon(sigma, 1e-5, steps), sampled_epsilon(sigma, 1e-5, 1 - 1e-12, steps)):
        assert delta(epsilon) <= 1e-5 < delta(epsilon / 1.01)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("sigma", "rate", "steps"), [(0.9, 0.02, 500), (2, 0.2, 60), (6, 0.05, 1000)])
def test_sampled_epsilon_agrees_with_opacus(sigma, rate, steps):
    accountant = PRVAccountant()
    accountant.history = [(sigma, rate, steps)]
    theirs = accountant.get_epsilon(1e-5, eps_error=0.005)
    assert theirs - 0.0101 <= sampled_epsilon(sigma, 1e-5, rate, steps) <= theirs


@pytest.mark.parametrize("unit", ["record", "client"])
@pytest.mark.parametrize("epsilon", [0.05, 3, 20])
def test_calibrated_noise_spends_its_epsilon_and_no_more(unit, epsilon):
    noise = Noise(unit, 1.0, 5, 0.7, 1e-5, 0.1, 0.3).calibrated(epsilon, rounds=12)
    assert epsilon * 0.999 < noise.epsilon(12) <= epsilon
    assert noise.epsilon(0) == 0


def test_client_leakage_is_equation_6():
    assert Noise("client", 0.1, 100, 1.0, 1e-5, 1.0, 0.0002).leakage(1) == pytest.approx(0.02)


def test_at_a_tiny_delta_the_lesser_bound_is_taken():
    assert sampled_epsilon(4, 1.1e-18, 0.00033, 10000) == pytest.approx(0.146, abs=1e-3)


@pytest.mark.slow
def test_a_huge_epsilon_gets_its_own_noise_or_is_refused():
    noise = Noise("record", 1.0, 4, 1.0, 1e-5, 0.25, 0.3)
    sigmas = [noise.calibrated(epsilon, 6).sigma for epsilon in (400, 710, 1000)]
    assert sigmas[0] > 1.05 * sigmas[1] > 1.05**2 * sigmas[2]
    assert noise.calibrated(1000, 6).epsilon(6) == pytest.approx(1000, rel=1e-3)
    with pytest.raises(fedpact.InputError, match="no noise is known to spend just that"):
        fedpact.plan(small({"privacy.tiers": [{"name": "open", "epsilon": 3000}]}))


@pytest.mark.parametrize("sigma", [0.8, 3])
def test_epsilon_for_a_replaced_record_against_its_integral(sigma):
    # One step tells (1 − q)·N(0) + q·N(1) from (1 − q)·N(0) + q·N(−1).
    rate, x = 0.3, np.linspace(-40, 40, 400_001)
    one, other = ((1 - rate) * norm.pdf(x, 0, sigma) + rate * norm.pdf(x, shift, sigma) for shift in (1, -1))
    epsilon = Noise("record", sigma, 1, 1.0, 1e-5, rate, 0.3).epsilon_replaced(1)
    deltas = [np.trapezoid(np.maximum(one - np.exp(e) * other, 0), x) for e in (epsilon, epsilon / 1.01)]
    assert deltas[0] <= 1e-5 < deltas[1]
    assert Noise("client", sigma, 1, 1.0, 1e-5, 1, 1.0).epsilon_replaced(3) == pytest.approx(
        gaussian_epsilon(sigma / 2, 1e-5, 3)
    )


def test_the_best_guess_is_that_of_the_best_test():
    rng, noise = np.random.default_rng(0), Noise("record", 4.0, 1, 1.0, 1e-5, 1.0, 1.0)
    used = rng.integers(2, size=200_000)
    sums = (used[:, None] + rng.normal(0, 4, (len(used), 10))).sum(axis=1)
    assert ((sums > 5) == used).mean() == pytest.approx(noise.best_guess(10), abs=0.004)


def test_the_gaussian_curve_is_that_of_dp_accounting_to_the_last_bit():
    rng = np.random.default_rng(0)
    drawn = zip(10 ** rng.uniform(-3, 6, 150), 10 ** rng.uniform(-14, -0.1, 150), strict=True)
    for sigma, delta in [*drawn, (0, 1e-5), (math.inf, 1e-5), (1, 0), (1, 1)]:
        with np.errstate(divide="ignore"):
            theirs = gaussian_mechanism.get_epsilon_gaussian(sigma, delta, 1e-12)
        assert gaussian_epsilon(sigma, delta) == (theirs + 2e-12 * (1 + theirs) if theirs else 0)
