"""Real processes on loopback."""

import os
import socket
import subprocess
import sys
from pathlib import Path

import numpy as np
import psutil
import pytest
from following import follow, starter
from helpers import ON_FLOWER, ROOT, manual_pages, page_id, payouts, python, small, stop_after
from links import wait_for
from safetensors.numpy import load_file

import fedpact
from fedpact.flower import runtime
from fedpact.ledger.database import Ledger


def flower_processes():
    return [child for child in psutil.Process().children(recursive=True) if "processes.py" in " ".join(child.cmdline())]


@pytest.fixture
def start(tmp_path):
    with starter(tmp_path) as start:
        yield start


@pytest.mark.slow
def test_the_engine_stops_on_ctrl_c_resumes_and_equals_the_simulation(tmp_path):
    scenario = small(
        {"training.model": "mlp", "training.algorithm": "scaffold", "training.rounds": 2}, "AB", privacy=False
    )
    seen, earlier = [], {call.laddr for call in psutil.Process().net_connections()}  # another test may have left some

    def progress(task, done, total):
        if done == 1:
            seen.extend(flower_processes())
            calls = [call for process in (psutil.Process(), *seen) for call in process.net_connections()]
            calls = [call for call in calls if call.laddr not in earlier]
            assert {end.ip for call in calls for end in (call.laddr, call.raddr) if end} == {"127.0.0.1"}
            assert [process.cmdline()[3] for process in seen] == ["fedpact.flower.node:local_owner"] * 2
            assert [call.status for process in seen for call in process.net_connections()].count("LISTEN") == 0
            assert len({call.laddr for call in calls if call.status == "LISTEN"}) == 1  # the gate
        stop_after(1)(task, done, total)

    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "flower", engine="flower", progress=progress)
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in seen))
    fedpact.run(scenario, tmp_path / "flower", engine="flower")
    fedpact.run(scenario, tmp_path / "simulation")
    real, simulated = (load_file(tmp_path / name / "model.safetensors") for name in ("flower", "simulation"))
    assert max(np.abs(real[key] - simulated[key]).max() for key in simulated) < 1e-4
    assert payouts(tmp_path / "flower") == payouts(tmp_path / "simulation")
    assert fedpact.verify(tmp_path / "flower").ok


@pytest.mark.parametrize("page", [page for page in manual_pages() if page.name in ON_FLOWER], ids=page_id)
@pytest.mark.slow
def test_the_how_to(page, tmp_path, monkeypatch, start):
    monkeypatch.chdir(tmp_path)
    follow(page, start)
    monkeypatch.setenv("FEDPACT_HOME", "homes/north")
    if page.name == "no-public-rows.md":  # its owners are not started, which test_rounds.py does
        peers = fedpact.peers("north").peers
        assert [peer.name for peer in peers] == ["North", "South", "East", "West"]
        assert peers[0].fingerprint == fedpact.keys().fingerprint
        assert [peer.confirmed for peer in peers] == [True, True, False, False]
    else:
        assert fedpact.check("north", data="north.csv").ok
        assert all(fedpact.verify(name).ok for name in ("north", "south"))
        assert all(owner.pay.pool for owner in Ledger(Path("fed/run")).read().terms.contract.owners)


@pytest.mark.slow
def test_the_tutorials_three_owners_train_trees_behind_a_proxy_and_without_pytorch(tmp_path, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(ROOT / "tests/without_torch"), prepend=os.pathsep)
    assert "No module named 'torch'" in python("import torch").stderr
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY")  # the tutorial must see to that itself
    monkeypatch.chdir(tmp_path)
    with socket.create_server((runtime.LOOPBACK, 0)) as proxy:
        for name in ("http_proxy", "https_proxy"):
            monkeypatch.setenv(name, f"http://127.0.0.1:{proxy.getsockname()[1]}")
        for name in ("no_proxy", "NO_PROXY"):
            monkeypatch.setenv(name, "intranet")
        subprocess.run([sys.executable, ROOT / "tests/following.py", ROOT / "docs/tutorial.md"], check=True)
        proxy.setblocking(False)
        with pytest.raises(BlockingIOError):
            proxy.accept()
    paid = {row["name"]: (row["rounds"], float(row["amount"]) > 0) for row in payouts(Path("fed/run"))}
    assert paid == dict.fromkeys(("North", "South", "West"), ("5", True)) | {"East": ("0", False)}
    assert sorted(Ledger(Path("fed/run")).read().rounds[0].acceptances) == [0, 1, 2]
    assert fedpact.verify("fed").ok and fedpact.load_model("west").ensemble.terms
    assert Path("south/model.safetensors").read_bytes() == Path("fed/run/model.safetensors").read_bytes()
    assert "The joint model" in Path("south/report.html").read_text()
    for name, spent in [("south", 3), ("east", 0.5)]:
        monkeypatch.setenv("FEDPACT_HOME", f"homes/{name}")
        assert round(fedpact.account(f"{name}.csv").epsilon, 2) == spent
