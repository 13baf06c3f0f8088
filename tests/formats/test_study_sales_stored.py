"""Sales for a study, as they were stored. Their prices follow from their table of widths, and always must."""

import json

import pytest
from helpers import ROOT

from fedpact.mechanisms.lists.pricing import Sale, price_lists
from fedpact.mechanisms.lists.records import SaleRecord


def prices_of(stored):
    record = SaleRecord.model_validate(stored)
    sale = Sale(record.terms)
    lists = price_lists(sale.terms, sale.lists(record.rule, sale.table(record.bids)))
    return {(name, line.samples, line.tier): line.price for name, lines in lists.items() for line in lines}


@pytest.mark.parametrize("name", ["secure", "local", "exact"])
def test_a_stored_sale_gives_its_prices_and_another_table_does_not(name):
    stored = json.loads((ROOT / "tests/stored/format-3/study-sales.json").read_text(encoding="utf-8"))[name]
    told = {(owner, size, tier): price for owner, lines in stored["prices"].items() for size, tier, price in lines}
    assert prices_of(stored["sale"]) == pytest.approx(told, abs=0.015)
    stored["sale"]["terms"]["model"]["study"]["own_rows"] = 300
    assert prices_of(stored["sale"]) != pytest.approx(told, abs=0.015)
