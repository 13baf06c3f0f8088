"""Whatever one private row holds, a well-formed file passes the check, and the other rows are read as before."""

import csv
import io
import zipfile

import numpy as np
import pandas as pd
import pyarrow
import pyarrow.parquet
import pytest

from fedpact.data.dictionary import dictionary_of
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.owner.file_check import check_file

ROWS = pd.DataFrame(
    {
        "whole": np.arange(40) % 13 + 5,
        "part": [1.5, 2.25] * 20,
        "seldom": [0] * 37 + [1, 2, 3],
        "city": ["Oslo", "Bern"] * 20,
        "day": [f"2020-01-{day % 9 + 11}" for day in range(40)],
        "text": [f"a few words about {row} things" for row in range(40)],
        "label": [0, 1, 1, 0] * 10,
    }
)
PIECES = [
    *["12.125", "12,125", "1,5", "1.7e308", "-1e-320", "1e999", "500", "9" * 500, "inf", "nan", "45%", "3 kg", "$"],
    *["0000-00-00", "9999-12-31", "2020-01-01T00:00+99:99", "Total", "label", "#REF!", "٣", "²", "Łódź", "(", ""],
    *['"', ",", ";", "\t", "\0", "\ufeff", "\udcff", "-", ".", " "],
]


def dictionary(rows=ROWS, **reading):
    return dictionary_of(load_user_data({"publisher": rows}, Reading(**reading), private=True), "label", None)


def checked(path, known):
    rows, findings = check_file(path, known, 40, private=True)
    assert [found.message for found in findings if found.severity != "note"] == []
    return rows


@pytest.mark.slow
@pytest.mark.parametrize("task", ["classification", "regression"])
def test_no_line_of_text_stops_the_check_or_changes_another(tmp_path, task):
    known, rng, path = dictionary(task=task), np.random.default_rng(0), tmp_path / "d.csv"
    lines = ROWS.assign(seldom=0).to_csv(index=False).splitlines()
    path.write_text("\n".join(lines))
    before = checked(path, known).examples.features
    single = [{column: piece} for piece in PIECES[:7] for column in range(3)]
    mixed = [{int(rng.integers(7)): "".join(rng.choice(PIECES, rng.integers(1, 3))) for _ in "ab"} for _ in range(80)]
    for changes in [*single, *mixed]:
        line = ",".join(changes.get(column, cell) for column, cell in enumerate(lines[1].split(",")))
        path.write_text("\n".join([lines[0], line, *lines[1:]]), encoding="utf-8", errors="surrogateescape")
        if any(cell.lstrip(" ").startswith('"') for cell in line.split(",")):  # as a program would write it
            csv.writer(record := io.StringIO()).writerow(line.split(","))
            text = "\n".join([lines[0], record.getvalue(), *lines[1:]])
            path.write_text(text, encoding="utf-8", errors="surrogateescape")
        np.testing.assert_array_equal(checked(path, known).examples.features[-40:], before, err_msg=line)


@pytest.mark.parametrize(("odd", "severity"), [(["12.125"], "note"), (["12.125", "13.125"], "doubt")])
def test_a_number_that_could_be_two_is_a_doubt_only_in_several_rows(tmp_path, odd, severity):
    rows = ROWS[["whole", "label"]]
    (tmp_path / "d.csv").write_text(rows.to_csv(index=False) + "".join(f"{cell},1\n" for cell in odd))
    findings = check_file(tmp_path / "d.csv", dictionary(rows), None, private=True)[1]
    assert [found.severity for found in findings if "could mean two" in found.message] == [severity]


def test_a_broken_cell_of_a_workbook_is_one_bad_row(tmp_path):
    ROWS.assign(whole=[777, *ROWS.whole[1:]]).to_excel(tmp_path / "whole.xlsx", index=False)
    with zipfile.ZipFile(tmp_path / "whole.xlsx") as whole, zipfile.ZipFile(tmp_path / "d.xlsx", "w") as broken:
        for name in whole.namelist():
            broken.writestr(name, whole.read(name).replace(b"<v>777</v>", b"<v>many</v>"))
    rows = checked(tmp_path / "d.xlsx", dictionary())
    assert (len(rows.examples), ["cell A2" in fault for fault in rows.faults]) == (39, [True])


def test_bytes_that_are_no_text_in_parquet_are_one_bad_row(tmp_path):
    cities = pyarrow.array([b"\xff", *(city.encode() for city in ROWS.city[1:])]).view(pyarrow.string())
    table = pyarrow.Table.from_pandas(ROWS.drop(columns="city")).append_column("city", cities)
    pyarrow.parquet.write_table(table, tmp_path / "d.parquet")
    rows = checked(tmp_path / "d.parquet", dictionary())
    assert (len(rows.examples), ["row 2" in fault for fault in rows.faults]) == (39, [True])


def test_half_a_character_among_an_arrays_labels_is_one_bad_row(tmp_path):
    features, labels = np.arange(80.0).reshape(40, 2), np.arange(40.0)
    np.savez(tmp_path / "d.npz", features=features, label=["\ud800", *map(str, labels[1:])])
    assert len(checked(tmp_path / "d.npz", dictionary((features, labels), task="regression")).examples) == 39
