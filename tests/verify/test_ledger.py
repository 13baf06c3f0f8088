import json
import random
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing

import pytest
from helpers import HOSTILE, ROOT, cli, edit_ledger, python, small, stop_after

import fedpact
from fedpact.ledger.database import Ledger, chain
from fedpact.publisher.run_folder import claimed

SCENARIO = small(
    {"cheats": {HOSTILE[1]: "replay"}, "payments.rule": "blend", "training.algorithm": "scaffold"}, HOSTILE
)
TAMPERING = {
    "Record 2 (round 2) was changed": [
        "UPDATE records SET body = replace(body, '\"norm\":', '\"norm\":1') WHERE position = 2"
    ],
    "Record 0 (the terms) was changed": ["UPDATE records SET body = replace(body, 'withhold', 'report')"],
    "Record 3 (round 3) was removed": ["DELETE FROM records WHERE position = 3"],
    "Record 1 (round 1) was moved": [
        f"UPDATE records SET position = {new} WHERE position = {old}" for old, new in ((1, 99), (2, 1), (99, 2))
    ],
    "Record 3 and those after it were cut off": ["DELETE FROM records WHERE position > 2"],
    "stops before record 5": ["DELETE FROM records WHERE position = 5"],
    "checkpoint of round 4 was changed": ["UPDATE checkpoint SET state = x'00'"],
    "records withheld 0.00": ["UPDATE payments SET amount = withheld + amount, withheld = 0"],
}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    return fedpact.run(SCENARIO, tmp_path_factory.mktemp("run"))


@pytest.fixture
def folder(finished, tmp_path):
    return shutil.copytree(finished.folder, tmp_path / "copy")


@pytest.mark.parametrize("words", TAMPERING)
def test_tampering_is_named(folder, words):
    edit_ledger(folder, *TAMPERING[words])
    assert words in fedpact.verify(folder).problems[0]


@pytest.mark.parametrize("name", ["model.safetensors", "plan.json"])
def test_another_model_or_plan_is_noticed(folder, name):
    (folder / name).write_text("{}")
    assert name in fedpact.verify(folder).problems[0]


def test_a_statement_shows_a_ledger_that_was_rewritten_whole(finished, folder):
    paths = sorted((finished.folder / "statements").iterdir())
    assert [path.name for path in paths] == ["1-b-r-d.json", "2-1-1.json", "3-x.json", "4-red-drop-table-payments.json"]
    told, owner = json.loads(paths[1].read_text()), finished.owners[1]
    assert (told["name"], float(told["withheld"]), told["epsilon"]) == (owner.name, owner.withheld, None)
    assert cli("verify", folder, "--statement", paths[1]).exit_code == 0
    (folder / "told.json").write_text(json.dumps(told | {"currency": "KWD", "rounds": 99}))
    assert len(fedpact.verify(folder, statement=folder / "told.json").problems) == 2
    with closing(sqlite3.connect(folder / "ledger.sqlite")) as database, database:
        head = ""
        for position, body in database.execute("SELECT position, body FROM records ORDER BY position").fetchall():
            head = chain(head, forged := body.replace('"seed":0', '"seed":1'))
            database.execute("UPDATE records SET body = ?, hash = ? WHERE position = ?", (forged, head, position))
    assert "rewritten" in fedpact.verify(folder).problems[0]
    shutil.rmtree(folder / "statements")
    assert fedpact.verify(folder).ok
    assert "rewritten" in fedpact.verify(folder, statement=paths[1]).problems[0]


@pytest.mark.parametrize(
    "change",
    [
        {"epsilon": 0.001},
        {"epsilon": 99},
        {"amount": "1.00"},
        {"flags": []},
        {"why": ["920.00 USD for data."]},
        {"delta": 1e-9},
        {"name": "Z"},
    ],
)
def test_a_changed_statement_in_the_folder_is_named(folder, change):
    path = folder / "statements/2-1-1.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    (problem,) = fedpact.verify(folder).problems
    assert change.get("name", next(iter(change))) in problem


def test_a_damaged_file_gets_a_message(folder):
    edit_ledger(folder, "VACUUM")  # or much of the damage would fall on pages that held old checkpoints
    rng, whole, refused = random.Random(0), (folder / "ledger.sqlite").read_bytes(), 0
    for trial in range(60):
        at = rng.randrange(len(whole) if trial % 3 else 4096)
        damaged = whole[:at] + (rng.randbytes(40) + whole[at + 40 :] if trial % 4 else b"")
        (folder / "ledger.sqlite").write_bytes(damaged)
        refused += cli("verify", folder).exit_code in (1, 2)
    assert refused > 30  # the others hit unused space


@pytest.mark.slow
def test_verify_needs_no_pytorch(folder):
    code = f"import sys, fedpact; assert fedpact.verify({str(folder)!r}).ok and 'torch' not in sys.modules"
    assert python(code).returncode == 0


def test_a_newer_format_is_refused(folder):
    edit_ledger(folder, "PRAGMA user_version = 99")
    result = cli("verify", folder)
    assert (result.exit_code, "newer fedpact" in result.stderr) == (2, True)


@pytest.mark.slow
def test_ctrl_c_loses_no_round(finished, tmp_path):
    with pytest.raises(KeyboardInterrupt):
        fedpact.run(SCENARIO, tmp_path, progress=stop_after(3))
    assert len(Ledger(tmp_path).read().rounds) == 3
    assert fedpact.run(SCENARIO, tmp_path).head == fedpact.run(SCENARIO, tmp_path).head == finished.head


def test_a_full_disk_loses_no_round(finished, tmp_path, monkeypatch):
    connect = sqlite3.connect

    def fill(task, done, total):
        def cramped(*arguments, **options):
            database = connect(*arguments, **options)
            database.execute("PRAGMA max_page_count = 1")  # SQLite then reports a full disk for any new page
            return database

        if done:
            monkeypatch.setattr(sqlite3, "connect", cramped)

    with pytest.raises(fedpact.FedpactError, match=r"disk that holds .* is full"):
        fedpact.run(SCENARIO, tmp_path, progress=fill)
    monkeypatch.undo()
    assert Ledger(tmp_path).read().rounds
    assert fedpact.run(SCENARIO, tmp_path).head == finished.head


@pytest.mark.slow
def test_a_second_process_is_refused(tmp_path):
    with claimed(tmp_path):
        result = subprocess.run(
            [sys.executable, "-m", "fedpact", "demo", "--out", tmp_path], capture_output=True, text=True
        )
    assert (result.returncode, "Another process" in result.stderr) == (1, True)


@pytest.mark.slow
def test_a_killed_run_with_a_cheat_resumes_withholds_and_verifies():
    result = subprocess.run([sys.executable, ROOT / "benchmarks/kills.py", "4"], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "equals the unbroken one" in result.stdout
