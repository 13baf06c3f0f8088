"""Check a signed run with the publisher's folder: the commitment, the bids, the consents and what owners were told."""

from collections.abc import Iterator
from contextlib import suppress

import numpy as np

from fedpact.contract import Appraisal, Contract
from fedpact.identity.signatures import SignatureError, Signed, key_fingerprint
from fedpact.ledger.database import History
from fedpact.mechanisms.lists.records import PriceLine, SaleRecord
from fedpact.money import to_major
from fedpact.offers.records import Acceptance, AwardNotice, PriceList, SignedBid, SignedStatement
from fedpact.offers.sale import SignedSale, sale_in
from fedpact.offers.statements import due_statements
from fedpact.owner.acceptance import guarantees_enough, offered_noise
from fedpact.planning.results import MarketPlan
from fedpact.publisher.offer import named_lines

_SET_AFTER_THE_SALE = {"server_learning_rate", "warm_start"}  # they do not touch an owner's privacy or pay


def proof_problems(history: History, kept: Signed | None) -> Iterator[str]:
    """`kept` is an award or a statement that an owner holds."""
    assert history.terms
    if history.terms.proof is None:
        if kept:
            yield "The owner holds the publisher's signature, but the ledger has no signed sale. It was rewritten."
        return
    try:
        sale = sale_in(history.terms.proof)
        market = MarketPlan.model_validate(history.terms.plan["market"])
        yield from _pricing_problems(sale, market)
        yield from _contract_problems(sale, history.terms.contract, market)
        yield from _consent_problems(sale, history, market)
        yield from _kept_problems(sale, history, market, kept) if kept else ()
    except SignatureError as error:
        yield f"The ledger's signed sale does not hold: a part of it {error}."
    except (ValueError, LookupError, TypeError):
        yield "The ledger's signed sale cannot be read."


def bidder_notes(history: History) -> Iterator[str]:
    """The publisher could have made a bid up, and only its owner can say so."""
    if history.terms and (proof := history.terms.proof):
        with suppress(SignatureError):  # `proof_problems` names that
            keys = [f"{bid.opened(SignedBid).name}: {key_fingerprint(bid.key)}" for bid in proof.bids]
            yield "\n".join(["Have each owner confirm that it bid, with this fingerprint.", *keys])


def _pricing_problems(sale: SignedSale, market: MarketPlan) -> Iterator[str]:
    due = sale.appraisals()
    used = {o.name: o.appraisal for o in market.owners if o.appraisal and o.appraisal.epsilon}
    for name in due | used:
        if name not in due or name not in used or not _is_alike(due[name], used[name]):
            yield f"{name}: the appraisal that was priced is not the one that its bid answered."
    committed, priced = sale.record(used), SaleRecord.model_validate(market.sale) if market.sale else None
    if committed is None or priced is None:
        if committed is not priced:
            yield "The ledger's sale is not the one that the offer committed to."
        return
    if (committed.terms.model_dump(mode="json"), committed.rule) != (priced.terms.model_dump(mode="json"), priced.rule):
        yield "The prices were made from other guesses or by another rule than the offer committed to."
    for lines, signed, used_costs in zip(committed.terms.owners, committed.bids, priced.bids, strict=True):
        if signed != used_costs:
            yield f"{lines.name}: the prices were made from another bid than the one that it signed."
        if named_lines(lines, list(sale.terms.tiers)) != sale.invitations[lines.name][1].lines:
            yield f"{lines.name}: it was offered other lines than the committed ones."
    lists = {owner.name: owner.price_list or () for owner in market.owners}
    for name, (_, pick) in sale.picks.items():
        bid = sale.bids[name][1]
        if pick.price_list.opened(PriceList).lines != tuple(x for x in lists[name] if bid.allows(x.samples, x.tier)):
            yield f"{name}: it picked from another list than the one that follows from the rule."


def _is_alike(one: Appraisal, other: Appraisal) -> bool:
    """Another processor may round the last digit the other way."""
    first, second = (np.hstack(list(appraisal.model_dump().values())) for appraisal in (one, other))
    return first.shape == second.shape and bool(np.allclose(first, second, rtol=0, atol=1.5e-3))


def _contract_problems(sale: SignedSale, contract: Contract, market: MarketPlan) -> Iterator[str]:
    terms = sale.terms
    offered, settled = (t.model_dump(exclude=_SET_AFTER_THE_SALE) for t in (terms.training, contract.training))
    rules = (contract.currency, contract.audit_policy, contract.by_contribution)
    if offered != settled or rules != (terms.currency, terms.audit_policy, terms.by_contribution):
        yield "The contract has other rules of training or of pay than the offer."
    lines, appraisals = {}, {owner.name: owner.appraisal for owner in market.owners}
    for own in contract.owners:
        lines[own.name] = PriceLine(samples=own.samples, tier=own.tier, price=to_major(own.pay.data, contract.decimals))
        if own.name not in sale.bids:
            yield f"{own.name}: it has a contract, but no signed bid."
            continue
        if not guarantees_enough(terms, own):
            yield f"{own.name}: its contract guarantees less of its price than the offer does."
        bid = sale.bids[own.name][1]
        as_bid = (offered_noise(terms, own.tier, bid), bid.rows, appraisals[own.name] if bid.counts else None)
        if (own.noise, own.rows, own.appraisal) != as_bid or own.agreed != bool(sale.invitations[own.name][1].agreed):
            yield f"{own.name}: its contract's noise, rows or appraisal are not those of the offer and its bid."
    for name, (_, bid) in sale.bids.items():
        agreed = sale.invitations[name][1].agreed
        if agreed and lines.get(name) != (agreed if bid.allows(agreed.samples, agreed.tier) else None):
            yield f"{name}: its contract is not the agreed one that it was offered."


def _consent_problems(sale: SignedSale, history: History, market: MarketPlan) -> Iterator[str]:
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


def _award_problems(sale: SignedSale, history: History, market: MarketPlan, award: AwardNotice) -> Iterator[str]:
    assert history.terms
    name = award.name
    if award.offer != sale.signed_terms.sha256 or award.ledger != history.hashes[0]:
        yield f"{name}: its award is from another offer or ledger. The publisher has signed two histories."
        return
    bid = sale.bids[name][0].sha256 if name in sale.bids else None
    contract = next((own for own in history.terms.contract.owners if own.name == name), None)
    price_list = next(owner.price_list or () for owner in market.owners if owner.name == name) if bid else ()
    if (award.bid, award.contract, award.price_list) != (bid, contract, price_list):
        yield f"{name}: the award that the publisher signed is not what the ledger has."


def _kept_problems(sale: SignedSale, history: History, market: MarketPlan, kept: Signed) -> Iterator[str]:
    told = opened_word(kept)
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


def opened_word(signed: Signed) -> AwardNotice | SignedStatement:
    """Either of the two things that the publisher signs about a ledger."""
    try:
        return signed.opened(SignedStatement)
    except SignatureError:
        return signed.opened(AwardNotice)
