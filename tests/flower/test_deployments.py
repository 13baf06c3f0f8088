"""Real processes on loopback."""

import os
import shutil
import socket
import sqlite3
import ssl
import subprocess
import sys
import threading
import time
from contextlib import closing
from dataclasses import replace
from email.utils import formatdate
from pathlib import Path

import httpx
import numpy as np
import psutil
import pytest
from cohorts import accepted, at_home, client_of, home_of
from flwr.supercore.inflatable.inflatable_utils import push_objects
from flwr.supernode.runtime import run_clientapp
from following import follow, starter
from helpers import ON_FLOWER, ROOT, manual_pages, page_id, payouts, python, small, stop_after
from safetensors.numpy import load_file
from sklearn.datasets import load_breast_cancer

import fedpact
from fedpact.flower import keys, runtime
from fedpact.flower.messages import Request, pack_reply
from fedpact.flower.node import attend
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.signatures import read_signed
from fedpact.ledger.database import Ledger
from fedpact.ledger.journal import attempts_in
from fedpact.offers.records import SignedStatement
from fedpact.owner.acceptance import awarded_at


def flower_processes():
    return [child for child in psutil.Process().children(recursive=True) if "processes.py" in " ".join(child.cmdline())]


def wait_for(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.1)


@pytest.fixture
def start(tmp_path):
    with starter(tmp_path) as start:
        yield start


@pytest.mark.slow
def test_the_engine_stops_on_ctrl_c_resumes_and_equals_the_simulation(tmp_path):
    scenario = small(
        {"training.model": "mlp", "training.algorithm": "scaffold", "training.rounds": 2}, "AB", privacy=False
    )
    seen = []

    def progress(task, done, total):
        if done == 1:
            seen.extend(flower_processes())
            addresses = {c.laddr.ip for p in seen for c in p.net_connections()} | {
                c.raddr.ip for p in seen for c in p.net_connections() if c.raddr
            }
            assert addresses == {"127.0.0.1"}
            assert sorted(p.cmdline()[3] for p in seen if "flower-" in p.cmdline()[3]) == [
                "flower-superlink",
                *["flower-supernode"] * 2,
            ]
        stop_after(1)(task, done, total)

    with pytest.raises(KeyboardInterrupt):
        fedpact.run(scenario, tmp_path / "flower", engine="flower", progress=progress)
    wait_for(lambda: not any(p.is_running() and p.status() != psutil.STATUS_ZOMBIE for p in seen), 10)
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
    if page.name == "secure.md":  # its owners are not started, which the last test here does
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


@pytest.mark.parametrize(("ahead", "said"), [(8, "seconds ahead of"), (-400, "seconds behind"), (0, "does not take")])
def test_a_wrong_clock_is_not_blamed_on_the_key(tmp_path, monkeypatch, ahead, said):
    def refuse(*_):
        response = httpx.Response(401, headers={"date": formatdate(time.time() - ahead, usegmt=True)})
        raise httpx.HTTPStatusError("", request=None, response=response)

    monkeypatch.setattr(runtime, "check_admission", refuse)
    monkeypatch.setattr("fedpact.flower.node._REFUSALS", 0)
    (tmp_path / keys.CERTIFICATE).touch()
    with pytest.raises(fedpact.FedpactError, match=said):
        attend(tmp_path, "127.0.0.1:1", None, None, Identity.of(Home(tmp_path)))


@pytest.mark.filterwarnings("error::pytest.PytestUnhandledThreadExceptionWarning")
def test_an_owner_that_stalled_until_its_task_was_ended_goes_on(caplog):
    """A SuperNode refuses every call about a task whose heartbeats stopped, as when a laptop sleeps."""
    heartbeat_refused = threading.Event()

    class Refusing:
        def __getattr__(self, call):
            if call == "SendTaskHeartbeat":
                heartbeat_refused.set()
            raise httpx.HTTPStatusError("", request=None, response=httpx.Response(401))

    with runtime._beating(Refusing()):
        assert heartbeat_refused.wait(10)
        runtime._answer_task(Refusing(), None)
    assert [record.message for record in caplog.records] == [runtime.UNDELIVERED]


def node_log(path):
    return "".join(log.read_text() for log in home_of(path).path.rglob("supernode.log"))


def hundred_rows_of(table):
    return lambda place, path: table[100 * place : 100 * place + 100].to_csv(path.with_name("data.csv"))


