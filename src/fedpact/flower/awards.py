"""Deploy from signed bids: close the sale, award the contracts, and tell every owner."""

from collections.abc import Sequence
from pathlib import Path

from fedpact.flower import keys
from fedpact.flower.deployment import RUN, write_deployment
from fedpact.identity.signatures import Signer
from fedpact.ledger.database import Ledger
from fedpact.offers import folders
from fedpact.owner import files
from fedpact.owner.acceptance import file_hashes
from fedpact.publisher import awards as awarding
from fedpact.publisher import bids as closing
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.run_folder import refuse_used_folder
from fedpact.publisher.runner import Runner
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job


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
    job, sale = Job(scenario), closing.read_sale(offer)
    awarding.refuse_other_scenario(job, sale)
    closed = closing.take_bids(sale, offer, bids, without)
    for name, (_, bid) in sale.bids.items():
        keys.flower_form(name, bid.keys.node)
    refuse_used_folder(folder)
    signer, names = Signer(offer / folders.PUBLISHER), awarding.folder_names(job)
    closing.keep_closed(offer, closed)
    if due := awarding.lists_to_pick_from(sale, closed.without):
        waiting = {
            own.name: signer.sign(own).write(offer / folders.OWNERS / names[own.name] / folders.LIST) for own in due
        }
        return Deployment(plan=None, folder=folder, owners={}, waiting=waiting)

    plan, paths = awarding.awarded_plan(job, sale), {name: folder / folders.OWNERS / own for name, own in names.items()}
    if plan.market and plan.market.no_deal:
        notices = awarding.write_notices(sale, plan, None, None, paths, {}, signer)
        return Deployment(plan=plan, folder=folder, owners={}, left_out=notices)
    runner = Runner(scenario, folder / RUN, (plan, awarding.awarded_contract(job, plan, sale), sale.proof()))
    sent = {name: bid.keys for name, (_, bid) in sale.bids.items()}
    invited = {name: (names[name], folders.contract_id(signed)) for name, (signed, _) in sale.invitations.items()}
    with runner.recording():
        written = write_deployment(runner, folder, address, sent, invited=invited)
        signer.copy_to(folder / folders.PUBLISHER)
        owners = dict(zip(runner.contract.names, written, strict=True))
        hashes = {
            name: file_hashes(path.parent, files.read_file(path, files.OwnerFile)) for name, path in owners.items()
        }
        notices = awarding.write_notices(
            sale, plan, runner.contract, Ledger(runner.folder).head(), paths, hashes, signer
        )
    left_out = {name: path for name, path in notices.items() if name not in owners}
    return Deployment(plan=plan, folder=folder, owners=owners, left_out=left_out)
