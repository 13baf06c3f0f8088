"""Tables that could be misread in silence. Each is read rightly, or refused by name."""

import json
import re

import numpy as np
import pytest
from helpers import EXAMPLES, cli, small
from table_files import market, rows, scenario_of, written

import fedpact
from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import read_owner_file
from fedpact.scenario.datasets import load_dataset


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ('name,unit_cost\nA,1\n"B,2\nC,3\nD,4', "line 3 has a quote"),
        ('name,unit_cost,notes\nA,1,"\nB,2\nC,3,"\nD,4,', "line 2 has a quote"),
        ('name, unit_cost, notes\nA, 1, "big\nB, 2, x\n\nC, 3, 15"\nD, 4, x', "line 2 has a quote"),
        ("name,unit_cost,capacity\nA,1,5\nB,3,\nC,2,4\nSouth Total,5,4", "row 5.*adds up the rows above"),
        ("name,unit_cost,currency\nA,1,USD\nB,3,JPY", "row 3, column currency"),
        ("name,unit_cost,tier_cost_a,tier_cost_a\nA,1,2,3", "two columns named 'tier_cost_a'"),
        *((f"name,unit_cost ({unit})\nA,1", "not the scenario's") for unit in ("euros", "eur", "kUSD", "per 100")),
        ("name,unit_cost,max_eps\nA,1,2\nB,2,3", "Did you mean 'max_epsilon'"),
        ("name,unit_cost,capacities\nA,1,2\nB,2,3", "Did you mean 'capacity'"),
        ("name,unit_cost\nA,1\nB,3\nAverage,2", "row 4.*total or an average"),
        ("name,unit_cost\nA,1\nB,3\nTotal (2 sites),4", "row 4.*total or an average"),
        ("name,unit_cost\nA,$0.30\nB,35¢", "row 3.*not an amount in USD"),
        ("name,unit_cost\nA,€0.30\nB,€0.35", "not an amount in USD"),
        ("name,unit_cost,capacity\nA,1,$20\nB,2,30", "row 2, column capacity"),
        *((f"name{d}unit_cost\nA{d}1.234\nB{d}2", "could mean 1.234 or 1234") for d in ",;\t|"),
        *((f'name{d}unit_cost\nA{d}"1,234"\nB{d}2', "could mean 1.234 or 1234") for d in ",;\t|"),
        ("name,unit_cost,capacity\nA,1,100%\nB,2,30", "row 2, column capacity.*a percentage"),
        ("| name | unit_cost |\n|---|---|\n| A | 1 |", "is Markdown"),
        (json.dumps([{"name": "A", "unit_cost": 1}]), "is JSON"),
    ],
)
def test_a_roster_is_refused_by_name(tmp_path, text, words):
    with pytest.raises(fedpact.InputError, match=words):
        market(written(tmp_path / "r.csv", text))


@pytest.mark.parametrize(
    ("text", "currency", "costs", "note"),
    [
        ("name,unit_cost\nA,1\nB,2\nSalud Total,4", "USD", [1, 2, 4], ""),
        ("name,unit_cost (euros),fixed_cost\nA,1,- €\nB,2,3 €", "EUR", [1, 2], ""),
        ("name,unit_cost\nA,1\nB,2\nSummit Clinic,3", "USD", [1, 2, 3], ""),
        ("name,unit_cost,currency\nA,1,US Dollar\nB,2,n/a", "USD", [1, 2], "not used: currency"),
        ("name,unit_cost (2005 prices),capacity (all)\nA,1,5\nB,2,5", "USD", [1, 2], "2005 prices.*“all”"),
        ('name, unit_cost, address\nA, 1, "1 High St\nLeeds, LS1, UK"\nB, 2, x', "USD", [1, 2], "not used: address"),
        ("name,unit_cost\nA,30円\nB,¥40", "JPY", [30, 40], ""),
        ('name,unit_cost,notes\nA,1,"one, two\nthree, four, five\nsix"\nB,2,', "USD", [1, 2], "not used: notes"),
        ("name,unit_cost (per hour)\nA,1\nB,2", "USD", [1, 2], "without “per hour”"),
        ("name,Name (short),unit_cost\nA,a,1\nB,b,2", "USD", [1, 2], r"not used: Name \(short\)"),
        ("name,unit_cost,capacity\nA,1\nB,2,5", "USD", [1, 2], "row 2 has fewer cells"),
        ("name,unit_cost\nA,1\nname,unit_cost\nB,2", "USD", [1, 2], "repeat the header, such as 3"),
    ],
)
def test_a_roster_is_read_with_the_note_that_it_needs(tmp_path, text, currency, costs, note):
    found = market(written(tmp_path / "r.csv", text), currency=currency)
    assert [owner.unit_cost for owner in found.owners] == costs
    assert re.search(note or "^$", " ".join(found.table_notes))


