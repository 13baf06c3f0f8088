"""Sales that an earlier release priced below the ceiling. Their prices follow from its forecast, and always must."""

import json
import shutil

import numpy as np
import pytest
from helpers import ROOT

import fedpact
from fedpact.forecast.appraisal import Appraiser
from fedpact.mechanisms.lists.pricing import Sale
from fedpact.mechanisms.lists.records import SaleRecord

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


@pytest.mark.parametrize("name", SALES)
def test_a_sale_below_its_ceiling_verifies(name, tmp_path):
    check, (paid, head) = fedpact.verify(copied(f"priced/{name}/run", tmp_path)), SALES[name]
    assert (check.problems, check.paid, check.head[:16]) == ((), paid, head)


def test_a_signed_one_verifies_for_its_owner(tmp_path):
    folder = copied("priced/signed", tmp_path)
    assert fedpact.verify(folder / "owner").paid == 57.11
    assert fedpact.verify(folder / "run", statement=folder / "owner/award.json").problems == ()


@pytest.mark.parametrize("case", read("scores.json"), ids=lambda case: case["case"])
def test_scores_and_prices_are_those_of_the_release(case):
    record = stored_sale(case["sale"], case["changes"])
    sale = Sale(record.terms)
    scores = [float(sale.accuracy(sale.sums(np.array(lines)))) for lines in case["lines"]]
    assert scores == pytest.approx(case["scores"], abs=1e-12)
    prices = sale.lists(record.rule, sale.table(record.bids)).prices
    # Another processor may round a price the other way.
    assert np.nansum(prices, axis=1) == pytest.approx(case["list_totals"], abs=0.015)


@pytest.mark.parametrize("case", read("appraisals.json"), ids=lambda case: case["case"])
def test_appraisals_are_those_of_the_release(case):
    found = Appraiser(**case["appraiser"]).appraisal(np.array(case["counts"]), case["sigma"], case["rows"], 1)
    assert found.model_dump(mode="json") == case["appraisal"]
