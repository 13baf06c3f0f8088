import re

import pytest
from helpers import cli
from sales import loans

import fedpact
from fedpact import InputError
from fedpact.api.reviewing import reviewed
from fedpact.node.answers import leave_hub, stop_job
from fedpact.node.clients import Clients
from fedpact.node.steps import step
from fedpact.owner.account import Account


def words_of(page):
    return re.sub("<[^>]*>", "", page.read_text(encoding="utf-8"))


def test_a_node_starts_only_with_data_and_a_word_on_its_limit(north):
    with pytest.raises(InputError, match="needs data"):
        fedpact.node(limit=5, wait=False)
    for wrong in ({"limit": 0}, {"limit": float("nan")}, {"limit": 5, "no_limit": True}):
        with pytest.raises(InputError, match="above 0"):
            fedpact.node(data=north.data, wait=False, **wrong)
    with pytest.raises(InputError, match="no lifetime limit"):
        fedpact.node(data=north.data, wait=False)
    with pytest.raises(InputError, match="no invitation"):
        fedpact.node("fedpact://127.0.0.1:1/North/abc", limit=5, wait=False)
    assert fedpact.node(no_limit=True, wait=False).limits == fedpact.node(wait=False).limits == {"loans": None}
    assert fedpact.node(limit=5, wait=False).limits == {"loans": 5}
    kept = fedpact.node(no_limit=True, wait=False)
    assert kept.limits == {"loans": 5}
    assert "keeps its limit" in kept.warnings[0]


def test_a_home_with_no_hub_is_told_how_to_join_one():
    for command in ("node", "leave", "peers"):
        result = cli(command)
        assert (result.exit_code, "the invitation" in result.stderr) == (2, True)
    assert "No offer has come" in cli("approve", "../../x").stderr


@pytest.mark.slow
def test_an_offer_waits_with_its_page_and_no_row_is_read_until_it_is_asked_for(north):
    table = loans(200, 1)
    table.assign(income=table.income / 1000).to_csv(north.data, index=False)
    job = north.start(limit=6).offered()
    status = north.status(job)
    assert (status.state, status.waits_for, status.epsilon, north.due(job)) == ("bidding", ("North",), 0, [])
    assert not (north.home.path / "snapshots").exists() or not north.snapshots

    shown = reviewed(north.home, job.id)
    notes, page = " ".join(shown.notes), words_of(shown.page)
    assert "is not fit yet" in notes
    assert "income" in notes
    assert "of its limit of 6" in notes
    assert "past its limit of 6" in notes
    assert f"fedpact approve {job.id} --unit-cost" in page
    assert "fedpact bid" not in page
    assert job.folder not in shown.page.parents  # it quotes cells

    with pytest.raises(InputError, match="Nothing was sent"):
        fedpact.approve(job.id, unit_cost=0.3)
    assert (north.snapshots, north.due(job), north.status(job).epsilon) == ([], [], 0)
    table.to_csv(north.data, index=False)
    assert fedpact.approve(job.id, unit_cost=0.3).epsilon == pytest.approx(0.5, rel=0.01)
    assert (north.due(job), list(job.kept.bid()[1].tier_costs)) == (["bid"], ["guarded"])


@pytest.mark.slow
def test_a_job_is_approved_twice_trains_on_its_snapshot_and_lets_go_of_all(north):
    job, account = north.start().offered(), Account(north.home)
    assert cli("approve", job.id, "--unit-cost", "0.3").exit_code == 0
    north.data.write_text("rate,income,home,label\n")
    north.awarded(job)
    status, clients = north.status(job), Clients()
    assert (status.state, status.waits_for, north.due(job), clients.of(job)) == ("accepting", ("North",), [], None)
    assert f"fedpact approve {job.id}" in words_of(reviewed(north.home, job.id).page)
    with pytest.raises(InputError, match="bids have closed"):  # meant as a new bid, and so no acceptance
        fedpact.approve(job.id, unit_cost=9)
    assert not job.is_accepted

    assert fedpact.approve(job.id).amount == status.amount > 0
    assert north.due(job) == ["acceptance"]
    assert list(account.standing()[1].open) == [job.kept.contract_id]
    assert clients.of(job).engagement.data.read_text().count("\n") == 201

    stop_job(north.home, job.id)
    assert (north.status(job).state, north.due(job), clients.of(job)) == ("stopped", ["withdrawal"], None)
    assert (north.snapshots, account.standing()[1].open) == ([], {})
    with pytest.raises(InputError, match="over for you"):
        fedpact.approve(job.id)


