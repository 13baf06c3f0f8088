"""Who gets in, and what each may fetch and send."""

import json
import sys
import threading
from datetime import UTC, datetime, timedelta

import pytest
from helpers import cli
from hubs import AUCTION, Caller, Standing, until

import fedpact
from fedpact.flower.connection import connect
from fedpact.hub.office import HubSettings
from fedpact.hub.server import run_hub
from fedpact.identity import Identity
from fedpact.identity.changes import replace_keys
from fedpact.offers.records import SignedBid
from fedpact.standing import post
from fedpact.standing.client import Post, RefusedError, fetch_card

pytestmark = pytest.mark.slow


@pytest.fixture
def hub(tmp_path):
    with Standing(tmp_path) as standing:
        yield standing


def members():
    return {one.name: one.state for one in fedpact.jobs().members}


def test_an_invitation_works_once_for_its_own_name_and_not_after_its_time(hub, monkeypatch):
    replaced, line = (
        fedpact.invite("North").invitation,
        json.loads(cli("invite", "North", "--json").stdout)["invitation"],
    )
    north, thief, early = Caller(hub, "North", line), Caller(hub, "Thief", line), Caller(hub, "North", replaced)
    south = Caller(hub, "South", fedpact.invite("South", days=1).invitation)
    assert north.invitation.secret not in (hub.home().path / "hub/members.json").read_text()
    for caller, secret in ((north, early.invitation.secret), (south, north.invitation.secret)):
        with pytest.raises(RefusedError, match="used, replaced or withdrawn"):
            caller.post.join(secret)
    for _ in range(2):
        north.post.join(north.invitation.secret)
    with pytest.raises(RefusedError, match="used, replaced or withdrawn"):
        thief.post.join(north.invitation.secret)
    with pytest.raises(RefusedError, match="does not know you"):
        thief.post.news(hold=0)
    south.use_home(hub.home("North"))
    with pytest.raises(RefusedError, match="Another member has these keys"):
        south.post.join(south.invitation.secret)
    assert members() == {"North": "member", "South": "invited"}

    class Later(datetime):
        @classmethod
        def now(cls, _):
            return datetime.now(UTC) + timedelta(days=2)

    monkeypatch.setattr(sys.modules["fedpact.hub.members"], "datetime", Later)
    south.use_home(hub.home("South"))
    with pytest.raises(RefusedError, match="expired"):
        south.post.join(south.invitation.secret)
    assert members() == {"North": "member", "South": "expired"}
    assert north.post.members(north.post.news(hold=0)).members == (north.identity.public_as("North"),)


def test_bad_input_is_refused_with_its_mend(hub, tmp_path):
    fedpact.invite("North")
    calls = {
        "could be taken for 'North'": lambda: fedpact.invite("north"),
        "no line break": lambda: fedpact.invite("a\nb"),
        "marks your own rows": lambda: fedpact.invite("publisher"),
        "at most 365": lambda: fedpact.invite("South", days=float("nan")),
        "never invited": lambda: fedpact.invite("South", revoke=True),
        "no members yet": hub.submit,
        "'Nort' is no member": lambda: hub.submit({"market.owners": [{"name": "Nort", "agreed_pay": 1}]}),
        "is for `submit": lambda: fedpact.plan(hub.scenario()),
        "no job '../x'": lambda: fedpact.cancel("../x"),
        "Owners cannot call": lambda: fedpact.hub("0.0.0.0:9092"),
        "needs its private key": lambda: fedpact.hub(certificate="a.pem"),
        "up already": lambda: run_hub(hub.home(), HubSettings(address=hub.address), threading.Event()),
        "not the hub that invited you": lambda: fetch_card(hub.address, Identity.of(hub.home("Other")).fingerprint),
    }
    for words, call in calls.items():
        with pytest.raises(fedpact.FedpactError, match=words):
            call()
    with hub.as_party("Other"), pytest.raises(fedpact.InputError, match="has no hub yet"):
        fedpact.invite("North")
    assert fedpact.jobs().jobs == ()


def test_a_call_counts_once_at_one_hub_and_not_after_a_restart(hub):
    north = hub.caller("North")

    def call(**changes):
        ticket, asked = north.http.post(post.TICKET).text, post.AskNews(seen=None, hold=0)
        fields = {"hub": north.card.keys.fingerprint, "name": "North", "ticket": ticket, "request": asked}
        return north.identity.sign(post.PostCall(**fields | changes)).model_dump_json()

    def status(body):
        return north.http.post(post.CALL, content=body).status_code

    body, unused = call(), call()
    assert [status(body), status(body), status(call(hub="another")), status(call(name="South"))] == [200, 409, 421, 422]
    assert {status(unused.replace("North", "Nerth")), status("{}"), status("[" * 9999)} == {422}
    hub.stop()
    hub.start_hub()
    north.use_home(hub.home("North"))
    assert [status(unused), status(call())] == [409, 200]


