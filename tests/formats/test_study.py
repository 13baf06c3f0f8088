"""A study's run, as format 3 first stored it."""

import json
import shutil
from pathlib import Path

import pytest

import fedpact

STORED = Path(__file__).parents[1] / "stored/format-3/study"


@pytest.mark.slow
def test_it_verifies_and_gives_the_result_that_it_had(tmp_path):
    shutil.copytree(STORED, tmp_path, dirs_exist_ok=True)
    assert fedpact.verify(tmp_path / "run").ok
    found = fedpact.run(tmp_path / "scenario.toml", tmp_path / "run").study.model_dump(mode="json")
    stored = json.loads((STORED / "run/study.json").read_bytes())
    for part in ("coefficients", "summary", "curves"):
        assert stored[part]
        assert all(then.items() <= now.items() for then, now in zip(stored[part], found[part], strict=True))
    assert (tmp_path / "run/study.json").read_bytes() == (STORED / "run/study.json").read_bytes()
