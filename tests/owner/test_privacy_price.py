"""The price of ε as an account fills."""

import numpy as np
import pytest

from fedpact.owner.privacy_price import privacy_cost
from fedpact.privacy.accounting import Releases, gaussian_sigma
from fedpact.privacy.filter import filter_epsilon

DELTA, LIMIT = 1e-5, 8


def spent(*epsilons):
    return filter_epsilon([Releases(gaussian_sigma(epsilon, DELTA), 1.0, 1) for epsilon in epsilons], DELTA)


def cost(epsilon, earlier, **options):
    return privacy_cost(10, epsilon, spent(*earlier), spent(*earlier, epsilon), LIMIT, **options)


def test_with_no_limit_or_no_later_job_the_price_is_flat():
    assert privacy_cost(10, 2, 3, 3.7, None) == cost(2, [3], jobs_ahead=0) == 20


def test_the_same_tier_costs_more_as_the_account_fills():
    assert spent(*[2] * 11) < LIMIT < spent(*[2] * 12)
    costs = [cost(2, [2] * count) for count in range(11)]
    assert costs[0] > 20
    assert (np.diff(costs) > 0).all()


def test_the_whole_limit_costs_the_jobs_that_would_have_fitted_in_it():
    each = np.argmax([spent(*[epsilon] * 5) > LIMIT for epsilon in np.arange(3, 3.3, 0.01)]) - 0.5
    assert cost(LIMIT, []) == pytest.approx(10 * LIMIT + 5 * 5 * (3 + 0.01 * each), abs=0.15)
    assert privacy_cost(10, LIMIT, 0, float("inf"), LIMIT) == pytest.approx(cost(LIMIT, []), rel=1e-4)


def test_two_jobs_give_up_as_much_in_either_order():
    assert cost(1, []) + cost(4, [1]) == pytest.approx(cost(4, []) + cost(1, [4]))
