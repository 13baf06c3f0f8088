"""Data as users bring it, in folders, typed files and data frames, and the rows that a model is asked about."""

from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from helpers import small
from PIL import Image
from table_files import rows, scenario_of, written

import fedpact
from fedpact.data.owner_file import read_owner_file
from fedpact.data.sources import read_source
from fedpact.scenario.datasets import load_dataset
from fedpact.tables import read_table


@pytest.mark.parametrize(
    "form", ["%m/%d/%Y %I:%M %p", "%Y.%m.%d", "%d%b%Y", "%d.%m.%Y, %H:%M", "%Y-%m-%d %H:%M:%S UTC", "%Y年%m月%d日"]
)
def test_dates_become_days(tmp_path, form):
    dates = [(datetime(1970, 1, 1) + timedelta(day)).strftime(form) for day in range(120)]
    assert load_dataset(scenario_of(rows(x=dates), tmp_path / "d.csv")).publisher.features[:, 0].tolist() == [
        *range(40)
    ]


@pytest.mark.parametrize(
    "cells", [["05", *(f"{n}.5" for n in range(119))], ["5 day", *(f"{n} days" for n in range(119))]]
)
def test_one_odd_spelling_leaves_a_column_numbers(tmp_path, cells):
    assert load_dataset(scenario_of(rows(x=cells), tmp_path / "d.csv")).publisher.features[0].tolist() == [5]


@pytest.mark.parametrize(
    ("labels", "task", "words"),
    [
        (["$1", "€2"] * 60, "regression", r"'€2' is not in \$"),
        (["900", "800", "1.2k"] * 40, "regression", "row 4"),
        (["$1", "$2"] * 59 + ["$1", "€2"], "regression", "row 121"),
        (["no", "yes", "#REF!"] * 40, "classification", "row 4 has no label"),
        (["a", "a;b"] * 20 + ["A", "b"] * 10 + ["a", "b"] * 30, "multilabel", "Only the test rows have the class 'A'"),
    ],
)
def test_labels_that_cannot_be_meant_are_refused(tmp_path, labels, task, words):
    with pytest.raises(fedpact.InputError, match=words):
        load_dataset(scenario_of(rows(label=labels), tmp_path / "d.csv", task=task))


def test_what_is_noticed_of_private_rows_is_told_and_not_kept(tmp_path, caplog):
    table = rows(sex=["Male", "Male", "Female"] * 40, last=1)
    table.loc[table.owner == "B", "sex"] = "man"
    clean = load_dataset(scenario_of(rows(sex=["Male", "Male", "Female"] * 40, last=1), tmp_path / "clean.csv"))
    assert not caplog.text
    path = written(tmp_path / "d.csv", table.to_csv(index=False).removesuffix(",1\n"))
    assert load_dataset(small({"training.dataset": path})).notes == clean.notes
    assert "In the column sex, many rows of B have" in caplog.text
    assert "row 121 has fewer cells" in caplog.text


@pytest.mark.parametrize(("most", "read"), [(100, [2]), (1, [0.5, 2])])
def test_a_percentage_is_a_bad_row_unless_the_column_holds_fractions(tmp_path, most, read):
    encoder = load_dataset(scenario_of(rows(x=np.linspace(0, most, 120)), tmp_path / "d.csv")).encoder
    found = read_owner_file(written(tmp_path / "own.csv", "x,label\n50%,no\n2,yes"), encoder, "label", private=True)
    assert (found.examples.features[:, 0].tolist(), len(found.faults)) == (read, 2 - len(read))


def test_an_owners_images_are_read_whatever_else_its_folder_holds(tmp_path):
    (tmp_path / "healthy").mkdir()
    Image.new("L", (4, 4)).save(tmp_path / "healthy/1.png")
    written(tmp_path / "metadata.csv", "file\n1.png")
    (found,) = read_source(tmp_path, "label", "", "owner", private=True)
    assert found.labels == ["healthy"]


def test_a_multi_line_text_with_a_price_in_it_is_one_cell(tmp_path):
    path = written(tmp_path / "d.csv", 'text,label\n"It cost $1,200.\n\nWorth it.",good\nPoor.,bad')
    assert read_table(path, ["label"]).cells("label") == ["good", "bad"]


def test_a_folder_of_tables_may_hold_other_things(tmp_path):
    for name, part in rows().groupby("owner"):
        part.assign(owner=np.resize(["first", "second"], len(part))).to_csv(tmp_path / f"{name}.csv", index=False)
    (tmp_path / "plots").mkdir()
    for name in ("plots/hist.png", "README.txt"):
        written(tmp_path / name, "no table")
    written(tmp_path / "A.tsv", "x\tlabel\n1\tno")
    found = load_dataset(small({"training.dataset": tmp_path}))
    assert [len(found.owner_rows[name]) for name in "ABCD"] == [16, 15, 15, 15]
    for words in ("not read: README.txt, plots", "A.csv and A.tsv are both read", "column owner is not used"):
        assert words in " ".join(found.notes)


def test_typed_values_keep_their_meaning(tmp_path):
    table = rows(x=[Decimal(1000 + n).scaleb(-3) for n in range(120)], label=[b"no", b"yes"] * 60, tags=[[1]] * 120)
    table.to_parquet(tmp_path / "d.parquet")
    found = load_dataset(small({"training.dataset": tmp_path / "d.parquet"}))
    assert (found.encoder.classes, found.publisher.features[:2].tolist()) == (("no", "yes"), [[1], [1.001]])
    assert "tags holds lists" in found.notes[0]


@pytest.mark.parametrize("changed", [pa.Table.from_pandas, lambda table: table.set_index("owner", drop=False)])
def test_other_data_frames_read_alike(changed):
    plain, other = (load_dataset(small({"training.dataset": table})) for table in (rows(), changed(rows())))
    assert plain.fingerprints() == other.fingerprints()


@pytest.mark.slow
def test_a_model_answers_every_row_and_reads_files_as_its_run_did(tmp_path, caplog):
    table = rows(x=[5130, 1130] * 60, city=["Łódź", "Gdańsk"] * 60)
    saved = table.assign(x=["5.130", "1.130"] * 60)
    saved.to_csv(tmp_path / "d.tsv", sep="\t", index=False, encoding="cp1250")
    keys = {"training.dataset": tmp_path / "d.tsv", "training.encoding": "cp1250", "training.decimal": ","}
    model = fedpact.load_model(fedpact.run(small(keys), tmp_path / "run").folder)
    expected = model.probabilities(table)
    saved.to_csv(tmp_path / "unicode.tsv", sep="\t", index=False)
    for name in ("d.tsv", "unicode.tsv"):
        assert np.array_equal(model.probabilities(tmp_path / name), expected)

    gaps = pd.DataFrame({"x": [5130, None, 1130], "city": ["Łódź", None, "Gdańsk"]})
    assert model.probabilities(gaps)[[0, 2]] == pytest.approx(expected[:2])
    model.predict(written(tmp_path / "q.csv", "x (lb),city\n5130,Lodz\n\n1130,Łódź"))
    for words in ("row 3 is a blank line", "is read as x", "does not know, such as 'Lodz'"):
        assert words in caplog.text
