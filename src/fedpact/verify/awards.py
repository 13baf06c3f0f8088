"""Check a ledger against the signed awards: those that owners accepted, and one that an owner has kept."""

from collections.abc import Iterator

from fedpact.identity.signatures import SignatureError, Signed
from fedpact.ledger.database import History
from fedpact.offers.records import Acceptance, AwardNotice, SignedStatement
from fedpact.offers.sale import SignedSale
from fedpact.offers.statements import due_statements
from fedpact.planning.results import MarketPlan


def award_or_statement(signed: Signed) -> AwardNotice | SignedStatement:
    """Either of the two things that the publisher signs about a ledger."""
    try:
        return signed.opened(SignedStatement)
    except SignatureError:
        return signed.opened(AwardNotice)


def acceptance_problems(sale: SignedSale, history: History, market: MarketPlan | None) -> Iterator[str]:
    """Where an owner trained before it had accepted, or accepted another award than the ledger has."""
    assert history.terms
    names, accepted = history.terms.contract.names, set[int]()
    for round_ in history.rounds:
        for owner, signed in round_.acceptances.items():
            award = signed.opened(Acceptance, sale.bids[names[owner]][0].key).award
            yield from _award_problems(sale, history, market, award.opened(AwardNotice, sale.signed_terms.key))
            accepted.add(owner)
        for owner in set(round_.asked) - set(round_.dropped) - accepted:
            yield f"{names[owner]}: it trained in round {round_.number}, but the ledger has no signed acceptance."
            accepted.add(owner)


def kept_problems(sale: SignedSale, history: History, market: MarketPlan | None, kept: Signed) -> Iterator[str]:
    """Where the award or the statement that an owner has `kept` is not the ledger's."""
    told = award_or_statement(kept)
    if kept.key != sale.signed_terms.key:
        yield "The owner's file is signed with another key than the ledger's offer."
    elif isinstance(told, AwardNotice):
        yield from _award_problems(sale, history, market, told)
    elif (told.ledger, told.statement.head) != (history.hashes[0], history.head):
        yield f"{told.statement.name}: its statement is from another ledger. The publisher has signed two histories."
    else:
        due = {due.statement.name: (due.asked, due.model) for due in due_statements(history)}
        if (told.asked, told.model) != due.get(told.statement.name):
            yield f"{told.statement.name}: its statement has other rounds asked or another model than the ledger."


def _award_problems(sale: SignedSale, history: History, market: MarketPlan | None, award: AwardNotice) -> Iterator[str]:
    assert history.terms
    name = award.name
    if award.offer != sale.signed_terms.sha256 or award.ledger != history.hashes[0]:
        yield f"{name}: its award is from another offer or ledger. The publisher has signed two histories."
        return
    bid = sale.bids[name][0].sha256 if name in sale.bids else None
    contract = next((owner for owner in history.terms.contract.owners if owner.name == name), None)
    lists = {owner.name: owner.price_list or () for owner in market.owners} if market and bid else {}
    if (award.bid, award.contract, award.price_list) != (bid, contract, lists.get(name, ())):
        yield f"{name}: the award that the publisher signed is not what the ledger has."
