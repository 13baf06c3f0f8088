"""A hub's members as peers. One code stands for all of their fingerprints."""

import hashlib
import json
from collections.abc import Mapping, Sequence

from fedpact.errors import InputError, suggest
from fedpact.events import warn
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.keys import Peer, PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.node.bell import ring
from fedpact.node.hubs import JoinedHub, Seat, hubs_named, joined_hubs, plain_code
from fedpact.owner.peers import ConfirmedPeers, refuse_other_fingerprint
from fedpact.records import Record, Tabular


class HubPeers(Record):
    """The members of one hub, the owner included."""

    address: str
    publisher: str
    """Its fingerprint."""
    code: str | None
    """Over all names and keys. None if the list lacks this owner's own, or has a name or a key twice."""
    peers: tuple[Peer, ...]


class HubMembers(Tabular):
    """The owners at each hub that a home belongs to."""

    format: int = 1
    hubs: tuple[HubPeers, ...]

    def _rows(self) -> Sequence[Record]:
        return [peer for hub in self.hubs for peer in hub.peers]


def members_code(members: Sequence[PublicKeys]) -> str:
    """It has 256 bits. A hub writes the lists of both who compare, so it could match 128 in 2⁶⁴ tries."""
    listed = sorted([each.name, each.signing or "", each.node, each.mask] for each in members)
    return hashlib.sha256(json.dumps(["members", listed]).encode()).digest().hex(" ", 2)


def hub_peers(
    home: Home, confirm: Mapping[str, str] | Sequence[str], code: str | None, withdraw: Sequence[str]
) -> HubMembers:
    """Confirm peers by their fingerprints, or by name with the `code` that each has read out. All count, or none."""
    seats, confirmed = [hub.seat for hub in hubs_named(home, None)], ConfirmedPeers(home)
    own = Identity.of(home)
    lists = [(seat, seat.members, _code_of(seat, own)) for seat in seats]
    everyone = [peer for _, members, _ in lists for peer in members]
    if isinstance(confirm, Mapping) and code is None:
        heard = [_with_fingerprint(everyone, name, said) for name, said in confirm.items()]
    elif not confirm and code is None:
        heard = []
    elif code is None or not confirm or isinstance(confirm, Mapping):
        raise InputError("Give `code=` what a peer has read out to you, and `confirm=` the name of that peer.")
    elif agreed := [members for _, members, ours in lists if ours and plain_code(ours) == plain_code(code)]:
        heard = [peer for name in confirm for peer in _named(agreed[0], name)]
    else:
        raise InputError(
            "That is not your code, so nobody is confirmed. If an owner has just joined or left, wait until both "
            "nodes have the new list, and compare again. If the codes still differ, the hub has given you different "
            "keys: do not count on it."
        )
    confirmed.withdraw_names(withdraw, everyone)
    for peer in heard:
        confirmed.confirm(peer, peer.fingerprint)
    if heard or withdraw:
        ring(home)
    hubs = []
    for seat, members, ours in lists:
        if ours is None:
            warn(
                f"The list of {seat.address} lacks your own keys, or has a name or a key twice. If your keys are new, "
                "start your node and look again. If not, ask its publisher."
            )
        itself = own.public_as(seat.name)
        peers = [Peer(name=p.name, fingerprint=p.fingerprint, confirmed=p == itself or p in confirmed) for p in members]
        hubs.append(HubPeers(address=seat.address, publisher=seat.publisher, code=ours, peers=peers))
    return HubMembers(hubs=hubs)


def take_members(hub: JoinedHub, listed: Signed) -> None:
    """Keep a hub's new list. Keys that no hub lists any more may be lost, so they are confirmed no more."""
    if (seat := hub.seat).signed_members == listed:
        return
    now = seat.model_copy(update={"signed_members": listed})
    seats = [now, *(other.seat for other in joined_hubs(hub.home) if other != hub)]
    for peer in set(seat.members) - {peer for each in seats for peer in each.members}:
        ConfirmedPeers(hub.home).withdraw(peer)
    hub.change(signed_members=listed)


def _code_of(seat: Seat, own: Identity) -> str | None:
    """By reading out a code, an owner vouches for its own keys in that list. So they must be there."""
    members = seat.members
    are_distinct = len({each.name for each in members}) == len({each.mask for each in members}) == len(members)
    return members_code(members) if are_distinct and own.public_as(seat.name) in members else None


def _named(members: Sequence[PublicKeys], name: str) -> list[PublicKeys]:
    if not (found := [peer for peer in members if peer.name == name]):
        raise InputError(f"You have no peer {name!r}. {suggest(name, dict.fromkeys(peer.name for peer in members))}")
    return found


def _with_fingerprint(members: Sequence[PublicKeys], name: str, said: str) -> PublicKeys:
    named = _named(members, name)
    peer = next((peer for peer in named if plain_code(peer.fingerprint) == plain_code(said)), named[0])
    refuse_other_fingerprint(peer, said)
    return peer