SCENARIO = """
publisher = { baseline = "none", name = "Harbour", purpose = "A test." }
market = { solver = "agreed", owners = [OWNERS] }
training = { dataset = "public.csv", model = "trees", rounds = 6 }
privacy = { tiers = [{ name = "t", epsilon = 8 }] }
""".replace("OWNERS", ", ".join(f'{{ name = "{name}", rows = 100, agreed_pay = 60 }}' for name in "ABCR"))


@pytest.mark.slow
def test_owners_and_the_publisher_die_and_a_node_misbehaves(tmp_path, start, monkeypatch):
    """A, B and C run `fedpact join`. R is a SuperNode whose answers, and the kills, come from this test."""
    table = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0).rename(columns={"target": "label"})
    table[400:].assign(owner="publisher").to_csv(tmp_path / "public.csv")
    (tmp_path / "s.toml").write_text(SCENARIO)
    address = f"127.0.0.1:{runtime.free_port()}"
    files = accepted(tmp_path, tmp_path / "s.toml", hundred_rows_of(table), address=address)

    def join(name):
        with at_home(files[name]):
            return start("join", files[name].parent, "--accept")

    def sent_by_c():
        return node_log(files["C"]).count("Sent successfully") - 1  # its first reply is its acceptance

    running = {name: join(name) for name in "ABC"}
    running["publisher"], rogue, sent, numbers = start("serve", "s.toml", "fed"), client_of(files["R"]), {}, []

    def kill_c_after(replies):
        wait_for(lambda: sent_by_c() >= replies)
        running["C"].kill()
        running["C"].wait()

    def strangers_are_kept_out():
        certificate = files["R"].with_name(keys.CERTIFICATE)
        with pytest.raises(httpx.HTTPStatusError):
            runtime.check_admission(address, certificate, Identity.of(Home(tmp_path / "stranger")).node_key, 0)
        trust = ssl.create_default_context(cafile=certificate)
        assert httpx.post(f"https://{address}/v1/control/start-run", verify=trust).status_code == 404
        numbers.append("kept out")

    def upload_after_the_reply_is_discarded(*arguments, **options):
        """A large update does so: the SuperNode learns that it is late while it is still being handed over."""
        monkeypatch.setattr(run_clientapp, "push_objects", push_objects)
        time.sleep(2)
        push_objects(*arguments, **options)

    def misbehave(message):
        reply = rogue.reply(message)
        if "facts" not in message.content:
            return reply
        numbers.append(number := message.content["facts"]["round"])
        honest = sent.setdefault(number, reply.content["arrays"]["values"].numpy())
        if number == 1:
            strangers_are_kept_out()
            kill_c_after(1)
            running["C"] = join("C")
        elif number == 5 and numbers.count(5) == 1:
            wait_for(lambda: spent("C") == 5 and sent_by_c() >= 5)
            running["publisher"].kill()
            running["publisher"].wait()
            running["publisher"] = start("serve", "s.toml", "fed", "--timeout", 12)
        elif number == 5:
            kill_c_after(6)
        elif number == 6:
            time.sleep(13)
            monkeypatch.setattr(run_clientapp, "push_objects", upload_after_the_reply_is_discarded)
        wrong = {2: ("R", honest[:3]), 3: ("R", honest.repeat(1000)), 4: ("A", honest), 5: ("R", sent[1])}
        if number in wrong:
            name, values = wrong[number]
            asked = replace(Request.unpack(message.content), terms={"name": name}, number=1 if number == 5 else number)
            reply.content = pack_reply(asked, values)
        return reply

    def spent(name):
        own = awarded_at(files[name], home_of(files[name]))
        return own.account.rounds(own.use.contract)

    def keep_attending():
        while rogue.statement is None:
            own = rogue.engagement
            attend(own.folder, address, misbehave, lambda: rogue.statement is None, Identity.of(own.home))

    thread = threading.Thread(target=keep_attending, daemon=True)
    thread.start()
    wait_for(lambda: running["publisher"].poll() in (0, 1, 2) or not (thread.is_alive() or rogue.statement), 300)
    assert [running[name].wait(60) for name in ("publisher", "A", "B")] == [0, 0, 0]
    assert rogue.statement.rounds == 1  # its late update did not end its membership
    late = "no update came within the timeout"
    assert [round_.dropped for round_ in Ledger(tmp_path / "fed/run").read().rounds] == [
        {},
        {3: "its update had the wrong shape or type"},
        {3: "its update was oversized"},
        {3: "its node claimed another name"},
        {3: "its update was for another round or attempt"},
        {2: late, 3: late},
    ]
    assert numbers == [1, "kept out", 2, 3, 4, 5, 5, 6]
    assert [spent(name) for name in "ABC"] == [6, 6, 5]  # round 5 was asked twice, and counted once
    assert [row["rounds"] for row in payouts(tmp_path / "fed/run")] == ["6", "6", "5", "1"]
    assert fedpact.verify(tmp_path / "fed/run").ok


