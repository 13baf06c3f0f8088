"""A node's setup, policy and peers, in words."""

from collections.abc import Iterator

from fedpact.node.peers import HubMembers
from fedpact.node.policy import KeptPolicy
from fedpact.node.settings import NodeSetup
from fedpact.report.document import Block, Command, Document, ReportSection, ReportTable


def setup_document(setup: NodeSetup, state: str) -> Document:
    """Its hubs and data sets, after a sentence on its `state`."""
    words = [state, f"Your fingerprint, for the other parties to confirm: {setup.fingerprint}"]
    if any(hub.is_member for hub in setup.hubs):
        words.append("Your policy answers the jobs that it covers." if setup.has_policy else "Each job waits for you.")
    hubs = [[hub.address, hub.name + " (no more)" * (not hub.is_member), hub.publisher] for hub in setup.hubs]
    sets = [[name, "none" if limit is None else f"{limit:g}"] for name, limit in setup.limits.items()]
    tables = [
        ReportTable(["Hub", "You are", "The publisher's fingerprint"], hubs, 3),
        ReportTable(["Data set", "Its account's lifetime limit"], sets),
    ]
    return Document("", words, [ReportSection("Your node", tables)])


def policy_words(kept: KeptPolicy) -> Iterator[str]:
    """What the node does by itself."""
    if (rules := kept.policy) is None:
        yield "You have no policy, so each job waits for you."
        return
    yield "Your node bids for a job and accepts it by itself, if it keeps to all of this."
    for title in ("publishers", "purposes", "columns", "algorithms"):
        listed = getattr(rules, title)
        yield f"{title.capitalize()}: {'any' if listed is None else ', '.join(map(repr, listed)) or 'none'}."
    yield f"It spends at most ε = {rules.max_epsilon:g}, and {rules.max_epsilon_a_year:g} with all jobs of 365 days."
    prices = rules.prices
    yield (
        f"In {prices.currency}, you ask {prices.unit_cost:,g} for a row, {prices.fixed_cost:,g} for taking part and "
        f"{prices.leak_price:,g} for each unit of ε. The last rises as your account fills."
    )
    fate = "waits for you" if rules.otherwise == "ask" else "is declined"
    yield f"Any other job {fate}, as does one with new code or weights, or with no noise."
    yield f"A bid leaves after {rules.answer_after_seconds:g} seconds. The copy that counts is {kept.file}."


def members_document(members: HubMembers) -> Document:
    """Each hub's members and their code."""
    sections = []
    for hub in members.hubs:
        rows = [[peer.name, peer.fingerprint, "yes" if peer.confirmed else "no"] for peer in hub.peers]
        code: list[Block] = ["The code of this list:", Command(hub.code)] if hub.code else []
        table = ReportTable(["Owner", "Fingerprint", "Confirmed"], rows, 3)
        sections.append(ReportSection(f"The hub at {hub.address}", [*code, table]))
    if all(peer.confirmed for hub in members.hubs for peer in hub.peers):
        return Document("", ["All of your peers are confirmed."], sections)
    words = [
        "A peer that you have not confirmed may be the publisher, so you add its noise too. Have each read out its "
        "code, by a route that does not pass the publisher. Then give `code=` what you hear, and `confirm=` its name."
    ]
    return Document("", words, sections)
