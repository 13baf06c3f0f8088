"""Sales that an earlier release priced below the ceiling. Their prices follow from its forecast, and always must."""

import json
import shutil
import sys
from dataclasses import asdict, replace

import numpy as np
import pytest
from helpers import ROOT, cli

import fedpact
from fedpact.forecast.appraisal import Appraiser
from fedpact.forecast.versioned.versions import FORECASTERS
from fedpact.mechanisms.lists.pricing import Sale
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.publisher.awards import awarded_plan
from fedpact.publisher.bids import read_sale, take_bids
from fedpact.scenario.job import Job
from fedpact.scenario.loading import as_meant_for

STORED = ROOT / "tests/stored/format-2"
SALES = {
    "plain": (190.37, "ec64f81baeaa1b4a"),
    "appraised": (118.8, "d7f1a44008a19a56"),
    "signed": (181.61, "27614bc5eb72db79"),
    "secure": (278.09, "6be731d91865a891"),
    "menu": (191.51, "8c96ccc65060f368"),
    "step": (269.08, "e4bf3a74583194f2"),
    "pilots": (98.07, "ac1d751d9711fc6a"),
    "log-curve": (64.81, "a2e69703752fb28e"),
    "curve": (146.39, "facbad12be7a6396"),
}


def read(name):
    return json.loads((STORED / "priced" / name).read_text(encoding="utf-8"))


def copied(name, folder):
    return shutil.copytree(STORED / name, folder / name)


def stored_sale(name, changes):
    record = read(f"{name}/run/plan.json")["market"]["sale"]
    for key, value in changes.items():
        *parents, last = key.split(".")
        part = record
        for parent in parents:
            part = part[parent]
        part[last] = value
    return SaleRecord.model_validate(record)


def scores_of(case):
    sale = Sale(stored_sale(case["sale"], case["changes"]).terms)
    return [float(sale.accuracy(sale.sums(np.array(lines)))) for lines in case["lines"]]


def appraisal_of(case):
    found = Appraiser(**case["appraiser"]).appraisal(np.array(case["counts"]), case["sigma"], case["rows"], 1)
    return found.model_dump(mode="json")


def has_the_stored_results():
    scores = all(scores_of(case) == pytest.approx(case["scores"], abs=1e-12) for case in read("scores.json"))
    return scores and all(appraisal_of(case) == case["appraisal"] for case in read("appraisals.json"))


def with_constant(forecaster, part, name, value):
    return replace(forecaster, **{part: replace(getattr(forecaster, part), **{name: value})})


@pytest.fixture
def improved():
    """A later release, whose forecast has another exponent and reads appraisals more strictly. Gives its version."""
    version, forecaster = max(FORECASTERS) + 1, with_constant(FORECASTERS[max(FORECASTERS)], "lift", "exponent", 0.45)
    forecaster = with_constant(forecaster, "for_boosting", "exponent", 0.4)
    FORECASTERS[version] = with_constant(forecaster, "appraisal", "doubt", 1.0)
    yield version
    FORECASTERS.pop(version, None)


@pytest.mark.parametrize("name", SALES)
def test_a_sale_below_its_ceiling_verifies_whatever_becomes_of_the_forecast(name, improved, monkeypatch, tmp_path):
    free = ("appraisal", "calibration", "design", "lift_interval", "publisher_rows", "records", "surface", "tuning")
    for module in (sys.modules[f"fedpact.forecast.{part}"] for part in free):
        for constant, value in list(vars(module).items()):
            if constant.isupper() and isinstance(value, float):
                monkeypatch.setattr(module, constant, value / 30)
    check, (paid, head) = fedpact.verify(copied(f"priced/{name}/run", tmp_path)), SALES[name]
    assert (check.problems, check.paid, check.head[:16]) == ((), paid, head)


