import pytest
from helpers import EXAMPLES, cli, cli_json, python, small

import fedpact


def test_the_market_example():
    plan = cli_json("plan", EXAMPLES / "market.toml")
    assert (plan["format"], plan["privacy"]) == (1, None)
    owners = plan["market"]["owners"]
    assert [owner["payment"] for owner in owners] == pytest.approx([50, 30, 10, 0])
    assert [owner["excluded"] is None for owner in owners] == [True, True, True, False]
    assert "Priced out" in owners[3]["excluded"]
    assert plan["forecast"] == {
        **plan["forecast"],
        "accuracy": pytest.approx(0.182322, abs=1e-6),
        "low": None,
    }


def test_the_privacy_example():
    plan = cli_json("plan", EXAMPLES / "privacy.toml")
    assert plan["privacy"]["outcome"] == pytest.approx([0.319376, 0.680624, 0], abs=1e-6)
    assert [found["stable"] for found in plan["privacy"]["equilibria"]] == [True]
    assert (plan["market"], plan["forecast"]["accuracy"], plan["privacy"]["tiers"][0]["epsilon"]) == (None,) * 3


@pytest.mark.slow
def test_the_consortium():
    plan = fedpact.plan(EXAMPLES / "consortium.toml")
    assert plan.market.budget == pytest.approx(1707.74, abs=0.005)
    assert [o.samples for o in plan.market.owners] == pytest.approx([1917.9, 1546.7, 1175.5, 989.9, 0, 0], abs=0.05)
    assert "fixed cost" in plan.market.owners[4].excluded
    assert [tier.sigma for tier in plan.privacy.tiers] == pytest.approx([0.856, 1.464, 3.397], abs=1e-3)
    assert [(o.tier, o.regret) for o in plan.privacy.owners] == [("guarded", 0)] * 4
    assert plan.privacy.pool == pytest.approx(644.76, abs=0.005)
    assert (plan.forecast.accuracy, plan.forecast.basis) == (pytest.approx(0.817, abs=5e-4), "assumed")
    assert any("ignores privacy noise" in note for note in plan.notes)


@pytest.mark.slow
def test_planning_does_not_import_pytorch():
    code = "import sys, fedpact, fedpact.cli; [fedpact.plan(f) for f in ('market.toml', 'privacy.toml')]"
    assert python(code + "; print('torch' in sys.modules)", cwd=EXAMPLES).stdout == "False\n"


@pytest.mark.parametrize(
    ("overrides", "reason"),
    [
        ({"publisher.value": 1}, "worth spending"),
        ({"market.owners": [{"name": "A", "unit_cost": 1}]}, "Fewer than two"),
        ({f"market.owners.{i}.fixed_cost": 1e6 for i in range(3)}, "fixed costs"),
        ({"publisher.max_budget": 0}, "max_budget"),
    ],
)
def test_no_deal_is_an_answer(overrides, reason, tmp_path):
    plan = fedpact.plan(small(overrides), report=tmp_path / "plan.html")
    assert reason in plan.market.no_deal
    assert (plan.total_pay, plan.forecast.accuracy, plan.privacy.outcome) == (0, None, None)
    assert all(owner.excluded for owner in plan.market.owners)


def test_no_deal_exits_0():
    result = cli("plan", EXAMPLES / "market.toml", "--set", "publisher.value=1")
    assert result.exit_code == 0
    assert result.stdout.startswith("No deal.")


def test_a_curve_above_one_gives_no_forecast():
    assert fedpact.plan(fedpact.load(EXAMPLES / "market.toml", {"accuracy.beta": 5})).forecast.accuracy is None


def test_the_default_base_reward_is_the_least_with_no_loser():
    costly = {"privacy.tiers.open.cost": 500, "privacy.tiers.strict.cost": 400}
    assert any("lose by taking part" in note for note in fedpact.plan(small(costly)).notes)
    plan = fedpact.plan(small({**costly, "privacy.base_reward": None}))
    assert 0 <= min(owner.net for owner in plan.privacy.owners) < 0.01


def test_client_tiers_get_their_cost_and_epsilon_from_stated_settings():
    tiers = [{"name": "t", "sigma": 0.1, "local_steps": 100}]
    scenario = fedpact.load(EXAMPLES / "privacy.toml", {"privacy.tiers": tiers})
    with pytest.raises(fedpact.InputError, match=r"training\.learning_rate"):
        fedpact.plan(scenario)
    (tier,) = fedpact.plan(fedpact.load(scenario, {"training": {"learning_rate": 2e-4, "rounds": 100}})).privacy.tiers
    assert (tier.cost, tier.epsilon) == pytest.approx((0.02, 9.997256))


def test_a_curve_above_one_gives_no_forecast_for_other_guesses_either():
    plan = fedpact.plan(fedpact.load(EXAMPLES / "market.toml", {"accuracy.alpha": 5}))
    assert {plan.forecast.accuracy, *(entry.accuracy for entry in plan.sensitivities)} == {None}
    assert plan.sensitivities