def test_what_is_assumed_or_ignored_is_said_and_can_be_stated(tmp_path):
    path = written(tmp_path / "r.csv", "name,unit_cost,phone\nŁódź,1.234,5\nB,2,6", "cp1250")
    notes = " ".join(market(path, decimal=".").table_notes)
    assert ("Windows-1252" in notes, "phone" in notes) == (True, True)
    first = market(path, decimal=",", encoding="cp1250").owners[0]
    assert (first.name, first.unit_cost) == ("Łódź", 1234)


@pytest.mark.parametrize(
    ("start", "kind"),
    [
        (b"\xd0\xcf\x11\xe0" + bytes(20), r"\.xls\)"),
        (b"PK" + bytes(28) + b"mimetypeapplication/vnd.oasis.opendocument.spreadsheet", r"\.ods"),
        (b"PK\x03\x04" + bytes(50), "cut off"),
        (b"ARROW1", "Feather"),
    ],
)
def test_other_formats_are_named(tmp_path, start, kind):
    (tmp_path / "r.xlsx").write_bytes(start)
    with pytest.raises(fedpact.InputError, match=kind):
        market(tmp_path / "r.xlsx")


@pytest.mark.parametrize(
    "classes",
    [("HIV1", "HIV2", "HSV1", "HSV2"), ("1.1", "1.10"), ("12345678901234567890", "12345678901234567891"), ("$5", "€5")],
)
def test_labels_stay_as_written(tmp_path, classes):
    table = rows(label=list(classes) * (120 // len(classes)))
    assert set(load_dataset(scenario_of(table, tmp_path / "d.csv")).encoder.classes) == set(classes)


def test_a_class_of_the_test_rows_alone_is_refused(tmp_path):
    table = rows()
    table.loc[table.owner == "test", "label"] += "2"
    with pytest.raises(fedpact.InputError, match="Only the test rows have the class 'no2', 'yes2'"):
        fedpact.plan(scenario_of(table, tmp_path / "d.csv"))


def test_a_class_with_one_row_is_named(tmp_path):
    table = rows()
    table.loc[0, "label"] = "maybe"
    assert "maybe" in " ".join(fedpact.plan(scenario_of(table, tmp_path / "d.csv")).notes)


def test_an_owner_that_is_a_number_has_one_name(tmp_path):
    table = rows().replace({"owner": {"A": "6.0", "B": "7.0", "C": "8.0", "D": "9.0"}})
    table.to_csv(tmp_path / "d.csv", index=False)
    assert set(load_dataset(small({"training.dataset": tmp_path / "d.csv"}, names="6789")).owner_rows) == set("6789")


def test_each_column_is_shown_and_can_be_overruled(tmp_path):
    numbers = np.arange(120)
    table = rows(
        weight=[f"{60 + n / 4} kg" for n in numbers],
        day=[f"{1 + n % 28}/01/1970" for n in numbers],
        code=["HIV1", "HSV1", "HIV2"] * 40,
        ward=numbers % 3,
        Index=np.sin(numbers).round(4),
        id=[f"p-{n}" for n in numbers],
    )
    scenario = scenario_of(table, tmp_path / "d.csv", read_as={"ward": "category"})
    assert {column.name: column.read_as for column in fedpact.plan(scenario).columns} == {
        **dict.fromkeys(("x", "weight", "index"), "number"),
        **dict.fromkeys(("code", "ward"), "category"),
        **{"day": "date", "label": "label", "id": "left out"},
    }
    found = load_dataset(scenario_of(table[["day", "weight", "label", "owner"]], tmp_path / "e.csv"))
    assert found.publisher.features[:3].tolist() == [[0, 60], [1, 60.25], [2, 60.5]]


@pytest.mark.parametrize(
    ("cells", "words"),
    [
        (["950"] + [f"{n}.5K" for n in range(119)], "in K and in no unit"),
        ([f"{n}%" for n in range(119)] + ["45"], "row 121.*among percentages"),
        ([f"{n}.5" for n in range(119)] + ["45%"], "row 121.*is a percentage"),
        (["#DIV/0!"] + [f"{n}.5" for n in range(11)] + [""] * 108, "row 2, column x"),
        ([f"15/03/{60 + n % 30}" for n in range(120)], "no century"),
    ],
)
def test_a_cell_that_could_mean_another_amount_is_refused(tmp_path, cells, words):
    with pytest.raises(fedpact.InputError, match=words):
        load_dataset(scenario_of(rows(x=cells), tmp_path / "d.csv"))


def test_dashes_are_signs_and_truth_values_have_one_meaning(tmp_path):
    table = rows(x=[f"–{n}.5" for n in range(120)], yes=["TRUE", "FALSE"] * 30 + ["True", "false"] * 30)
    found = load_dataset(scenario_of(table, tmp_path / "d.csv", screen=False))
    assert found.owners.features[:2].tolist() == [[-60.5, 0, 1], [-61.5, 1, 0]]


def test_one_bad_row_does_not_refuse_an_owners_file(tmp_path):
    encoder = load_dataset(scenario_of(rows(), tmp_path / "d.csv")).encoder
    found = read_owner_file(written(tmp_path / "own.csv", "x|label\n1|no\n---|yes\n"), encoder, "label", private=True)
    assert (len(found.examples), len(found.faults)) == (1, 1)
    np.savez(tmp_path / "own.npz", features=np.ones((2, 1)), label=[[1, 0], [np.nan, 1]])
    tagged = Encoder(shape=(1,), classes=(), tags=("0", "1"))
    found = read_owner_file(tmp_path / "own.npz", tagged, "label", private=True)
    assert (len(found.examples), len(found.faults)) == (1, 1)


def test_a_huge_column_leaves_a_small_one_scaled(tmp_path):
    table = rows(x=np.tile([1e-4, 3e-4], 60), time=1.7e18 + 1e15 * np.arange(120))
    assert load_dataset(scenario_of(table, tmp_path / "d.csv", screen=False)).encoder.scale[1] == pytest.approx(1e-4)


@pytest.mark.slow
def test_limits_are_checked_before_anything_is_unpacked(tmp_path, monkeypatch):
    monkeypatch.setattr("fedpact.tables.stored.MOST_CELLS", 300)
    rows().to_parquet(tmp_path / "d.parquet")
    rows().to_csv(tmp_path / "d.csv", index=False)
    np.savez_compressed(tmp_path / "d.npz", features=np.zeros((300_000, 250), np.float32), label=np.zeros(300_000))
    for name, words in (("d.parquet", "limit of 300 cells"), ("d.csv", "limit of 300 cells"), ("d.npz", "unpacks to")):
        with pytest.raises(fedpact.InputError, match=words):
            load_dataset(small({"training.dataset": tmp_path / name}))


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"accuracy.exponent": 1000}, "at most 10"),
        ({"currency": "YEN"}, "JPY"),
        ({"currency": "QQQ"}, "QQQ"),
        ({"training.model": "cnn", "training.channels": [2048, 4096]}, "limit is 50,000,000"),
    ],
)
def test_what_cannot_be_meant_is_refused(tmp_path, changes, words):
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.run(small(changes), tmp_path)


def test_deep_nesting_is_refused(tmp_path):
    result = cli("plan", written(tmp_path / "s.toml", "seed = " + "[" * 5000 + "]" * 5000))
    assert (result.exit_code, "nested" in result.stderr) == (2, True)
    with pytest.raises(fedpact.InputError, match="nested"):
        small({"a." * 2000 + "b": 1})


def test_load_leaves_the_overrides_as_they_were():
    overrides = {"market": {"owners": [{"name": "A", "unit_cost": 1}]}, "market.owners.A.unit_cost": 2}
    before = json.dumps(overrides)
    fedpact.load(EXAMPLES / "market.toml", overrides)
    assert json.dumps(overrides) == before
