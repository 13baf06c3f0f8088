"""The plan of a study, against textbook formulas and a run."""

import json
import math

import numpy as np
import pandas as pd
import pytest
from scipy.stats import norm

import fedpact
from fedpact.errors import InputError
from fedpact.planning.study_question import term_in_question
from fedpact.report.html import render
from fedpact.report.plan import plan_document

Z = norm.ppf(0.975)
EXACT = {"aggregation": "secure", "tiers": [{"name": "exact", "sigma": 0, "cost": 0}]}
NOISED = {"aggregation": "secure", "tiers": [{"name": "usual", "epsilon": 3, "cost": 10}]}
COLUMNS = {"died": [0, 1], "arm": ["a", "b"], "weight": [0, 200]}
LOGISTIC = {"formula": "died ~ arm", "family": "binomial", "guesses": {"died": 0.1, "arm": {"b": 0.3}}}


def rows(count, seed):
    rng = np.random.default_rng(seed)
    arm = rng.random(count) < 0.3
    died = rng.random(count) < np.where(arm, 0.3, 0.2)
    return pd.DataFrame({"died": died.astype(int), "arm": np.where(arm, "b", "a"), "weight": rng.normal(70, 9, count)})


def scenario_of(study, privacy=EXACT, *, own=0, buys=False, seed=0, owners="abc", **sections):
    data = {name: rows(1000, seed + place) for place, name in enumerate(owners, 1)}
    terms = {"unit_cost": 1} if buys else {"agreed_pay": 100}
    return fedpact.Scenario(
        seed=0,
        market={"solver": "auction" if buys else "agreed", "owners": [{"name": name, **terms} for name in owners]},
        privacy=privacy,
        training={"dataset": data | ({"publisher": rows(own, 0)} if own else {}), "columns": COLUMNS},
        study=study,
        **sections,
    )


def test_a_guessed_odds_ratio_has_woolfs_width_and_the_textbook_power():
    plan = fedpact.plan(scenario_of(LOGISTIC | {"effect": 1.4}))
    study = plan.study
    assert "power is below the usual 80%" in plan.advice[0]
    error = math.sqrt(sum(1 / (3000 * arm * outcome) for arm in (0.3, 0.7) for outcome in (0.1, 0.9)))
    assert (study.term, study.basis, study.alone_width, study.low) == ("arm[T.b]", "guesses", None, None)
    assert study.width == pytest.approx(2 * Z * error, rel=0.06)
    assert study.power == pytest.approx(norm.cdf(math.log(1.4) / (study.width / 2 / Z) - Z))
    assert [step.width for step in study.purchases] == [None, None, study.width]  # exact sums need three


def test_a_described_mean_and_share_have_their_textbook_widths():
    guesses = {"weight": {"mean": 70, "deviation": 9}, "arm": {"b": 0.3}}
    study = fedpact.plan(scenario_of({"describe": ["weight", "arm"], "guesses": guesses})).study
    widths = {one.term: one.width for one in study.intervals}
    assert study.term == "mean of weight"
    assert study.width == pytest.approx(2 * Z * 9 / 3000**0.5, rel=0.02)
    assert widths["share of arm[b]"] == pytest.approx(2 * Z * (0.21 / 3000) ** 0.5, rel=0.02)


def test_public_rows_give_the_width_alone_and_no_owners_row_has_a_say():
    formula = {"formula": "died ~ arm", "family": "binomial"}
    one, other = (fedpact.plan(scenario_of(formula, own=600, seed=seed)) for seed in (0, 10))
    cells = pd.crosstab(rows(600, 0).arm, rows(600, 0).died).to_numpy()
    assert one.study.alone_width == pytest.approx(2 * Z * math.sqrt((1 / cells).sum()), rel=0.02)
    assert (one.study, one.verdict, one.study.basis) == (other.study, "federate", "public rows")


def test_a_few_public_rows_with_no_event_in_one_arm_still_give_a_forecast():
    scenario = scenario_of({"formula": "died ~ arm", "family": "binomial"})
    few = rows(40, 0).assign(died=lambda table: table.died * (table.arm == "a"))
    changed = fedpact.load(scenario, {"training.dataset": scenario.training.dataset | {"publisher": few}})
    assert 0.3 < fedpact.plan(changed).study.width < 1.2


