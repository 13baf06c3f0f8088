"""The grid and the limits of exact sums, and the scenarios that may have them."""

from collections import Counter
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fedpact
from fedpact.contract import ExactLimits, Quota
from fedpact.errors import InputError
from fedpact.federation.masks import exact_grid, from_words, to_words
from fedpact.home import Home
from fedpact.owner.account import Account, LimitError, Use
from fedpact.owner.budget import describe
from fedpact.scenario.tiers import resolve_tiers

EXACT = {"name": "exact", "sigma": 0}
OWNERS = [{"name": name, "agreed_samples": 50, "agreed_pay": 10} for name in "ABC"]
STUDY = {
    "market": {"solver": "agreed", "owners": OWNERS},
    "privacy": {"tiers": [EXACT]},
    "training": {"columns": {"x": [0, 1], "y": [0, 1]}},
    "study": {"formula": "y ~ x", "family": "gaussian"},
}
FOR_SALE = {"solver": "auction", "owners": [{"name": name, "unit_cost": 1, "capacity": 50} for name in "ABC"]}


@given(st.lists(st.tuples(st.integers(1, 10**9), st.floats(-1, 1) | st.sampled_from([-1, 1])), min_size=1, max_size=9))
def test_the_longest_sums_fit_the_grid_and_lose_only_its_steps(owners):
    samples, sums = sum(count for count, _ in owners), [count * mean for count, mean in owners]
    scale = 2.0 ** exact_grid(samples)
    words = np.sum([to_words(np.array([value]), scale, 64) for value in sums], axis=0, dtype=np.uint64)
    truth = float(sum(map(Fraction, sums)))
    assert from_words(words, scale)[0] == pytest.approx(truth, rel=2**-52, abs=len(owners) * samples * 2.0**-62)


def test_an_account_holds_each_statistic_to_its_own_rounds_and_all_to_the_retries(tmp_path):
    account = Account(Home(tmp_path / "home"))
    use = Use("study", "training as A", None, exact=ExactLimits({"table": 1, "fit": 3}, 1))
    given_ = Counter()
    for place, name in enumerate(["table"] * 4 + ["fit"] * 4):
        try:
            account.release(use.for_quota(Quota(statistic=name)), str(place), lambda: b"sum")
        except LimitError:
            continue
        given_[name] += 1
    assert given_ == {"table": 2, "fit": 3}
    (spent,) = describe(account).spending
    assert (spent.purpose, spent.releases, spent.epsilon) == ("exact sums: training as A", 5, None)


def test_no_noise_implies_masks_and_confirmed_peers():
    scenario = fedpact.Scenario(**STUDY)
    secure = scenario.training_settings().secure
    assert (secure.exact_tier, secure.confirmed_peers, secure.open_rounds) == ("exact", True, ())
    assert [(tier.sigma, tier.epsilon, tier.cost) for tier in resolve_tiers(scenario)] == [(0, None, 0)]


def test_the_default_retries_cover_three_whole_rounds():
    settings = fedpact.Scenario(**STUDY | {"study": STUDY["study"] | {"describe": ["x"]}}).training_settings()
    made = {quota.statistic: quota.count * (settings.rounds + 3) for quota in settings.statistics}
    assert len(made) == 2
    assert settings.exact_limits.allow(made)
    assert not settings.exact_limits.allow(made | {"regression": made["regression"] + 1})


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"privacy": {"tiers": [EXACT, {"name": "usual", "epsilon": 3}]}}, "beside others"),
        ({"privacy": {"tiers": [EXACT], "aggregation": "local"}}, "must be masked"),
        ({"privacy": {"tiers": [EXACT], "confirmed_peers": False}}, "confirmed_peers"),
        ({"privacy": {"tiers": [EXACT], "open_rounds": 0.1}}, "open_rounds"),
        ({"privacy": {"tiers": [EXACT], "colluders": 2}}, "needs 4 owners"),
        ({"privacy": {"tiers": [EXACT], "clients": 3}, "market": None}, "market"),
        ({"training": STUDY["training"] | {"participation": 0.5}}, "participation"),
        ({"study": STUDY["study"] | {"site_term": True}}, "site_term"),
        ({"study": None, "training": {"model": "trees"}}, "a model to train"),
        ({"study": None, "training": {"dataset": "digits"}}, "a model to train"),
        ({"market": FOR_SALE, "publisher": {"value": 100}}, "Give its cost"),
    ],
)
def test_a_scenario_that_bends_the_terms_is_refused(changes, words):
    keys = {key: section for key, section in (STUDY | changes).items() if section}
    with pytest.raises(InputError, match=words):
        resolve_tiers(fedpact.Scenario(**keys))