def test_a_member_gets_only_its_own_files_and_answers_only_for_itself(hub):
    north, south = hub.caller("North"), hub.caller("South")
    job = hub.submit(AUCTION)
    late = hub.caller("Late")
    assert list(north.news(job).files) == ["offer.json"] and late.post.news(hold=0).jobs == ()
    for caller, words in ((south, "no such file"), (late, "no such job")):
        with pytest.raises(RefusedError, match=words):
            caller.post.collect(north.news(job), hub.folder / "stolen")
    assert not list((hub.folder / "stolen").iterdir())

    first, second = north.signed_bid(job, unit_cost=0.5), north.signed_bid(job, unit_cost=0.4)
    bid = second.opened(SignedBid)
    other_keys = bid.keys.model_copy(update={"mask": south.identity.public.mask})
    north.post.send(job, second)
    refused = [
        (south, second, "another key"),
        (south, south.identity.sign(bid), "another name"),
        (north, north.identity.sign(bid.model_copy(update={"keys": other_keys, "number": 9})), "other keys"),
        (north, north.identity.sign(bid.model_copy(update={"unit_cost": None, "number": 9})), "states no costs"),
        (north, first, "older"),
        (north, north.identity.sign(post.Withdrawal(offer="another", name="North")), "another offer"),
        (north, north.identity.sign(post.Leave()), "no bid, pick"),
    ]
    for caller, signed, words in refused:
        with pytest.raises(RefusedError, match=words):
            caller.post.send(job, signed)
    assert (north.news(job).taken, south.news(job).taken) == ({"bid": second.sha256}, {})
    assert [one.bid for one in north.post.own_records()] == [second] and south.post.own_records() == ()
    status = hub.job(job)
    assert status.waits_for == ("South",) and [one.state for one in status.owners] == ["bid", "invited"]
    until(lambda: all(one.online for one in hub.job(job).owners))


def test_news_is_held_until_there_is_some(hub):
    north, got = hub.caller("North"), []
    seen = north.post.news(hold=0).digest
    assert north.post.news(seen, hold=0.2).digest == seen
    (waiting := threading.Thread(target=lambda: got.append(north.post.news(seen)))).start()
    hub.caller("South")
    waiting.join()
    assert [keys.name for keys in north.post.members(got[0]).members] == ["North", "South"]


def test_keys_are_replaced_by_the_old_ones_or_by_an_invitation_and_can_be_revoked(hub):
    north, south = hub.caller("North"), hub.caller("South")
    job = hub.submit()
    north.bid(job)
    old, _ = north.post, north.identity.public
    with hub.as_party("North"):
        new = fedpact.keys(replace=True).fingerprint
    north.use_home(hub.home("North"))
    assert north.post.news(hold=0).is_member
    assert south.post.members(south.post.news(hold=0)).members[0].fingerprint == new
    assert hub.job(job).owners[0].state == "declined"  # its bid names keys that it no longer has
    with pytest.raises(RefusedError, match="does not know you"):
        old.news(hold=0)

    moved = Caller(hub, "South's new home", fedpact.invite("South").invitation)
    assert south.post.news(hold=0).is_member
    moved.post.join(moved.invitation.secret)
    with pytest.raises(RefusedError, match="does not know you"):
        south.post.news(hold=0)

    fedpact.invite("North", revoke=True)
    news = north.post.news(hold=0)
    assert not news.is_member and not north.post.members(news).members and news.jobs[0].files == {}
    with pytest.raises(RefusedError, match="used, replaced or withdrawn"):
        north.post.join(north.invitation.secret)
    moved.post.leave()
    assert members() == {"North": "revoked", "South": "left"}
    assert hub.when(job).why == "No owner has bid."


def test_a_node_follows_the_hub_to_its_new_keys(hub):
    north = hub.caller("North")
    hub.stop()
    new = fedpact.keys(replace=True).fingerprint
    hub.start_hub()
    card = fetch_card(hub.address, north.invitation.fingerprint, north.card.keys)[1]
    with Post(connect(hub.address, card.certificate.encode(), north.identity), card, "North", north.identity) as again:
        assert card.keys.fingerprint == new and again.news(hold=0).is_member


def test_only_a_member_itself_moves_its_keys_and_only_by_a_fresh_call(hub):
    north, other = hub.caller("North"), Caller(hub, "Other", fedpact.invite("Other").invitation)
    for _ in range(2):
        replace_keys(hub.home("North"), only_mask=True)
    north.use_home(hub.home("North"))
    north.post.news(hold=0)
    first = north.identity.successions[0]  # which North has told all of its hubs
    forged = first.model_copy(update={"body": first.body + " "})
    for caller, is_fresh, told in ((other, True, first), (other, True, forged), (north, False, first)):
        ticket, asked = caller.http.post(post.TICKET).text * is_fresh, post.AskNews(seen=None, hold=0)
        call = post.PostCall(
            hub=north.card.keys.fingerprint, name="North", ticket=ticket, request=asked, successions=[told]
        )
        assert caller.http.post(post.CALL, content=caller.identity.sign(call).as_file).status_code in (409, 422)
        assert fedpact.jobs().members[0].fingerprint == north.identity.fingerprint
