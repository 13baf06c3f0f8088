"""What pages say of exact sums."""

from collections.abc import Iterator

from fedpact.contract import TrainingSettings
from fedpact.identity.keys import Peers
from fedpact.report.document import Block, Command, ReportSection, ReportTable

NO_GUARANTEE = (
    "These are exact sums. No noise is added, and no ε holds. Masks hide each owner's own sums from a publisher who "
    "keeps to the protocol, and nothing protects a person from one who does not."
)
MISSING_OWNER = (
    "If any owner is missing, the study pauses for all. If it is then closed, those who were there are paid in full, "
    "and whoever was missing is paid for the share of all planned rounds that it gave. Nothing is paid if no round "
    "was finished. If too few owners say yes, nobody gets a contract."
)


def exact_words(training: TrainingSettings) -> Iterator[str]:
    """What an owner must know before it opts in: first what is not protected, and then what its machine enforces."""
    secure = training.secure
    assert secure
    yield "This study takes exact sums. No noise is added, so there is no differential privacy, and no ε."
    yield (
        "A publisher who cheats can single out one person. It chooses the coefficients and the ranges that each sum is "
        "taken at, and an extreme choice, or the difference of two sums, can show that person's values. Your machine "
        "cannot tell such a request from an honest one."
    )
    yield (
        "Even an honest study shows small groups as they are, such as a category with one person, a value far from "
        "all others or the time of one event. It shows your own figures for any group that only you have. Two studies "
        "that differ by one owner, or by a few rows, show that difference."
    )
    yield (
        f"Masks hide your own sums, unless all other owners help the publisher. There are at least "
        f"{secure.fewest_owners:,} owners, so with up to {secure.colluders:,} of them on its side, your sums stay "
        "mixed with another's. An owner with few rows hides little."
    )
    yield (
        "Your machine answers only in a sum of all owners in your contract, and only once you have confirmed every "
        f"one. It answers the stated formula and table alone: {sum(training.exact_limits.planned.values()):,} sums in "
        f"{training.rounds:,} rounds, and at most {secure.spare_attempts:,} retries."
    )
    yield (
        "From your first answer on, your privacy account shows “unbounded”, for good. An account with a lifetime limit "
        "cannot take part. Say yes only if you have approval to pool these results, and trust the publisher."
    )


def exact_peers_section(peers: Peers, command: str | None = None) -> ReportSection:
    """The cohort. `command` is what confirms a peer."""
    rows = [[peer.name, peer.fingerprint, "yes" if peer.confirmed else "not yet"] for peer in peers.peers]
    blocks: list[Block] = [
        ReportTable(["Owner", "Fingerprint", "Confirmed"], rows, 3),
        "Every sum is over all of these owners. Your machine answers in no other.",
    ]
    if not all(peer.confirmed for peer in peers.peers):
        where = "this command, with that peer's name" if command else "`peers()` as `confirm=`"
        blocks.append(
            "A peer that you have not confirmed may be the publisher, so you cannot accept yet. Have each read out its "
            f"fingerprint by a route that does not pass the publisher, and give what you hear to {where}."
        )
        blocks += [Command(command)] if command else []
    return ReportSection("With whom your sums are mixed", blocks)
