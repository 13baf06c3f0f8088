"""The other owners at an owner's hubs, to confirm."""

from fedpact.api.federation import peers
from fedpact.console.forms import Answers, Control, Form
from fedpact.console.visits import Notice, Page, Visit
from fedpact.errors import InputError
from fedpact.identity import Identity
from fedpact.node.documents import members_document
from fedpact.node.peers import HubMembers
from fedpact.report.document import Document, ReportSection
from fedpact.report.formatting import listing


def peers_page(visit: Visit) -> Page:
    """No field is filled in: the code must come from the peer, and not from this page."""
    members, own = peers(), Identity.of(visit.home).fingerprint
    assert isinstance(members, HubMembers)
    others = [peer for hub in members.hubs for peer in hub.peers if peer.fingerprint != own]
    document = members_document(members)
    answer, sections = list(document.answer), list(document.sections)
    if names := {peer.name: peer.name for peer in others if not peer.confirmed}:
        answer = [
            f"You have not confirmed {listing(list(names))}.",
            "Where owners share their noise, you count only on peers that you have confirmed. Any other may be the "
            "publisher, so you add its noise too, and the model is worse for it.",
        ]
        hint = "Have each read out its own code, by a route that does not pass the publisher. "
        hint += "To copy yours from above proves nothing."
        fields = [Control("code", "lines", hint=hint, required=True), Control("confirm", "ticks", choices=names)]
        sections.append(ReportSection("Confirm peers", [visit.form(Form("/peers/confirm", "Confirm", fields))]))
    if names := {peer.name: peer.name for peer in others if peer.confirmed}:
        form = Form(
            "/peers/withdraw", "Withdraw", [Control("withdraw", "ticks", choices=names, label="Peers")], is_main=False
        )
        sections.append(ReportSection("Withdraw a confirmation", [visit.form(form)], folded=True))
    return Page(Document("Peers", answer if others else ["No other owner has joined yet."], sections), is_live=True)


def confirm_peers(_: Visit, answers: Answers) -> Notice:
    """All of them, or none."""
    peers(confirm=(names := answers.many("confirm")), code=" ".join(answers.lines("code")))
    return Notice("/peers", [f"You have confirmed {listing(names)}."])


def withdraw_peers(_: Visit, answers: Answers) -> Notice:
    """From the next round on."""
    if not (names := answers.many("withdraw")):
        raise InputError("Tick the peers that you count on no more.")
    peers(withdraw=names)
    return Notice("/peers", [f"You count on {listing(names)} no more."])