@pytest.mark.slow
def test_one_approval_covers_the_award_and_a_job_with_no_round_frees_its_epsilon(north):
    job = north.start().offered()
    fedpact.approve(job.id, unit_cost=0.3, accept=True)
    assert north.due(north.awarded(job)) == ["acceptance"]
    status = north.status(north.ended(job))
    assert (status.state, status.amount, status.waits_for) == ("cancelled", 0, ())
    assert (north.snapshots, Account(north.home).standing()[1].open) == ([], {})


@pytest.mark.slow
def test_an_award_for_a_bid_that_was_replaced_too_late_waits_for_the_owner(north):
    job = north.start().offered()
    fedpact.approve(job.id, unit_cost=0.3, accept=True)
    first = job.kept.bid()[0]
    fedpact.approve(job.id, unit_cost=7, accept=True)
    north.awarded(job, bid=first)
    assert (north.due(job), north.status(job).waits_for) == ([], ("North",))
    fedpact.approve(job.id)
    assert (north.due(job), job.kept.bid()[0]) == (["acceptance"], first)


@pytest.mark.slow
def test_a_loser_is_told_why_and_keeps_no_snapshot(north):
    job = north.start().offered()
    fedpact.approve(job.id, unit_cost=900, accept=True)
    assert (north.status(north.awarded(job)).state, north.snapshots) == ("left out", [])
    assert "no contract" in words_of(reviewed(north.home, job.id).page)


@pytest.mark.slow
def test_a_menu_is_picked_from(north):
    job = north.start().offered("menu")
    fedpact.approve(job.id)
    north.awarded(job, "menu", stage="picking")
    assert north.status(job).waits_for == ("North",)
    assert reviewed(north.home, job.id).notes[0].startswith("Line 1 pays")
    with pytest.raises(InputError, match="pick="):
        fedpact.approve(job.id)
    fedpact.approve(job.id, pick=1, accept=True)
    assert north.due(job) == ["pick"]
    assert north.due(north.awarded(job, "menu")) == ["acceptance"]


def test_no_noise_needs_its_own_word(north):
    job = north.start(None, no_limit=True).offered("bare")
    with pytest.raises(InputError, match="no_noise=True"):
        fedpact.approve(job.id, accept=True)
    assert north.due(job) == []
    fedpact.approve(job.id, accept=True, no_noise=True)
    assert north.due(job) == ["bid"]


def test_the_data_set_follows_from_the_columns_or_is_named_and_spends_from_its_own_account(north):
    fedpact.account(account="staff", limit=20)
    loans(200, 2).to_csv(north.folder / "staff.csv", index=False)
    (north.folder / "staff.toml").write_text('path = "staff.csv"\naccount = "staff"')
    (north.folder / "other.csv").write_text("a,b\n1,2\n")
    job = north.start(data=[north.data, north.folder / "other.csv", north.folder / "staff.toml"]).offered()
    with pytest.raises(InputError, match=r"Several .* loans, staff\."):
        fedpact.approve(job.id, unit_cost=0.3)
    assert fedpact.approve(job.id, unit_cost=0.3, data_set="staff").data_set == "staff"
    assert (fedpact.account().epsilon, fedpact.account(account="staff").epsilon) == (0, pytest.approx(0.5, rel=0.01))
    with pytest.raises(InputError, match="so that stays"):
        fedpact.approve(job.id, unit_cost=0.3, data_set="loans")


def test_a_node_that_has_run_out_declines_and_says_so(north):
    job = north.start(limit=2).offered()
    status = north.status(job)
    assert (status.state, status.epsilon, north.due(job)) == ("declined", 0, ["withdrawal"])
    assert status.why.startswith("You have run out of ε")


def test_to_leave_stops_every_job(north):
    job = north.start().offered()
    fedpact.approve(job.id, unit_cost=0.3)
    leave_hub(north.hub)
    step(job)
    assert (north.status(job).why, north.due(job), north.snapshots) == ("You have left this hub.", ["withdrawal"], [])
