"""Files and folders of exports as data sets, and their snapshots."""

import errno
import json
import stat
from unittest import mock

import numpy as np
import openpyxl
import pandas as pd
import pytest
from helpers import ROOT

from fedpact.errors import InputError
from fedpact.events import listening
from fedpact.home import Home
from fedpact.owner.data_sets import add_data_sets, data_sets, described, headers
from fedpact.owner.equal_rows import new_rows, overlaps
from fedpact.owner.snapshots import snapshot
from fedpact.tables import FileKeys, read_table

COLUMNS = ["dose", "age", "ward", "label"]
STORED = ROOT / "tests/stored/format-3/data-sets"


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    return pd.DataFrame(
        {
            "dose": rng.uniform(1, 9, 60).round(3),  # as text, each could be two numbers
            "age": rng.integers(20, 90, 60),
            "ward": rng.choice(["Süd", 'a, "b"\nc', "=1+1", "007"], 60),
            "label": rng.choice(["yes", "no"], 60),
        }
    )


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "visits").mkdir()
    return tmp_path / "visits"


def write_workbook(frame, path):
    book = openpyxl.Workbook()
    for row in [["Exported", "today"], list(frame.columns), *frame.to_numpy().tolist()]:
        book.active.append(row)
    for cell in (cell for row in book.active.rows for cell in row if cell.data_type == "f"):
        cell.data_type = "s"
    book.save(path)


def description(folder, **keys):
    path = folder.with_suffix(".toml")
    path.write_text("".join(f"{key} = {json.dumps(value)}\n" for key, value in ({"path": folder.name} | keys).items()))
    return path


def taken(path, label=None, into="snapshot"):
    return snapshot(described(path), path.parent / into, label)


def cells(path, **keys):
    table = read_table(path, ["label"], private=True, faults=[], keys=FileKeys(**keys))
    return {key: table.texts(key) for key in table.keys}


def warnings_of(call):
    events = []
    with listening(events.append):
        call()
    return " ".join(event.text for event in events)


def test_exports_of_any_kind_and_order_give_the_rows_of_one_clean_file(rows, folder, tmp_path):
    rows.to_csv(tmp_path / "clean.csv", index=False)
    rows[:15].to_csv(folder / "2026-01.csv", index=False)
    rows[15:30][COLUMNS[::-1]].rename(columns=str.upper).to_csv(folder / "2026-02.csv", encoding="utf-16")
    write_workbook(rows[30:45][["label", "dose", "ward", "age"]], folder / "2026-03.xlsx")
    rows[45:].to_parquet(folder / "2026-04.parquet")
    rows[:0].to_csv(folder / "2026-05.csv", index=False)
    (folder / "~$2026-03.xlsx").write_text("Excel's lock")
    assert cells(taken(folder, "label")) == cells(tmp_path / "clean.csv")
    assert headers(described(folder), "label") == tuple(COLUMNS)
    assert "Rows 32 to 46 are from 2026-03.xlsx." in (tmp_path / "snapshot/exports.txt").read_text()


@pytest.mark.parametrize("kind", ["comma", "semicolon", "workbook", "parquet"])
def test_the_snapshot_of_one_export_reads_exactly_as_that_file(rows, folder, kind):
    rows.loc[3, "dose"], rows.loc[4, "dose"] = np.nan, np.inf if kind == "parquet" else 2
    file = folder / {"workbook": "a.xlsx", "parquet": "a.parquet"}.get(kind, "a.csv")
    if kind == "workbook":
        write_workbook(rows.astype(object).fillna("NA"), file)
    elif kind == "parquet":
        rows.to_parquet(file)
    else:
        rows.to_csv(file, index=False, **{"sep": ";", "decimal": ","} if kind == "semicolon" else {})
    one, other = (read_table(path, ["label"], private=True, faults=[]) for path in (file, taken(folder, "label")))
    assert (one.headers, one.delimiter) == (other.headers, other.delimiter)
    for name in COLUMNS:
        assert one.cells(name) == other.cells(name)
        for mark in ("point", "comma"):
            np.testing.assert_array_equal(*(getattr(each.column(name).readings(), mark) for each in (one, other)))


