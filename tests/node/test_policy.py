import sys
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest
from helpers import cli
from sales import loans

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.node.answers import leave_hub, stop_job
from fedpact.node.courier import due_answers
from fedpact.node.matching import fitting_sets
from fedpact.node.steps import step
from fedpact.offers.code import Code
from fedpact.offers.pins import Pins
from fedpact.owner.freeze import freeze


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"publishers": '["Harbour"]'}, "no fingerprint"),
        ({"publishers": '"any"'}, "publishers"),
        ({"purposes": None}, "purposes is missing"),
        ({"columns": '"rate"'}, 'or "any"'),
        ({"algorithms": '["trees"]'}, "no algorithm"),
        ({"max_epsilon": 500}, "at most 100"),
        ({"max_epsilon_a_yaer": 5}, "Did you mean 'max_epsilon_a_year'"),
        ({"otherwise": '"accept"'}, "ask, decline"),
        ({"format": 2}, "newer fedpact"),
    ],
)
def test_a_wrong_policy_is_refused_and_the_earlier_one_stays(north, changes, words):
    kept = north.policy()
    with pytest.raises(InputError, match=words):
        north.policy(**changes)
    assert fedpact.policy() == kept
    assert "Purposes: any." in cli("policy").stdout
    assert fedpact.policy(remove=True).policy is None


@pytest.mark.parametrize(
    ("sale", "changes", "words"),
    [
        ("auction", {"publishers": f'["{"ab" * 16}"]'}, "this publisher"),
        ("auction", {"purposes": '["Good loans."]'}, "this purpose"),
        ("auction", {"columns": '["rate", "income", "home"]'}, "the column 'label'"),
        ("auction", {"columns": '["rate", "home", "label"]'}, "the column 'income'"),
        ("auction", {"algorithms": '["study"]'}, "the algorithm"),
        ("auction", {"prices": 'unit_cost = 1\ncurrency = "eur"'}, "prices in EUR"),
        ("auction", {"max_epsilon": 2.9}, "for a job"),
        ("loose", {"max_epsilon": 3}, "for a job, and the least on offer is 3.3"),
        ("auction", {"max_epsilon_a_year": 2.9}, "in a year"),
        ("agreed", {"prices": "unit_cost = 0.41"}, "asks 82.00"),
        ("bare", {}, "no noise"),
    ],
)
def test_what_a_policy_does_not_cover_waits_or_is_declined_with_no_row_read(north, sale, changes, words):
    north.start(None, no_limit=True).policy(**changes)
    job = north.offered(sale)
    status = north.status(job)
    assert (status.waits_for, status.epsilon, north.due(job), north.snapshots) == (("North",), 0, [], [])
    assert words in status.why
    north.policy(**changes, otherwise='"decline"')
    step(job)
    assert (north.status(job).state, north.due(job)) == ("declined", ["withdrawal"])


def test_a_policy_takes_no_code_that_the_owner_has_not_accepted(north, sales):
    policy, folder = north.start().policy().policy, north.offered().received
    code = Code(model="own:build", loss=None, files={"own.py": "0" * 64})
    terms = folder.terms.model_copy(update={"code": code})
    asked = SimpleNamespace(terms=terms, publisher_fingerprint=folder.publisher_fingerprint)
    assert list(policy.objections(asked, north.home)) == ["never accepts new code or weights."]
    assert Pins(code, None).waiting(north.home)


@pytest.mark.slow
def test_a_policy_bids_its_prices_within_its_epsilon_and_accepts(north):
    north.start(None, no_limit=True).policy(
        max_epsilon=3, purposes='["Bad loans."]', columns='["Rate", "income", "home", "label"]'
    )
    job = north.offered()
    bid = job.kept.bid()[1]
    assert (north.due(job), bid.unit_cost, bid.tier_costs) == (["bid"], 0.3, {"guarded": pytest.approx(6, rel=0.01)})
    step(job)
    assert job.kept.bid()[1] == bid
    assert north.due(north.awarded(job)) == ["acceptance"]


@pytest.mark.slow
def test_a_policy_that_was_narrowed_since_its_bid_does_not_accept(north):
    north.start().policy()
    north.due(job := north.offered())
    north.policy(purposes="[]")
    assert (north.due(north.awarded(job)), north.status(job).waits_for) == ([], ("North",))


def _faulty(table):
    return table.assign(income=table.income / 1000, home="tent", label="bad").astype({"rate": object}).assign(rate="x")


