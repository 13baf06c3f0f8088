"""What an owner can check with nothing but its folder."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from fedpact.contract.stopping import most_for
from fedpact.errors import InputError
from fedpact.features.model_files import offered_files
from fedpact.home import Home
from fedpact.identity.signatures import Signed, sha256
from fedpact.money import decimals_of, to_major
from fedpact.offers import folders
from fedpact.offers.awards import award_problems, hashed_file
from fedpact.offers.folders import OwnerFolder, result_name
from fedpact.offers.pins import CODE
from fedpact.offers.records import AwardNotice, SignedStatement
from fedpact.offers.statements import gets_model
from fedpact.owner.account import Account
from fedpact.owner.choices import Choices
from fedpact.tables import read_bytes
from fedpact.verify.awards import award_or_statement
from fedpact.verify.result import Verification

_LIMIT = "Whether your prices follow from the commitment takes the others' bids. An auditor can check that."


def verify_owner_folder(path: Path, other: Signed | None, home: Home) -> Verification:
    """`other` is another owner's award or statement, which must tell of the same history.

    An auditor needs no more than the folder. The `home` that has bid also holds the folder to its own copies.
    """
    try:
        folder = OwnerFolder.at(path)
        signed, award = folder.award() or (None, None)
        told = folder.statements()
        folder.bid()
        kept = folder.kept_in(home)
        own_bid = kept.bid()
        accepted = folder.acceptance(signed) if signed else None
    except InputError as error:
        return Verification.failed(str(error))
    if award is None:
        return Verification.failed(f"{path} has no {folders.AWARD} yet. Ask the publisher for it.")
    problems = list(award_problems(folder, award))
    if own_bid and own_bid != folder.bid():
        problems.append(f"The bid in {path} is not the last one that you made.")
    problems += _file_problems(folder, award, kept.path)
    if other and other.key != folder.publisher_key:
        problems.append("The other owner's file is signed with another key than your offer.")
    problems += _history_problems([award, *told, *([award_or_statement(other)] if other else [])])
    if award.contract and accepted and not told:
        problems.append("There is no statement yet. Use `join()` again, or ask the publisher for your results.")
    last = told[-1].statement if told else None
    problems += _statement_problems(folder, award, told[-1]) if told else ()
    nothing = None if award.contract and accepted else 0  # until the statement comes, the pay is not known
    return Verification(
        ok=not problems,
        problems=problems,
        paid=last.amount if last else nothing,
        withheld=last.withheld if last else nothing,
        flags=last.flags if last else (),
        currency=folder.terms.currency,
        owners=1,
        rounds=last.rounds if last else nothing,
        head=last.head if last else None,
        notes=[*(_round_notes(kept, told[-1], home) if told and own_bid else ()), *[_LIMIT] * bool(award.price_list)],
    )


def _file_problems(folder: OwnerFolder, award: AwardNotice, kept: Path) -> Iterator[str]:
    code, extractor = folder.terms.code, folder.terms.dictionary.encoder.extractor
    names = (folders.METADATA, folders.CERTIFICATE) if award.contract else ()
    readers: list[Callable[[], object]] = [partial(hashed_file, folder.path, award, name) for name in names]
    if code:
        readers.append(partial(code.read_from, folder.path / CODE, "Have the offer sent again."))
    if extractor and extractor.is_pretrained and not (extractor.revision or folder.terms.predates_homes):
        readers.append(partial(offered_files, extractor, folder.path))
    for read in readers:
        try:
            read()
        except InputError as error:
            yield str(error)
    page, own_page = (place / folders.OFFER_PAGE for place in (folder.path, kept))
    known = {folder.invitation.page, *([sha256(read_bytes(own_page))] if own_page.exists() else [])}
    if page.is_file() and sha256(read_bytes(page)) not in known:
        yield f"{page.name} is neither the page that the publisher signed, nor one that this home has written."


def _history_problems(words: list[AwardNotice | SignedStatement]) -> Iterator[str]:
    heads = {word.statement.head for word in words if isinstance(word, SignedStatement)}
    if len({(word.offer, word.ledger) for word in words}) > 1 or len(heads) > 1:
        yield "The publisher has signed two histories. Keep these files: they prove it."


def _statement_problems(folder: OwnerFolder, award: AwardNotice, told: SignedStatement) -> Iterator[str]:
    contract, statement, terms = award.contract, told.statement, folder.terms
    if contract is None or (statement.name, statement.samples, statement.tier) != (
        contract.name,
        contract.samples,
        contract.tier,
    ):
        yield "The statement is not about your contract."
        return
    pay, by_contribution = contract.pay, terms.by_contribution and not contract.agreed
    parts = (pay.guaranteed if by_contribution else pay.data, pay.pool, pay.base)
    minor = sum(
        part if statement.rounds == told.asked else part * statement.rounds // max(1, told.asked) for part in parts
    )
    minor = int(min(minor, most_for(contract.ceilings, statement.rounds, told.asked, stopped=statement.stopped)))
    due, earned = to_major(minor, decimals_of(terms.currency)), statement.amount + statement.withheld
    if statement.currency != terms.currency or (earned < due if by_contribution else earned != due):
        yield f"The statement has {earned} {statement.currency}, but the contract gives {due} for those rounds."
    if not statement.rounds <= told.asked <= terms.training.planned_rounds:
        yield f"The statement counts {told.asked:,} rounds asked, but the offer has {terms.training.planned_rounds:,}."
    if statement.withheld and not (
        any(flag.is_conclusive for flag in statement.flags) and terms.audit_policy == "withhold"
    ):
        yield "Pay is withheld, which the offer allows only for a flag."
    name, what = result_name(terms.training), "result" if terms.training.study else "model"
    found = sha256(read_bytes(file)) if (file := folder.path / name).is_file() else None
    if gets_model(terms, statement, told.asked) and (found is None or found != told.model):
        yield f"The contract gives you the {what}, but {name} is missing or is not the one in the statement."
    elif found not in (None, told.model):
        yield f"{name} is not named in the statement. Do not load it."


def _round_notes(kept: OwnerFolder, told: SignedStatement, home: Home) -> Iterator[str]:
    """An answer can be lost on its way, so this proves nothing by itself."""
    sent = Account(home, Choices.kept_at(kept.path).account).rounds(kept.contract_id)
    quotas = kept.terms.training.statistics
    paid_for = sum(quota.count * (told.statement.rounds if quota.when == "each round" else 1) for quota in quotas)
    retries = kept.terms.training.secure.spare_attempts if kept.terms.training.secure else 0
    if sent > paid_for + retries and told.statement.rounds < told.asked:
        yield f"Your account has {sent:,} answers sent, more than paid rounds and spare attempts need. Ask why."