@pytest.mark.parametrize("line", [b"1,2,3,4,5", b"1;2;3;4", b"\xff\xfe,x,\x00,yes", b'"1,234",many,,', b"sep=;"])
def test_no_row_changes_another_or_stops_a_snapshot(rows, folder, line):
    rows[:30].to_csv(folder / "1.csv", index=False)
    write_workbook(rows[30:], folder / "2.xlsx")
    before = cells(taken(folder, "label"))
    header, _, body = (folder / "1.csv").read_bytes().partition(b"\n")
    (folder / "1.csv").write_bytes(b"\n".join([header, line, body]))
    assert {key: texts[-60:] for key, texts in cells(taken(folder, "label", "again")).items()} == before


def test_a_row_that_cannot_be_split_stays_a_bad_row(folder):
    (folder / "may.csv").write_text("age,label\n1,yes\n2,no,more\n")
    path, faults = taken(folder), []
    assert len(read_table(path, ["label"], faults=faults)) == 1
    assert "may.csv, row 3 has more cells" in faults[0]
    with pytest.raises(InputError, match=r"may\.csv, row 3"):
        read_table(path, ["label"])


@pytest.mark.parametrize(
    ("second", "words", "mend"),
    [
        ("kg (kg),label,note\n2,no,x\n", "has the column 'note', and 1.csv has not", {"columns": ["kg", "label"]}),
        ("kg (kg);label\n2;no\n", "between its cells", {"decimal": "."}),
        ("kg (lb),label\n2,no\n", r"has the column 'kg \(kg\)', and 2.csv has not", None),
        ("kg (kg),label,Label\n2,no,no\n", "two columns named 'label'", None),
    ],
)
def test_exports_that_differ_are_named(folder, second, words, mend):
    (folder / "1.csv").write_text("kg (kg),label\n1,yes\n")
    (folder / "2.csv").write_text(second)
    with pytest.raises(InputError, match=words):
        taken(folder)
    if mend:
        assert cells(taken(description(folder, **mend))) == {"kg_(kg)": ["1", "2"], "label": ["yes", "no"]}
    else:
        with pytest.raises(InputError, match=words):
            taken(description(folder, columns=["kg", "label"]))


def test_exports_that_overlap_are_refused_until_the_owner_says_what_equal_rows_are(rows, folder, tmp_path):
    rows.to_csv(tmp_path / "clean.csv", index=False)
    rows[:35].to_csv(folder / "1.csv", index=False, float_format="%.4f")
    rows[25:].to_parquet(folder / "2.parquet")
    for attempt in (lambda: taken(folder), lambda: add_data_sets(Home(tmp_path / "home"), [folder])):
        with pytest.raises(InputError, match=r"1\.csv and 2\.parquet have 10 rows in common"):
            attempt()
    assert cells(taken(description(folder, equal_rows="drop")))["age"] == cells(tmp_path / "clean.csv")["age"]
    assert len(cells(taken(description(folder, equal_rows="keep"), into="kept"))["age"]) == 70


def test_one_repeated_row_is_told_of_and_stops_nothing(rows, folder):
    rows[:31].to_csv(folder / "1.csv", index=False)
    rows[30:].to_csv(folder / "2.csv", index=False)
    assert "rows equal an earlier one (1 in all)" in warnings_of(lambda: taken(folder))


@pytest.mark.parametrize("kinds", [4, 300, 30_000, 3_000_000])
def test_rows_that_are_equal_by_chance_are_no_overlap_and_a_copy_is(kinds):
    rng = np.random.default_rng(kinds)
    months = [rng.integers(kinds, size=200).tolist() for _ in range(12)]
    assert not list(overlaps(months))
    assert list(overlaps([*months, months[3][::-1]])) == [(3, 12, 200)]


