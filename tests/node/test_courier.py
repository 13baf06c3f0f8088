"""What a node takes from a hub, and the peers that a hub lists."""

import pytest
from helpers import cli

import fedpact
from fedpact import InputError
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.node.courier import take_offer
from fedpact.node.hubs import JoinedHub
from fedpact.node.peers import members_code, take_members
from fedpact.owner.peers import ConfirmedPeers
from fedpact.standing.post import MemberList, PostedFile


def test_only_a_new_offer_from_this_publisher_to_this_owner_is_taken(north, sales):
    files = north.files(sales["auction"].offer.owners["North"])
    north.hub.change(name="South")
    with pytest.raises(InputError, match="for another owner"):
        north.offered()
    north.hub.change(name="North")
    seat, stranger = north.hub.seat, Identity.of(Home(north.folder / "stranger"))
    other = JoinedHub(north.home, stranger.fingerprint)
    card = stranger.sign(seat.card.model_copy(update={"keys": stranger.public}))
    other.take_seat(seat.model_copy(update={"fingerprint": other.fingerprint, "signed_card": card}))
    with pytest.raises(InputError, match="another publisher"):
        take_offer(other, north.shelf, north.shelf.news_of("0000000a", files))
    for wrong in ({}, {"offer.json": b"{"}):
        with pytest.raises(InputError):
            take_offer(north.hub, north.shelf, north.shelf.news_of("0000000a", wrong))
    north.offered()
    with pytest.raises(InputError, match="had its offer before"):
        north.offered(job="0000000b")


def test_two_hubs_may_give_their_jobs_one_name(north, sales):
    first = north.offered()
    first.hear(first.heard.model_copy(update={"hub": "another hub"}))
    second = north.offered("another")
    assert (first.id != second.id, first.heard.id, second.heard.id) == (True, "0000000a", "0000000a")
    assert (first.received.terms.purpose, second.received.terms.purpose) == ("Bad loans.", "Good loans.")


def test_no_file_is_replaced_and_none_is_fetched_that_the_job_does_not_call_for(north, sales):
    job = north.start().offered()
    before, north.shelf.asked = north.files(job.folder), []
    unasked = ("offer.html", "code/own.py", "pretrained/w.safetensors", "model.safetensors", "statement-00000000.json")
    files = north.files(sales["another"].offer.owners["North"]) | dict.fromkeys(unasked, b"x")
    news = north.shelf.news_of(job.id, files)
    huge = {"award.json": PostedFile(sha256="0" * 64, size=2**30)}
    north.told(news.model_copy(update={"files": news.files | huge}))
    assert (north.files(job.folder), north.shelf.asked) == (before, [])


def test_a_false_award_is_not_accepted_and_the_job_says_why(north):
    job = north.start().offered("agreed")
    fedpact.approve(job.id, accept=True)
    north.told(north.shelf.news_of(job.id, {"award.json": b"{}"}, "accepting"))
    assert (job.is_accepted, "award.json is damaged" in north.status(job).why) == (False, True)
    assert north.ended(job).answer.is_settled
    assert north.snapshots == []


@pytest.fixture
def keys(north):
    found = {name: Identity.of(Home(north.folder / name)).public_as(name) for name in ("East", "South", "West")}
    return found | {"North": Identity.of(north.home).public_as("North")}


def listed(north, *members):
    take_members(north.hub, north.publisher.sign(MemberList(members=members)))
    return fedpact.peers().hubs[0]


def confirmed():
    return sorted(peer.name for peer in fedpact.peers().hubs[0].peers if peer.confirmed)


def test_a_code_confirms_only_who_has_read_it_out_and_only_once(north, keys):
    code = listed(north, keys["East"], keys["North"], keys["South"]).code
    assert code == members_code([keys["South"], keys["East"], keys["North"]])
    assert len(code.replace(" ", "")) * 4 == 256
    for wrong in ({"code": code}, {"confirm": ["East"]}, {"confirm": ["East", "Nobody"], "code": code}):
        with pytest.raises(InputError):
            fedpact.peers(**wrong)
    assert confirmed() == ["North"]
    assert cli("peers", "--confirm", "East", "--code", code.upper()).exit_code == 0
    assert confirmed() == ["East", "North"]

    with_newcomer = listed(north, *keys.values()).code
    assert confirmed() == ["East", "North"]
    with pytest.raises(InputError, match="not your code"):
        fedpact.peers(confirm="West", code=code)
    fedpact.peers(confirm="West", code=with_newcomer)
    fedpact.peers(confirm={"South": keys["South"].fingerprint}, withdraw="East")
    assert confirmed() == ["North", "South", "West"]


def test_a_changed_key_is_not_confirmed_and_nor_is_the_old_one_if_it_comes_back(north, keys):
    code = listed(north, keys["North"], keys["South"]).code
    fedpact.peers(confirm="South", code=code)
    for field in ("mask", "node", "signing"):
        changed = keys["South"].model_copy(update={field: getattr(keys["East"], field)})
        assert listed(north, keys["North"], changed).code != code
        assert confirmed() == ["North"]
    listed(north, keys["North"], keys["South"])
    assert confirmed() == ["North"]


def test_an_owner_has_no_code_to_read_out_for_a_list_with_other_keys_in_its_name(north, keys):
    false = keys["East"].model_copy(update={"name": "North"})
    for members in ([false, keys["South"]], [false, keys["North"], keys["South"]]):
        assert listed(north, *members).code is None
        with pytest.raises(InputError, match="not your code"):
            fedpact.peers(confirm="South", code=members_code(members))


def test_keys_that_left_the_list_unseen_can_be_withdrawn_by_their_name(north, keys):
    fedpact.peers(confirm="South", code=listed(north, keys["North"], keys["South"]).code)
    north.hub.change(signed_members=None)  # as when the publisher has new keys
    listed(north, keys["North"])
    fedpact.peers(withdraw="South")
    assert keys["South"] not in ConfirmedPeers(north.home)
