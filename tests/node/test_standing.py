"""Nodes that stay up, as threads beside a real hub."""

import shutil
import sys
import threading

import pytest
from helpers import cli
from hubs import Standing, until
from links import in_a_thread

import fedpact
from fedpact.events import Warned
from fedpact.node.hubs import joined_hubs
from fedpact.node.standing import run_node
from fedpact.offers.folders import OwnerFolder
from fedpact.owner.account import Account
from fedpact.owner.freeze import freeze_of

pytestmark = pytest.mark.slow
NAMES = ("North", "South", "East")


def turn_of(hub, job, name, state):
    return until(lambda: (own := hub.job(job, name)) and (own.state, own.waits_for) == (state, (name,)) and own)


def test_a_job_waits_for_the_owner_and_its_peers_survives_a_restart_and_tells_no_row(tmp_path, caplog):
    said, stop = [], threading.Event()

    def north():
        with fedpact.listening(lambda event: isinstance(event, Warned) and said.append(event.text)):
            run_node(hub.home("North"), stop)

    with Standing(tmp_path) as hub:
        with hub.data("North").open("a") as file:
            file.write("Ann Secret,1000,own,bad\n")
        for name in NAMES:
            hub.node(name, by_policy=name != "North")
        job = hub.submit({"privacy.aggregation": "secure", "privacy.confirmed_peers": True})
        turn_of(hub, job, "North", "bidding")
        hub.stop("North")
        with hub.as_party("North"):
            assert "Ann Secret" in cli("jobs", job).stdout
            assert "not up" in fedpact.approve(job, accept=True).warnings[0]
        running = in_a_thread(north)
        try:
            codes = {}
            for name in NAMES:
                assert "you have not confirmed" in until(lambda name=name: turn_of(hub, job, name, "accepting").why)
                with hub.as_party(name):
                    codes[name] = fedpact.peers().hubs[0].code
            for name, peer in ((name, peer) for name in NAMES for peer in NAMES if peer != name):
                with hub.as_party(name):
                    fedpact.peers(confirm=peer, code=codes[peer])
            own = hub.when(job, name="North")
            spent = OwnerFolder.at(own.folder).statements()[0].statement.epsilon
            assert spent == pytest.approx(1.79, abs=0.01)  # of the tier's 3, as no spare attempt was used
            assert (own.state, own.amount, own.epsilon) == ("done", 60, pytest.approx(spent))
            assert fedpact.verify(own.folder).ok
            home = hub.home("North")
            assert (list(home.folder("snapshots").iterdir()), Account(home).standing()[1].open) == ([], {})

            with hub.as_party("North"):
                assert "The joint model" in fedpact.jobs(job).jobs[0].page.read_text(encoding="utf-8")
                assert not fedpact.leave().hubs[0].is_member
            running.result(60)  # nothing is due, so the node ends
        finally:
            stop.set()
        assert [member.state for member in fedpact.jobs().members if member.name == "North"] == ["left"]
    assert own.result.exists()
    assert any(f"Job {job}" in words for words in said)
    assert "Secret" not in " ".join([*said, caplog.text])
    assert [path for path in (tmp_path / "homes").rglob("*") if path.is_file() and b"Secret" in path.read_bytes()] == [
        own.folder.with_name("job.html")
    ]


def test_one_node_serves_two_hubs_and_neither_a_dead_hub_nor_a_failing_job_stops_it(tmp_path, monkeypatch, caplog):
    module = sys.modules[run_node.__module__]
    step, failing = module.step, []

    def fails_first(job):
        failing[:] = failing or [job]
        if job in failing:
            raise ValueError("Ann Secret")
        step(job)

    monkeypatch.setattr(module, "step", fails_first)
    (tmp_path / "other").mkdir()
    with Standing(tmp_path) as hub:
        hub.node("North", by_policy=False)
        turn_of(hub, first := hub.submit(), "North", "bidding")
        until(lambda: "ValueError" in caplog.text)
        with Standing(tmp_path / "other") as other:
            line = fedpact.invite("Nord").invitation
            with hub.as_party("North"):
                assert fedpact.node(line).is_up  # the node that is up takes the new hub on
                fedpact.policy(other.policy_file("Nord"))
                with pytest.raises(fedpact.InputError, match="several hubs"):
                    fedpact.leave()
            hub.stop()
            second = other.submit()
            assert other.when(second).state == "done"
            assert (hub.when(second, name="North").amount, hub.job(first, "North").state) == (60, "bidding")
    assert len(joined_hubs(hub.home("North"))) == 2
    assert "Secret" not in caplog.text


def test_a_node_that_is_up_counts_again_after_a_restore_and_its_hub_follows_to_its_new_keys(tmp_path):
    with Standing(tmp_path) as hub:
        hub.node("North", by_policy=False)
        turn_of(hub, hub.submit(), "North", "bidding")
        with hub.as_party("North"):
            fedpact.restore(copied=True)
        hub.caller("South")  # news, which ends the call that the hub holds
        with hub.as_party("North"):
            until(lambda: hub.address in fedpact.restore().sources)
            new = fedpact.restore(confirm=True).fingerprint
        until(lambda: fedpact.jobs().members[0].fingerprint == new)


def test_a_restored_home_counts_a_job_that_it_accepted_later_and_gets_its_statement(tmp_path):
    with Standing(tmp_path) as hub:
        hub.node("North", by_policy=False)
        turn_of(hub, job := hub.submit(), "North", "bidding")
        with hub.as_party("North"):
            fedpact.approve(job)
        turn_of(hub, job, "North", "accepting")
        hub.stop("North")
        shutil.copytree(hub.home("North").path, hub.home("copy").path)
        hub.start_node("North")
        with hub.as_party("North"):
            fedpact.approve(job)
        true = hub.when(job, name="North")
        hub.stop("North")
        hub.start_node("copy")
        own = hub.when(job, name="copy")
    assert (own.state, own.amount, own.round, own.result.name) == ("done", 60, 2, true.result.name)
    assert own.epsilon >= true.epsilon - 1e-9
    assert freeze_of(hub.home("copy")).sources == (hub.address,)
