import numpy as np
import pytest
from helpers import digit_owners
from hypothesis import given
from hypothesis import strategies as st

from fedpact.contract import OwnerContract, Quota
from fedpact.federation.allowance import Allowance
from fedpact.privacy import Noise, gaussian_epsilon

QUOTAS = (
    Quota(statistic="small", count=2, share=0.25),
    Quota(statistic="large", share=3, when="once"),
    Quota(statistic="last", when="at the end"),
)
SETTINGS = digit_owners().training_settings().model_copy(update={"statistics": QUOTAS})
NOISE = Noise("record", 5, 1, 1, 1e-5, 1, 1)
WHOLE = 6 * 2 * 0.25 + 3 + 1 + 3 * 3  # with three spare attempts, each at the largest share


def test_shares_add_up_as_gaussian_noise_does():
    assert NOISE.epsilon(SETTINGS.planned_releases) == pytest.approx(gaussian_epsilon(5 / WHOLE**0.5, 1e-5))
    calibrated = NOISE.calibrated(1, SETTINGS.planned_releases)
    assert gaussian_epsilon(calibrated.sigma / WHOLE**0.5, 1e-5) == pytest.approx(1, rel=1e-4)


@given(st.lists(st.sampled_from(QUOTAS[:2]), max_size=40), st.sampled_from([None, 2.0]))
def test_no_order_of_requests_passes_the_tier_or_an_owners_limit_or_takes_what_is_kept_for_the_end(asked, limit):
    allowance, spent = Allowance(SETTINGS, [OwnerContract(name="A", samples=9, noise=NOISE, max_epsilon=limit)]), 0
    for quota in [*asked, QUOTAS[2]]:
        if granted := allowance.able(quota)[0]:
            allowance.spend(quota.statistic, [0])
            spent += quota.share
    assert granted
    assert spent <= WHOLE
    assert gaussian_epsilon(5 / spent**0.5, 1e-5) <= (limit or np.inf)
