"""The account's limit, against closed forms, Opacus, and a publisher who chooses by results."""

import math

import numpy as np
import pytest
from opacus.accountants.analysis import rdp
from scipy import integrate, optimize, stats

from fedpact.privacy import filter as limits
from fedpact.privacy.accounting import Releases, composed_epsilon
from fedpact.privacy.filter import filter_epsilon

DELTA, ORDERS = 1e-5, limits._ORDERS.tolist()
HISTORIES = [
    [Releases(1.5, 0.25, 20), Releases(3.0, 0.1, 20)],
    [Releases(8.0, 1.0, 1), Releases(4.0, 0.1, 200)],
    [Releases(1.1, 0.01, 5000)],
    [Releases(20.0, 0.2, 300)],
    [Releases(1.0, 0.2, 100)],
]


def gaussian_delta(epsilon, mu):
    return stats.norm.cdf(mu / 2 - epsilon / mu) - math.exp(epsilon) * stats.norm.cdf(-mu / 2 - epsilon / mu)


def by_opacus(history, orders):
    spent = sum(rdp.compute_rdp(q=q, noise_multiplier=sigma, steps=n, orders=orders) for sigma, q, n in history)
    return rdp.get_privacy_spent(orders=orders, rdp=spent, delta=DELTA)[0]


def order_for(limit):
    """The one at which Rényi's bound admits the most Gaussian releases, at a limit that is a quarter higher."""
    return max(ORDERS, key=lambda a: (1.25 * limit - math.log(1 - 1 / a) + math.log(DELTA * a) / (a - 1)) / a)


def test_releases_of_all_rows_lose_nothing():
    mu = math.sqrt(10 / 5**2 + 3 / 2**2 + 1 / 4**2)
    exact = optimize.brentq(lambda epsilon: gaussian_delta(epsilon, mu) - DELTA, 0.1, 50, xtol=1e-12)
    found = filter_epsilon([Releases(5, 1, 10), Releases(2, 1, 3)], DELTA, moved=[Releases(4, 1, 1)])
    assert found == pytest.approx(exact, rel=1e-9)
    assert filter_epsilon([Releases(1, 0.1, 0)], DELTA) == 0


@pytest.mark.filterwarnings("ignore:Optimal order")
@pytest.mark.parametrize("history", HISTORIES)
def test_each_limit_from_the_figure_up_holds_at_its_own_order_and_none_below_does(history):
    found = filter_epsilon(history, DELTA)
    for limit in found * np.geomspace(1 + 1e-9, 30, 40):
        assert by_opacus(history, [order_for(limit)]) <= limit
    assert by_opacus(history, [order_for(found * 0.9999)]) > found * 0.9999
    assert 1 < found / composed_epsilon(history, DELTA) < 1.2


def moments(first, second, sigma, rate, order):
    """Of a sampled release in a plane, whose vector is `first` or `second`."""
    axis = np.linspace(-9 * sigma - order, 9 * sigma + order, 160)
    points = np.stack(np.meshgrid(axis, axis), axis=-1)

    def log_density(vector):
        without, within = (stats.multivariate_normal(mean, sigma**2).logpdf(points) for mean in ((0, 0), vector))
        return np.logaddexp(math.log(1 - rate) + without, math.log(rate) + within)

    return np.exp(order * log_density(first) + (1 - order) * log_density(second)).sum() * (axis[1] - axis[0]) ** 2


@pytest.mark.parametrize(("sigma", "rate", "order"), [(1.0, 0.05, 2), (0.7, 0.01, 2), (2.0, 0.3, 5)])
def test_a_moved_vector_can_tell_more_than_an_added_one_and_is_bounded(sigma, rate, order):
    added, moved = (limits._divergences(sigma, rate, kind)[ORDERS.index(order)] for kind in (False, True))
    pairs = [((1, 0), (0.5, 0.75**0.5)), ((0.5, 0), (-0.5, 0)), ((1, 0), (0, 0)), ((0, 0), (1, 0))]
    true = [math.log(moments(*pair, sigma, rate, order)) / (order - 1) for pair in pairs]
    assert true[2] == pytest.approx(added, rel=1e-5)
    assert max(true) <= moved < 2 * added
    assert (true[0] > added) == (rate < 0.1)


@pytest.mark.parametrize(("sigma", "rate", "order"), [(0.2, 0.01, 2), (1.0, 0.1, 6), (30.0, 0.5, 64), (500.0, 0.9, 8)])
def test_the_bound_for_a_moved_vector_is_the_integral_of_its_curve(sigma, rate, order):
    def weighted(epsilon):
        delta = rate * gaussian_delta(math.log1p(math.expm1(epsilon) / rate), 1 / sigma)
        return order * (order - 1) * (math.exp((order - 1) * epsilon) + math.exp(-order * epsilon)) * delta

    excess = integrate.quad(weighted, 0, order / sigma**2 + 12 / sigma, epsabs=0, epsrel=1e-10, limit=200)[0]
    found = limits._divergences(sigma, rate, True)[ORDERS.index(order)]
    assert 1 <= found / (math.log1p(excess) / (order - 1)) < 1 + 1e-5
