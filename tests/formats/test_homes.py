"""Homes, and the runs and contracts that depend on them, as they were first stored."""

import shutil
from contextlib import nullcontext

import pytest
from cohorts import DirectNodes
from helpers import ROOT, payouts
from safetensors.numpy import load_file

import fedpact
from fedpact.flower.client import Client
from fedpact.home import Home
from fedpact.ledger.database import Ledger
from fedpact.owner.acceptance import awarded_at
from fedpact.publisher.runner import Runner
from fedpact.report.run import write_report

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(tmp_path, monkeypatch):
    folder = shutil.copytree(ROOT / "tests/stored/format-3", tmp_path / "stored")
    monkeypatch.setenv("FEDPACT_HOME", str(folder / "homes/publisher"))
    return folder


def test_a_run_with_secret_noise_verifies_and_resumes_to_the_same_model(stored):
    assert fedpact.verify(stored / "run").ok
    fedpact.run(fedpact.load(stored / "scenario.toml", {"training.dataset": "all.csv"}), stored / "unfinished")
    assert payouts(stored / "unfinished") == payouts(stored / "run")
    then, now = (load_file(stored / name / "model.safetensors") for name in ("run", "unfinished"))
    assert all(now[key] == pytest.approx(then[key], abs=1e-4) for key in then)


def test_a_signed_run_goes_on_with_each_homes_keys_peers_and_account(stored, monkeypatch):
    homes = {name: Home(stored / "homes" / name.lower()) for name in ("North", "South", "East")}
    clients = {
        name: Client(awarded_at(stored / name.lower(), home, data=stored / f"{name.lower()}.csv"))
        for name, home in homes.items()
    }
    runner = Runner(fedpact.load(stored / "scenario.toml"), stored / "fed/run")
    nodes = DirectNodes(runner, clients)
    run = runner.carry_out(nullcontext(nodes), write_report)
    nodes.send_statements(run.folder, Home.current())
    assert [owner.rounds for owner in run.owners] == [3, 3, 3] and fedpact.verify(run.folder).ok
    assert Ledger(run.folder).read().rounds[-1].attempts[0].confirmed == (2, 2, 1)
    monkeypatch.setenv("FEDPACT_HOME", str(homes["North"].path))
    account = fedpact.account()
    assert (account.limit, account.epsilon_person) == (20, pytest.approx(run.owners[0].epsilon, rel=1e-4))
    assert fedpact.verify(stored / "north").ok
