"""Open the post of a hub: for the first time by an invitation, and later by its card."""

import ssl

from fedpact.errors import InputError
from fedpact.flower.connection import connect
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.node.bell import ring
from fedpact.node.hubs import JoinedHub, Seat, joined_hubs
from fedpact.owner.recount import recount
from fedpact.standing.client import Post, fetch_card
from fedpact.standing.invitations import HubInvitation
from fedpact.standing.post import RefusedError


def post_of(home: Home, seat: Seat) -> Post:
    """Close it after use."""
    identity, card = Identity.of(home), seat.card
    try:
        return Post(connect(seat.address, card.certificate.encode(), identity), card, seat.name, identity)
    except (ssl.SSLError, UnicodeError):
        raise RefusedError(f"The hub at {seat.address} names no sound certificate. Tell its publisher.") from None


def join_hub(home: Home, invitation: HubInvitation) -> JoinedHub:
    """Use an invitation. The same one may be given again."""
    seats = (hub.seat for hub in joined_hubs(home))
    earlier = next((seat for seat in seats if invitation.fingerprint in (seat.fingerprint, seat.publisher)), None)
    if earlier and earlier.is_member and not earlier.has_left and earlier.name != invitation.name:
        raise InputError(
            f"{home.path} is {earlier.name!r} at this hub, and the invitation is for {invitation.name!r}. Each owner "
            "needs a home of its own: set FEDPACT_HOME to another folder."
        )
    card = fetch_card(invitation.address, invitation.fingerprint, earlier.card.keys if earlier else None)[0]
    hub = JoinedHub(home, earlier.fingerprint if earlier else invitation.fingerprint)
    seat = Seat(address=invitation.address, fingerprint=hub.fingerprint, name=invitation.name, signed_card=card)
    with post_of(home, seat) as post:
        post.join(invitation.secret)
        recount(home, post.own_records(), seat.address)
        news = post.news(hold=0)
    hub.take_seat(seat.model_copy(update={"signed_members": news.members, "is_member": news.is_member}))
    ring(home)
    return hub


def renew_card(hub: JoinedHub) -> None:
    """Take the hub's card of today. An older one could name a certificate whose key was lost."""
    seat = hub.seat
    signed, card = fetch_card(seat.address, seat.publisher, seat.card.keys)
    if card.issued >= seat.card.issued:
        hub.change(
            signed_card=signed, signed_members=seat.signed_members if signed.key == seat.signed_card.key else None
        )
