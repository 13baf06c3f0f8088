"""A user's table, arrays and model, from the files to the payouts."""

import numpy as np
import pandas as pd
import pytest
import torch
from helpers import cli, cli_json, small
from sklearn.metrics import balanced_accuracy_score, roc_auc_score
from torch.utils.data import TensorDataset

import fedpact
from fedpact.scenario.datasets import load_dataset

SCENARIO = """
[publisher]
baseline = "none"
max_budget = 2000

[market]
solver = "exact"

[privacy]
sample_rate = 0.25
leak_price = 10
tiers = [{ name = "open", epsilon = 8 }, { name = "guarded", epsilon = 5 }, { name = "strict", epsilon = 2 }]

[training]
tune = false
warm_start = false
local_steps = 5
learning_rate = 1.0
"""
MODEL = """
from torch import nn

class Net(nn.Module):
    def __init__(self, inputs):
        super().__init__()
        self.layers = nn.Sequential(nn.Linear(inputs, 8), nn.GELU(), nn.Dropout(0.1), nn.Linear(8, 1))

    def forward(self, x):
        return self.layers(x).squeeze(1)

def build(inputs):
    print("building")
    return Net(inputs)
"""


@pytest.fixture
def frame():
    rng, count = np.random.default_rng(0), 2400
    income, city = rng.normal(5e4, 1e4, count).round(2), rng.choice(["Genève", "NA", "007"], count)
    risk = (income - 5e4) / 1e4 + 1.5 * (city == "Genève") + rng.normal(0, 0.3, count)
    table = pd.DataFrame({"income": income, "city": city, "label": np.where(risk > 2.5, "bad", "good")})
    table.loc[::17, "income"] = np.nan
    return table.assign(owner=np.resize(["A", "B", "C", "D", "publisher", "test"], count))


def own(dataset, **training):
    return small({"training.dataset": dataset, **{f"training.{key}": value for key, value in training.items()}})


@pytest.mark.slow
@pytest.mark.usefixtures("brief_training_alone")
def test_a_table_and_a_model_of_ones_own_go_to_verified_payouts(frame, tmp_path):
    frame.to_csv(tmp_path / "loans.csv")
    (tmp_path / "mine.py").write_text(MODEL)
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    owners = ", ".join(f"{{name = '{name}', unit_cost = 0.1}}" for name in "ABCD")
    settings = [
        "training.dataset=loans.csv",
        "training.model=mine:build",
        "training.metric=auc",
        f"market.owners=[{owners}]",
        "publisher.value=1e7",
        "calibration.pilots=15",
        "training.rounds=8",
    ]
    command = ["run", tmp_path / "scenario.toml", *(f"--set={setting}" for setting in settings), "--out"]
    run = cli_json(*command, tmp_path / "run")
    assert {owner["samples"] for owner in run["owners"]} - {0} == {400}
    assert cli_json(*command, tmp_path / "again")["head"] == run["head"]

    names = {}
    exec(MODEL, names)
    test = frame[frame.owner == "test"]
    chances = fedpact.load_model(tmp_path / "run", names["build"]).probabilities(test)[:, 1]
    assert roc_auc_score(test.label == "good", chances) == pytest.approx(run["accuracy"], abs=1e-3)
    assert run["accuracy"] > 0.9
    for old, new in (("GELU", "Tanh"), ("layers(x)", "layers(2 * x)")):
        (tmp_path / "mine.py").write_text(MODEL.replace(old, new))
        assert "model has changed" in cli(*command, tmp_path / "run").stderr
    exec(MODEL.replace("GELU", "Tanh"), names)
    with pytest.raises(fedpact.InputError, match="GELU"):
        fedpact.load_model(tmp_path / "run", names["build"])
    (tmp_path / "mine.py").write_text("raise SystemExit('verify must not run this')")
    assert cli("verify", tmp_path / "run").exit_code == 0
    with pytest.raises(fedpact.InputError, match="Pass it"):
        fedpact.load_model(tmp_path / "run")


@pytest.mark.slow
def test_every_form_of_a_table_gives_the_same_data(frame, tmp_path):
    frame = frame.sort_values("owner", kind="stable")
    frame.to_csv(tmp_path / "clean.csv", index=False)
    frame.to_parquet(tmp_path / "a.parquet")
    frame.rename(columns=str.title).to_csv(tmp_path / "b.csv", sep=";", decimal=",", encoding="cp1252", na_rep="n/a")
    frame.to_excel(tmp_path / "c.xlsx", startrow=2)
    decomposed = frame.assign(city=frame.city.str.normalize("NFD"))
    decomposed.iloc[:, ::-1].to_csv(tmp_path / "d.csv", sep="\t", encoding="utf-16")
    (tmp_path / "each").mkdir()
    for name, rows in frame.groupby("owner"):
        rows.iloc[:, :: -1 if name == "B" else 1].drop(columns="owner").to_csv(tmp_path / "each" / f"{name}.csv")
    clean = load_dataset(own(tmp_path / "clean.csv"))
    assert clean.encoder.columns[0].categories == ("007", "Genève", "NA")
    for source in (*(tmp_path / name for name in ("a.parquet", "b.csv", "c.xlsx", "d.csv", "each")), frame):
        data = load_dataset(own(source))
        assert (data.fingerprints(), data.encoder) == (clean.fingerprints(), clean.encoder)


