"""Deploy from signed bids: close the sale, award the contracts, and tell every owner."""

from collections.abc import Sequence
from pathlib import Path

from fedpact.errors import InputError
from fedpact.flower import keys
from fedpact.flower.deployment import write_deployment
from fedpact.home import Home
from fedpact.ledger.database import Ledger
from fedpact.offers import folders
from fedpact.offers.statements import publisher_in
from fedpact.owner import files
from fedpact.publisher import awards as awarding
from fedpact.publisher import bids as closing
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.run_folder import refuse_used_folder
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.scenario.loading import as_meant_for


def deploy_bids(
    scenario: Scenario,
    folder: Path,
    address: str,
    offer: Path,
    bids: Sequence[Path],
    without: Sequence[str],
    home: Home,
    trusted: bytes | None = None,
) -> Deployment:
    """While a menu waits for an owner's pick, only that owner's list is written. Owners pin `trusted`, if given."""
    files.split_address(address)
    sale = closing.read_sale(offer)
    if sale.terms.predates_homes:
        raise InputError(f"{offer} {folders.OLD_KEYS}. Begin again with `offer()`.")
    publisher = publisher_in(home, sale.signed_terms)
    job = Job(as_meant_for(sale.commitment.scenario, scenario))
    awarding.refuse_other_scenario(job, sale)
    closed = closing.take_bids(sale, offer, bids, without)
    for name, (_, bid) in sale.bids.items():
        keys.flower_form(name, bid.keys.node)
    refuse_used_folder(folder)
    names = awarding.folder_names(job, sale)
    closing.keep_closed(offer, closed)
    if due := awarding.lists_to_pick_from(sale, closed.without):
        waiting = {
            prices.name: publisher.sign(prices).write(offer / folders.OWNERS / names[prices.name] / folders.LIST)
            for prices in due
        }
        return Deployment(plan=None, folder=folder, owners={}, waiting=waiting)

    plan, paths = awarding.awarded_plan(job, sale), {name: folder / folders.OWNERS / names[name] for name in names}
    if plan.market and plan.market.no_deal:
        notices = awarding.write_notices(sale, plan, None, paths, publisher, None)
        return Deployment(plan=plan, folder=folder, owners={}, left_out=notices)
    runner = Runner(
        job.scenario, folder / folders.RUN, (plan, awarding.awarded_contract(job, plan, sale), sale.proof())
    )
    with runner.recording():
        hashes = write_deployment(runner, folder, address, sale.keys(), paths, trusted)
        venue = awarding.Venue(address, Ledger(runner.folder).head(), hashes)
        notices = awarding.write_notices(sale, plan, runner.contract, paths, publisher, venue)
    owners = {name: notices[name] for name in runner.contract.names}
    left_out = {name: path for name, path in notices.items() if name not in owners}
    terms = {owner.name: sale.terms.line_of(owner) for owner in runner.contract.owners}
    return Deployment(plan=plan, folder=folder, owners=owners, terms=terms, left_out=left_out)
