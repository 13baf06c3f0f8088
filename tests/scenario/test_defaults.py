"""One set of defaults, and the keys that a scenario of format 1 is given."""

import pandas as pd
import pytest
from helpers import EXAMPLES, cli_json

import fedpact
from fedpact.algorithms import ALGORITHMS
from fedpact.publisher.run_folder import as_stored, changes_since
from fedpact.scenario.job import Job
from fedpact.scenario.privacy import Bound

OWNERS = [{"name": "A", "unit_cost": 0.3}, {"name": "B", "unit_cost": 0.4}]
TIERS = [{"name": "open", "sigma": 1, "cost": 9}, {"name": "strict", "sigma": 2, "cost": 2}]
SECTIONS = {
    "publisher": {"value": 9000},
    "market": {"owners": OWNERS},
    "privacy": {"tiers": TIERS},
    "training": {"dataset": "digits"},
}
BOUND = dict.fromkeys(Bound.model_fields, 1)
TODAY = ("own-rows", "auction", True, True, True, True)
THEN = ("none", "exact", False, False, False, False)


def meaning(scenario):
    chosen = scenario.baseline, scenario.solver, scenario.tunes, scenario.starts_warm
    return *chosen, scenario.training.find_text, scenario.market.draw_costs


def changed(overrides):
    return fedpact.load(fedpact.Scenario(**SECTIONS), overrides)


@pytest.mark.parametrize("line", [{}, {"format": 2}])
def test_a_format_line_is_not_needed(line):
    assert meaning(fedpact.Scenario(**SECTIONS, **line)) == TODAY


def test_defaults_that_need_rows_are_off_without_them():
    assert meaning(changed({"training": None}))[:4] == ("none", "auction", False, False)
    columns = {"training": {"columns": {"age": [0, 120]}}, "privacy.aggregation": "secure"}
    assert meaning(changed(columns))[:4] == ("none", "auction", True, False)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        ("pool_scale", 0),
        ("base_reward", 0),
        ("loss_floor", 1),
        ("noise_weight", 1),
        ("bound", BOUND),
        ("a", 0.1),
        ("speed", 2),
        ("tiers.open.share", 0.5),
    ],
)
def test_a_key_of_the_pool_selects_the_papers_plan_unless_a_solver_is_stated(key, value):
    stated = {f"privacy.{key}": value}
    assert changed(stated).solver == "exact"
    assert changed(stated | {"publisher.max_spend": 50}).solver == "exact"
    assert changed(stated | {"market.solver": "vcg"}).solver == "vcg"


def test_other_keys_leave_the_price_lists():
    assert changed({"privacy.leak_price": 3, "privacy.clip": 2, "privacy.clients": 2}).solver == "auction"
    assert changed({"publisher.max_budget": 50}).solver == "menu"


def test_a_dump_with_every_default_means_the_same():
    assert meaning(fedpact.Scenario(**fedpact.Scenario(**SECTIONS).model_dump())) == TODAY


@pytest.mark.parametrize("line", [1, "1"])
def test_format_1_is_upgraded_however_it_is_given(line):
    parts = fedpact.Scenario(**SECTIONS)
    with_objects = fedpact.Scenario(format=line, **{name: getattr(parts, name) for name in SECTIONS})
    for scenario in (fedpact.Scenario(**SECTIONS, format=line), changed({"format": line}), with_objects):
        assert (scenario.format, meaning(scenario)) == (2, THEN)
        assert meaning(fedpact.load(scenario, {"seed": 3})) == THEN


def test_overrides_come_before_the_upgrade_of_a_file(tmp_path):
    path = tmp_path / "s.toml"
    path.write_text("""format = 1
        publisher.value = 9000
        market.owners = [{ name = "A", unit_cost = 0.3 }]
        training.dataset = "digits"
    """)
    assert meaning(fedpact.load(path, {"training": {"dataset": "breast-cancer"}})) == THEN
    assert meaning(fedpact.load(path, {"format": 2})) == meaning(fedpact.load(path, {"format": None})) == TODAY
    stated = {"publisher.baseline": 0.5, "market.solver": "vcg", "training.tune": True, "market.uncertainty": 0.2}
    assert meaning(fedpact.load(path, stated)) == (0.5, "vcg", True, False, False, True)


@pytest.mark.slow
def test_the_command_line_brings_the_old_plan_back():
    command = ["plan", EXAMPLES / "market.toml", "--set", "market.solver="]
    assert cli_json(*command)["market"]["solver"] == "auction"
    owners = cli_json(*command, "--set", "format=1")["market"]["owners"]
    assert [owner["payment"] for owner in owners] == pytest.approx([50, 30, 10, 0])


@pytest.mark.parametrize(
    ("changes", "words"),
    [({"training": 3}, "training is 3"), ({"currency": 12.5}, "three-letter"), ({"format": True}, "Give a number")],
)
def test_the_upgrade_leaves_bad_keys_to_be_named(changes, words):
    with pytest.raises(fedpact.InputError, match=words):
        changed({"format": 1} | changes)


def test_a_made_up_currency_must_be_called_so():
    def plan(**keys):
        return fedpact.plan(fedpact.load(EXAMPLES / "market.toml", keys))

    with pytest.raises(fedpact.InputError, match="custom_currency = true"):
        plan(currency="PTS")
    assert plan(currency="PTS", custom_currency=True).currency == plan(currency="pts", format=1).currency == "PTS"
    with pytest.raises(fedpact.InputError, match='Write "JPY"'):
        plan(currency="YEN", format=1)


def test_each_owners_file_is_found_beside_the_scenario(tmp_path):
    for name in ("a", "ours"):
        pd.DataFrame({"x": range(40), "label": ["yes", "no"] * 20}).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "s.toml").write_text("""
        market = { solver = "agreed", owners = [{ name = "A", agreed_pay = 1 }] }
        training.dataset = { A = "a.csv", publisher = "ours.csv" }
    """)
    assert Job(fedpact.load(tmp_path / "s.toml")).rows_held == {"A": 40}


@pytest.fixture
def median(monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "median", "median:Median")
    return changed({"training.algorithm": "median"})


def test_the_defaults_of_gradient_descent_are_off_for_other_algorithms(median):
    assert meaning(median)[:4] == ("none", "auction", False, False)
    assert (median.noise(1).local_steps, median.noise(1).sample_rate) == (1, 1)
    assert fedpact.load(median, {"privacy.sample_rate": 0.05}).noise(1).sample_rate == 0.05
    assert fedpact.load(median, {"privacy.aggregation": "secure"}).training_settings().secure.open_rounds == ()
    assert changes_since(as_stored(median), median) == []
    with pytest.raises(fedpact.InputError, match=r"\[accuracy\] is missing.*for models alone"):
        fedpact.plan(median)


@pytest.mark.parametrize(
    "key",
    [
        {"training.tune": True},
        {"training.warm_start": True},
        {"training.local_steps": 2},
        {"privacy.tiers.open.local_steps": 2},
        {"publisher.baseline": "own-rows"},
        {"market.appraisal": 1},
    ],
    ids=str,
)
def test_its_keys_are_refused_for_them(median, key):
    with pytest.raises(fedpact.InputError, match="for gradient descent and not for median"):
        fedpact.load(median, key)


def test_an_unknown_algorithm_gets_a_hint():
    with pytest.raises(fedpact.InputError, match=r"training\.algorithm is 'fedprocs'.*'fedprox'"):
        changed({"training.algorithm": "fedprocs"})
