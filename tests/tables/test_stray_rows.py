"""Units, totals and footnotes are told from data, in the publisher's table, an owner's file and new rows."""

import numpy as np
import pandas as pd
import pytest

from fedpact import InputError
from fedpact.data.new_rows import read_new_rows
from fedpact.data.owner_file import read_owner_file
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.tables import frame_table
from fedpact.tables.stray_rows import stray_rows

RNG = np.random.default_rng(0)
FIRMS = pd.DataFrame(
    {
        "firm": [f"F{row}" for row in range(60)],
        "staff": RNG.integers(20, 90, 60),
        "sales": RNG.normal(500, 80, 60).round(2),
        "rating": ["Poor", "Average", "Good"] * 20,
        "city": ["Oslo", "Bern"] * 30,
        "label": RNG.normal(40, 9, 60).round(2),
    }
)
NUMBERS = ["staff", "sales", "label"]
PLAIN = FIRMS[["firm", *NUMBERS]]
SUMS, MEANS = dict(FIRMS[NUMBERS].sum()), dict(FIRMS[NUMBERS].mean().round(2))
TOTALS = {
    "total": (FIRMS, 60, {"firm": "Total", **SUMS}),
    "on top": (FIRMS, 0, {"firm": "Summe:", **SUMS}),
    "average": (FIRMS, 60, {"firm": "Moyenne", **MEANS}),
    "subtotal": (FIRMS, 3, {"city": "Oslo Total", **dict(FIRMS[NUMBERS][:3].sum())}),
    "stale": (PLAIN, 60, {"firm": "合計", **{name: 2 * value for name, value in SUMS.items()}}),
    "among numbers": (PLAIN, 60, {"firm": "TOTAL", **SUMS}),
    "average among numbers": (PLAIN, 60, {"firm": "Average", **MEANS}),
    "unknown word": (PLAIN, 60, {"firm": "Samtals", **SUMS}),
    "no word": (FIRMS[NUMBERS], 60, SUMS),
}
OTHERS = {
    "units": (FIRMS, 0, {"staff": "persons", "sales": "EUR", "label": "%"}),
    "dashes": (FIRMS, 0, {"staff": "-", "sales": "-"}),
    "source": (FIRMS, 60, {"firm": "Source: register"}),
    "footnote": (FIRMS, 60, {"firm": "All figures are provisional"}),
    "header": (FIRMS, 7, {name: name.title() for name in FIRMS}),
}


def with_row(table, place, cells):
    rows = table.to_dict("records")
    return pd.DataFrame([*rows[:place], cells, *rows[place:]], columns=table.columns)


def saved(table, path):
    table.to_csv(path, index=False)
    return path


def encoder_of(source, ignored=("firm",)):
    ignored = tuple(name for name in ignored if not hasattr(source, "columns") or name in source)
    reading = Reading(task="regression", ignore_columns=ignored)
    return load_user_data({"publisher": source}, reading, private=True).encoder


@pytest.mark.parametrize("case", TOTALS | OTHERS)
def test_the_publishers_table_and_new_rows_are_refused_by_the_rows_number(tmp_path, case):
    table, place, cells = (TOTALS | OTHERS)[case]
    odd, encoder = with_row(table, place, cells), encoder_of(table)
    for source in (odd, saved(odd, tmp_path / "d.csv")):
        with pytest.raises(InputError, match=f"row {place + 2} .*is no data"):
            encoder_of(source, ())
        with pytest.raises(InputError, match=f"row {place + 2} .*is no data"):
            read_new_rows(source, encoder)


@pytest.mark.parametrize("case", [*TOTALS, "units", "source"])
def test_an_owner_trains_on_no_such_row(tmp_path, case):
    table, place, cells = (TOTALS | OTHERS)[case]
    path = saved(with_row(table, place, cells), tmp_path / "d.csv")
    rows = read_owner_file(path, encoder_of(table), "label", private=True)
    assert rows.examples.labels == pytest.approx(table.label.to_numpy())
    assert [f"row {place + 2}" in fault for fault in rows.faults] == [True]


