"""What an owner can check with nothing but its folder."""

from collections.abc import Iterator
from pathlib import Path

from fedpact.errors import InputError
from fedpact.identity.signatures import Signed, sha256
from fedpact.money import decimals_of, to_major
from fedpact.offers import folders
from fedpact.offers.awards import award_problems
from fedpact.offers.folders import MODEL, OwnerFolder
from fedpact.offers.records import AwardNotice, SignedStatement
from fedpact.offers.statements import gets_model
from fedpact.owner.account import Account
from fedpact.tables import read_bytes
from fedpact.verify.awards import award_or_statement
from fedpact.verify.result import Verification

_LIMIT = "Whether your prices follow from the commitment takes the others' bids. An auditor can check that."


def verify_owner_folder(path: Path, other: Signed | None) -> Verification:
    """`other` is another owner's award or statement, which must tell of the same history."""
    try:
        folder = OwnerFolder.at(path)
        signed, award = folder.award() or (None, None)
        told = folder.statements()
        folder.bid()
        accepted = folder.acceptance(signed) if signed else None
    except InputError as error:
        return Verification.failed(str(error))
    if award is None:
        return Verification.failed(f"{path} has no {folders.AWARD} yet. Ask the publisher for it.")
    problems = list(award_problems(folder, award))
    page = folder.path / folders.OFFER_PAGE
    if page.exists() and sha256(read_bytes(page)) != folder.invitation.page:
        problems.append(f"{page.name} is not the page that the publisher signed.")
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
        notes=[*(_round_notes(folder, told[-1]) if told else ()), *[_LIMIT] * bool(award.price_list)],
    )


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
    due, earned = to_major(minor, decimals_of(terms.currency)), statement.amount + statement.withheld
    if statement.currency != terms.currency or (earned < due if by_contribution else earned != due):
        yield f"The statement has {earned} {statement.currency}, but the contract gives {due} for those rounds."
    if not statement.rounds <= told.asked <= terms.training.planned_rounds:
        yield f"The statement counts {told.asked:,} rounds asked, but the offer has {terms.training.planned_rounds:,}."
    if statement.withheld and not (statement.flags and terms.audit_policy == "withhold"):
        yield "Pay is withheld, which the offer allows only for a flag."
    model = folder.path / MODEL
    if gets_model(terms, statement) and not (model.exists() and sha256(read_bytes(model)) == told.model):
        yield f"The contract gives you the model, but {MODEL} is missing or is not the one in the statement."


def _round_notes(folder: OwnerFolder, told: SignedStatement) -> Iterator[str]:
    """An answer can be lost on its way, so this proves nothing by itself."""
    if (path := folder.path / folders.ACCOUNT).exists():
        sent, quotas = Account(path).rounds(folder.contract_id), folder.terms.training.statistics
        paid_for = sum(quota.count * (told.statement.rounds if quota.when == "each round" else 1) for quota in quotas)
        if sent > paid_for and told.statement.rounds < told.asked:
            yield f"Your account has {sent:,} answers sent, more than your paid rounds need. Ask why."
