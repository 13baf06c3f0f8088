"""What the commands of a node tell its owner."""

import pandas as pd
import pytest
from helpers import cli
from sales import loans

import fedpact

pytestmark = pytest.mark.slow


def test_a_mend_names_the_data_set_and_its_description_and_never_the_snapshot(north):
    with pd.ExcelWriter(book := north.folder / "book.xlsx") as writer:
        loans(200, 1).drop(columns="rate").to_excel(writer, sheet_name="Old", index=False)
        loans(200, 1).to_excel(writer, sheet_name="New", index=False)
    job = north.start(data=book).offered()
    with pytest.raises(fedpact.InputError) as refusal:
        fedpact.approve(job.id, unit_cost=0.3)
    for words in (str(refusal.value), " ".join(fedpact.jobs(job.id).jobs[0].notes)):
        assert "book.xlsx has a column" in words and 'put sheet = "New" into' in words
        assert "snapshots" not in words and "check()" not in words
    assert "overrule with --anyway" in fedpact.jobs(job.id).jobs[0].page.read_text(encoding="utf-8")


def test_a_second_bid_says_that_it_replaces_the_first(north):
    job = north.start().offered()
    first, second = (cli("approve", job.id, "--unit-cost", cost).stdout for cost in ("0.3", "0.4"))
    assert "replaces" not in first and "replaces" in second
