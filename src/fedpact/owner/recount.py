"""Count again what a restored home forgot, from records that it signed itself.

Nothing leaves an owner before it has signed for it, but for an appraisal, which leaves inside a signed bid. So its
bids and acceptances, counted in full, cover all that it spent. A publisher can withhold them, and cannot alter them.
Only the owner can say that none is missing.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path

from filelock import FileLock

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.changes import replace_keys
from fedpact.identity.signatures import SignatureError, read_signed
from fedpact.offers import folders
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.own_records import OwnRecords
from fedpact.offers.records import Acceptance, AwardNotice, Invitation, OfferTerms, SignedBid
from fedpact.owner.account import APPRAISAL, Account, Use
from fedpact.owner.account_entries import UNKNOWN_COLUMN, fixed_epsilon
from fedpact.owner.account_reservations import Reservation
from fedpact.owner.freeze import MEND, Recounted, freeze, freeze_of, thaw

_OWN = "this home"


@dataclass(frozen=True)
class _Answered:
    """Records whose signatures and hashes hold."""

    kept: OwnerFolder
    bid: SignedBid
    award: AwardNotice | None
    time: datetime


def recount(home: Home, records: Iterable[OwnRecords], source: str) -> None:
    """Freeze the home if it has forgotten any of these `records`. A frozen home counts them all."""
    own, answered = Identity.of(home).signing_keys, []
    for found in records:
        try:
            answered.append(_opened(home, found, own))
        except SignatureError as error:
            warn(f"A record from {source} {error}, and is not counted.")
    with _locked(home):
        accounts = _accounts(home)
        if not freeze_of(home) and _any_forgotten(answered, accounts):
            freeze(home, f"is an older copy of itself: {source} has a record that it signed and no longer knows")
            warn(f"Your home has forgotten a record that {source} has. {MEND}")
        if state := freeze_of(home):
            counted = dict(state.counted)
            for one in sorted(answered, key=lambda one: one.award is not None):
                now, before = _count(one, accounts), counted.get(one.kept.contract_id)
                counted[one.kept.contract_id] = before if before and before.accepted > now.accepted else now
            sources = tuple(dict.fromkeys((*state.sources, source)))
            state.model_copy(update={"counted": counted, "sources": sources}).keep(home)


def records_in(path: Path) -> list[OwnRecords]:
    """From an owner's folder. There are none if it has not bid."""
    folder = OwnerFolder.at(path)
    accepted = read_signed(file, Acceptance)[0] if (file := folder.path / folders.ACCEPTANCE).exists() else None
    if (bid := folder.bid()) is None:
        if accepted:
            raise InputError(f"{path} has an acceptance, and lacks {folder.file_for('bid').name}. Copy that in.")
        return []
    return [OwnRecords(terms=folder.signed_terms, invitation=folder.signed_invitation, bid=bid[0], acceptance=accepted)]


def recount_own(home: Home) -> None:
    """A contract that was running when the copy was made may have gone on to its end."""
    if home.has_keys:
        bid_on = {file.parent for file in home.path.glob("offers/*/bid-*.json")}
        recount(home, [found for folder in sorted(bid_on) for found in records_in(folder)], _OWN)
    for account in Account.every(home):
        for contract, whole in account.standing()[1].open.items():
            account.count_in_full(contract, None, whole)


def confirm_all_counted(home: Home) -> None:
    """Let the home spend again, on its owner's word."""
    recount_own(home)
    with _locked(home):
        if home.has_keys:  # a withheld offer could be sent again, and the home has forgotten which masks it used
            replace_keys(home, only_mask=True)
        for account in Account.every(home):
            account.mark_anew()
        thaw(home)


def _opened(home: Home, found: OwnRecords, own: frozenset[str]) -> _Answered:
    if found.bid.key not in own:
        raise SignatureError("is not signed with a key of this home")
    bid, terms = found.bid.opened(SignedBid), found.terms.opened(OfferTerms)
    invitation = found.invitation.opened(Invitation, found.terms.key)
    if (bid.invitation, invitation.offer) != (found.invitation.sha256, found.terms.sha256):
        raise SignatureError("comes with another offer than it answers")
    kept = OwnerFolder(Path(), found.terms, terms, found.invitation, invitation).kept_in(home)
    if found.acceptance is None:
        return _Answered(kept, bid, None, bid.time)
    acceptance = found.acceptance.opened(Acceptance, found.bid.key)
    award = acceptance.award.opened(AwardNotice, found.terms.key)
    if award.bid != found.bid.sha256:
        raise SignatureError("comes with another bid than it follows")
    return _Answered(kept, bid, award, acceptance.time)


def _any_forgotten(answered: list[_Answered], accounts: list[Account]) -> bool:
    standings = [account.standing() for account in accounts]
    held = {entry.contract for entries, _ in standings for entry in entries}
    over = {contract for _, kept in standings for contract in kept.recounted}
    return any(
        (one.bid.counts and one.kept.contract_id not in held)
        or (one.award and one.kept.contract_id not in over and not (one.kept.path / folders.ACCEPTANCE).exists())
        for one in answered
    )


def _count(one: _Answered, accounts: list[Account]) -> Recounted:
    """In the account that has the contract. If none has, nobody knows whose rows they were, and so in all."""
    kept, terms, contract = one.kept, one.kept.terms, one.kept.contract_id
    knowing = [a for a in accounts if a.holds(contract) or contract in a.standing()[1].open]
    has_ended = (kept.path / folders.ACCEPTANCE).exists() and bool(kept.statements())
    for account in knowing or accounts:
        entries, reservations = account.standing()
        column = next((entry.person_column for entry in entries if entry.contract == contract), UNKNOWN_COLUMN)
        appraisal, whole = None, None
        if one.bid.counts:
            appraisal = Use(contract, f"{APPRAISAL} for {terms.publisher}", terms.appraisal_noise, person_column=column)
        if one.award and one.award.contract and (contract in reservations.open or not has_ended):
            noise = one.award.contract.noise and replace(one.award.contract.noise, appraisal_sigma=None)
            purpose = f"training as {kept.invitation.name} for {terms.publisher}, counted in full"
            use = Use(contract, purpose, noise, planned=terms.training.planned_releases if noise else None)
            whole = Reservation.of(purpose, column, use.entries(use.shares))
        account.count_in_full(contract, appraisal, whole)
    held = [entry for entry in account.entries() if entry.contract == contract]
    epsilon = fixed_epsilon(held, account.limit()[1]) if all(entry.noise for entry in held) else None
    accepted = one.award is not None
    return Recounted(
        publisher=terms.publisher, purpose=terms.purpose, time=one.time, accepted=accepted, epsilon=epsilon
    )


def _accounts(home: Home) -> list[Account]:
    """Each has been opened, and so has had its chance to notice an older copy."""
    Account(home)
    for account in (accounts := Account.every(home)):
        account.limit()
    return accounts


def _locked(home: Home) -> FileLock:
    return FileLock(home.folder("unfinished") / "recount.lock")
