import itertools
from dataclasses import replace

import games
import numpy as np
import pytest
from games import field, payoffs, random_game, three_tiers
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.spatial import ConvexHull

from fedpact.evolution import Game, convergence_bound, end_state, equilibria
from fedpact.evolution.hull import lower_hull

seeds = st.integers(0, 10**6)


def listed(game):
    return [(tuple(e.shares.round(6)), e.stability) for e in equilibria(game)]


@pytest.mark.parametrize(
    ("game", "expected"),
    [
        (games.FIG5_PRINTED, [((1, 0), "stable")]),
        (
            games.FIG5_CORRECTED,
            [((0.281843, 0.718157), "stable"), ((0.62649, 0.37351), "unstable"), ((1, 0), "stable")],
        ),
        (games.FIG6, [((0, 1), "stable"), ((0.782032, 0.217968), "unstable"), ((1, 0), "stable")]),
        (
            games.FIG7,
            [((0, 0, 1, 0), "stable"), ((0.703891, 0, 0.296109, 0), "unstable"), ((1, 0, 0, 0), "stable")],
        ),
        (games.FIG8, [((1, 0, 0, 0, 0, 0, 0, 0), "stable")]),
        (
            three_tiers(700),
            [((0, 0, 1), "stable"), ((0, 0.925435, 0.074565), "unstable"), ((0, 1, 0), "stable")],
        ),
        (three_tiers(2000), [((0.319376, 0.680624, 0), "stable")]),
    ],
)
def test_known_equilibria(game, expected):
    assert listed(game) == expected


@pytest.mark.parametrize(("tier", "low", "high"), [(2, 0, 780), (1, 660, 1540), (0, 2380, np.inf)])
def test_where_each_pure_state_is_stable(tier, low, high):
    for pool_scale in [1, *(edge + step for edge in (660, 780, 1540, 2380) for step in (-0.01, 0, 0.01))]:
        stable = any(e.stable and e.shares[tier] == 1 for e in equilibria(three_tiers(pool_scale)))
        assert stable == (low < pool_scale < high)


@pytest.mark.parametrize("fold", [840.5, 2380.5])
def test_two_mixes_meet_at_a_fold(fold):
    def mixes(pool_scale):
        return sorted(e.stability for e in equilibria(three_tiers(pool_scale)) if len(e.support) == 2)

    assert (mixes(fold - 0.01), mixes(fold), mixes(fold + 0.01)) == (["stable", "unstable"], ["neutral"], [])


@pytest.mark.parametrize("game", [games.FIG5_CORRECTED, games.FIG6])
def test_equation_18_gives_the_second_tiers_share(game):
    (s1, s2), (b1, b2), a = game.sigma, game.cost, game.pool_scale / game.clients**2
    beta = np.sqrt(4 * a * (s1**2 - s2**2) / (b1 - b2) + (s1**2 + s1 * s2 + s2**2) ** 2)
    roots = [(s1**2 - s2**2 - s1 * s2 + sign * beta) / (2 * (s1**2 - s2**2)) for sign in (1, -1)]
    found = [e.shares[1] for e in equilibria(game) if len(e.support) == 2]
    assert sorted(found) == pytest.approx(sorted(root for root in roots if 0 < root < 1))


def search_supports(game):
    """Without ties, three tiers never earn the same, so supports of one and two tiers are all."""
    eye = np.eye(game.tiers)
    rests = list(eye)
    for i, j in itertools.combinations(range(game.tiers), 2):

        def gap(x, i=i, j=j):
            return payoffs(game, x * eye[i] + (1 - x) * eye[j]) @ (eye[i] - eye[j])

        for low, high in itertools.pairwise(np.linspace(0, 1, 201)):
            if gap(low) * gap(high) < 0:
                x = brentq(gap, low, high, xtol=1e-14)
                rests.append(x * eye[i] + (1 - x) * eye[j])
    return sorted((x for x in rests if payoffs(game, x).max() < x @ payoffs(game, x) + 1e-11), key=tuple)


