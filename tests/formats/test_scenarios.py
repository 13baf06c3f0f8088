"""A scenario file that has not changed still belongs to what an earlier release made of it."""

import shutil

import pytest
from helpers import ROOT, payouts, small

import fedpact
from fedpact.ledger.database import Ledger
from fedpact.publisher.run_folder import as_stored, changes_since, scenario_for
from fedpact.scenario.loading import as_meant_for

STORED = ROOT / "tests/stored"
HEAD = "02992fc6000afb509326be661882767d3e9a4bbc399bc0d22b05bea2e4f4311e"  # as release 0.2 closed the run
OLD_KEYS = {"publisher.baseline": "none", "training.tune": False, "training.warm_start": False}


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(STORED / "format-2/no-format", tmp_path / "stored")


@pytest.mark.slow
def test_a_file_without_a_format_line_opens_its_finished_run(stored):
    assert fedpact.load(stored / "scenario.toml").tunes
    assert fedpact.run(stored / "scenario.toml", stored / "run").head == HEAD
    check = fedpact.verify(stored / "run")
    assert (check.ok, check.paid) == (True, 199.24)


@pytest.mark.slow
def test_a_file_without_a_format_line_resumes_its_unfinished_run(stored):
    run = fedpact.run(stored / "scenario.toml", stored / "unfinished")
    assert (run.saved, run.plan.tuned) == ("federated", {})
    assert payouts(stored / "unfinished") == payouts(stored / "run")
    assert fedpact.verify(stored / "unfinished").ok


def test_a_file_without_a_format_line_opens_a_run_of_the_first_release(tmp_path):
    stored = shutil.copytree(STORED / "format-1", tmp_path / "stored")
    scenario = fedpact.load(stored / "scenario.toml", {"format": None, "cheats.007": "extra-noise"})
    assert fedpact.run(scenario, stored / "run").head == fedpact.verify(STORED / "format-1/run").head


@pytest.mark.parametrize(
    "restated", [{"format": 1}, OLD_KEYS, OLD_KEYS | {"format": 2, "training.find_text": False}], ids=str
)
def test_stating_what_was_meant_is_no_change(stored, restated):
    scenario = scenario_for(fedpact.load(stored / "scenario.toml", restated), stored / "run")
    assert changes_since(Ledger(stored / "run").read().terms.scenario, scenario) == []


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"publisher.value": 2001}, "publisher.value was 2000.0 and is now 2001.0"),
        ({"training.tune": True}, "training.tune was False and is now True"),
        ({"market.solver": "auction"}, "market.solver was 'exact' and is now 'auction'"),
        ({"format": 2}, "publisher.baseline was 'none' and is now 'own-rows'"),
    ],
)
def test_a_scenario_that_has_changed_is_refused(stored, change, words):
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.run(fedpact.load(stored / "scenario.toml", change), stored / "unfinished")


def test_a_new_run_does_not_lend_its_keys_to_a_scenario_that_drops_them():
    stored, dropped = as_stored(small()), small({"training.tune": None})
    assert changes_since(stored, as_meant_for(stored, dropped)) == ["training.tune was False and is now True"]


def test_an_auction_with_idle_keys_of_the_pool_stays_one():
    """Release 0.2 ignored those keys under `format = 2`, where they now select the papers' plan."""
    folder = STORED / "format-2/auction"
    stored = Ledger(folder / "run").read().terms.scenario
    stored["privacy"]["pool_scale"] = 9.0
    scenario = fedpact.load(folder / "scenario.toml", {"privacy.pool_scale": 9})
    assert scenario.solver == "exact"
    assert changes_since(stored, as_meant_for(stored, scenario)) == []

    today = as_stored(fedpact.load(scenario, {"market.solver": "auction"}))
    assert changes_since(today, as_meant_for(today, scenario)) == ["market.solver was 'auction' and is now 'exact'"]
