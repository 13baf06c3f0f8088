"""What the owner of a node reads before it approves a job."""

import math
import os
import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedpact.mechanisms.lists.records import PriceLine
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import OfferTerms, SignedBid
from fedpact.owner.bids import Declaration
from fedpact.owner.findings import FileCheck
from fedpact.owner.tier_room import TierRoom
from fedpact.report.document import Block, Command, Document, ReportSection
from fedpact.report.formatting import epsilon, money, row_count
from fedpact.report.offer import offer_document
from fedpact.report.owners_steps import OwnersCommands
from fedpact.standing.jobs import Step
from fedpact.tables.layouts import SNAPSHOT

_PROPOSAL = re.compile(r"""give `confirm=True` to `check\(\)`, which keeps `(\w+)=` ['"]?(.+?)['"]?\.$""", re.MULTILINE)
_SEVERITIES = {"error": "Must be mended", "doubt": "Mend, or overrule with `anyway=True`", "note": "Good to know"}


@dataclass(frozen=True)
class NodesCommands(OwnersCommands):
    """What the owner of a node types. JOB stands for the job's name."""

    in_advance: str
    """The option that accepts an award before it has come."""


@dataclass(frozen=True)
class Turn:
    """What a job asks of its owner now."""

    step: Step
    currency: str
    pay: float | None = None
    """None where the bids will set it."""
    code: Sequence[str] = ()
    """The code and weights that the owner has yet to accept, in words."""
    needs_no_noise: bool = False
    has_tiers: bool = False
    asks_rows: bool = False
    rooms: Sequence[TierRoom] = ()
    """Of each tier that a yes may lead to."""
    appraisal: float | None = None
    """The ε that a bid spends at once."""
    lines: Sequence[str] = ()
    """Those to pick from, in words."""
    data_set: str | None = None
    check: FileCheck | None = None


def earning_words(folder: OwnerFolder, usual: Declaration | None) -> Iterator[str]:
    """What an offer would pay, beside the costs by the `usual` prices of the owner's policy."""
    terms, invitation = folder.terms, folder.invitation

    def cost(samples: int, tier: str | None) -> float | None:
        if usual is None or tier in usual.refuses:
            return None
        return usual.fixed_cost + (usual.unit_cost or 0) * samples + usual.tier_costs.get(tier or "", 0)

    if line := invitation.agreed:
        yield f"It pays {money(line.price, terms.currency)} for {row_count(line.samples)}."
        if (own := cost(line.samples, line.tier)) is not None:
            yield f"At your policy's prices, that costs you {money(own, terms.currency)}."
        return
    yield "Its pay is set after the bids. If you win, you get at least the costs that you bid."
    if costs := [own for each in invitation.lines if (own := cost(*each)) is not None]:
        least, most = (money(own, terms.currency) for own in (min(costs), max(costs)))
        yield f"At your policy's prices, those are from {least} for the smallest line to {most} for the largest."


def room_words(rooms: Sequence[TierRoom]) -> Iterator[str]:
    """What each tier would leave of the lifetime limit."""
    for room in rooms:
        if room.epsilon == math.inf:
            end = "" if room.fits else " Your limit has no room for that."
            yield f"It adds no noise, so your account would hold no guarantee any more.{end}"
            continue
        words = f"The tier “{room.tier}” spends ε = {epsilon(room.epsilon)}"
        if room.after == math.inf:
            yield f"{words}. Your account holds no guarantee already."
            continue
        words += f". Your account would then stand at {epsilon(room.after)}"
        if room.limit is None:
            yield f"{words}, and has no limit."
        elif room.fits:
            left = math.floor((room.limit - room.after) * 100) / 100
            yield f"{words}, which leaves {left:g} of its limit of {room.limit:g}."
        else:
            yield f"{words}, past its limit of {room.limit:g}. So a bid refuses that tier."


def of_data_set(words: str, snapshots: Path) -> str:
    """A check speaks of a file and of `check`. A node's owner mends its data set, and not the copy in `snapshots`."""
    copy = re.escape(f"{snapshots}{os.sep}") + r"[^/\\]+[/\\]"
    words = re.sub(rf"{copy}(?:([^/\\\n]+?){re.escape(SNAPSHOT)})?", lambda found: found[1] or "", words)
    return _PROPOSAL.sub(r"""put \1 = "\2" into the data set's description.""", words)


def check_words(check: FileCheck, data_set: str) -> Iterator[str]:
    """Whether the data set is fit, and each mend."""
    yield f"The data set {data_set} is " + (f"fit, with {check.rows:,} usable rows." if check.ok else "not fit yet.")
    for level, title in _SEVERITIES.items():
        for finding in (each for each in check.findings if each.severity == level and each.kind != "account"):
            yield f"{title}: {finding.message}"


def list_words(terms: OfferTerms, lines: Sequence[PriceLine], bid: SignedBid) -> Iterator[str]:
    """A menu's price list, line by line."""
    for number, line in enumerate(lines, 1):
        spent = terms.tier_epsilon(line.tier)
        noise = f"at ε = {epsilon(spent)}" if spent else "with no noise"
        refused = "" if bid.allows(line.samples, line.tier) else " Your bid refuses it."
        yield f"Line {number} pays {money(line.price, terms.currency)} for {row_count(line.samples)}, {noise}.{refused}"


def inbox_document(folder: OwnerFolder, notes: Sequence[str], checks: Sequence[str]) -> Document:
    """The signed offer in words, after what it means for this owner."""
    offer = offer_document(folder.terms, folder.invitation, folder.publisher_fingerprint)
    own = [
        ReportSection("What it would earn and spend", notes),
        ReportSection("Your data", [*checks, *["This check has not left your machine."] * bool(checks)]),
    ]
    own = [section for section in own if section.blocks]
    return replace(offer, sections=[*own, *offer.sections], leading=len(own))


def steps_section(turn: Turn, job: str, commands: NodesCommands) -> ReportSection:
    """What to type for a `turn`."""
    options = [commands.accept] * bool(turn.code) + [commands.no_noise] * turn.needs_no_noise
    if turn.step == "accept":
        words = "To accept it:"
    elif turn.step == "pick":
        words, options = "Pick a line by its number, or 0 for none.", [commands.pick, *options]
    elif turn.pay is not None:
        words = "To say yes:"
    else:
        words = f"To bid, put in your own costs, in {turn.currency}. Leave them out to bid at your policy's prices."
        options = [commands.costs, *[commands.leak_price] * turn.has_tiers, *options]
    options += [commands.rows] * turn.asks_rows
    again = f"If a contract comes, you are asked again. With {commands.in_advance}, you accept it in advance."
    yes: list[Block] = [
        words,
        Command(" ".join([commands.bid.replace("JOB", job), *options])),
        *[again] * (turn.step != "accept"),
    ]
    return ReportSection("What to do", [*yes, "To say no:", Command(commands.decline.replace("JOB", job))])
