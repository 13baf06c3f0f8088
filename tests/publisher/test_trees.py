"""Boosting, from a scenario to the run's folder."""

import numpy as np
import pytest
from helpers import stop_after, table_owners, table_rows
from sklearn.metrics import accuracy_score, r2_score

import fedpact
from fedpact.report.run import run_document

pytestmark = pytest.mark.slow
FILES = ("model", "own", "joint")


def models_in(folder):
    return [(folder / f"{name}.safetensors").read_bytes() for name in FILES]


def words_of(scenario, run):
    return " ".join(run_document(scenario, run).answer)


@pytest.mark.parametrize("aggregation", ["secure", "local"])
def test_a_run_in_mixed_tiers_resumes_to_the_same_bytes(tmp_path, aggregation):
    scenario = table_owners(**{"privacy.aggregation": aggregation, "market.owners.B.agreed_tier": "strict"})
    whole = fedpact.run(scenario, tmp_path / "whole")
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "cut", progress=stop_after(4))
    assert fedpact.run(scenario, tmp_path / "cut").head == whole.head
    assert models_in(tmp_path / "cut") == models_in(whole.folder)
    assert [1 < owner.epsilon <= 2 for owner in whole.owners] == [False, True, False]
    assert fedpact.verify(whole.folder).ok
    (tmp_path / "cut/joint.safetensors").unlink()
    fedpact.run(scenario, tmp_path / "cut")
    assert models_in(tmp_path / "cut") == models_in(whole.folder)


@pytest.mark.parametrize(
    ("labels", "keys", "least"),
    [
        ("classes", {}, 0.65),
        ("multilabel", {"training.task": "multilabel"}, 0.85),
        ("regression", {"training.task": "regression"}, 0.75),
        ("counts", {"training.task": "regression", "training.loss": "poisson"}, 0.3),
    ],
)
def test_each_of_the_three_models_opens_and_scores_what_the_run_says(tmp_path, labels, keys, least):
    rows = table_rows(labels)
    run, test = fedpact.run(table_owners(rows, **keys), tmp_path), rows[rows.owner == "test"]
    scores = []
    for name in FILES:
        model = fedpact.load_model(tmp_path / f"{name}.safetensors")
        answers = model.predict(test)
        if labels == "multilabel":
            scores.append(np.mean(answers == test.label.str.get_dummies(";")[list(model.classes)].to_numpy()))
        else:
            scores.append((accuracy_score if model.classes else r2_score)(test.label, answers))
        assert labels != "counts" or answers.min() >= 0
    assert scores == pytest.approx([run.accuracy, run.own, run.joint], abs=1e-5)
    assert (run.accuracy > least, run.alone) == (True, run.own)
    assert "joint.safetensors" in (tmp_path / "report.html").read_text(encoding="utf-8")


def test_owners_of_the_opposite_labels_leave_the_publisher_its_own_model_and_the_run_says_so(tmp_path):
    rows = table_rows()
    theirs = rows.owner.isin([*"ABC"])
    rows.loc[theirs, "label"] = rows.label[theirs].map({"yes": "no", "no": "yes"})
    scenario = table_owners(rows, **{"training.rounds": 12, "payments.audit": "off"})
    run = fedpact.run(scenario, tmp_path)
    saved, own, joint = models_in(tmp_path)
    assert (run.saved, run.share, saved == own != joint) == ("alone", 0, True)
    assert run.joint < run.accuracy - 0.1
    assert "the publisher's own model is the one saved" in words_of(scenario, run)
    between = run.model_copy(update={"saved": "federated", "share": 0.4, "accuracy": 0.777})
    assert all(part in words_of(scenario, between) for part in ("77.7%", "40% of the way", f"{run.joint:.1%}"))
