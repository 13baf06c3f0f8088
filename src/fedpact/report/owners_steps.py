"""What an owner types to answer an offer by hand."""

from collections.abc import Iterator
from dataclasses import dataclass

from fedpact.offers.records import Invitation, OfferTerms
from fedpact.offers.soundness import NO_PROTECTION
from fedpact.report.clauses import (
    work_verb,
)
from fedpact.report.document import Block, Command
from fedpact.report.formatting import listing


@dataclass(frozen=True)
class OwnersCommands:
    """What an owner types for each step. The front end supplies these."""

    check: str
    bid: str
    decline: str
    join: str
    verify: str
    confirm_peer: str
    show_list: str
    pick: str
    """This and the rest are options, with examples of their values."""
    costs: str
    leak_price: str
    rows: str
    no_noise: str
    accept: str


def answering_steps(terms: OfferTerms, invitation: Invitation, commands: OwnersCommands) -> Iterator[Block]:
    """Each command has all the options that this offer needs."""
    yield "In each command, FOLDER is the folder of this page, and FILE is your data file."
    yield "1. Check your file. This sends nothing, and writes this page anew from what is signed."
    yield Command(commands.check)
    is_appraised, options = terms.appraisal and invitation.appraised, []
    words = [f"2. {'Say yes' if invitation.agreed else 'Bid'}, and send back the one file that this writes."]
    if not invitation.agreed:
        options += [commands.costs, *[commands.leak_price] * bool(terms.tiers)]
        parts = listing(["one row", "taking part at all", *["each unit of ε"] * bool(terms.tiers)])
        words.append(f"The costs here are only examples. Put in your own, in {terms.currency}, for {parts}.")
    if invitation.rows is None:
        options.append(commands.rows)
        words.append(
            "Put in just how many rows you have. That number becomes public."
            if terms.training.is_exact
            else "Put in about how many rows you have. That number becomes public, so never give the exact one."
        )
    if terms.training.is_exact:
        options.append(commands.no_noise)
        words.append(f"With {commands.no_noise} you agree to exact sums.")
    elif is_appraised and not terms.tiers:
        options.append(commands.no_noise)
        words.append(f"With {commands.no_noise} you agree that training adds no noise.")
    if is_appraised and terms.pins.pretrained:
        options.append(commands.accept)
        words.append(f"With {commands.accept} you agree to run the pretrained weights, which the appraisal needs.")
    yield " ".join(words)
    yield Command(" ".join([commands.bid, *options]))
    if terms.mechanism == "menu" and not invitation.agreed:
        yield (
            "If you leave the costs out, the publisher sends you a price list. Copy it into this folder, read it, and "
            "pick a line by its number, or 0 for none."
        )
        yield Command(commands.show_list)
        yield Command(f"{commands.show_list} {commands.pick}")
    yield "To say no instead, send back the file that this writes."
    yield Command(commands.decline)
    is_bare = not terms.tiers or min(map(terms.epsilon, terms.tiers)) > NO_PROTECTION
    yield (
        "3. Copy what the publisher then sends into this folder. This shows your contract, and "
        f"{'starts' if terms.training.study else 'trains'} once you accept."
        + f" With {commands.no_noise} you agree to {work_verb(terms)} with no guarantee of privacy."
        * is_bare
    )
    yield Command(commands.join + f" {commands.no_noise}" * is_bare)
    yield "4. At the end, check your statement."
    yield Command(commands.verify)
