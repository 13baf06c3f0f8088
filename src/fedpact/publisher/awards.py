"""Turn a closed sale into a plan and contracts, by the rule that the offer committed to."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import FedpactError, InputError
from fedpact.identity import Identity
from fedpact.mechanisms import Allocation, Award
from fedpact.mechanisms.analysis import Analysis, GamePlan
from fedpact.mechanisms.lists.pricing import Sale, price_lists
from fedpact.mechanisms.price_lists import allocation_of
from fedpact.offers import folders
from fedpact.offers.awards import offered_noise
from fedpact.offers.records import SET_AFTER_THE_SALE, AwardNotice, Invitation, OfferTerms, PriceList
from fedpact.offers.sale import SignedSale
from fedpact.offers.statements import roster_of
from fedpact.planning.contract import contract_of
from fedpact.planning.description import market_plan
from fedpact.planning.papers import game_plan
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher.offer import publisher_rows_hash
from fedpact.publisher.run_folder import changes_since
from fedpact.scenario.job import Job

_NO_YES = "No owner has said yes."
_DID_NOT_TAKE = "It did not say yes to its terms."


@dataclass(frozen=True)
class Venue:
    """Where contracts are trained: the address, the ledger's first hash, and the hashes of the files for owners."""

    address: str
    ledger: str
    files: Mapping[str, str]


def refuse_other_scenario(job: Job, sale: SignedSale) -> None:
    """The offer binds the publisher, so nothing may change between the offer and the award."""
    changes = changes_since(sale.commitment.scenario, job.scenario)
    if not changes and publisher_rows_hash(job) != sale.commitment.data:
        changes = ["the publisher's rows are others"]
    if changes:
        raise InputError(f"The offer was made from another scenario: {'; '.join(changes[:5])}. Change it back.")


def folder_names(job: Job, sale: SignedSale) -> dict[str, str]:
    """Each owner's folder has the same name at every step."""
    roster = [owner.name for owner in job.owners] or sale.invitations
    return {name: folders.folder_name(place, name) for place, name in enumerate(roster)}


def lists_to_pick_from(sale: SignedSale, without: Sequence[str]) -> list[PriceList]:
    """Under a menu: those that are due to owners who stated no costs. In turn, that is one at a time."""
    record = sale.record(sale.appraisals())
    if record is None or record.rule.kind != "menu":
        return []
    menu, due = Sale(record.terms), []
    prices = price_lists(record.terms, menu.lists(record.rule, menu.table(record.bids)))
    for place in menu.turns(record.rule):
        name = record.terms.owners[place].name
        signed, bid = sale.bids.get(name, (None, None))
        if signed is None or bid is None or bid.unit_cost is not None or name in sale.picks or name in without:
            continue
        if lines := [line for line in prices[name] if bid.allows(line.samples, line.tier)]:
            due.append(PriceList(bid=signed.sha256, name=name, lines=lines))
    return due if record.rule.at_once else due[:1]


def awarded_plan(job: Job, sale: SignedSale) -> Plan:
    """Terms and prices come from what was signed. The rest, such as the forecast, is for those who take part."""
    appraisals = sale.appraisals()
    planner, bids = Planner(job, answers=appraisals), {name: bid for name, (_, bid) in sale.bids.items()}
    offered = Plan.model_validate(sale.commitment.plan) if sale.commitment.plan else None
    fixed = {name: invitation for name, (_, invitation) in sale.invitations.items() if invitation.agreed}
    taken = {name: invitation for name, invitation in fixed.items() if name in bids and bids[name].takes(invitation)}
    game = _game_among(offered, taken, sale.terms)
    if offered and not offered.market:
        if game is None:
            raise FedpactError(f"{_NO_YES} Make a new offer.")
        return game_plan(job, planner.tender, game)

    awards = {name: _award(invitation, sale.terms) for name, invitation in taken.items()}
    agreed = {name: award for name, award in awards.items() if taken[name].was_agreed}
    tender = replace(planner.tender, bids=tuple(bid.as_bid(agreed.get(name)) for name, bid in bids.items()))
    if record := sale.record(appraisals):
        assert sale.commitment.outlook
        priced = Sale(record.terms)
        at_guesses = priced.lists(record.rule, priced.guesses)
        allocation = allocation_of(tender, priced, record, sale.commitment.outlook, set(bids), at_guesses)
    else:
        computed = {name: award for name, award in awards.items() if name not in agreed}
        allocation = Allocation(computed, no_deal=_NO_YES, analysis=Analysis(game=game))
    with job.naming_errors():
        plan = market_plan(job, tender, agreed, allocation, {})

    why_out = {o.name: o.excluded for o in offered.market.owners if o.excluded} if offered and offered.market else {}
    why_out |= dict.fromkeys(fixed.keys() - taken.keys(), _DID_NOT_TAKE)
    why_out |= {name: "It said no." for name, bid in bids.items() if bid.declines}
    assert plan.market
    owners = [o.model_copy(update={"excluded": why_out.get(o.name, o.excluded)}) for o in plan.market.owners]
    return plan.model_copy(update={"market": plan.market.model_copy(update={"signed": True, "owners": tuple(owners)})})