@pytest.mark.parametrize(
    ("stated", "found"),
    [
        (None, "stage[T.3]"),
        ("Stage", "stage[T.3]"),
        ("stage[T.2]", "stage[T.2]"),
        ("dose", "np.log(dose)"),
        ("bmi", "mean of bmi"),
    ],
)
def test_a_term_is_found_by_its_column(stated, found):
    widths = {"Intercept": 9, "stage[T.2]": 1, "stage[T.3]": 2, "np.log(dose)": 3, "mean of bmi": 1}
    assert term_in_question(stated, widths) == found


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"term": "arn"}, "no interval for"),
        ({"effect": 1}, "has a ratio"),
        ({"target_power": 0.8}, "no effect"),
        ({"guesses": {"died": 10}}, "Write 10% as 0.1"),
        ({"guesses": {"arm": 0.3}}, "has categories"),
        ({"guesses": {"arm": {"c": 0.3}}}, "none of a, b"),
        ({"guesses": {"age": 50}}, "does not use"),
        ({"formula": "died ~ weight", "guesses": {"weight": 300}}, "inside the column's range"),
        ({"formula": "died ~ weight", "guesses": {"weight": {"deviation": 300}}}, "give 0 to 100"),
    ],
)
def test_bad_keys_are_named(keys, words):
    with pytest.raises(InputError, match=words):
        fedpact.plan(scenario_of(LOGISTIC | keys))


def test_two_owners_make_no_deal_for_exact_sums():
    owners = [{"name": name, "agreed_samples": count} for name, count in zip("abc", (1000, 1000, 0), strict=True)]
    plan = fedpact.plan(fedpact.load(scenario_of(LOGISTIC), {"market.owners": owners}))
    assert (plan.total_pay, plan.study.width) == (0, None)
    assert "at least 3 owners" in plan.market.no_deal


@pytest.mark.slow
def test_a_target_out_of_reach_is_told_what_can_be_had():
    plan = fedpact.plan(scenario_of(LOGISTIC | {"target_width": 0.25}, buys=True))
    everything = fedpact.plan(scenario_of(LOGISTIC)).study.width
    assert (plan.verdict, plan.total_pay) == (None, 0)
    assert f"The best that the owners can give is a width of {everything:.3f}, with 3,000 rows" in plan.advice[0]
    needed = float(plan.advice[1].split()[1].replace(",", ""))
    assert needed == pytest.approx(3000 * (everything / 0.25) ** 2, rel=0.07)


@pytest.mark.slow
def test_a_sale_for_a_power_runs_as_forecast_and_verifies_and_speaks_of_no_model(tmp_path):
    study = {"formula": "died ~ arm", "family": "binomial", "effect": 1.4, "target_power": 0.8}
    scenario = scenario_of(study, NOISED, own=400, buys=True, owners="abcd")
    run = fedpact.run(scenario, out=tmp_path / "run")
    plan, found = run.plan, run.study.coefficients[1]
    assert (plan.verdict, plan.gain) == ("federate", None)
    assert 0.8 <= plan.study.power < 0.87
    assert found.high - found.low == pytest.approx(plan.study.width, rel=0.2)
    assert fedpact.verify(tmp_path / "run").ok

    stored = json.loads(plan.model_dump_json())
    assert type(plan).model_validate(stored) == plan
    assert "accuracy" not in json.dumps(stored)
    page = render(plan_document(scenario, plan)).partition("<body")[2].lower()
    assert "how the columns were read" in page
    assert not [word for word in ("accuracy", "model") if word in page]


def test_a_regression_with_too_few_rounds_is_refused():
    with pytest.raises(InputError, match=r"too few training\.rounds"):
        fedpact.load(scenario_of(LOGISTIC), {"training.rounds": 7})


def test_a_few_public_rows_give_a_forecast_for_hazards():
    """A log hazard ratio has a variance of about 1/events in one arm plus 1/events in the other."""
    scenario, few = scenario_of({"formula": "Surv(weight, died) ~ arm"}), rows(120, 0)
    changed = fedpact.load(scenario, {"training.dataset": scenario.training.dataset | {"publisher": few}})
    expected = 2 * Z * math.sqrt((1 / few.groupby("arm").died.sum()).sum())
    assert fedpact.plan(changed).study.alone_width == pytest.approx(expected, rel=0.15)