@given(seeds, st.integers(1, 5))
@pytest.mark.slow
def test_equilibria_match_a_search_of_supports_and_a_numerical_jacobian(seed, tiers):
    game = random_game(seed, tiers)
    found = sorted(equilibria(game), key=lambda e: tuple(e.shares))
    np.testing.assert_allclose([e.shares for e in found], search_supports(game), atol=1e-9)
    for e in found if tiers > 1 else []:
        steps = (np.eye(tiers)[:-1] - np.eye(tiers)[-1]) * 1e-6
        jacobian = np.array([field(game, e.shares + h) - field(game, e.shares - h) for h in steps])[:, :-1] / 2e-6
        expected = np.sort(np.linalg.eigvals(jacobian).real)[::-1]
        np.testing.assert_allclose(e.eigenvalues, expected, atol=1e-6)
        assert e.stable == (expected[0] < 0)


@pytest.mark.slow
@given(seeds, st.integers(2, 7), st.sampled_from([-3.0, 0.1, 1000.0]))
def test_order_of_tiers_and_a_constant_in_utilities_change_nothing(seed, tiers, constant):
    game = random_game(seed, tiers)
    order = np.random.default_rng(seed).permutation(tiers)
    other = replace(game, sigma=game.sigma[order], cost=game.cost[order] + constant, base_reward=constant)
    for one, two in zip(equilibria(game), equilibria(other), strict=True):
        np.testing.assert_allclose(one.shares[order], two.shares, atol=1e-7)
        assert one.stability == two.stability
    np.testing.assert_allclose(end_state(game)[0][order], end_state(other)[0], atol=1e-7)


def test_twin_tiers_are_a_set():
    game = Game([0.5, 0.5, 0.5, 1], [0.08, 0.08, 0.09, 0.02], 100, 1000, 30, 1)
    (found,) = equilibria(game)
    assert (found.stability, found.stable) == ("neutral", False)
    assert sorted(found.corners.tolist()) == [[0, 1, 0, 0], [1, 0, 0, 0]]
    assert end_state(game, [0.1, 0.3, 0.3, 0.3])[0] == pytest.approx([0.25, 0.75, 0, 0])


def test_collinear_tiers_are_a_set_whose_members_all_pay_the_same():
    game = Game([1, 0.5, 0.25], [0.1, 0.2, 0.4], 100, 1400, 30, 1)
    sets = [e for e in equilibria(game) if e.is_set]
    assert sets
    assert not any(e.stable for e in sets)
    for corner in np.concatenate([e.corners for e in sets]):
        assert np.ptp(payoffs(game, corner)) < 1e-12


def test_with_equal_costs_the_quietest_wins_unless_there_is_no_pool():
    game = Game([0.2, 0.5, 1], [0.1] * 3, 100, 50, 30, 1)
    assert listed(game) == [((1, 0, 0), "stable")]
    (everything,) = equilibria(game.with_pool_scale(0))
    assert (everything.stability, len(everything.corners)) == ("neutral", 3)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.lists(
        st.tuples(st.sampled_from([0.2, 0.25, 0.5, 1]), st.sampled_from([0, 0.1, 0.2, 0.4, 0.5])),
        min_size=1,
        max_size=5,
    ),
    st.sampled_from([0, 500, 1000, 1100, 1300, 1400, 1450, 1500, 1700, 2000, 2600, 3000]),
)
def test_round_numbers_give_true_equilibria_and_end_on_one(tiers, pool_scale):
    game = Game(*zip(*tiers, strict=True), 100, pool_scale, 30, 1)
    found = equilibria(game)
    assert found
    for x in [*(e.shares for e in found), *(c for e in found for c in e.corners), end_state(game)[0]]:
        assert x.sum() == pytest.approx(1)
        assert payoffs(game, x).max() - x @ payoffs(game, x) < 1e-6
    for e in found:
        assert e.stable == bool((e.eigenvalues < -1e-9).all())


def test_equation_3():
    floor, weight = convergence_bound(
        initial_gap=2, constant=0.5, learning_rate=0.1, global_updates=10, global_iterations=4, lipschitz=3,
        local_variance=1, global_variance=0.5, dimension=20, tiers=2,
    )  # fmt: skip
    assert (floor, weight) == pytest.approx((1 + 46.8, 1250))


def test_thousands_of_tiers_have_the_hull_that_qhull_finds():
    game = random_game(0, 5000)
    hull, theirs = lower_hull(game), ConvexHull(np.column_stack([1 / game.sigma, game.cost]))
    assert set(hull.points[hull.corners]) == set(theirs.simplices[theirs.equations[:, 1] < 0].ravel())
