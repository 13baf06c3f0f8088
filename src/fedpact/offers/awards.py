"""What an award must be, by the offer and the bid alone. An owner holds it to that before it accepts."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from fedpact.contract import OwnerContract
from fedpact.contract.stopping import Ceiling
from fedpact.errors import InputError
from fedpact.identity.signatures import SignatureError, read_signed, sha256
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.money import decimals_of
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import AwardNotice, Invitation, OfferTerms, Pick, SignedBid
from fedpact.planning.contract import ceilings_of
from fedpact.privacy import Noise
from fedpact.tables import read_bytes


def profit(bid: SignedBid, line: PriceLine) -> float | None:
    """What a line leaves the owner by its bid. None if it stated no costs, or refuses the line."""
    if bid.unit_cost is None or not bid.allows(line.samples, line.tier):
        return None
    return line.price - bid.as_bid().cost(line.samples, line.tier)


def offered_noise(terms: OfferTerms, tier: str | None, bid: SignedBid) -> Noise | None:
    """The noise of a tier, with the appraisal only if the bid answered it."""
    noise = terms.tiers.get(tier or "")
    return replace(noise, appraisal_sigma=None) if noise and not bid.counts else noise


def offered_ceilings(
    terms: OfferTerms, contract: OwnerContract, lines: Sequence[PriceLine]
) -> tuple[Ceiling, ...] | None:
    """Those that follow from the owner's price list."""
    return ceilings_of(contract, lines, terms.tiers, decimals_of(terms.currency)) if terms.rules > 1 else None


def guarantees_enough(terms: OfferTerms, contract: OwnerContract) -> bool:
    """Whether no more of the pay goes by contribution than the offer says. Rounding may move a minor unit or two."""
    return contract.pay.guaranteed >= contract.pay.data * (1 if contract.agreed else 1 - terms.by_contribution) - 2


def keeps_fixed_terms(
    terms: OfferTerms, invitation: Invitation, bid: SignedBid, contract: OwnerContract | None
) -> bool:
    """Whether an owner who said yes to fixed terms has exactly those, and one who said no has none."""
    if contract is None or not bid.takes(invitation):
        return contract is None and not bid.takes(invitation)
    is_as_computed = invitation.pay in (None, contract.pay)
    return terms.line_of(contract) == invitation.agreed and is_as_computed and contract.agreed == invitation.was_agreed


def award_problems(folder: OwnerFolder, award: AwardNotice) -> Iterator[str]:
    """All that an owner can tell by itself. Whether the list is the committed one takes the others' bids."""
    signed, bid = folder.bid() or (None, None)
    if award.bid != (signed.sha256 if signed else None):
        yield "The award answers another bid than your last one, or none."
        return
    if bid is None or signed is None:
        return
    terms, contract = folder.terms, award.contract
    if terms.training.is_exact and contract is None and award.ledger is None:
        return  # the offer says that nobody gets a contract if too few take part
    taken = terms.line_of(contract) if contract else None
    if folder.invitation.agreed:
        if not keeps_fixed_terms(terms, folder.invitation, bid, contract):
            yield "The contract is not what you were offered and answered."
    elif bid.unit_cost is None:
        pick = folder.file_for("pick")
        if taken != (read_signed(pick, Pick, signed.key)[1].line if pick.exists() else None):
            yield "The contract is not the line that you picked."
    elif not _is_best_line(bid, taken, award.price_list):
        yield "The contract is not the line of your list that leaves you most."
    if contract and (contract.name != bid.name or not bid.allows(contract.samples, contract.tier)):
        yield "The contract is another owner's, or has a line that your bid refuses."
    if contract and (contract.samples, contract.tier) not in folder.invitation.on_offer:
        yield "The contract has a line that was not on offer."
    if contract and (contract.noise, contract.rows) != (offered_noise(terms, contract.tier, bid), bid.rows):
        yield "The contract has other noise than its tier had in the offer, or other rows than your bid."
    if contract and contract.ceilings != offered_ceilings(terms, contract, award.price_list):
        yield "The contract's pay for a part of the rounds does not follow from your list."
    if contract and not guarantees_enough(terms, contract):
        yield "The contract guarantees less of its price than the offer does."


def hashed_file(folder: Path, award: AwardNotice, name: str) -> bytes:
    """The content of a file that the award names, read once. Any other content is an error."""
    if not (path := folder / name).is_file():
        raise InputError(f"{path} is missing. Copy it in from what the publisher sent.")
    if sha256(content := read_bytes(path)) != award.files.get(name):
        raise SignatureError(f"{path} is not as the publisher signed it. Have it sent again.")
    return content


def _is_best_line(bid: SignedBid, taken: PriceLine | None, lines: tuple[PriceLine, ...]) -> bool:
    best = max([0.0, *(profit(bid, line) or 0 for line in lines)])
    if taken is not None and taken not in lines:
        return False
    left = 0.0 if taken is None else profit(bid, taken)
    return left is not None and left >= best - 1e-6 * max(1, best)