def _award(invitation: Invitation, terms: OfferTerms) -> Award:
    """Fixed terms as a mechanism gives them. Pay from a pool and a base reward come on top of an award."""
    line, pay = invitation.agreed, invitation.pay
    assert line
    return Award(line.samples, terms.major(pay.data) if pay else line.price, line.tier)


def _game_among(offered: Plan | None, taken: Mapping[str, Invitation], terms: OfferTerms) -> GamePlan | None:
    """The offered plan's game, of which only those who said yes are left. It is not played again, so no pay moves."""
    players = [(i.agreed.tier, i.pay.pool) for i in taken.values() if i.agreed and i.pay]
    if not (offered and offered.privacy and offered.privacy.clients and players):
        return None
    game, counts = offered.privacy, Counter(tier for tier, _ in players)
    left = {
        "tiers": [tier.model_copy(update={"owners": counts[tier.name]}) for tier in game.tiers],
        "clients": len(players),
        "pool": terms.major(sum(pay for _, pay in players)),
    }
    return GamePlan(**dict(game) | left)


def awarded_contract(job: Job, plan: Plan, sale: SignedSale) -> Contract:
    """The contract of the awarded `plan`. What the offer and the bids have settled is taken from those."""
    # Owners outside a market are told apart only by their number among all who were invited.
    drawn = plan if plan.market else Plan.model_validate(sale.commitment.plan).model_copy(update={"tuned": plan.tuned})
    contract, owners = contract_of(job, drawn), []
    for owner in contract.owners:
        invitation, bid = sale.invitations[owner.name][1], sale.bids.get(owner.name, (None, None))[1]
        if bid and bid.takes(invitation):
            signed: dict[str, object] = {"rows": bid.rows, "noise": offered_noise(sale.terms, owner.tier, bid)}
            signed |= {"ceilings": owner.ceilings if sale.terms.rules > 1 else None}
            owners.append(owner.model_copy(update=signed | {"pay": invitation.pay or owner.pay}))
    members = {owner.name for owner in owners}
    outsiders = {place: name for place, name in enumerate(roster_of(contract)) if name not in members}
    training = sale.terms.training.model_copy(
        update={key: getattr(contract.training, key) for key in SET_AFTER_THE_SALE}
    )
    changes = {"owners": tuple(owners), "outsiders": outsiders, "training": training, "rules": sale.terms.rules}
    return contract.model_copy(update=changes)


def write_notices(
    sale: SignedSale,
    plan: Plan,
    contract: Contract | None,
    paths: Mapping[str, Path],
    publisher: Identity,
    venue: Venue | None,
) -> dict[str, Path]:
    """One for every owner who was invited, into its folder among `paths`. With no deal there is no `venue`."""
    contracts, written = {owner.name: owner for owner in contract.owners} if contract else {}, {}
    planned = {owner.name: owner for owner in plan.market.owners} if plan.market else {}
    keys = sale.keys()
    peers = [keys[name] for name in contracts] if sale.terms.training.secure else []
    for name in sale.invitations:
        owner, bid, own_venue = planned.get(name), sale.bids.get(name), venue if name in contracts else None
        notice = AwardNotice(
            offer=sale.signed_terms.sha256,
            ledger=venue.ledger if venue else None,
            name=name,
            bid=bid[0].sha256 if bid else None,
            # One who did not bid has no need of a list, which says something of the others' bids.
            price_list=(owner.price_list or ()) if owner and bid else (),
            contract=contracts.get(name),
            why_out=None if name in contracts else owner.excluded if owner else _DID_NOT_TAKE,
            files=own_venue.files if own_venue else {},
            address=own_venue.address if own_venue else None,
            peers=peers if own_venue else (),
        )
        written[name] = publisher.sign(notice).write(paths[name] / folders.AWARD)
    return written
