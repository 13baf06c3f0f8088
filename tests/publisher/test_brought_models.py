"""An earlier run to go on from, and a model to beat."""

import shutil

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, table_owners, table_rows
from sklearn.compose import make_column_transformer
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.metrics import accuracy_score, r2_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder

import fedpact
from fedpact.algorithms.boosting.start_from import best_model_of
from fedpact.scenario.job import Job

pytestmark = pytest.mark.slow
INPUTS = ["x", "z", "region"]
NUMBERS = {"training.task": "regression", "payments.audit": "off"}


def fitted(last, rows):
    """With |x| among its inputs."""
    columns = make_column_transformer(
        (FunctionTransformer(np.abs), ["x"]), ("passthrough", ["z"]), (OneHotEncoder(), ["region"])
    )
    return make_pipeline(columns, last).fit(rows[INPUTS], rows.label)


def part(rows, owner):
    return rows[rows.owner == owner]


@pytest.fixture(scope="module")
def earlier(tmp_path_factory):
    rows = table_rows("regression", ours=100, each=1500)
    return rows, fedpact.run(table_owners(rows, **NUMBERS, **{"training.rounds": 15}), tmp_path_factory.mktemp("run"))


def going_on(rows, run, **keys):
    return table_owners(rows, **NUMBERS | {"training.start_from": run.folder} | keys)


def test_a_run_goes_on_from_the_earlier_model_and_is_held_against_it(earlier, tmp_path):
    rows, first = earlier
    second = fedpact.run(going_on(rows, first), tmp_path)
    assert first.accuracy > first.alone + 0.02
    assert second.alone == pytest.approx(first.accuracy)
    assert second.accuracy_by_round[0] > first.alone + 0.02
    assert first.plan.alone.accuracy < second.plan.alone.accuracy < first.accuracy + 0.03
    assert fedpact.verify(tmp_path).ok
    with pytest.raises(fedpact.InputError, match="start_from was True"):
        fedpact.run(table_owners(rows, **NUMBERS), tmp_path)


@pytest.mark.parametrize("keeps_the_old_rows", [True, False])
def test_other_rows_with_a_new_category_do_not_flatter_or_lose_the_earlier_model(earlier, keeps_the_old_rows):
    rows, first = earlier
    more = part(table_rows("regression", ours=100, seed=1), "publisher").copy()
    more.loc[more.index[:4], "region"] = "islands"
    kept = rows if keeps_the_old_rows else rows[rows.owner != "publisher"]
    spec = Job(going_on(pd.concat([kept, more]), first)).task
    best, data = best_model_of(spec), spec.dataset
    numbers = data.encoder.target.expected
    on_test = r2_score(data.test.labels, numbers(best.ensemble.outputs(data.test.features)))
    expected = r2_score(data.publisher.labels[best.rows], numbers(best.ensemble.link.outputs(best.held_out)))
    assert on_test > first.accuracy - 0.01
    assert expected == pytest.approx(on_test, abs=0.04)


def test_a_model_of_other_columns_is_only_the_one_to_beat(earlier, tmp_path):
    rows, first = earlier
    wider = rows.assign(noise=np.random.default_rng(0).normal(size=len(rows)))
    run = fedpact.run(going_on(wider, first, **{"training.rounds": 1}), tmp_path)
    assert run.alone == run.brought == pytest.approx(first.accuracy)
    assert "start_from is clearly better than the saved model" in run.notes[0]
    with pytest.raises(fedpact.InputError, match="no column 'z'"):
        fedpact.plan(going_on(rows.drop(columns="z"), first))
    with pytest.raises(fedpact.InputError, match="predicts a number, but the label is 'no', 'yes'"):
        fedpact.plan(table_owners(**{"training.start_from": first.folder}))


def test_a_folder_without_its_model_is_refused(earlier, tmp_path):
    rows, first = earlier
    with pytest.raises(fedpact.InputError, match="holds no run"):
        fedpact.plan(going_on(rows, first, **{"training.start_from": tmp_path}))
    shutil.copytree(first.folder, tmp_path, dirs_exist_ok=True)
    shutil.copy(tmp_path / "own.safetensors", tmp_path / "model.safetensors")
    with pytest.raises(fedpact.InputError, match="not the model that its ledger closed with"):
        fedpact.plan(going_on(rows, first, **{"training.start_from": tmp_path}))


def test_a_linear_model_of_the_last_release_is_one_to_beat():
    stored = ROOT / "tests/stored/format-2/no-format"
    job = Job(fedpact.load(stored / "scenario.toml", {"training.start_from": stored / "run"}))
    model, test = fedpact.load_model(stored / "run"), job.dataset.public_rows.test[0].as_frame(())
    assert job.dataset.encoder.target.expected(job.brought.test_outputs) == pytest.approx(
        model.probabilities(test), abs=1e-5
    )


def test_an_estimator_that_has_learned_the_rows_by_heart_is_not_believed():
    rows = table_rows()
    ours, test = part(rows, "publisher"), part(rows, "test")
    forest = fitted(ExtraTreesClassifier(20, random_state=0), ours)
    brought = Job(table_owners(rows, **{"publisher.baseline": forest})).brought
    assert forest.score(ours[INPUTS], ours.label) == 1
    assert brought.expected.accuracy == pytest.approx(forest.score(test[INPUTS], test.label), abs=0.04)
    assert "cross-validated" in brought.note


def test_an_estimator_of_other_rows_counts_as_it_is_and_a_worse_saved_model_is_called_that(tmp_path):
    rows = table_rows("regression", ours=40, each=20)
    line = fitted(LinearRegression(), table_rows("regression", seed=1))
    run = fedpact.run(table_owners(rows, **NUMBERS, **{"publisher.baseline": line}), tmp_path)
    ours, test = part(rows, "publisher"), part(rows, "test")
    assert run.plan.alone.accuracy == pytest.approx(line.score(ours[INPUTS], ours.label), abs=1e-5)
    assert run.alone == pytest.approx(line.score(test[INPUTS], test.label), abs=1e-5)
    assert run.lead.accuracy == pytest.approx(run.accuracy - run.alone, abs=1e-5)
    assert "clearly better than the saved model" in run.notes[0]
    assert fedpact.verify(tmp_path).ok


def test_an_estimator_takes_a_files_rows_under_their_own_names(tmp_path):
    rows = table_rows(each=5).rename(columns={"x": "Far Out"})
    rows["label"] = np.where(rows.label == "yes", 10, 9)
    rows.to_csv(tmp_path / "rows.csv", sep=";", decimal=",", index=False)
    inputs, test = ["z", "Far Out"], part(rows, "test")
    line = LogisticRegression().fit(rows[inputs], rows.label)
    job = Job(table_owners(tmp_path / "rows.csv", **{"publisher.baseline": line}))
    named = np.array(job.dataset.encoder.classes, int)[job.brought.test_outputs.argmax(axis=1)]
    assert accuracy_score(line.predict(test[inputs]), named) == 1
    assert not job.brought_is_best


def test_an_estimator_that_cannot_answer_is_refused():
    rows = table_rows(each=5)
    for estimator, message in (
        (LogisticRegression(), "Fit it first"),
        (LogisticRegression().fit(rows[["x"]].rename(columns={"x": "y"}), rows.label), "column 'y'"),
        (LogisticRegression().fit(rows[["x"]], rows.region), "predicts 'e', 'n'"),
    ):
        with pytest.raises(fedpact.InputError, match=message):
            fedpact.plan(table_owners(rows, **{"publisher.baseline": estimator}))
