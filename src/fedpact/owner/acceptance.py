"""Hold an award against the offer and the bid, and record the owner's consent. Nothing trains without that."""

import json
import sys
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

from fedpact.contract import OwnerContract
from fedpact.data.encoding import Encoder
from fedpact.errors import InputError
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import Signed, Signer, read_signed, sha256
from fedpact.mechanisms.lists.records import PriceLine
from fedpact.money import decimals_of, to_major
from fedpact.offers import folders
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Acceptance, AwardNotice, OfferTerms, Pick, SignedBid
from fedpact.owner.files import CARD, CERTIFICATE, OwnerFile
from fedpact.privacy import Noise
from fedpact.records import Record
from fedpact.tables import read_bytes, read_text


class _CardsEncoder(Record):
    encoder: Encoder


def is_from_an_offer(folder: Path) -> bool:
    """Either file is enough, so that leaving one out cannot spare a contract its checks."""
    return (folder / folders.OFFER).exists() or (folder / folders.AWARD).exists()


def file_hashes(folder: Path, own: OwnerFile) -> dict[str, str]:
    """Of what the publisher sends beside the award, but for what an owner may edit."""
    peers = [own.secure.federation, *(peer.model_dump() for peer in own.secure.peers)] if own.secure else []
    return {name: sha256(read_bytes(folder / name)) for name in (CARD, CERTIFICATE)} | {
        "peers": sha256(json.dumps(peers))
    }


def contracted_line(terms: OfferTerms, award: AwardNotice) -> PriceLine | None:
    """The contract as a line of a price list."""
    if (own := award.contract) is None:
        return None
    return PriceLine(samples=own.samples, tier=own.tier, price=to_major(own.pay.data, decimals_of(terms.currency)))


def profit(bid: SignedBid, line: PriceLine) -> float | None:
    """What a line leaves the owner by its bid. None if it stated no costs, or refuses the line."""
    if bid.unit_cost is None or not bid.allows(line.samples, line.tier):
        return None
    return line.price - bid.as_bid().cost(line.samples, line.tier)


def offered_noise(terms: OfferTerms, tier: str | None, bid: SignedBid) -> Noise | None:
    """The tier's, with the appraisal only if the bid answered it."""
    noise = terms.tiers.get(tier or "")
    return replace(noise, appraisal_sigma=None) if noise and not bid.counts else noise


def award_problems(folder: OwnerFolder, award: AwardNotice) -> Iterator[str]:
    """All that an owner can tell by itself. Whether the list is the committed one takes the others' bids."""
    signed, bid = folder.bid() or (None, None)
    if award.bid != (signed.sha256 if signed else None):
        yield "The award answers another bid than your last one, or none."
        return
    if bid is None or signed is None:
        return
    taken = contracted_line(folder.terms, award)
    if (agreed := folder.invitation.agreed) or bid.unit_cost is None:
        pick = folder.file_for("pick")
        due = agreed or (read_signed(pick, Pick, signed.key)[1].line if pick.exists() else None)
        if taken != due:
            yield f"The contract is not the line that you {'agreed' if agreed else 'picked'}."
    else:
        best = max([0.0, *(profit(bid, line) or 0 for line in award.price_list)])
        left = profit(bid, taken) if taken in award.price_list and taken else None if taken else 0.0
        if left is None or left < best - 1e-6 * max(1, best):
            yield "The contract is not the line of your list that leaves you most."
    if (own := award.contract) and (own.noise, own.rows) != (offered_noise(folder.terms, own.tier, bid), bid.rows):
        yield "The contract has other noise than its tier had in the offer, or other rows than your bid."
    if own and not guarantees_enough(folder.terms, own):
        yield "The contract guarantees less of its price than the offer does."


def guarantees_enough(terms: OfferTerms, own: OwnerContract) -> bool:
    """Rounding may move it by a minor unit or two."""
    return own.pay.guaranteed >= own.pay.data * (1 if own.agreed else 1 - terms.by_contribution) - 2