@pytest.mark.slow
def test_four_owners_with_their_own_keys_train_securely_and_one_is_killed_and_comes_back(tmp_path, start):
    table = load_breast_cancer(as_frame=True).frame.sample(frac=1, random_state=0).rename(columns={"target": "label"})
    table[400:].assign(owner="publisher").to_csv(tmp_path / "public.csv")
    owners = ", ".join(f'{{ name = "{name}", rows = 100, agreed_pay = 50 }}' for name in "ABCD")
    (tmp_path / "s.toml").write_text(
        'publisher = { name = "Harbour", purpose = "A test." }\n'
        f'market = {{ solver = "agreed", owners = [{owners}] }}\n'
        'privacy = { aggregation = "secure", open_rounds = 0, tiers = [{ name = "t", epsilon = 8 }] }\n'
        'training = { dataset = "public.csv", rounds = 9 }\n'  # time for D to start again on a busy machine
    )
    address = f"127.0.0.1:{runtime.free_port()}"
    files = accepted(tmp_path, tmp_path / "s.toml", hundred_rows_of(table), address=address)

    def join(name):
        with at_home(files[name]):  # the folder and the data have moved since the bid
            return start("join", f"{name}/contract/owner.toml", "--data", f"{name}/rows.csv", "--accept")

    for name in "ABCD":
        contract = shutil.copytree(files[name].parent, tmp_path / name / "contract")
        files[name].with_name("data.csv").unlink()
        (contract / "data.csv").rename(tmp_path / name / "rows.csv")
    running = {name: join(name) for name in "ABCD"}
    publisher, ledger = start("serve", "s.toml", "fed", "--timeout", 15), Ledger(tmp_path / "fed/run")

    def asked_again():
        return len(attempts_in(tmp_path / "fed/run", 2)) > 1

    wait_for(lambda: attempts_in(tmp_path / "fed/run", 1))
    wait_for(lambda: node_log(files["D"]).count("Sent successfully") >= 2)  # its acceptance and an update
    running["D"].kill()
    wait_for(asked_again)
    running["D"] = join("D")
    assert [process.wait(240) for process in (publisher, *running.values())] == [0] * 5

    rounds = ledger.read().rounds
    assert [(a.cohort, a.outcome) for a in rounds[1].attempts] == [((0, 1, 2, 3), "incomplete"), ((0, 1, 2), "summed")]
    assert [(a.cohort, a.outcome) for a in rounds[-1].attempts] == [((0, 1, 2, 3), "summed")]
    assert [row["amount"] for row in payouts(tmp_path / "fed/run")][:3] == ["50.00"] * 3
    kept = b"".join(path.read_bytes() for path in (tmp_path / "fed").rglob("*") if path.is_file())
    for name in "ABCD":
        (statement,) = (tmp_path / name / "contract").glob("statement-*.json")
        assert fedpact.verify(tmp_path / "fed/run", statement=statement).ok
        with at_home(files[name]):
            own = fedpact.account(tmp_path / name / "rows.csv").epsilon
        told, home = read_signed(statement, SignedStatement)[1].statement.epsilon, home_of(files[name]).path
        assert own == pytest.approx(told) if name != "D" else own <= told <= 8
        assert (home / "identity/mask.key").read_bytes().splitlines()[1] not in kept
        with closing(sqlite3.connect(next(home.rglob("*.sqlite")))) as database:
            (sent,) = database.execute("SELECT sent FROM answers").fetchone()
        assert sent[:64] not in kept
        assert np.abs(np.frombuffer(sent, np.int32)).mean() > 2**29  # what left was masked
    assert {owner for round_ in rounds for owner in round_.evidence} == {3}  # asked by itself, with all of its noise
