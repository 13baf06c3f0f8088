"""The public functions of a federation on separate machines."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from pathlib import Path

from fedpact.api import joining
from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.identity.keys import OwnerKeys, Peers, make_keys
from fedpact.offers.folders import OwnerFolder
from fedpact.owner.bids import BidResult, OwnCosts, make_bid, make_pick
from fedpact.owner.budget import PrivacyAccount, show_account
from fedpact.owner.file_check import FileCheck
from fedpact.owner.files import OWNER, peers_of
from fedpact.owner.membership import Membership
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult, make_offer
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import make_folder
from fedpact.report.offer import offer_page
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load


@observed
def offer(
    scenario: Source, out: Location, *, closes: date | None = None, progress: Progress | None = None
) -> OfferResult:
    """Commit to the guesses and the pricing rule, and write a folder for each owner into the new folder `out`.

    `closes` is the last day for bids. Without it, they close when you deploy.
    """
    return make_offer(Job(load(scenario)), Path(out), closes, offer_page)


@observed
def check(folder: Location, *, data: Location, rows: int | None = None) -> FileCheck:
    """Hold an owner's `data` file against the offer or the contract in `folder`. Nothing is sent.

    `rows` is how many it will declare, if not as many as the offer says.
    """
    return joining.check(Path(folder), Path(data), rows)


@observed
def bid(
    folder: Location,
    *,
    data: Location | None = None,
    unit_cost: float | None = None,
    fixed_cost: float = 0,
    leak_price: float = 0,
    tier_costs: Mapping[str, float] | None = None,
    refuses: Sequence[str] = (),
    capacity: int | None = None,
    rows: int | None = None,
    pick: int | None = None,
    anyway: bool = False,
) -> BidResult:
    """Answer the offer in `folder` with one signed file. It checks `data` first, and `anyway` overrules its doubts.

    A line costs fixed_cost + unit_cost·samples + leak_price·ε, where `tier_costs` may replace the last part. Under a
    menu, an owner who states no costs later answers its list with `pick`: a line's number, or 0 to stay out.
    """
    own = OwnerFolder.at(Path(folder))
    if pick is not None:
        return make_pick(own, pick)
    if data is None:
        raise InputError("A bid needs your data file, to check it. Give --data.")
    refused = [refuses] if isinstance(refuses, str) else refuses
    costs = OwnCosts(unit_cost, fixed_cost, leak_price, tier_costs or {}, refused, capacity, rows)
    return make_bid(own, Path(data).absolute(), costs, anyway=anyway)


@observed
def keys(name: str, out: Location) -> OwnerKeys:
    """Make the keys of the owner `name` in the folder `out`, or show those there. Only `public` is to be sent."""
    make_folder(Path(out))
    return make_keys(name, Path(out))


@observed
def peers(owner_file: Location) -> Peers:
    """The owners with whom this one would share its noise, and their fingerprints. Check those with them."""
    return peers_of(Path(owner_file) / OWNER if Path(owner_file).is_dir() else Path(owner_file))


@observed
def deploy(
    scenario: Source,
    out: Location,
    *,
    address: str,
    keys: Location | Sequence[Location] = (),
    bids: Location | Sequence[Location] = (),
    offer: Location | None = None,
    without: Sequence[str] = (),
    progress: Progress | None = None,
) -> Deployment:
    """Plan, and write into the new folder `out` what a publisher at `address` and its owners need.

    `keys` are the files of public keys that owners have sent, or folders of them. Secure aggregation needs them.

    `bids` are signed answers to the `offer`, or folders of them, and bring their own keys. By default the offer is the
    folder that holds them. Under a menu, the sale goes on `without` the named owners, who never picked a line.
    """
    from fedpact.flower.awards import deploy_bids
    from fedpact.flower.deployment import deploy

    if not (answers := _paths(bids)):
        if offer or without:
            raise InputError("--offer and --without go with --bids. Add that.")
        return deploy(load(scenario), Path(out), address, _paths(keys))
    if _paths(keys):
        raise InputError("A bid holds its owner's keys. Leave --keys out.")
    first = answers[0].absolute()
    offered = Path(offer) if offer else first.parent.parent if first.is_file() else first.parent
    silent_owners = [without] if isinstance(without, str) else without
    return deploy_bids(load(scenario), Path(out), address, offered, answers, silent_owners)


@observed
def serve(
    scenario: Source,
    deployment: Location,
    *,
    listen: str | None = None,
    timeout: float = 300,
    quorum: float = 0.5,
    progress: Progress | None = None,
) -> Run:
    """`run` with a deployment's owners. After `timeout` seconds, a round ends if the share `quorum` has answered."""
    from fedpact.flower.engines import serve

    return serve(load(scenario), Path(deployment), listen, timeout, quorum)


@observed
def join(
    owner_file: Location,
    *,
    data: Location | None = None,
    keys: Location | None = None,
    accept: bool | Callable[[], bool] = False,
    anyway: bool = False,
    progress: Progress | None = None,
) -> Membership:
    """Train for a publisher as `owner_file`, or the one in that folder, allows, until it sends the owner's statement.

    `data` replaces the data file that it names, and `keys` is the folder of the owner's own keys. A contract that would
    pass the data's lifetime limit is refused. One from an offer is written to `contract.html`, and trains only if
    `accept` is true, or is a function that then says so. `anyway` overrules the doubts of `check`.
    """
    places = Path(data) if data else None, Path(keys) if keys else None
    return joining.join(Path(owner_file), *places, accept, anyway)


@observed
def account(
    path: Location,
    *,
    limit: float | None = None,
    delta: float | None = None,
    merge: Sequence[Location] = (),
    data: Location | None = None,
) -> PrivacyAccount:
    """The privacy that a data file has spent, and on what. For an owner's file, also whether its contract fits.

    `limit` and `delta` set the lifetime limit. `merge` names other accounts of the same data, to count here too.
    """
    return show_account(Path(path), limit, delta, _paths(merge), Path(data) if data else None)


def _paths(given: Location | Sequence[Location]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