def setting_problems(folder: OwnerFolder, award: AwardNotice, own: OwnerFile) -> Iterator[str]:
    """`owner.toml` decides what leaves the machine, so it must say what the contract does. It may be stricter."""
    contract, terms = award.contract, folder.terms
    assert contract
    noise = contract.noise and replace(contract.noise, appraisal_sigma=None)
    secure, shared = terms.training.secure, own.secure
    limit = contract.noise.epsilon(terms.training.planned_releases) * 1.0001 if contract.noise else 0
    holds = {
        "name, samples or contract": (own.name, own.samples, own.contract)
        == (contract.name, contract.samples, folder.contract_id),
        "rows": own.rows == (contract.rows if noise else None),
        "[privacy] or [training]": own.rule == terms.training.local(noise),
        "max_epsilon": own.privacy is None or own.privacy.max_epsilon <= limit,
        "model or loss": (own.training.model, own.training.loss) == (terms.own_model, terms.own_loss),
        "label_column": own.label_column == terms.dictionary.label_column,
        "account": own.account.resolve() == (folder.path / folders.ACCOUNT).resolve(),
        "[secure]": shared is None
        if secure is None
        else shared is not None
        and shared.colluders >= secure.colluders
        and shared.private_statistics <= secure.private_statistics,
    }
    yield from (f"owner.toml differs from the contract in {key}." for key, true in holds.items() if not true)
    card = read_format(folder.path / CARD, _CardsEncoder, read_text(folder.path / CARD), sys.maxsize)
    if not card.encoder.reads_like(terms.dictionary.encoder):
        yield f"{CARD} takes other columns or classes than the offer named."
    found = file_hashes(folder.path, own)
    yield from (f"{name} is not as the publisher signed it." for name in found if found[name] != award.files.get(name))


def sound_award(folder: OwnerFolder, own: OwnerFile | None) -> tuple[Signed, AwardNotice]:
    """The folder's award, unless anything is wrong with it or with the settings `own`."""
    if (found := folder.award()) is None:
        raise InputError(f"{folder.path} holds no {folders.AWARD}. Bid, and copy in what the publisher then sends.")
    problems = list(award_problems(folder, found[1]))
    problems += setting_problems(folder, found[1], own) if own and found[1].contract else ()
    if problems:
        raise InputError(" ".join([*problems, "Do not train. Take this up with the publisher."]))
    return found


def acceptance_of(folder: OwnerFolder, award: Signed) -> Signed | None:
    """The owner's consent to just this award, if it has given it."""
    bid, path = folder.bid(), folder.path / folders.ACCEPTANCE
    if bid is None or not path.exists():
        return None
    signed, acceptance = read_signed(path, Acceptance, bid[0].key)
    if acceptance.award != award:
        first, now = (own.opened(AwardNotice, folder.publisher_key) for own in (acceptance.award, award))
        if first.ledger == now.ledger:  # the same contract, deployed again at another address
            return None
        raise InputError(f"You accepted another award than the one in {folder.path}. Take this up with the publisher.")
    return signed


def accept(folder: OwnerFolder, award: Signed) -> None:
    """Sign the consent, which the publisher then gets with the owner's first answer."""
    consent = Acceptance(award=award, time=datetime.now(UTC).replace(microsecond=0))
    Signer(folder.path / folders.KEYS).sign(consent).write(folder.path / folders.ACCEPTANCE)


def required_acceptance(path: Path, own: OwnerFile) -> tuple[OwnerFolder, Signed]:
    """For whatever is about to train in the folder at `path`."""
    folder = OwnerFolder.at(path)
    if (signed := acceptance_of(folder, sound_award(folder, own)[0])) is None:
        raise InputError(f"The contract in {path} is not accepted. Read and accept it with `fedpact join`.")
    return folder, signed