def test_with_copies_dropped_a_person_in_every_export_adds_one_row():
    rng = np.random.default_rng(0)
    for _ in range(50):
        months, person = [rng.integers(6, size=rng.integers(8)).tolist() for _ in range(4)], int(rng.integers(7))
        without, having = (
            sorted(rows[at] for rows, new in zip(each, new_rows(each), strict=True) for at in new)
            for each in (months, [[person, *rows] for rows in months])
        )
        assert having == sorted([*without, person])


def test_a_snapshot_is_private_stays_as_it_was_and_is_whole_or_absent(tmp_path):
    (file := tmp_path / "a.csv").write_text("A title\nage;label\n1;yes\n")
    assert headers(described(file)) == ("age", "label")
    full = mock.patch("shutil.copyfileobj", side_effect=OSError(errno.ENOSPC, "No space left on device"))
    with full, pytest.raises(InputError, match="No space left"):
        taken(file)
    assert not list((tmp_path / "snapshot").rglob("*.csv*"))
    content, path = file.read_bytes(), taken(file)
    file.write_text("age;label\n2;no\n")
    assert taken(file) == path and path.read_bytes() == content
    assert stat.S_IMODE((tmp_path / "snapshot").stat().st_mode) == 0o700


def test_images_keep_their_classes(folder):
    for name in ("cat/1.png", "dog/2.png"):
        (folder / name).parent.mkdir()
        (folder / name).write_text(name)
    path = taken(folder)
    assert headers(described(folder)) is None
    assert {str(file.relative_to(path)): file.read_text() for file in path.glob("*/*")} == {
        name: name for name in ("cat/1.png", "dog/2.png")
    }


def test_the_home_keeps_all_that_were_given_or_none(folder, tmp_path):
    home = Home(tmp_path / "home")
    (folder / "1.csv").write_text("id,age,label\n1,2,yes\n")
    with pytest.raises(InputError, match="is not there"):
        add_data_sets(home, [folder, tmp_path / "gone.csv"])
    assert data_sets(home) == {}
    assert not warnings_of(lambda: [add_data_sets(home, [folder]) for _ in range(2)])
    changed = description(folder, person_column="id", rows=200_000, decimal=",")
    assert "visits is changed" in warnings_of(lambda: add_data_sets(home, [changed]))
    assert data_sets(home)["visits"].choices == {"person_column": "id", "decimal": ","}


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"row": 5}, "Did you mean 'rows'"),
        ({"rows": -5}, "rows must be a round number"),
        ({"name": "../up"}, "no name for a data set"),
        ({"path": 5}, "path must be text"),
        ({"query": "SELECT 1"}, "either a path, or a database and a query"),
        ({"password": "hunter2"}, "Did you mean 'password_file'"),
        ({"person_column": "patient"}, "no column 'patient'"),
    ],
)
def test_a_wrong_description_names_its_key(folder, tmp_path, keys, words):
    (folder / "1.csv").write_text("age,label\n2,yes\n")
    with pytest.raises(InputError, match=words) as caught:
        add_data_sets(Home(tmp_path / "home"), [description(folder, **keys)])
    assert "hunter2" not in str(caught.value)


def test_stored_data_sets_and_snapshots_open(tmp_path):
    kept = data_sets(Home(STORED.parent))
    assert kept["visits"].equal_rows == "drop" and kept["loans"].sql.query == "SELECT age, label FROM loans"
    table = read_table(STORED / "visits.snapshot", ["label"], faults=(faults := []))
    assert (table.cells("dose"), table.delimiter, len(faults)) == (["1,250", 2.125], ";", 1)
    (cut := tmp_path / "cut.snapshot").write_bytes((STORED / "visits.snapshot").read_bytes()[:-40])
    with pytest.raises(InputError, match="is damaged"):
        read_table(cut, ["label"])
