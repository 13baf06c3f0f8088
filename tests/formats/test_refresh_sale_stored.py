"""The sale of a refresh with learned guesses, as it was stored. Its prices always must follow from it."""

import json

import numpy as np
import pytest
from helpers import ROOT

from fedpact.mechanisms.lists.pricing import Sale
from fedpact.mechanisms.lists.records import SaleRecord


def test_it_gives_its_scores_and_prices_and_needs_both_its_version_and_what_was_learned():
    stored = json.loads((ROOT / "tests/stored/format-3/refresh-sale.json").read_text(encoding="utf-8"))

    def has_its_prices(record):
        sale = Sale(record.terms)
        totals = np.nansum(sale.lists(record.rule, sale.table(record.bids)).prices, axis=1)
        return totals == pytest.approx(stored["list_totals"], abs=0.05)

    record = SaleRecord.model_validate(stored["sale"])
    purchases = (("A", 1500), ("A", 6000), ("B", 700), ("D", 1500))
    scores = [record.terms.model.of([name]).accuracy([samples], [0]) for name, samples in purchases]
    assert scores == pytest.approx(stored["scores"], abs=1e-12)
    assert has_its_prices(record)
    assert not has_its_prices(record.model_copy(update={"rule": record.rule.model_copy(update={"learned": {}})}))
    stored["sale"]["terms"]["model"]["forecaster"] = 2
    assert not has_its_prices(SaleRecord.model_validate(stored["sale"]))
