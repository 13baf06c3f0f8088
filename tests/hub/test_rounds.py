"""Jobs that train, with nodes as threads."""

import math
import threading

import pytest
from helpers import cli
from hubs import Standing, until

import fedpact
from fedpact.flower.grid import Nodes
from fedpact.flower.presence import Presence
from fedpact.ledger.database import Ledger

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(tmp_path):
    with Standing(tmp_path) as standing:
        for name in ("North", "South"):
            standing.node(name)
        yield standing


@pytest.fixture
def held(monkeypatch):
    """The hub stops as it records each job's first round, until it is let go."""
    reached, go, add_round = threading.Event(), threading.Event(), Ledger.add_round

    def waiting(ledger, round_, checkpoint):
        reached.set()
        assert go.wait(120)
        add_round(ledger, round_, checkpoint)

    monkeypatch.setattr(Ledger, "add_round", waiting)
    yield reached, go
    go.set()


def paid(hub, job):
    """By owner, once the publisher's folder and each owner's verify, and tell of the same."""
    status = hub.when(job)
    assert fedpact.verify(status.folder).ok and status.result.exists()
    for owner in (owner for owner in status.owners if owner.rounds):
        own = until(lambda name=owner.name: (mine := hub.job(job, name)) and list(mine.folder.glob("statement-*")))
        assert fedpact.verify(status.folder, statement=own[0]).ok
    return {owner.name: (owner.rounds, owner.amount) for owner in status.owners}


def test_two_jobs_run_at_once_and_go_on_without_a_winner_who_declines(hub):
    east = hub.caller("East")
    first = hub.submit()
    east.bid(first)
    hub.when(first, "accepting")
    owners = [{"name": name, "rows": 200, "agreed_pay": 7} for name in ("North", "South")]
    second = fedpact.submit(hub.scenario({"market": {"solver": "agreed", "owners": owners}}), wait=True)
    assert (second.state, second.amount, second.round) == ("done", 14, 2)
    assert hub.job(first).waits_for == ("East",)
    east.withdraw(first)
    assert paid(hub, first) == {"East": (0, 0), "North": (2, 60), "South": (2, 60)}
    assert "model.safetensors" not in east.news(first).files
    assert "120.00 USD" in cli("jobs", first).stdout


def test_a_cancelled_job_pays_for_the_round_in_progress_and_tells_the_owners(hub, held):
    job = hub.submit({"training.rounds": 4})
    assert held[0].wait(120)
    (cancelling := threading.Thread(target=fedpact.cancel, args=[job])).start()
    until((hub.home().path / "jobs" / job / "cancelled").exists)
    held[1].set()
    cancelling.join()
    assert paid(hub, job) == {"North": (1, 60), "South": (1, 60)}
    assert hub.when(job).state == hub.when(job, name="North").state == "cancelled"


def test_an_owner_who_ends_a_job_by_stopping_is_paid_only_its_share(hub, held):
    job = hub.submit({"training.rounds": 4, "publisher.fewest_owners": 2})
    assert held[0].wait(120)
    with hub.as_party("South"):
        fedpact.cancel(job)
    hub.when(job, "training")
    until(lambda: hub.job(job).owners[1].state == "withdrew")
    threading.Event().wait(0.2)  # the hub looks ten times a second
    held[1].set()
    assert paid(hub, job) == {"North": (1, 60), "South": (1, 15)}
    assert hub.job(job).why == "Too few owners remain: it needs 2, and has 1."


def test_a_job_with_no_quorum_waits_with_its_reason_and_goes_on_when_an_owner_is_back(hub, held, monkeypatch):
    away, look = {"North": False, "South": False}, Presence.look

    def long_missed(presence):
        """A short timeout would also run out on a busy owner who is there."""
        look(presence)
        presence.missed_since |= {place: -math.inf for place, is_away in enumerate(away.values()) if is_away}

    monkeypatch.setattr(Presence, "look", long_missed)
    job = hub.submit()
    assert held[0].wait(120)
    monkeypatch.setattr(Nodes, "gather", lambda _: None)  # the next start would wait for South
    for name in ("North", "South"):
        hub.stop(name)
        away[name] = True
    held[1].set()
    assert "no quorum" in until(lambda: hub.job(job).why)
    away["North"] = False
    hub.start_node("North")
    assert [(owner.rounds, owner.amount) for owner in hub.when(job).owners] == [(2, 60), (1, 30)]
