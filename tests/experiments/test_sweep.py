import csv
import os
import shutil
import subprocess
import sys

import pytest
from distributed import Client
from helpers import DIGITS, EXAMPLES, cli, cli_json, small, stop_after

import fedpact
from fedpact.experiments import sweep as sweeping
from fedpact.flower.runtime import free_port

GRID = {"publisher.value": [5000, 9000], "training.learning_rate": [0.3, 1.0]}


@pytest.mark.slow
def test_cells_equal_single_plans_and_runs(tmp_path):
    result = fedpact.sweep(small(), GRID, seeds=2, train=True, out=tmp_path / "sweep")
    cell = result.cells[5]
    assert (cell.values, cell.seed) == ({"publisher.value": 9000, "training.learning_rate": 0.3}, 1)
    run = fedpact.run(small(cell.values | {"seed": 1}), tmp_path / "run")
    assert (cell.accuracy, cell.paid, cell.budget) == (run.accuracy, run.paid, run.plan.market.budget)
    with (tmp_path / "sweep/sweep.csv").open(encoding="utf-8-sig") as file:
        assert [float(row["accuracy"]) for row in csv.DictReader(file)] == result.to_frame().accuracy.tolist()


def test_a_sweep_resumes_and_notices_a_changed_scenario(tmp_path, monkeypatch):
    calls, work = [], sweeping._work
    monkeypatch.setattr(sweeping, "_work", lambda *arguments: calls.append(1) or work(*arguments))
    with pytest.raises(KeyboardInterrupt):
        fedpact.sweep(small(), GRID, out=tmp_path, progress=stop_after(3, "Sweeping"))
    resumed = fedpact.sweep(small(), GRID, out=tmp_path)
    assert len(calls) == 4
    assert resumed == fedpact.sweep(small(), GRID)
    assert (
        fedpact.sweep(small({"privacy.base_reward": 50}), GRID, out=tmp_path).cells[0].total_pay
        > resumed.cells[0].total_pay
    )


def test_a_failed_cell_does_not_stop_the_rest():
    cells = fedpact.sweep(small(), {"publisher.value": [-1, 1e6, 9000]}, train=True).cells
    assert ("publisher.value" in cells[0].error, "1,200 for owners" in cells[1].error) == (True, True)
    assert (cells[2].error, cells[2].accuracy > 0.5) == (None, True)


def test_the_command(tmp_path):
    command = ["sweep", EXAMPLES / "market.toml", "--out", tmp_path, "--grid"]
    cells = cli_json(*command, "market.solver=exact,asosa", "--grid", "publisher.value=600,9e2")["cells"]
    assert [list(cell["values"].values()) for cell in cells] == [[s, v] for s in ("exact", "asosa") for v in (600, 900)]
    assert cli(*command, "publisher.value=600,-1").exit_code == 1
    unknown = cli(*command, "publisher.valeu=1,2")
    assert (unknown.exit_code, "'value'" in unknown.stderr) == (2, True)


@pytest.mark.slow
def test_local_workers_give_the_same_calibration(tmp_path, monkeypatch):
    scenario, found = small({"calibration.pilots": 15}), []
    for jobs in (1, 2):
        monkeypatch.setenv("FEDPACT_CACHE", str(tmp_path / str(jobs)))
        found.append(fedpact.calibrate(scenario, jobs=jobs))
    assert found[0] == found[1]


@pytest.fixture
def cluster(tmp_path):
    port, elsewhere = free_port(), tmp_path / "elsewhere"
    elsewhere.mkdir()
    address, local = (
        f"tcp://127.0.0.1:{port}",
        ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
    )
    commands = [["scheduler", "--port", str(port)], *[["worker", address, "--nthreads", "1", "--no-nanny"]] * 2]
    options = {"cwd": elsewhere, "env": os.environ | {"FEDPACT_CACHE": str(elsewhere)}, "stderr": subprocess.DEVNULL}
    processes = [subprocess.Popen([sys.executable, "-m", "dask", *words, *local], **options) for words in commands]
    try:
        with Client(address, timeout=60) as client:
            client.wait_for_workers(2, timeout=60)
        yield address, processes[1]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.mark.slow
def test_a_cluster_gives_the_same_results_and_a_killed_worker_loses_nothing(cluster, tmp_path):
    address, worker = cluster
    (tmp_path / "mine.py").write_text(
        "from torch import nn\nclass Net(nn.Linear): pass\ndef build(): return nn.Sequential(nn.Flatten(), Net(64, 10))"
    )
    shutil.copytree(DIGITS.parent, tmp_path, dirs_exist_ok=True)
    settings = {
        "training.model": "mine:build",
        "training.rounds": 2,
    }
    scenario, grid = fedpact.load(tmp_path / DIGITS.name, settings), {"publisher.value": [1e6, 2e6]}
    alone = fedpact.sweep(scenario, grid, seeds=2, train=True)
    assert {cell.error for cell in alone.cells} == {None}
    assert (
        fedpact.sweep(scenario, grid, seeds=2, train=True, scheduler=address, progress=lambda *_: worker.kill())
        == alone
    )
    assert fedpact.stress(small(), seeds=1, scheduler=address) == fedpact.stress(small(), seeds=1)
