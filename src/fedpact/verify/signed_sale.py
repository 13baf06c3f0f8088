"""Check that a ledger's prices and contracts follow from the commitment, the offer and the signed bids."""

from collections.abc import Iterator

import numpy as np

from fedpact.contract import Appraisal, Contract
from fedpact.mechanisms.lists.records import SaleRecord
from fedpact.money import decimals_of
from fedpact.offers.awards import guarantees_enough, keeps_fixed_terms, offered_ceilings, offered_noise
from fedpact.offers.records import SET_AFTER_THE_SALE, PriceList, named_lines
from fedpact.offers.sale import SignedSale
from fedpact.planning.results import MarketPlan


def pricing_problems(sale: SignedSale, market: MarketPlan | None) -> Iterator[str]:
    """Where the plan was priced from other guesses, bids or appraisals than were committed and signed."""
    planned = market.owners if market else ()
    due = sale.appraisals()
    used = {o.name: o.appraisal for o in planned if o.appraisal and o.appraisal.epsilon}
    for name in due | used:
        if name not in due or name not in used or not _is_alike(due[name], used[name]):
            yield f"{name}: the appraisal that was priced is not the one that its bid answered."
    committed, priced = sale.record(used), SaleRecord.model_validate(market.sale) if market and market.sale else None
    if committed is None or priced is None:
        if committed is not priced:
            yield "The ledger's sale is not the one that the offer committed to."
        return
    if (committed.terms.model_dump(mode="json"), committed.rule) != (priced.terms.model_dump(mode="json"), priced.rule):
        yield "The prices were made from other guesses or by another rule than the offer committed to."
    if sale.terms.ceiling not in (None, committed.rule.ceiling):
        yield "The offer names another ceiling on prices than the one that it committed to."
    for lines, signed, used_costs in zip(committed.terms.owners, committed.bids, priced.bids, strict=True):
        if signed != used_costs:
            yield f"{lines.name}: the prices were made from another bid than the one that it signed."
        if named_lines(lines, sale.terms.tier_names) != sale.invitations[lines.name][1].lines:
            yield f"{lines.name}: it was offered other lines than the committed ones."
    lists = {owner.name: owner.price_list or () for owner in planned}
    for name, (_, pick) in sale.picks.items():
        bid = sale.bids[name][1]
        if pick.price_list.opened(PriceList).lines != tuple(x for x in lists[name] if bid.allows(x.samples, x.tier)):
            yield f"{name}: it picked from another list than the one that follows from the rule."


def _is_alike(one: Appraisal, other: Appraisal) -> bool:
    """Another processor may round the last digit the other way."""
    first, second = (np.hstack(list(appraisal.model_dump().values())) for appraisal in (one, other))
    return first.shape == second.shape and bool(np.allclose(first, second, rtol=0, atol=1.5e-3))


def contract_problems(sale: SignedSale, contract: Contract, market: MarketPlan | None) -> Iterator[str]:
    """Where the contract is not what owners were offered and answered."""
    terms = sale.terms
    offered, settled = (t.model_dump(exclude=SET_AFTER_THE_SALE) for t in (terms.training, contract.training))
    rules = (contract.currency, contract.decimals, contract.audit_policy, contract.by_contribution)
    promised = (terms.currency, decimals_of(terms.currency), terms.audit_policy, terms.by_contribution)
    if offered != settled or rules != promised or contract.rules != terms.rules:
        yield "The contract has other rules of training or of pay than the offer."
    appraisals = {owner.name: owner.appraisal for owner in market.owners} if market else {}
    lists = {owner.name: owner.price_list or () for owner in market.owners} if market else {}
    for owner in contract.owners:
        if owner.name not in sale.bids:
            yield f"{owner.name}: it has a contract, but no signed bid."
            continue
        if not guarantees_enough(terms, owner):
            yield f"{owner.name}: its contract guarantees less of its price than the offer does."
        if owner.ceilings != offered_ceilings(terms, owner, lists.get(owner.name, ())):
            yield f"{owner.name}: its pay for a part of the rounds does not follow from its price list."
        bid, invitation = sale.bids[owner.name][1], sale.invitations[owner.name][1]
        as_bid = (offered_noise(terms, owner.tier, bid), bid.rows, appraisals[owner.name] if bid.counts else None)
        if (owner.noise, owner.rows, owner.appraisal) != as_bid or owner.agreed != invitation.was_agreed:
            yield f"{owner.name}: its contract's noise, rows or appraisal are not those of the offer and its bid."
    contracts = {owner.name: owner for owner in contract.owners}
    for name, (_, bid) in sale.bids.items():
        invitation = sale.invitations[name][1]
        if invitation.agreed and not keeps_fixed_terms(terms, invitation, bid, contracts.get(name)):
            yield f"{name}: its contract is not what it was offered and answered."
