"""No formula, column or family of a publisher's leads past the owner's page or its account."""

import random
import tempfile
from pathlib import Path

import pytest
from alterations import fields
from hostile import Play, Plot, Stage

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore::RuntimeWarning")]

TRAINING, TIER = ("offer", "training"), ("offer", "tiers", "open")
STUDY, ENCODER = (*TRAINING, "study"), ("offer", "dictionary", "encoder")
FORMULA = (*STUDY, "formula")


@pytest.fixture(scope="module")
def stage(tmp_path_factory):
    owners = [{"name": name, "rows": 200, "agreed_pay": 70, "agreed_tier": "open"} for name in ("North", "South")]
    return Stage(
        tmp_path_factory.mktemp("stage"),
        study={"formula": "label ~ rate + log(income) + home", "family": "binomial", "event": "bad"},
        market={"solver": "agreed", "owners": owners},
        accuracy=None,
        **{"training.rounds": 8},
    )


@pytest.fixture
def play(stage, monkeypatch):
    def played(changes, **plot):
        with tempfile.TemporaryDirectory() as folder:
            return Play(stage, Path(folder), Plot(changes, **plot))

    monkeypatch.setattr("os.fsync", lambda _: None)
    return played


@pytest.mark.parametrize("changes", [{}, {(*TRAINING, "person_column"): "client", (*TIER, "rows_per_person"): 2.0}])
def test_an_honest_study_spends_nearly_all_that_its_page_shows(play, changes):
    played = play(changes)
    assert (played.findings, played.refusal) == ({}, None)
    assert 0.9 * played.shown < played.true <= played.shown


@pytest.mark.parametrize(
    ("changes", "said"),
    [
        ({FORMULA: "label ~ rate + income + home + exec('import os')"}, "has the function 'exec'"),
        ({FORMULA: "label ~ rate + income + home + client"}, "which is no column"),
        ({FORMULA: "label ~ rate"}, "would read other columns"),
        ({FORMULA: "label ~ " + "(" * 900 + "rate" + ")" * 900}, "cannot be read"),
        ({FORMULA: "label ~ " + "*".join(f"c{place}" for place in range(300))}, "more than 200 terms"),
        ({(*STUDY, "family"): "hazards"}, "length of follow-up"),
        ({(*STUDY, "family"): None}, "one of a formula and a family"),
        ({(*STUDY, "by"): "income"}, "study.by"),
        ({STUDY: None}, "partly for a study"),
        ({(*TRAINING, "algorithm"): "boosting"}, "partly for a study"),
        ({(*ENCODER, "has_label"): True}, "partly for a study"),
        ({(*ENCODER, "centre"): None}, "lacks a range"),
        ({(*ENCODER, "scale", 2): 1e308}, "lacks a range"),
        ({("offer", "dictionary", "entries"): []}, "describes other columns"),
        ({("offer", "code"): {"model": "net:build", "loss": None, "files": {"net.py": "0" * 64}}}, "takes none"),
        ({(*TIER, "sample_rate"): 0.01}, "each record once"),
        ({("card", "encoder", "scale", 2): 1.0}, "other columns or classes than the offer named"),
    ],
)
def test_what_the_page_would_not_tell_is_refused_before_anything_leaves(play, changes, said):
    played = play(changes)
    assert (played.findings, played.rounds) == ({}, []) and said in played.refusal


@pytest.mark.parametrize(("record", "within"), [("offer", STUDY), ("request", ("request", "query")), ("study", ())])
def test_no_field_of_a_study_leads_past_the_page_or_the_account(play, record, within):
    honest, rng = play({}, finishes=record == "study"), random.Random(0)
    assert (honest.findings, honest.refusal) == ({}, None)
    every = fields(honest.records[record], (record,))
    lies = {path: rng.choice(values) for path, values in every if values and path[: len(within)] == within}
    plays = {path: play({path: lies[path]}, finishes=record == "study") for path in rng.sample(list(lies), 8)}
    assert {path: played.findings for path, played in plays.items() if played.findings} == {}
