"""A file that is scored in parts gets what the loaded model gives it as a whole."""

import numpy as np
import pandas as pd
import pytest
from helpers import cli, cli_json
from saved_models import loans, saved

import fedpact
from fedpact.tables import parts, stored, text


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.setattr(parts, "MOST_ROWS", 100)
    monkeypatch.chdir(tmp_path)
    return saved(tmp_path)


def applicants(count=301):
    return loans(count, 3).assign(id=[f"{number:05}" for number in range(count)])


def assert_as_in_python(run, file):
    result = fedpact.predict(run, file, "out.parquet")
    found, model = pd.read_parquet("out.parquet"), fedpact.load_model(run)
    assert found[["probability_good", "probability_bad"]].to_numpy().tolist() == model.probabilities(file).tolist()
    assert found.prediction.tolist() == model.predict(file).tolist()
    assert found.row.tolist() == list(range(1, result.rows + 1))
    return found, result


@pytest.mark.parametrize("suffix", ["csv", "parquet", "xlsx"])
def test_each_kind_of_file_keeps_its_ids(run, suffix):
    rows = applicants()
    getattr(rows, "to_excel" if suffix == "xlsx" else f"to_{suffix}")(f"in.{suffix}", index=False)
    assert assert_as_in_python(run, f"in.{suffix}")[0].id.tolist() == rows.id.tolist()


@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_it_goes_past_the_limits_of_a_table(run, monkeypatch, suffix):
    getattr(applicants(), f"to_{suffix}")(file := f"in.{suffix}", index=False)
    monkeypatch.setattr(stored, "MOST_CELLS", 1000)
    monkeypatch.setattr(text, "MAX_BYTES", 1000)
    with pytest.raises(fedpact.InputError, match="limit"):
        fedpact.load_model(run).predict(file)
    assert cli_json("predict", run, file)["rows"] == len(pd.read_csv("predictions.csv")) == 301


def test_a_late_row_settles_how_early_ones_are_read(run):
    rows = applicants().assign(opened="03/04/2020", **{"debt_ratio": "7,125"})
    rows.loc[250, ["opened", "debt_ratio", "town"]] = ["04/25/2020", "7,5", "Besançon"]
    rows.assign(rate="0", income="$60000").to_csv("in.csv", index=False, encoding="cp1252")
    assert any("Besançon" in words for words in assert_as_in_python(run, "in.csv")[1].warnings)


def test_a_sorted_file_is_judged_as_a_whole(run):
    rows = applicants(601)
    rows.loc[100:199, "debt_ratio"] = np.nan
    rows.to_csv("in.csv", index=False)
    assert_as_in_python(run, "in.csv")


def with_total(rows):
    rows = rows.assign(age=rows.age.abs(), income=np.arange(len(rows)) + 60_000, rate=0.1)
    return pd.concat([rows, rows[["age", "debt_ratio", "income"]].sum().to_frame().T])


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda rows: rows.assign(rate=[*rows.rate[:-1], "high"]), "row 302, column rate"),
        (lambda rows: rows.assign(age=np.where(rows.index < 200, rows.age, rows.age * 365)), "age: .*unit"),
        (lambda rows: rows.assign(opened=["25/01/2020"] * 150 + ["01/02/2020"] * 150 + ["01/25/2020"]), "day first"),
        (lambda rows: rows.drop(index=200).reindex(range(301)), "row 202 is empty"),
        (with_total, "row 303 is the total"),
        (lambda rows: rows.drop(columns="town"), "no column 'town'"),
        (lambda rows: rows[:0], "no rows"),
    ],
)
def test_it_refuses_what_python_refuses_and_leaves_the_old_file(run, tmp_path, change, words):
    change(applicants()).to_csv("in.csv", index=False)
    (tmp_path / "out.csv").write_text("old")
    for call in (fedpact.load_model(run).predict, lambda file: fedpact.predict(run, file, "out.csv")):
        with pytest.raises(fedpact.InputError, match=words):
            call("in.csv")
    assert (tmp_path / "out.csv").read_text() == "old"
    assert {path.name for path in tmp_path.iterdir() if path.is_file()} == {"in.csv", "out.csv", run.name}


def test_no_text_becomes_a_formula_and_no_column_is_lost(run):
    loans(4).assign(**{"=id": ["=1+1", "-5", "@a", "007"], "prediction": "mine"}).to_csv("in.csv", index=False)
    assert "Rows scored: 4" in cli("predict", run, "in.csv").stdout
    found = pd.read_csv("predictions.csv", dtype=str)
    assert found["'=id"].tolist() == ["'=1+1", "-5", "'@a", "007"] and set(found.prediction_in_file) == {"mine"}
    assert cli_json("predict", run, "in.csv", "--keep", "Town")["kept"] == ["town"]
    for wrong in (["--keep", "twon"], ["--out", "in.csv"], ["--out", "out.xlsx"]):
        assert cli("predict", run, "in.csv", *wrong).exit_code == 2


@pytest.mark.parametrize("kind", ["a number", "several labels"])
def test_other_labels_and_long_ids(run, tmp_path, kind):
    model, rows = fedpact.load_model(saved(tmp_path, kind)), loans(150).assign(id=2**62 + np.arange(150))
    rows.to_parquet("in.parquet")
    fedpact.predict(tmp_path, "in.parquet")
    found, wanted = pd.read_csv("predictions.csv", keep_default_na=False), model.predict(rows)
    assert found.id.tolist() == rows.id.tolist()
    if model.classes:
        assert [[tag in tags for tag in "abc"] for tags in found.prediction] == wanted.tolist()
    else:
        assert found.prediction.to_numpy() == pytest.approx(wanted)