@pytest.mark.parametrize("name", ["plain", "appraised", "signed"])
def test_those_sales_depend_on_the_forecast(name, improved, monkeypatch, tmp_path):
    monkeypatch.setitem(FORECASTERS, 1, FORECASTERS[improved])
    problems = " ".join(fedpact.verify(copied(f"priced/{name}/run", tmp_path)).problems)
    assert "its price list does not follow" in problems
    assert ("not the one that its bid answered" in problems) == (name == "signed")


def test_a_signed_one_verifies_for_its_owner(tmp_path):
    folder = copied("priced/signed", tmp_path)
    assert fedpact.verify(folder / "owner").paid == 57.11
    assert fedpact.verify(folder / "run", statement=folder / "owner/award.json").problems == ()


@pytest.mark.parametrize("case", read("scores.json"), ids=lambda case: case["case"])
def test_scores_and_prices_are_those_of_the_release(case):
    record = stored_sale(case["sale"], case["changes"])
    sale = Sale(record.terms)
    assert scores_of(case) == pytest.approx(case["scores"], abs=1e-12)
    prices = sale.lists(record.rule, sale.table(record.bids)).prices
    # Another processor may round a price the other way.
    assert np.nansum(prices, axis=1) == pytest.approx(case["list_totals"], abs=0.015)


@pytest.mark.parametrize("case", read("appraisals.json"), ids=lambda case: case["case"])
def test_appraisals_are_those_of_the_release(case):
    assert appraisal_of(case) == case["appraisal"]


@pytest.mark.slow
def test_the_stored_results_hold_every_constant_of_version_1_in_place(monkeypatch):
    first = FORECASTERS[1]
    assert has_the_stored_results()
    for part, constants in asdict(first).items():
        for name, value in (constants or {}).items():
            monkeypatch.setitem(FORECASTERS, 1, with_constant(first, part, name, value * 1.25))
            assert not has_the_stored_results(), name


@pytest.mark.slow
def test_a_new_sale_names_the_newest_forecast_and_an_older_release_says_so(improved, tmp_path):
    scenario, out = copied("priced/plain", tmp_path) / "scenario.toml", tmp_path / "new"
    newer = fedpact.run(scenario, out).plan.market
    assert newer.sale["terms"]["model"]["forecaster"] == improved
    assert fedpact.verify(out).ok

    del FORECASTERS[improved]
    older = fedpact.plan(scenario).market
    assert older.sale["terms"]["model"]["forecaster"] == improved - 1
    assert newer.owners[0].price_list != older.owners[0].price_list
    refused = cli("verify", out)
    assert (refused.exit_code, "from a newer fedpact" in " ".join(refused.stderr.split())) == (2, True)


@pytest.mark.slow
def test_an_open_offer_is_awarded_by_the_forecast_that_it_committed_to(improved, tmp_path):
    folder = copied("open-offer", tmp_path)
    sale = read_sale(folder / "offer")
    take_bids(sale, folder / "offer", [folder / "offer/bids"], ())
    plan = awarded_plan(Job(as_meant_for(sale.commitment.scenario, fedpact.load(folder / "scenario.toml"))), sale)
    assert [owner.payment for owner in plan.market.owners] == [81.93, 81.93, 0, 0]
    assert plan.market.sale["terms"]["model"]["forecaster"] == 1


@pytest.mark.slow
def test_a_new_offer_commits_to_its_forecast_and_an_older_release_will_not_award_it(improved, tmp_path):
    folder = copied("open-offer", tmp_path)
    offer = fedpact.offer(folder / "scenario.toml", tmp_path / "offer")
    commitment = json.loads((offer.folder / "publisher/commitment.json").read_bytes())
    assert commitment["sale"]["model"]["forecaster"] == commitment["appraiser"]["forecaster"] == improved
    shutil.copy(fedpact.bid(offer.owners["North"], data=folder / "north/data.csv", unit_cost=0.4).file, offer.bids)

    del FORECASTERS[improved]
    with pytest.raises(fedpact.InputError, match="from a newer fedpact"):
        fedpact.deploy(folder / "scenario.toml", tmp_path / "fed", address="127.0.0.1:1", bids=offer.bids)