def test_the_encoding_knows_nothing_of_the_owners_rows(frame):
    before, private = load_dataset(own(frame)).encoder, frame.owner.isin(list("ABCD"))
    frame.loc[private, ["income", "city", "label"]] = [1e9, "a secret", "bad"]
    assert load_dataset(own(frame)).encoder == before
    with pytest.raises(fedpact.InputError, match="holdout"):
        load_dataset(own(frame[private]))


@pytest.mark.slow
def test_a_holdout_is_said_and_keeps_a_rare_class(frame, tmp_path):
    frame = frame[frame.owner.isin(list("ABCD"))].copy()
    frame.loc[0, "label"] = "rare"
    run = fedpact.run(own(frame, holdout=0.25), tmp_path)
    assert fedpact.load_model(tmp_path).classes == ("bad", "good", "rare")
    assert any("rows public" in note for note in run.notes)
    assert any("commonest class" in note for note in run.plan.notes)


def test_a_slip_never_makes_owners_rows_public_or_adds_a_class(frame):
    renamed, letters = frame.rename(columns={"owner": "branch"}), frame.label.map({"good": "a", "bad": "b"})
    for scenario, words in (
        (own(renamed, owner_column="brnch"), "Did you mean 'branch'"),
        (own(renamed), "'branch' holds owners' names"),
        (own(frame.assign(label=letters.mask(frame.index % 7 == 0, "A"))), "both 'A' and 'a'"),
    ):
        with pytest.raises(fedpact.InputError, match=words):
            fedpact.plan(scenario)


def test_a_plan_names_unused_rows_and_dates_which_read_alike_parsed_or_not(frame):
    frame["day"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(frame.index % 121, "D")
    frame.loc[:2, "owner"] = "7"
    plan = fedpact.plan(own(frame))
    assert "not in the market: 7." in " ".join(plan.notes)  # how many rows it has is private
    assert {column.name: column.read_as for column in plan.columns}["day"] == "date"
    assert load_dataset(own(frame)).encoder == load_dataset(own(frame.astype({"day": str}))).encoder


@pytest.mark.slow
def test_balanced_accuracy_finds_the_rare_class(frame, tmp_path):
    run, test = fedpact.run(own(frame, metric="balanced_accuracy", rounds=15), tmp_path), frame[frame.owner == "test"]
    assert balanced_accuracy_score(test.label, fedpact.load_model(tmp_path).predict(test)) == pytest.approx(
        run.accuracy
    )
    assert run.accuracy > 0.8


@pytest.mark.slow
def test_regression_predicts_in_the_labels_unit(frame, tmp_path):
    frame = frame.dropna().assign(label=lambda table: 3 * table.income + 1e4 * (table.city == "NA"))
    run = fedpact.run(own(frame, task="regression", learning_rate=0.3, rounds=10), tmp_path)
    test = frame[frame.owner == "test"]
    errors = fedpact.load_model(tmp_path).predict(test) - test.label
    assert np.sqrt((errors**2).mean()) == pytest.approx(run.scores["rmse"], rel=1e-3)
    assert run.accuracy > 0.95
    with pytest.raises(fedpact.InputError, match="regression"):
        load_dataset(own(frame))


@pytest.mark.slow
def test_arrays_and_pytorch_data_sets(tmp_path):
    features = np.random.default_rng(0).normal(size=(2400, 2, 3)).astype(np.float32)
    labels = (features[:, 0, 0] > 0).astype(int)
    np.savez(tmp_path / "pool.npz", X=features, y=labels)
    sets = {
        name: TensorDataset(torch.tensor(features[at::5]), torch.tensor(labels[at::5]))
        for at, name in enumerate([*"ABCD", "publisher"])
    }
    for name, source in (("pool", tmp_path / "pool.npz"), ("sets", sets)):
        assert fedpact.run(own(source), tmp_path / name).accuracy > 0.85
        assert (fedpact.load_model(tmp_path / name).predict(features) == labels).mean() > 0.85


@pytest.mark.parametrize(
    ("column", "value", "words"),
    [
        ("label", None, "row 3 has no label"),
        ("label", "ugly", "row 3 has the class 'ugly'.*training.classes"),
        ("owner", "", "row 3, column owner is empty"),
        ("income", "lots", "row 3, column income"),
    ],
)
def test_a_bad_cell_is_named(frame, column, value, words):
    frame = frame.astype(object)
    frame.loc[1, column] = value
    with pytest.raises(fedpact.InputError, match=words):
        load_dataset(own(frame))


@pytest.mark.parametrize(
    ("training", "words"),
    [
        ({"model": "nowhere:build"}, "cannot be imported"),
        ({"model": "mpl"}, "my_module:function"),
        ({"model": lambda width: None}, "inputs, shape and outputs"),
        ({"model": torch.nn.Linear(3, 10)}, r"shape \(1, 8, 8\)"),
        ({"model": torch.nn.Linear(8, 3)}, "10 numbers"),
        ({"metric": "r2"}, "not for classification"),
    ],
)
def test_a_bad_model_or_metric_is_explained(training, words, tmp_path):
    with pytest.raises(fedpact.InputError, match=words):
        fedpact.run(own("digits", **training), tmp_path)


def test_owners_with_different_currencies_are_refused(frame):
    rows = frame[:240].dropna().drop(columns="owner")
    signed = {name: rows.assign(income=sign + rows.income.astype(str)) for name, sign in (("A", "$"), ("B", "€"))}
    with pytest.raises(fedpact.InputError, match=r"income has amounts in \$ and in €"):
        load_dataset(own({"publisher": rows} | signed))
