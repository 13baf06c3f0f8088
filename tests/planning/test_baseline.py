"""Plans and runs beside going alone."""

import re

import numpy as np
import pytest
from helpers import DIGITS, cli, own_digits, payouts, shuffle, small
from sklearn.linear_model import LogisticRegressionCV

import fedpact
from fedpact.data.named import load_named, with_publisher_rows
from fedpact.mechanisms.price_lists import _kept
from fedpact.mechanisms.registry import MECHANISMS

pytestmark = pytest.mark.slow


@pytest.mark.filterwarnings("ignore")
def test_the_demo_beats_a_fair_model_trained_alone(tmp_path):
    run = fedpact.run(DIGITS, tmp_path)
    data = with_publisher_rows(load_named("digits"), 40)
    own, test = (data.encoder.inputs(part.features).reshape(-1, 64) for part in (data.publisher, data.test))
    rival = LogisticRegressionCV(cv=2, max_iter=300).fit(own, data.publisher.labels).score(test, data.test.labels)
    assert run.alone >= rival - 0.01
    assert (run.plan.verdict, run.saved) == ("federate", "federated")
    assert run.lead.accuracy == pytest.approx(run.accuracy - run.alone)
    assert run.lead.low > 0.02
    assert run.plan.lift.low < run.lead.accuracy < run.plan.lift.high
    wald = 1.645 * np.sqrt(run.accuracy * (1 - run.accuracy) / len(data.test))
    assert run.interval.high - run.accuracy == pytest.approx(wald, rel=0.35)
    assert (fedpact.load_model(tmp_path).predict(data.test.features) == data.test.labels).mean() == run.accuracy


@pytest.mark.parametrize("solver", [name for name in MECHANISMS if name not in ("agreed", "asosa-printed")])
def test_no_mechanism_buys_at_a_loss_against_the_baseline(solver):
    plain = fedpact.plan(small({"market.solver": solver}, privacy=False))
    for baseline in (0.1, 0.95):
        deal = plain.total_pay > 0 and plain.publisher_net > 9000 * baseline
        plan = fedpact.plan(small({"market.solver": solver, "publisher.baseline": baseline}, privacy=False))
        assert (plan.market.no_deal is None, plan.verdict) == (deal, "federate" if deal else "go-alone")
        assert plan.total_pay > 0 if deal else plan.total_pay == 0


def test_a_stated_score_is_taken_off_the_gain_and_moves_nothing_else():
    plain, beside = (fedpact.plan(small({"publisher.baseline": baseline})) for baseline in ("none", 0.5))
    assert (plain.alone, plain.lift, plain.verdict) == (None, None, None)
    assert beside.total_pay == pytest.approx(plain.total_pay, abs=0.02)
    assert beside.publisher_net == pytest.approx(plain.publisher_net - 9000 * 0.5, abs=0.02)
    assert beside.gain.amount == pytest.approx(beside.publisher_net, abs=0.05)
    assert beside.lift.accuracy == pytest.approx(beside.forecast.accuracy - 0.5)


def test_a_go_alone_names_the_value_that_changes_it(tmp_path):
    plan = fedpact.plan(fedpact.load(DIGITS, {"publisher.value": 300}))
    assert (plan.verdict, plan.total_pay, plan.lift.accuracy) == ("go-alone", 0, 0)
    value = float(re.search(r"value of about ([\d,]+)", plan.advice[0])[1].replace(",", ""))
    assert fedpact.plan(fedpact.load(DIGITS, {"publisher.value": value})).verdict == "unclear"
    assert fedpact.plan(fedpact.load(DIGITS, {"publisher.value": value / 2})).verdict == "go-alone"
    refused = cli("run", DIGITS, "--set", "publisher.value=300", "--out", tmp_path)
    assert (refused.exit_code, "begin to pay" in " ".join(refused.stderr.split())) == (1, True)


def test_an_unclear_verdict_names_the_value_that_settles_it():
    plan = fedpact.plan(fedpact.load(DIGITS, {"publisher.value": 30_000}))
    assert (plan.verdict, plan.gain.low < 0 < plan.gain.amount) == ("unclear", True)
    value = float(re.search(r"value of ([\d,]+)", plan.advice[0])[1].replace(",", ""))
    assert fedpact.plan(fedpact.load(DIGITS, {"publisher.value": value})).verdict == "federate"


def test_goals_are_not_bought_at_a_loss():
    for goal in ({"publisher.max_spend": 500}, {"publisher.target_accuracy": 0.85}):
        assert fedpact.plan(fedpact.load(DIGITS, goal)).total_pay > 0
        assert fedpact.plan(fedpact.load(DIGITS, goal | {"publisher.value": 300})).verdict == "go-alone"
    assert "without buying" in fedpact.plan(fedpact.load(DIGITS, {"publisher.target_accuracy": 0.5})).market.no_deal


def test_shuffled_labels_are_not_worth_buying():
    plan = fedpact.plan(own_digits(shuffle, shuffle))
    assert (plan.verdict, plan.total_pay) == ("go-alone", 0)
    assert "nothing that can be learned" in plan.advice[0]


def test_without_a_baseline_the_verdict_is_advice(tmp_path):
    scenario = own_digits(
        lambda labels, _: (labels + 1) % 10,
        **{"publisher.baseline": "none", "publisher.value": 500, "publisher.max_spend": 300},
    )
    run = fedpact.run(scenario, tmp_path)
    assert (run.plan.verdict, run.saved) == ("go-alone", "federated")
    assert run.paid > 0
    assert run.accuracy < run.alone - 0.1


