"""Get a home ready to stand, and say how it is set up."""

from collections.abc import Sequence
from pathlib import Path

from fedpact.errors import FedpactError, InputError
from fedpact.events import warn
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.node.answers import leave_hub
from fedpact.node.bell import is_up, ring
from fedpact.node.hubs import hubs_named, joined_hubs
from fedpact.node.limits import refuse_unless_limited, set_limits
from fedpact.node.policy import policy_in
from fedpact.owner.account import Account
from fedpact.owner.account_file import HIGHEST_LIMIT
from fedpact.owner.data_sets import add_data_sets, data_sets
from fedpact.records import Record, Result
from fedpact.standing.invitations import HubInvitation


class HubOfNode(Record):
    """One that the home has joined."""

    address: str
    publisher: str
    """Its fingerprint, as a policy lists it."""
    name: str
    """The owner's, there."""
    is_member: bool


class NodeSetup(Result):
    """A home's node."""

    format: int = 1
    fingerprint: str
    hubs: tuple[HubOfNode, ...]
    limits: dict[str, float | None]
    """Each data set, with the lifetime limit of the account that it spends from."""
    has_policy: bool
    is_up: bool


def set_up(home: Home, invitation: str | None, data: Sequence[Path], limit: float | None, no_limit: bool) -> NodeSetup:
    """Keep what is given. The invitation is used last, so a slip in the rest does not use it."""
    if limit is not None and (no_limit or not 0 < limit <= HIGHEST_LIMIT):
        raise InputError("Give `limit=` an ε above 0 and at most 1,000,000, or else give `no_limit=True`.")
    if invitation is not None:
        HubInvitation.read(invitation)
    elif not joined_hubs(home):
        hubs_named(home, None)  # it says how to join one
    added, known = add_data_sets(home, data), data_sets(home)
    if not known:
        raise InputError("A node needs data to answer with. Give `data=` a file, a folder of exports or a description.")
    if limit is not None or no_limit:
        set_limits(home, added or known.values(), limit)
    for each in known.values():
        refuse_unless_limited(home, each)
    if invitation is not None:
        from fedpact.node.calls import join_hub

        join_hub(home, HubInvitation.read(invitation))
    ring(home)
    return setup_of(home)


def leave_named(home: Home, word: str | None) -> NodeSetup:
    """Leave the one hub that is meant, and tell it now if it can be reached."""
    if len(found := hubs_named(home, word)) > 1:
        raise InputError(f"You belong to several hubs. Name one of: {', '.join(hub.seat.address for hub in found)}.")
    leave_hub(hub := found[0])
    from fedpact.node.calls import post_of

    try:
        with post_of(home, hub.seat) as post:
            post.leave()
    except FedpactError as error:
        warn(f"{error} You have left all the same. Your node tells it when it can.")
    return setup_of(home)


def setup_of(home: Home) -> NodeSetup:
    """As it is now."""
    seats = [hub.seat for hub in joined_hubs(home)]
    return NodeSetup(
        fingerprint=Identity.of(home).fingerprint,
        hubs=[
            HubOfNode(address=s.address, publisher=s.publisher, name=s.name, is_member=s.is_member and not s.has_left)
            for s in seats
        ],
        limits={name: Account(home, each.account).limit()[0] for name, each in data_sets(home).items()},
        has_policy=policy_in(home) is not None,
        is_up=is_up(home),
    )
