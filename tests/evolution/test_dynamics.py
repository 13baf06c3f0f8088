import itertools

import games
import numpy as np
import pytest
from games import full_system, payoffs, random_game, three_tiers
from hypothesis import given, settings
from hypothesis import strategies as st

from fedpact.evolution import Game, assign, course, end_state, equilibria
from fedpact.evolution.dynamics import end_shares

seeds = st.integers(0, 10**6)


def test_known_courses():
    assert course(three_tiers(2000), [1, 1, 1], [10])[0] == pytest.approx([0.204929, 0.495912, 0.29916], abs=1e-6)
    transient = course(games.FIG7, games.FIG7_START, [335])[0]
    assert transient == pytest.approx([0.603181, 0.152295, 0.242536, 0.001988], abs=1e-6)


@pytest.mark.parametrize(
    ("game", "start", "end"),
    [
        (games.FIG5_CORRECTED, [0.4, 0.6], [0.281843, 0.718157]),
        (games.FIG6, [0.4, 0.6], [0, 1]),
        (games.FIG7, games.FIG7_START, [0, 0, 1, 0]),
        (games.FIG8, games.FIG8_START, [1, 0, 0, 0, 0, 0, 0, 0]),
        (three_tiers(2000), None, [0.319376, 0.680624, 0]),
        (three_tiers(2000), [0, 1, 1], [0, 1, 0]),
        (three_tiers(1540), None, [0, 1, 0]),
    ],
)
def test_known_ends(game, start, end):
    assert end_state(game, start)[0] == pytest.approx(end, abs=1e-6)
    assert end_shares(game, start) == pytest.approx(end, abs=1e-6)


def test_a_start_on_a_tipping_point_stays_there():
    tipping = equilibria(games.FIG6)[1].shares
    assert end_state(games.FIG6, tipping)[0] == pytest.approx(tipping)


@pytest.mark.slow
@given(seeds, st.integers(2, 8))
def test_course_and_end_match_scipy_on_the_full_system(seed, tiers):
    game = random_game(seed, tiers)
    start = np.random.default_rng(seed).dirichlet(np.ones(tiers))
    end, time = end_state(game, start)
    times = np.array([0, 1, 10, 100, max(min(time, 1e4), 200)])
    expected = full_system(game, start, times)
    np.testing.assert_allclose(course(game, start, times), expected, atol=1e-6)
    assert any(e.stable and np.allclose(e.shares, end) for e in equilibria(game))
    if len(equilibria(game)) == 1:
        assert (end_shares(game, start) == end).all()
    if time <= 1e4:
        np.testing.assert_allclose(end, expected[-1], atol=1e-6)


@pytest.mark.slow
@settings(max_examples=120)
@given(seeds, st.integers(2, 5), st.sampled_from([2, 100, 10**5, 10**9]))
def test_extreme_scales_stay_on_the_simplex(seed, tiers, clients):
    rng = np.random.default_rng(seed)
    sigma = 10 ** rng.uniform(-4, 3, tiers)
    sigma[:2] = (1e-4, 1e3) if seed % 3 == 0 else sigma[:2]
    cost = 0.01 / sigma**2 if seed % 2 else rng.random(tiers)
    game = Game(sigma, cost, clients, 10 ** rng.uniform(-2, 14), rng.choice([0, 30]), 1)
    end, time = end_state(game)
    for shares in [
        end,
        *course(game, game.shares(), np.linspace(0, time, 5)),
        *(e.shares for e in equilibria(game)),
    ]:
        assert shares.min() >= 0
        assert shares.sum() == pytest.approx(1)
    assert all(np.isfinite(e.eigenvalues).all() for e in equilibria(game))
    assert assign(game, end).counts.sum() == clients


def owner_regrets(game, tiers):
    def utility(choice, owner):
        return payoffs(game, np.bincount(choice, minlength=game.tiers) / len(choice))[choice[owner]]

    return [
        max(utility([*tiers[:i], other, *tiers[i + 1 :]], i) for other in range(game.tiers)) - utility(tiers, i)
        for i in range(len(tiers))
    ]


@settings(max_examples=100)
@given(seeds, st.integers(2, 5))
def test_finite_game_matches_brute_force(seed, clients):
    rng = np.random.default_rng(seed)
    sigma = rng.uniform(0.2, 2, 3)
    game = Game(sigma, rng.uniform(0.3, 1.5, 3) / sigma, clients, rng.uniform(1, 40), rng.uniform(0, 3), 1)
    found = assign(game, game.shares())
    tiers = np.repeat(range(3), found.counts).tolist()
    assert found.regrets[tiers] == pytest.approx(owner_regrets(game, tiers), abs=1e-9)
    profiles = itertools.combinations_with_replacement(range(3), clients)
    assert found.exists == any(max(owner_regrets(game, list(p))) < 1e-12 for p in profiles)