@pytest.mark.slow
def test_whatever_the_rows_are_a_policy_sends_the_same_at_the_same_time(north, monkeypatch, tmp_path):
    seen = []
    for place, table in enumerate([loans(200, 1), loans(3, 2), loans(0, 3), _faulty(loans(900, 4))]):
        monkeypatch.setenv("FEDPACT_HOME", str(tmp_path / str(place)))
        owner = type(north)(tmp_path, north.sales)
        table.to_csv(owner.data, index=False)
        owner.start().policy(answer_after_seconds=3600)
        job = owner.offered()
        approval, bid = job.answer.approval, job.kept.bid()[1]
        assert list(due_answers(job)) == []
        seen.append(
            (approval.leaves - approval.time, bid.model_dump(exclude={"time", "counts", "keys"}), owner.due(job))
        )
    assert Home.current() == owner.home
    assert seen == [(timedelta(hours=1), seen[0][1], ["bid"])] * 4


def test_a_held_bid_is_taken_back_with_its_policy(north):
    north.start().policy(answer_after_seconds=3600)
    job = north.offered("agreed")
    fedpact.policy(remove=True)
    step(job)
    assert (north.due(job), north.status(job).waits_for, north.snapshots) == ([], ("North",), [])


def test_a_policy_spends_no_appraisal_on_a_bid_that_would_be_late(north):
    north.start().policy(answer_after_seconds=3600)
    status = north.status(north.offered(until=datetime.now(UTC) + timedelta(minutes=5)))
    assert (status.epsilon, "bids close before that" in status.why) == (0, True)


def test_a_publisher_cannot_ask_for_a_rows_cells_as_columns(north):
    north.data.write_text("a,b,c,d\n1,2,3,4\nrate,income,home,label\n5,6,7,8\n")
    assert fitting_sets(north.start().home, north.offered().received.terms) == []


def test_rows_that_cannot_be_read_are_not_quoted_and_are_no_reason_to_decline(north):
    north.start().policy(otherwise='"decline"')
    north.data.write_text('rate,income,home,label\n1,2,"Ann Secret,bad\n')
    job = north.offered()
    assert (north.due(job), north.snapshots) == ([], [])
    assert north.status(job).why == f"Your data set cannot be used. To see why, give `jobs()` {job.id}."
    loans(200, 1).to_csv(north.data, index=False)
    step(job)
    assert north.due(job) == ["bid"]


def test_a_restored_home_waits(north):
    north.start().policy(otherwise='"decline"')
    freeze(north.home, "was restored")
    job = north.offered()
    assert (north.due(job), "was restored" in north.status(job).why) == ([], True)


@pytest.mark.slow
def test_open_bids_are_allowed_for_and_the_price_rises_as_the_account_fills(north):
    north.start(limit=4).policy()
    first, second = north.offered(), north.offered("another", "0000000b")
    assert (north.due(first), north.due(second)) == (["bid"], [])
    assert "other bids" in north.status(second).why
    stop_job(north.home, first.id)
    step(second)
    empty, fuller = (job.kept.bid()[1].tier_costs["guarded"] for job in (first, second))
    assert 2 * 3 < empty < fuller


def test_a_bids_date_does_not_tell_how_long_its_snapshot_took(north, monkeypatch):
    module, later = sys.modules["fedpact.owner.bids"], timedelta(minutes=1)
    monkeypatch.setattr(module, "datetime", SimpleNamespace(now=lambda zone: datetime.now(zone) + later))
    north.start().policy(answer_after_seconds=3600)
    job = north.offered("agreed")
    assert job.kept.bid()[1].time == job.answer.approval.time.replace(microsecond=0)


@pytest.mark.parametrize("others", [[], ["staff.csv"]])
def test_a_data_set_that_is_out_of_reach_is_neither_a_no_nor_replaced_by_another(north, others):
    for name in others:
        loans(200, 2).to_csv(north.folder / name, index=False)
    north.start(data=[north.data, *(north.folder / name for name in others)]).policy(otherwise='"decline"')
    north.data.unlink()
    job = north.offered("agreed")
    assert (north.due(job), north.status(job).waits_for) == ([], ("North",))
    with pytest.raises(InputError, match="is not there"):
        fedpact.approve(job.id, unit_cost=0.1)


def test_a_restored_home_is_not_confirmed_before_each_of_its_hubs_is_counted_or_left(north):
    north.start()
    fedpact.restore(copied=True)
    with pytest.raises(InputError, match=r"127\.0\.0\.1:1 has not been counted"):
        fedpact.restore(confirm=True)
    assert fedpact.restore().frozen
    leave_hub(north.hub)
    assert fedpact.restore(confirm=True).frozen is None
