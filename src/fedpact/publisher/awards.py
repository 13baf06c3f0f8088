"""Turn a closed sale into a plan and contracts, by the rule that the offer committed to."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.identity.signatures import Signer
from fedpact.mechanisms import Allocation
from fedpact.mechanisms.lists.mechanism import allocation_of
from fedpact.mechanisms.lists.pricing import Sale, price_lists
from fedpact.offers import folders
from fedpact.offers.records import AwardNotice, PriceList
from fedpact.offers.sale import SignedSale
from fedpact.planning.contract import contract_of
from fedpact.planning.description import market_plan
from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan
from fedpact.publisher.offer import public_fingerprint
from fedpact.publisher.run_folder import changes_since
from fedpact.scenario.job import Job


def refuse_other_scenario(job: Job, sale: SignedSale) -> None:
    """The lists bind the publisher, so nothing may change between the offer and the award."""
    changes = changes_since(sale.commitment.scenario, job.scenario)
    if not changes and public_fingerprint(job) != sale.commitment.data:
        changes = ["the publisher's rows are others"]
    if changes:
        raise InputError(f"The offer was made from another scenario: {'; '.join(changes[:5])}. Change it back.")


def folder_names(job: Job) -> dict[str, str]:
    """Each owner's folder has the same name at every step."""
    return {owner.name: folders.folder_name(place, owner.name) for place, owner in enumerate(job.owners)}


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
    """Prices come from the commitment, and the rest of the plan from the scenario."""
    appraisals = sale.appraisals()
    planner, bids = Planner(job, answers=appraisals), {name: bid for name, (_, bid) in sale.bids.items()}
    agreed = {
        name: award
        for name, award in planner.agreed.items()
        if name in bids and bids[name].allows(round(award.samples), award.tier)
    }
    tender = replace(planner.tender, bids=tuple(bid.as_bid(agreed.get(name)) for name, bid in bids.items()))
    allocation = Allocation({}, no_deal="No owner has said yes.")
    if record := sale.record(appraisals):
        assert sale.commitment.outlook
        priced = Sale(record.terms)
        at_guesses = priced.lists(record.rule, priced.guesses)
        allocation = allocation_of(tender, priced, record, sale.commitment.outlook, set(bids), at_guesses)
    declined = dict.fromkeys(set(planner.agreed) - set(agreed), "It did not say yes to the agreed terms.")
    with job.naming_errors():
        plan = market_plan(job, tender, agreed, replace(allocation, reasons={**allocation.reasons, **declined}), {})
    assert plan.market
    return plan.model_copy(update={"market": plan.market.model_copy(update={"signed": True})})


def awarded_contract(job: Job, plan: Plan, sale: SignedSale) -> Contract:
    """Each owner's declared rows are those of its bid."""
    contract = contract_of(job, plan)
    owners = tuple(owner.model_copy(update={"rows": sale.bids[owner.name][1].rows}) for owner in contract.owners)
    return contract.model_copy(update={"owners": owners})


def write_notices(
    sale: SignedSale,
    plan: Plan,
    contract: Contract | None,
    ledger: str | None,
    paths: Mapping[str, Path],
    files: Mapping[str, Mapping[str, str]],
    signer: Signer,
) -> dict[str, Path]:
    """One for every owner who was invited, into its folder among `paths`. `files` has each winner's hashes."""
    assert plan.market
    contracts, written = {owner.name: owner for owner in contract.owners} if contract else {}, {}
    for owner in plan.market.owners:
        if owner.name in sale.invitations:
            notice = AwardNotice(
                offer=sale.signed_terms.sha256,
                ledger=ledger,
                name=owner.name,
                bid=sale.bids[owner.name][0].sha256 if owner.name in sale.bids else None,
                # One who did not bid has no need of a list, which says something of the others' bids.
                price_list=(owner.price_list or ()) if owner.name in sale.bids else (),
                contract=contracts.get(owner.name),
                why_out=owner.excluded,
                files=files.get(owner.name, {}),
            )
            written[owner.name] = signer.sign(notice).write(paths[owner.name] / folders.AWARD)
    return written
