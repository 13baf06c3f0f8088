"""The public functions of a federation on separate machines."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path

from fedpact.api import joining
from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.identity.keys import OwnerKeys, Peers
from fedpact.offers.folders import KEYS, OwnerFolder
from fedpact.owner.bids import BidResult, Declaration, make_bid, make_pick, make_refusal
from fedpact.owner.budget import PrivacyAccount, show_account
from fedpact.owner.file_check import FileCheck
from fedpact.owner.files import OWNER, peers_of
from fedpact.owner.keys import owner_keys
from fedpact.owner.membership import Membership
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult, make_offer
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import make_folder
from fedpact.report.offer import OwnersCommands, offer_page
from fedpact.report.run import write_report
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load

_OWNERS_STEPS = OwnersCommands(
    check="fedpact check FOLDER --data FILE",
    bid="fedpact bid FOLDER --data FILE",
    decline="fedpact bid FOLDER --decline",
    join="fedpact join FOLDER --data FILE",
    verify="fedpact verify FOLDER",
)


@observed
def offer(
    scenario: Source, out: Location, *, closes: date | None = None, progress: Progress | None = None
) -> OfferResult:
    """Sign an offer to each owner. This is the first step of every real federation.

    Under price lists the offer commits to the guesses and the pricing rule, and owners bid. Under any other mechanism
    it holds each owner's fixed terms, and owners say yes or no.

    Args:
        scenario: A scenario or its file. It needs `publisher.name` and `publisher.purpose`.
        out: A new folder. It gets the publisher's keys, and a folder to send to each owner.
        closes: The last day for bids. Without it, they close when you deploy.
        progress: Called with the task, the steps done and all steps.

    Example:
        sent = fedpact.offer("loans.toml", "offer")
        print(sent.owners, sent.fingerprint)
    """
    return make_offer(Job(load(scenario)), Path(out), closes, partial(offer_page, commands=_OWNERS_STEPS))


@observed
def check(folder: Location, *, data: Location, rows: int | None = None, encoding: str | None = None) -> FileCheck:
    """Hold an owner's file against an offer. Nothing is sent.

    Args:
        folder: The folder that the publisher sent.
        data: The owner's data file.
        rows: How many rows it will declare, if not as many as the offer says.
        encoding: That of a text file, if it is not UTF-8.

    Example:
        for finding in fedpact.check("north", data="north.csv").findings:
            print(finding.severity, finding.message)
    """
    return joining.check(Path(folder), Path(data), rows, encoding)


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
    encoding: str | None = None,
    pick: int | None = None,
    decline: bool = False,
    keys: Location | None = None,
    anyway: bool = False,
) -> BidResult:
    """Answer an offer with one signed file. To say yes to fixed terms, give only `data`.

    A line of a price list costs the owner fixed_cost + unit_cost·samples + leak_price·ε.

    Args:
        folder: The folder that the publisher sent.
        data: The owner's data file. It is checked first.
        unit_cost: What one row costs the owner.
        fixed_cost: What taking part at all costs it.
        leak_price: What it asks for each unit of ε.
        tier_costs: What a tier costs it, by name, in place of leak_price·ε.
        refuses: The tiers that it will not take.
        capacity: The most rows that it will train on.
        rows: How many rows it declares. That number becomes public.
        encoding: That of a text file, if it is not UTF-8. For training, put it into `owner.toml` too.
        pick: Under a menu, for an owner who stated no costs: the number of a line of its list, or 0 to stay out.
        decline: Say no, and take back any earlier bid. It needs no data.
        keys: A folder that `keys` wrote. By default, keys are made in `folder`.
        anyway: Go on although the check has doubts.

    Example:
        print(fedpact.bid("north", data="north.csv", unit_cost=0.45, refuses=["open"]).file)
    """
    sent = OwnerFolder.at(Path(folder))
    key_folder = Path(keys) if keys else sent.path / KEYS
    if pick is not None and decline:
        raise InputError("Give `pick=` or `decline=True`, and not both. Line 0 of a list stays out.")
    if pick is not None:
        return make_pick(sent, pick, key_folder)
    if decline:
        return make_refusal(sent, key_folder)
    if data is None:
        raise InputError("A bid needs your data file, to check it. Give `data=`, or say no with `decline=True`.")
    refused = [refuses] if isinstance(refuses, str) else refuses
    said = Declaration(unit_cost, fixed_cost, leak_price, tier_costs or {}, refused, capacity, rows, encoding)
    return make_bid(sent, Path(data).absolute(), said, key_folder, anyway=anyway)


@observed
def keys(name: str, out: Location) -> OwnerKeys:
    """Make an owner's keys, or show the fingerprint of those that it has.

    `bid` makes keys by itself. Make them first to keep one fingerprint for all offers.

    Args:
        name: The owner's name in the publisher's roster.
        out: A folder that stays with the owner.

    Example:
        print(fedpact.keys("North", "my-keys").fingerprint)
        fedpact.bid("north", data="north.csv", keys="my-keys")
    """
    make_folder(Path(out))
    return owner_keys(name, Path(out))


@observed
def peers(owner_file: Location) -> Peers:
    """The owners with whom this one would share its noise, and their fingerprints. Confirm those with them.

    Args:
        owner_file: The owner's `owner.toml`, or its folder.

    Example:
        print(fedpact.peers("north").to_frame())
    """
    return peers_of(Path(owner_file) / OWNER if Path(owner_file).is_dir() else Path(owner_file))


@observed
def deploy(
    scenario: Source,
    out: Location,
    *,
    address: str,
    bids: Location | Sequence[Location] = (),
    offer: Location | None = None,
    without: Sequence[str] = (),
    keys: Location | Sequence[Location] = (),
    progress: Progress | None = None,
) -> Deployment:
    """Close the sale, award the contracts, and write what the publisher and each owner need to train.

    Args:
        scenario: The one that the offer was made from.
        out: A new folder for the deployment.
        address: Where owners will reach the publisher, as host:port.
        bids: The owners' signed answers, or folders of them.
        offer: The folder that `offer` wrote. By default, the one above the bids.
        without: Under a menu, the owners who never picked a line. The sale goes on without them.
        keys: Refused, as each bid holds its owner's keys.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.deploy("loans.toml", "fed", address="fl.example.org:9092", bids="offer/bids").owners)
    """
    if not (answers := _paths(bids)):
        raise InputError(
            "A deployment follows a signed offer, under every mechanism. Add publisher.name and publisher.purpose to "
            "the scenario, and send each owner its folder from `offer()`. Each answers with `bid()`, which also makes "
            "its keys. Then give `bids=` the files that they send back."
        )
    if _paths(keys):
        raise InputError("A bid holds its owner's keys. Leave `keys=` out.")
    from fedpact.flower.awards import deploy_bids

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
    """Be the publisher of a deployment: train with its owners, pay and report. The same call resumes.

    Args:
        scenario: The one that the offer was made from.
        deployment: The folder that `deploy` wrote.
        listen: An address of this machine, as host:port. By default, the deployment's.
        timeout: The seconds that a round waits for owners.
        quorum: The share of those asked that must have answered by then.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.serve("loans.toml", "fed", listen="0.0.0.0:9092").paid)
    """
    from fedpact.flower.engines import serve
    from fedpact.flower.grid import RoundLimits

    return serve(load(scenario), Path(deployment), listen, RoundLimits(timeout, quorum), write_report)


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
    """Check an owner's award, accept it, and train until the publisher sends the statement.

    The contract is first written to `contract.html`. One that would pass the data's lifetime limit is refused.

    Args:
        owner_file: The owner's folder, with the award's files copied in, or the `owner.toml` there.
        data: The data file, in place of the one that `owner.toml` names.
        keys: The folder of keys that was given to `bid`, if any was.
        accept: Whether the owner accepts the contract, or a function that is asked once the page is written.
        anyway: Go on although the check of the file has doubts.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.join("north", data="north.csv", accept=True).statement.amount)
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

    Args:
        path: A data file, its account, or an `owner.toml`.
        limit: Sets the lifetime limit on the data's ε.
        delta: Sets the δ of that limit.
        merge: Other accounts of the same data, to count here too.
        data: With an `owner.toml`, the data file in place of the one that it names.

    Example:
        print(fedpact.account("north.csv", limit=6).epsilon)
    """
    return show_account(Path(path), limit, delta, _paths(merge), Path(data) if data else None)


def _paths(given: Location | Sequence[Location]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]
