"""The homes of a hub and of a node, as they were first stored."""

import shutil

import pytest
from helpers import ROOT

import fedpact

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(tmp_path):
    return shutil.copytree(ROOT / "tests/stored/format-3/standing", tmp_path / "stored")


def test_a_hub_has_its_members_and_jobs_and_can_end_the_open_one(stored, monkeypatch):
    monkeypatch.setenv("FEDPACT_HOME", str(stored / "publisher"))
    listed = fedpact.jobs()
    assert (listed.hub_is_up, listed.warnings) == (False, ())
    assert [(one.name, one.state == "member") for one in listed.members] == [("North", True), ("South", False)]
    done, waiting = listed.jobs
    assert (done.state, done.round, done.amount, done.owners[0].state) == ("done", 2, 60, "accepted")
    assert fedpact.verify(done.folder).ok and done.result.exists()
    assert [job.pay for job in fedpact.history().jobs] == [60]
    assert (waiting.state, waiting.waits_for) == ("bidding", ("North",))
    assert fedpact.cancel(waiting.id).state == "cancelled"
    assert fedpact.invite("East").invitation.startswith("fedpact://127.0.0.1:")


def test_a_node_has_its_hub_policy_and_jobs_and_can_decline_the_open_one(stored, monkeypatch):
    monkeypatch.setenv("FEDPACT_HOME", str(stored / "north"))
    setup = fedpact.node(wait=False)
    assert (setup.hubs[0].name, setup.hubs[0].is_member, setup.limits) == ("North", True, {"North": 20})
    policy = fedpact.policy().policy
    assert (policy.purposes, policy.max_epsilon, policy.prices.unit_cost) == (("Bad loans.",), 10, 0.02)
    assert fedpact.peers().hubs[0].code.startswith("4976 c026 a19a 754b e3cc 19f3 b6e4 0741")
    done, waiting = fedpact.jobs().jobs
    assert (done.state, done.amount, done.epsilon) == ("done", 60, pytest.approx(3, rel=0.01))
    assert fedpact.verify(done.folder).ok and done.result.exists()
    assert (waiting.state, waiting.waits_for) == ("bidding", ("North",)) and "purpose" in waiting.why
    assert fedpact.cancel(waiting.id).state == "declined"