@pytest.mark.parametrize(
    ("table", "ignored"),
    [
        (FIRMS.replace("F59", "Total"), ["firm"]),
        (FIRMS.replace("F0", "Average"), ["firm", "rating"]),
        (PLAIN.replace("F59", "Total"), ["firm"]),
        (with_row(FIRMS, 60, {**FIRMS.iloc[0], "firm": "Total", "sales": 90_000}), ["firm"]),
        (with_row(FIRMS, 0, {"firm": "Acme", "staff": "-", "sales": "-", "city": "Oslo", "label": 3}), ["firm"]),
        (FIRMS[["rating", *NUMBERS]], []),
    ],
)
def test_an_ordinary_row_is_kept(tmp_path, table, ignored):
    encoder, path = encoder_of(table, ignored), saved(table, tmp_path / "d.csv")
    assert len(read_owner_file(path, encoder, "label", private=True).examples) == len(table)
    assert len(read_new_rows(path, encoder)) == len(table)


@pytest.mark.slow
def test_small_ordinary_batches_have_no_stray_row():
    rng = np.random.default_rng(1)
    gappy = FIRMS.mask(rng.random(FIRMS.shape) < 0.1)
    for size in [1, 2, 3, 4, 6, 10] * 15:
        batch = gappy.sample(size, random_state=rng)
        assert stray_rows(frame_table(batch, "batch", ["staff"], every_row=True)) == []


@pytest.mark.parametrize(
    ("columns", "text", "row"),
    [
        (["staff", "sales"], "staff,sales\n30,500\n,\n40,510", 3),
        (["staff", "sales"], "staff,sales\n,\n30,500", 2),
        (["staff", "sales"], "staff,sales\n30,500\nstaff,sales\n40,510", 3),
        (["staff"], "staff\n30\n\n40", 3),
        (["city"], "city\nOslo\ncity\nBern", 3),
    ],
)
def test_no_answer_moves_to_another_row(tmp_path, columns, text, row):
    (tmp_path / "d.csv").write_text(text)
    with pytest.raises(InputError, match=f"row {row} .*repeats the header"):
        read_new_rows(tmp_path / "d.csv", encoder_of(FIRMS[[*columns, "label"]]))


def test_new_rows_are_the_rows_that_pandas_reads(tmp_path):
    encoder, gappy = encoder_of(FIRMS[NUMBERS]), pd.DataFrame({"sales": [500, None, 510], "staff": [30, None, 40]})
    (tmp_path / "d.csv").write_text("sales,staff\n500,30\n\nNA,NA\n510,40\n\n")
    gappy.to_parquet(tmp_path / "d.parquet")
    np.testing.assert_array_equal(read_new_rows(tmp_path / "d.csv", encoder), pd.read_csv(tmp_path / "d.csv"))
    np.testing.assert_array_equal(read_new_rows(tmp_path / "d.parquet", encoder), gappy)


def test_a_long_table_has_its_subtotals_told_from_a_category():
    table = pd.DataFrame({"kind": ["Poor", "Good", "Average"] * 4000, "cost": RNG.normal(50, 9, 12_000).round(2)})
    assert stray_rows(frame_table(table, "costs", ["cost"])) == []
    table.loc[2::3, "cost"] = (table.cost[::3].to_numpy() + table.cost[1::3].to_numpy()) / 2
    found = stray_rows(frame_table(table.assign(twice=2 * table.cost), "costs", ["cost"]))
    assert [stray.row for stray in found] == list(range(2, 12_000, 3))


def test_a_footnote_is_no_row_without_tags(tmp_path):
    table = FIRMS.assign(label=["a;b", "a", "", "b"] * 15)
    reading = Reading(task="multilabel", ignore_columns=("firm",))
    encoder = load_user_data({"publisher": table}, reading, private=True).encoder
    path = saved(with_row(table, 60, {"firm": "Source: register"}), tmp_path / "d.csv")
    assert len(read_owner_file(path, encoder, "label", private=True).examples) == 60
