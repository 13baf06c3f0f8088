"""A sale and a run of boosted trees, as format 3 first stored them."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import fedpact

STORED = Path(__file__).parents[1] / "stored/format-3/trees"


@pytest.mark.parametrize("name", ["model", "own", "joint"])
def test_each_model_answers_as_it_did(name):
    expected = json.loads((STORED / "predictions.json").read_text(encoding="utf-8"))[name]
    model = fedpact.load_model(STORED / f"run/{name}.safetensors")
    assert model.predict(pd.read_csv(STORED / "rows.csv")[100:160]) == pytest.approx(expected, rel=1e-5)


@pytest.mark.slow
def test_the_run_verifies_and_a_stopped_one_ends_with_the_same_pay(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    assert fedpact.verify(tmp_path / "run").ok
    fedpact.run(tmp_path / "scenario.toml", tmp_path / "unfinished")
    assert fedpact.verify(tmp_path / "unfinished").ok
    assert (tmp_path / "unfinished/payouts.csv").read_bytes() == (STORED / "run/payouts.csv").read_bytes()
