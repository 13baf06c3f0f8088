"""An algorithm that is not gradient descent takes one file and one line."""

import json
import math
import os
import shutil
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from cohorts import at_home, deployed, serve
from helpers import ROOT, stop_after
from safetensors.numpy import load_file

import fedpact
from fedpact.algorithms import ALGORITHMS
from fedpact.ledger.database import Ledger
from fedpact.privacy import gaussian_epsilon

SCENARIO = """
[publisher]
name = "Harbour"
purpose = "The median wage."

[market]
solver = "agreed"
owners = [
  { name = "A", rows = 2000, agreed_pay = 30 },
  { name = "B", rows = 2000, agreed_pay = 20 },
  { name = "C", rows = 2000, agreed_pay = 10 },
]

[privacy]
aggregation = "secure"
tiers = [{ name = "guarded", epsilon = 2 }]

[training]
algorithm = "median"
dataset = "wages.csv"
task = "regression"
rounds = 6
"""


def wages(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame({"age": rng.integers(18, 65, count), "label": rng.lognormal(3 + 0.1 * seed, 0.4, count)})


OWNERS = [wages(2000, seed).assign(owner=name) for seed, name in enumerate("ABC", 1)]
MEDIAN = pd.concat(OWNERS).label.median()  # a fifth above the publisher's


@pytest.fixture
def scenario(tmp_path, monkeypatch):
    monkeypatch.setitem(ALGORITHMS, "median", "median:Median")
    pd.concat([wages(40, 0).assign(owner="publisher"), *OWNERS]).to_csv(tmp_path / "wages.csv", index=False)
    (tmp_path / "scenario.toml").write_text(SCENARIO)
    return tmp_path / "scenario.toml"


def check(run, spare):
    """`run` is the result's JSON. A first look of a quarter share and six rounds count as 6¼ releases."""
    sigma = run["plan"]["privacy"]["tiers"][0]["sigma"]
    assert run["estimates"]["median"] == pytest.approx(MEDIAN, rel=0.02)
    assert gaussian_epsilon(sigma / math.sqrt(6.25 + spare), 1e-5) == pytest.approx(2, rel=1e-4)
    spent = gaussian_epsilon(sigma / 2.5, 1e-5)
    assert [owner["epsilon"] for owner in run["owners"]] == pytest.approx([spent] * 3, rel=1e-9)
    assert [owner["amount"] for owner in run["owners"]] == [30, 20, 10]
    assert (run["accuracy"], run["plan"]["forecast"]["accuracy"], run["plan"]["verdict"]) == (None, None, None)
    return spent


@pytest.mark.slow
@pytest.mark.parametrize(("aggregation", "spare"), [("secure", 3), ("local", 0)])
def test_a_median_is_simulated_accounted_paid_verified_and_resumed(scenario, tmp_path, aggregation, spare):
    scenario = fedpact.load(scenario, {"privacy.aggregation": aggregation})
    run = fedpact.run(scenario, tmp_path / "whole")
    check(run.model_dump(), spare)
    assert fedpact.verify(run.folder).paid == 60
    assert load_file(run.folder / "model.safetensors")["median"] == run.estimates["median"]
    assert "estimated median" in (run.folder / "report.html").read_text(encoding="utf-8")
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "broken", progress=stop_after(2))
    assert fedpact.run(scenario, tmp_path / "broken").head == run.head


def write(place, path):
    OWNERS[place].drop(columns="owner").to_csv(path.with_name("data.csv"), index=False)


@pytest.mark.slow
@pytest.mark.parametrize(("aggregation", "spare"), [("secure", 3), ("local", 0)])
def test_real_owners_answer_it_under_a_signed_contract(scenario, tmp_path, aggregation, spare):
    scenario = fedpact.load(scenario, {"privacy.aggregation": aggregation})
    clients = deployed(tmp_path, scenario, write)
    run = serve(tmp_path, scenario, clients)
    spent = check(run.model_dump(), spare)
    for client in clients.values():
        with at_home(client.engagement.data):
            assert fedpact.account().epsilon == pytest.approx(spent, rel=1e-9)
    assert fedpact.verify(run.folder).ok


@pytest.mark.slow
def test_releases_before_a_crash_count_under_local_noise_too(scenario, tmp_path):
    scenario, crashes = fedpact.load(scenario, {"privacy.aggregation": "local"}), [KeyboardInterrupt]
    clients = deployed(tmp_path, scenario, write)

    def crash_once(name, request, reply):
        if (name, request["facts"]["round"]) == ("C", 2) and crashes:
            raise crashes.pop()
        return reply

    with pytest.raises(KeyboardInterrupt):
        serve(tmp_path, scenario, clients, crash_once)
    run = serve(tmp_path, scenario, clients)
    assert [owner.epsilon for owner in run.owners] == pytest.approx([client.epsilon for client in clients.values()])
    assert max(owner.epsilon for owner in run.owners) <= 2
    assert [len(round_.attempts) for round_ in Ledger(run.folder).read().rounds][:3] == [2, 2, 1]
    assert run.paid == 60


@pytest.mark.slow
def test_one_file_and_one_line_run_it_on_flower(scenario, tmp_path):
    package = shutil.copytree(ROOT / "src/fedpact", tmp_path / "src/fedpact")
    shutil.copy(ROOT / "tests/median.py", package / "algorithms")
    registry, line = package / "algorithms/__init__.py", '    "median": "fedpact.algorithms.median:Median",\n'
    registry.write_text(registry.read_text().replace("ALGORITHMS = {\n", "ALGORITHMS = {\n" + line))
    command = [sys.executable, "-m", "fedpact", "run", scenario, "--out", "run", "--engine", "flower", "--json"]
    environment = os.environ | {"PYTHONPATH": str(package.parent)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    spent = check(json.loads(done.stdout), 3)
    accounts = [fedpact.account(path).epsilon for path in (tmp_path / "run/accounts").rglob("default.sqlite")]
    assert accounts == pytest.approx([spent] * 3, rel=1e-9)
    del ALGORITHMS["median"]  # an auditor needs no algorithm
    assert fedpact.verify(tmp_path / "run").paid == 60
    ALGORITHMS["median"] = ""