def test_a_worse_model_is_not_handed_over_and_owners_are_paid(tmp_path):
    scenario = own_digits(lambda labels, _: (labels + 1) % 10, **{"payments.audit": "off"})
    run = fedpact.run(scenario, tmp_path)
    features, labels = scenario.training.dataset["test"]
    assert (run.saved, run.accuracy) == ("alone", run.alone)
    assert run.lead.high < 0
    assert (fedpact.load_model(tmp_path).predict(features) == labels).mean() == run.alone
    assert sum(float(row["amount"]) for row in payouts(tmp_path)) == pytest.approx(run.plan.total_pay)
    assert "the owners' rows differ" in run.notes[0]
    (tmp_path / "model.safetensors").unlink()
    assert fedpact.run(scenario, tmp_path) == run
    assert fedpact.verify(tmp_path).ok


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"privacy.tiers.open.epsilon": 0.01}, "noise drowned"),
        ({"training.learning_rate": 1e-7}, "settings fail"),
        ({"ours": shuffle, "relabel": shuffle}, "alone is no better than guessing"),
    ],
)
def test_a_model_that_has_not_learned_gets_its_true_cause(tmp_path, changes, cause):
    agreed = {"market.solver": "agreed", **{f"market.owners.{name}.agreed_samples": 300 for name in "ABC"}}
    settings = {
        "publisher.baseline": "none",
        "training.tune": False,
        "training.warm_start": False,
        "training.rounds": 5,
    }
    curve = {"accuracy": {"curve": "log", "alpha": 0.1, "beta": 1}}
    assert cause in fedpact.run(own_digits(**agreed | settings | curve | changes), tmp_path).notes[0]


def test_a_stated_step_that_does_harm_is_forecast_to(tmp_path):
    tuned = fedpact.plan(own_digits())
    step = 100 * tuned.tuned["training.server_learning_rate"]
    scenario = own_digits(**{"training.server_learning_rate": step, "publisher.baseline": "none"})
    run = fedpact.run(scenario, tmp_path)
    assert run.lead.high < 0 < tuned.lift.accuracy
    assert run.plan.verdict == "go-alone"


def test_a_baseline_is_checked():
    for changes, words in (
        ({"publisher.baseline": 85}, "fraction such as 0.85"),
        ({"publisher.baseline": "own-rows", "training.dataset": None}, "no training.dataset"),
        ({"training.publisher_rows": 5000}, "Give 10 to 1,439"),
    ):
        with pytest.raises(fedpact.InputError, match=words):
            fedpact.plan(fedpact.load(DIGITS, changes))
    with pytest.raises(fedpact.InputError, match="needs 10 to train alone"):
        fedpact.plan(own_digits(rows=6, **{"training.classes": list("0123456789")}))


@pytest.mark.parametrize("metric", ["auc", "balanced_accuracy"])
@pytest.mark.parametrize("rare_rows", [0, 2])
def test_a_class_that_the_publisher_hardly_has_leaves_the_verdict_open(metric, rare_rows):
    def is_three(labels, _):
        return (labels == 3).astype(int)

    def few_threes(labels, rng):
        return is_three(labels, rng) * (np.cumsum(labels == 3) <= rare_rows)

    changes = {"training.metric": metric, "training.classes": ["0", "1"]}
    scenario = own_digits(is_three, few_threes, **changes)
    features, labels = scenario.training.dataset["test"]
    plan = fedpact.plan(fedpact.load(scenario, {"training.dataset.test": (features, is_three(labels, None))}))
    assert plan.verdict == "unclear"
    assert plan.alone.high - plan.alone.low > 0.3
    assert f"has {rare_rows} rows of the class '1'" in " ".join(plan.notes)


@pytest.mark.slow
@pytest.mark.parametrize(("solver", "value"), [("auction", 50_000), ("exact", 60_000)])
def test_a_deal_that_is_about_as_likely_to_lose_as_to_gain_is_not_made(solver, value, monkeypatch):
    costs = [(0.30, 20, 380), (0.32, 20, 320), (0.35, 15, 280), (0.38, 10, 220), (1.50, 20, 300)]
    owners = [
        {"name": name, "unit_cost": unit, "fixed_cost": fixed, "capacity": capacity}
        for name, (unit, fixed, capacity) in zip("ABCDE", costs, strict=True)
    ]
    tiers = [{"name": f"ε {epsilon}", "epsilon": epsilon} for epsilon in (8, 5, 2)]
    settings = {"model": "linear", "weighting": "size", "rounds": 20, "local_steps": 5, "learning_rate": 1.0}
    scenario = fedpact.Scenario(
        publisher={"value": value},
        market={"solver": solver, "owners": owners},
        privacy={"sample_rate": 0.25, "leak_price": 10, "pool_scale": 18, "tiers": tiers},
        training={"dataset": "digits", **settings},
        payments={"valuation": "shapley"},
    )
    plan = fedpact.plan(scenario)
    assert plan.verdict == "go-alone" and "as likely to lose" in plan.market.no_deal and plan.advice

    monkeypatch.setattr("fedpact.mechanisms.tender._MOST_RISK", 1.0)
    _kept.cache_clear()
    risky = fedpact.plan(scenario)
    _kept.cache_clear()
    assert 0 < risky.gain.amount < (risky.gain.amount - risky.gain.low) / 4
