"""An install with no PyTorch. The tutorial's test has real owners in one."""

import json
import os

import pytest
from helpers import ROOT, python

SCRIPT = """
import json, pathlib, sys
from unittest import mock
import fedpact
from helpers import DIGITS, ROOT, table_owners, table_rows

mock.patch("matplotlib.figure.Figure.savefig").start()
rows = table_rows(ours=60, each=60)
for model in ("trees", "linear"):
    scenario = table_owners(rows, **{"training.model": model, "training.rounds": 2, "privacy.aggregation": "local"})
    run = fedpact.run(scenario, model)
    assert fedpact.verify(model).ok and len(fedpact.load_model(model).predict(rows)) == len(rows)
owners = [{"name": name, "unit_cost": 0.01} for name in "ABC"]
sale = fedpact.load(scenario, {"publisher.value": 1e6, "market.solver": "auction", "market.owners": owners})
fedpact.plan(sale), fedpact.compare(sale, seeds=1), fedpact.stress(scenario, seeds=1)

pathlib.Path("net.py").write_text("from torch import nn")
needs = {
    "a network": lambda: fedpact.run(table_owners(rows, **{"training.model": "mlp"}), "mlp"),
    "one's own": lambda: fedpact.plan(table_owners(rows, **{"training.model": "net:build"})),
    "descent": lambda: fedpact.run(table_owners(rows, **{"training.algorithm": "fedavg"}), "fedavg"),
    "scattering": lambda: fedpact.plan(fedpact.load(DIGITS, {"training.features": "scattering"})),
    "a stored network": lambda: fedpact.load_model(ROOT / "tests/stored/format-2/text"),
}
said = {}
for name, call in needs.items():
    try:
        call()
    except fedpact.InputError as error:
        said[name] = str(error)
print(json.dumps({name: said.get(name, "") for name in needs}))
"""


@pytest.mark.slow
def test_tables_need_none_and_all_else_says_what_to_install(tmp_path, monkeypatch):
    for folder in ("tests", "tests/without_torch"):
        monkeypatch.setenv("PYTHONPATH", str(ROOT / folder), prepend=os.pathsep)
    done = python(SCRIPT, cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    for name, said in json.loads(done.stdout).items():
        assert "needs the extra 'torch'. Install it with: pip install" in said, name
