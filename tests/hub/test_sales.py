"""A job from its submission to the start of its rounds, with owners who answer by hand."""

import json
import shutil

import pandas as pd
import pytest
from helpers import cli
from hubs import AUCTION, Standing, until

import fedpact
from fedpact.hub.folders import job_named
from fedpact.hub.inputs import keep_scenario
from fedpact.offers.folders import OwnerFolder
from fedpact.publisher.run_folder import as_stored, changes_since
from fedpact.standing.client import RefusedError

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(tmp_path):
    with Standing(tmp_path) as standing:
        standing.north, standing.south = standing.caller("North"), standing.caller("South")
        yield standing


def pass_deadline(hub, job):
    """While the hub is down."""
    hub.stop()
    job_named(hub.home(), job).change(until="2000-01-01T00:00:00Z")
    hub.start_hub()
    for caller in (hub.north, hub.south):
        caller.use_home(hub.home(caller.name))


def test_a_kept_scenario_is_the_same_and_needs_none_of_the_files_that_it_named(tmp_path):
    (given := tmp_path / "given").mkdir()
    (given / "roster.csv").write_text('name,unit_cost,refuses\n"A ""b"" é",0.5,open\nC,1,\n', encoding="utf-8")
    (given / "rows.csv").write_text("x,label\n1,a\n")
    (given / "own.py").write_text("import helper\ndef build(): ...\n")
    (given / "helper.py").write_text("")
    (given / "s.toml").write_text(
        '[publisher]\nvalue = 9\n[market]\nroster = "roster.csv"\n[privacy]\ntiers = [{name = "open", epsilon = 1}]\n'
        '[training]\ndataset = "rows.csv"\nmodel = "own:build"\nmissing = {x = [-9, 1900-01-01]}\n'
    )
    scenario = fedpact.load(given / "s.toml")
    keep_scenario(scenario, tmp_path / "kept/scenario.toml")
    shutil.rmtree(given)
    kept = fedpact.load((tmp_path / "kept").rename(tmp_path / "moved") / "scenario.toml")
    assert changes_since(as_stored(scenario), kept) == [] and kept.market.owners == scenario.market.owners
    assert kept.training.dataset.read_text() == "x,label\n1,a\n" and (kept.folder / "helper.py").exists()


def test_a_scenario_that_cannot_be_offered_leaves_nothing(hub):
    faults = {
        "an object in Python": {"training.dataset": pd.read_csv(hub.folder / "ours.csv")},
        "does not exist": {"training.dataset": hub.folder / "none.csv"},
        "holds your home": {"training.dataset": hub.folder},
        str(hub.folder / "ours.csv"): {"training.label_column": "lable"},
        "publisher.purpose": {"publisher.purpose": None},
        "more than the 2 owners": {"publisher.fewest_owners": 3},
        "No owner's machine": {"privacy.delta": 0.01},
    }
    for words, changes in faults.items():
        with pytest.raises(fedpact.InputError, match=words):
            hub.submit(changes)
    with pytest.raises(fedpact.InputError, match="no job '00000000'"):
        hub.submit(refresh="00000000")
    assert fedpact.jobs().jobs == () and not list(hub.home().path.glob("unfinished/[!.]*"))


def test_bids_close_on_time_and_too_few_acceptances_end_the_job_as_the_offer_said(hub):
    hub.caller("Silent")
    job = hub.submit({"publisher.fewest_owners": 2, "publisher.accept_within_seconds": 7200})
    (hub.folder / "ours.csv").unlink()
    hub.north.bid(job)
    hub.south.bid(job)
    folder = hub.north.collect(job)
    page = (folder / "offer.html").read_text(encoding="utf-8")
    assert "at least 2 owners accept" in page and "waits 2 hours" in page and "Bids close at" in page
    assert (hub.job(job).waits_for, hub.job(job).until) == (("Silent",), OwnerFolder.at(folder).terms.closes_at)
    (half := job_named(hub.home(), job).deployment).mkdir()
    (half / "left by a kill").touch()

    pass_deadline(hub, job)
    status = hub.when(job, "accepting")
    assert (status.amount, status.epsilon, status.waits_for) == (120, pytest.approx(3, rel=0.01), ("North", "South"))
    with pytest.raises(RefusedError, match="late"):
        hub.south.post.send(job, _later(hub.south, job))
    hub.north.accept(job)
    pass_deadline(hub, job)
    status = hub.when(job)
    assert (status.state, status.amount) == ("ended", 0)
    assert status.why == hub.north.news(job).why == "Too few owners accepted: it needs 2, and has 1."
    assert [one.state for one in status.owners] == ["accepted", "invited", "awarded"]


def _later(caller, job):
    _, bid = OwnerFolder.at(caller.collect(job)).bid()
    return caller.identity.sign(bid.model_copy(update={"number": bid.number + 1}))


def test_a_menu_waits_for_picks_and_goes_on_without_one_who_never_picks(hub):
    job = hub.submit(AUCTION | {"market": AUCTION["market"] | {"solver": "menu"}})
    hub.north.bid(job)
    hub.south.bid(job)
    assert set(hub.when(job, "picking").waits_for) == {"North", "South"}
    hub.north.bid(job, pick=1, data=None)
    late = hub.south.signed_bid(job, pick=1, data=None)
    pass_deadline(hub, job)
    assert [one.state for one in hub.when(job, "accepting").owners] == ["awarded", "left out"]
    with pytest.raises(RefusedError, match="late"):
        hub.south.post.send(job, late)
    with hub.as_party("North"):
        assert fedpact.verify(hub.north.collect(job)).ok
    hub.north.withdraw(job)
    assert hub.when(job).why == "Too few owners remain: it needs 1, and has 0."


def test_no_deal_is_told_to_owners_without_the_publishers_reasons(hub):
    job = hub.submit(AUCTION)
    hub.north.bid(job, unit_cost=1000)
    hub.south.withdraw(job)
    status = hub.when(job)
    assert status.state == "ended" and [one.state for one in status.owners] == ["left out", "declined"]
    assert hub.north.news(job).why == "There is no deal." != status.why
    assert OwnerFolder.at(hub.north.collect(job)).award()[1].contract is None


def test_a_job_that_fails_says_why_holds_up_no_other_and_can_be_cancelled(hub):
    broken, sound, damaged = hub.submit(), hub.submit(), hub.submit()
    hub.stop()
    next(job_named(hub.home(), broken).path.glob("inputs/*/ours.csv")).unlink()
    (job_named(hub.home(), damaged).path / "state.json").write_text("{")
    hub.start_hub()
    for caller in (hub.north, hub.south):
        caller.use_home(hub.home(caller.name))
        caller.bid(broken)
        caller.bid(sound)
    assert hub.when(sound, "accepting").why is None
    assert "ours.csv" in until(lambda: hub.job(broken).why) and hub.north.news(broken).why is None
    assert any("state.json is damaged" in warning for warning in fedpact.jobs().warnings)
    assert fedpact.cancel(broken).state == hub.north.news(broken).stage == "cancelled"

    hub.stop()
    assert "not up" in hub.job(sound).why and not fedpact.jobs().hub_is_up
    for _ in range(2):
        told = json.loads(cli("cancel", sound, "--json").stdout)
        assert (told["state"], told["amount"]) == ("cancelled", 0)
    assert "cancelled" in cli("jobs").stdout and "North" in cli("jobs", sound).stdout
