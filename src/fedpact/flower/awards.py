"""Deploy from signed bids: close the sale, award the contracts, and tell every owner."""

from collections.abc import Sequence
from pathlib import Path

from fedpact.flower import keys
from fedpact.flower.deployment import Seat, write_deployment
from fedpact.identity import Identity
from fedpact.ledger.database import Ledger
from fedpact.offers import folders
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
) -> Deployment:
    """While a menu waits for an owner's pick, only that owner's list is written."""
    files.split_address(address)
    sale = closing.read_sale(offer)
    job = Job(as_meant_for(sale.commitment.scenario, scenario))
    awarding.refuse_other_scenario(job, sale)
    closed = closing.take_bids(sale, offer, bids, without)
    for name, (_, bid) in sale.bids.items():
        keys.flower_form(name, bid.keys.node)
    refuse_used_folder(folder)
    publisher, names = Identity(offer / folders.PUBLISHER), awarding.folder_names(job, sale)
    closing.keep_closed(offer, closed)
    if due := awarding.lists_to_pick_from(sale, closed.without):
        waiting = {
            prices.name: publisher.sign(prices).write(offer / folders.OWNERS / names[prices.name] / folders.LIST)
            for prices in due
        }
        return Deployment(plan=None, folder=folder, owners={}, waiting=waiting)

    plan, paths = awarding.awarded_plan(job, sale), {name: folder / folders.OWNERS / names[name] for name in names}
    if plan.market and plan.market.no_deal:
        notices = awarding.write_notices(sale, plan, None, None, paths, {}, publisher)
        return Deployment(plan=plan, folder=folder, owners={}, left_out=notices)
    runner = Runner(
        job.scenario, folder / folders.RUN, (plan, awarding.awarded_contract(job, plan, sale), sale.proof())
    )
    seats = {
        name: Seat(paths[name], public, folders.contract_id(sale.invitations[name][0]))
        for name, public in sale.keys().items()
    }
    with runner.recording():
        owners = write_deployment(runner, folder, address, seats)
        publisher.copy_signing_key(folder / folders.PUBLISHER)
        hashes = {
            name: files.file_hashes(path.parent, files.read_file(path, files.OwnerFile))
            for name, path in owners.items()
        }
        head = Ledger(runner.folder).head()
        notices = awarding.write_notices(sale, plan, runner.contract, head, paths, hashes, publisher)
    left_out = {name: path for name, path in notices.items() if name not in owners}
    terms = {owner.name: sale.terms.line_of(owner) for owner in runner.contract.owners}
    return Deployment(plan=plan, folder=folder, owners=owners, terms=terms, left_out=left_out)
