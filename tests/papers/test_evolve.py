import games
import numpy as np
import pytest
from games import full_system, random_game, three_tiers
from helpers import EXAMPLES, cli, cli_json, small
from hypothesis import given, settings
from hypothesis import strategies as st

import fedpact
from fedpact.evolution import course, end_state, imitate, steering, thresholds

PRIVACY = EXAMPLES / "privacy.toml"


@pytest.mark.slow
@pytest.mark.parametrize("path", [PRIVACY, *sorted(EXAMPLES.glob("p1-*.toml"))], ids=lambda path: path.stem)
def test_both_commands_answer(path, tmp_path):
    result = cli_json("evolve", path, "--draws", 200, "--report", tmp_path / "evolve.html")
    assert result["outcome"] == pytest.approx(fedpact.plan(path).privacy.outcome)
    assert sum(basin["chance"] for basin in result["basins"]) == pytest.approx(1)
    assert bool(result["transients"]) == (path.stem == "p1-fig7")
    output = cli("design", path, "--tier", result["tiers"][0]["name"], "--report", tmp_path / "design.html")
    assert output.stdout.startswith("To end with every owner")
    assert all("<img" in page.read_text(encoding="utf-8") for page in tmp_path.iterdir())


def test_two_tier_basins_and_tipping_follow_from_the_unstable_mix():
    result = fedpact.evolve(EXAMPLES / "p1-fig6.toml")
    assert result.basins[0].low < 0.782032 < result.basins[0].high < result.basins[0].low + 0.04
    assert result.tipping.distance == pytest.approx(0.782032 - 0.4, abs=1e-4)
    before, after = full_system(games.FIG6, result.start, result.settling_time * np.array([0.999, 1.001]))
    assert before[0] > 0.01 > after[0]


def test_a_growing_population_approaches_the_replicator():
    start, errors = np.ones(3) / 3, []
    for clients in (30, 3000, 300_000):
        game = games.Game.large_population([0.2, 0.5, 1], [0.5, 0.08, 0.02], 0.12, clients)
        shares = imitate(game, start, 10, np.random.default_rng(0), runs=100) / clients
        errors.append(np.abs(shares - course(game, start, [10])[0]).mean())
    assert errors[0] > 6 * errors[1] > 36 * errors[2]


@pytest.mark.slow
def test_few_owners_can_end_elsewhere_and_exploration_revives_a_tier():
    near_tipping = fedpact.load(EXAMPLES / "p1-fig7.toml", {"privacy.clients": 200})
    assert len(fedpact.evolve(near_tipping, draws=400).population.outcomes) > 1
    game, rng = three_tiers(3000), np.random.default_rng(0)
    assert not imitate(game, [0, 1, 1], 100, rng, runs=20)[:, 0].any()
    assert (imitate(game, [0, 1, 1], 100, rng, runs=20, exploration=0.005)[:, 0] > 50).all()


def test_known_thresholds():
    found = thresholds(three_tiers(1))
    assert [t.pool_scale for t in found] == pytest.approx([660, 780, 840.5, 1540, 2380, 2380.5])
    assert [t.change == "fold" for t in found] == [False, False, True, False, False, True]


@pytest.mark.slow
def test_design_with_hysteresis():
    start = [0.01, 0.04, 0.95]
    result = fedpact.design(PRIVACY, tier="guarded", start=start)
    assert result.from_every_start.pool_scale == pytest.approx(840.5, abs=0.02)
    assert result.from_start.base_reward == 0
    steps = result.schedule
    assert 660 < steps.hold_pool_scale < 680
    pushed = full_system(three_tiers(steps.push_pool_scale), start, [steps.push_time])[-1]
    assert full_system(three_tiers(steps.hold_pool_scale), pushed, [3e4])[-1] == pytest.approx([0, 1, 0], abs=1e-6)


@pytest.mark.slow
def test_design_for_a_mix_inverts_the_known_equilibrium():
    for target in ({"tier": "open", "share": 0.319376}, {"max_noise": 0.404187}, {"max_loss": 48.2931}):
        assert fedpact.design(PRIVACY, **target).from_start.pool_scale == pytest.approx(2000, abs=0.2)


@pytest.mark.slow
@settings(max_examples=8)
@given(st.integers(0, 10**6))
def test_the_offer_reaches_the_target_and_less_does_not(seed):
    game = random_game(seed, 4)
    start, target = game.shares(), steering.ShareBound(game.sigma, float(np.sort(game.sigma)[:2].mean()), at_most=True)
    scale = steering.least_from(game, start, target)
    assert target.met(end_state(game.with_pool_scale(scale), start)[0])
    for less in scale * np.array([0.999, 0.7, 0.2]) if scale else []:
        assert not target.met(end_state(game.with_pool_scale(less), start)[0])
    safe = game.with_pool_scale(steering.least_from_anywhere(game, target))
    assert all(target.met(end_state(safe, x)[0]) for x in np.random.default_rng(seed).dirichlet([0.3] * 4, 5))


@pytest.mark.parametrize(
    ("path", "target", "reason", "nearest"),
    [
        (PRIVACY, {"max_noise": 0.1}, "quietest", 0.2),
        (PRIVACY, {"tier": "open", "start": [0, 1, 1]}, "starts empty", 0),
        (EXAMPLES / "p1-fig7.toml", {"tier": "S2"}, "another tier pays better", 0),
    ],
)
def test_unreachable_targets(path, target, reason, nearest):
    result = fedpact.design(path, **target)
    assert result.from_start is None
    assert reason in result.unreachable
    assert result.nearest.value == pytest.approx(nearest)


@pytest.mark.parametrize(
    "arguments",
    [["design"], ["design", "--tier", "opn"], ["design", "--share", 2, "--tier", "open"], ["evolve", "--start", "1,2"]],
)
def test_bad_targets_exit_2(arguments):
    assert cli(*arguments, PRIVACY).exit_code == 2


def test_design_gives_a_pool_at_which_the_plans_few_owners_follow():
    scenario = small({"privacy.pool_scale": 100})
    found = fedpact.design(scenario, tier="open")
    assert found.for_whole_owners > found.from_start.pool_scale
    for scale, everyone in ((found.for_whole_owners, True), (found.for_whole_owners / 1.03, False)):
        tiers = fedpact.plan(fedpact.load(scenario, {"privacy.pool_scale": scale})).privacy.tiers
        assert (tiers[0].owners == 4) == everyone
