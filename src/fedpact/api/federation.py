"""The public functions of a federation on separate machines."""

import os
from collections.abc import Callable, Mapping, Sequence
from datetime import date
from functools import partial
from pathlib import Path
from typing import Any

from fedpact.api import joining
from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import Progress
from fedpact.files import Location
from fedpact.formats.peer_lists import stored_peers
from fedpact.home import Home
from fedpact.identity.keys import Peers
from fedpact.node.peers import HubMembers, hub_peers
from fedpact.offers.folders import old_owner_file
from fedpact.owner.acceptance import engagement_in, kept_award, take_award
from fedpact.owner.bids import BidResult, Declaration, make_bid, make_pick, make_refusal
from fedpact.owner.choices import Consent
from fedpact.owner.dealing import Dealing
from fedpact.owner.findings import FileCheck
from fedpact.owner.keys import refuse_other_keys
from fedpact.owner.membership import Membership
from fedpact.owner.offer_check import check_and_confirm
from fedpact.owner.peers import ConfirmedPeers
from fedpact.publisher.deployment import Deployment
from fedpact.publisher.offer import OfferResult, make_offer
from fedpact.publisher.results import Run
from fedpact.report.offer import offer_page
from fedpact.report.run import write_report
from fedpact.scenario.job import Job
from fedpact.scenario.loading import Source, load


@observed
def offer(
    scenario: Source, out: Location, *, closes: date | None = None, progress: Progress | None = None
) -> OfferResult:
    """Sign an offer to each owner. This is the first step of every real federation.

    Under price lists the offer commits to the guesses and the pricing rule, and owners bid. Under any other mechanism
    it holds each owner's fixed terms, and owners say yes or no.

    Args:
        scenario: A scenario or its file. It needs `publisher.name` and `publisher.purpose`.
        out: A new folder. It gets what the publisher has committed to, and a folder to send to each owner.
        closes: The last day for bids. Without it, they close when you deploy.
        progress: Called with the task, the steps done and all steps.

    Example:
        sent = fedpact.offer("loans.toml", "offer")
        print(sent.owners, sent.fingerprint)
    """
    return make_offer(
        Job(load(scenario)), Path(out), closes, partial(offer_page, commands=joining.OWNERS_STEPS), Home.current()
    )


@observed
def check(
    folder: Location,
    *,
    data: Location,
    rows: int | None = None,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    person_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    account: str | None = None,
    confirm: bool = False,
) -> FileCheck:
    """Hold an owner's file against an offer, and write `offer.html` anew from what is signed. Nothing is sent.

    It proposes the sheet, encoding, decimal mark and order of dates that the file needs. `bid` and `join` use a
    proposal only once it is confirmed.

    Args:
        folder: The folder that the publisher sent.
        data: The owner's data file.
        rows: About how many rows it will declare, if not as many as the offer says.
        encoding: That of a text file, if it is not UTF-8.
        sheet: The one to read, in a workbook.
        decimal: The file's decimal mark, if it is not the publisher's.
        date_order: "day" or "month", whichever comes first in dates such as 03/04/2021.
        person_column: The rows of one value in this column are one person, and ε is then for that person.
        ignore_columns: Columns whose values repeat, but are no person's ID.
        account: The name of an account in the home, for other people than those of its main one.
        confirm: Keep in the home what is proposed, and all that is said here about the file, for `bid` and `join`.

    Example:
        for finding in fedpact.check("north", data="north.csv").findings:
            print(finding.severity, finding.message)
    """
    choices = _file_choices(data, encoding, sheet, decimal, date_order, person_column, ignore_columns, account)
    dealing = Dealing.at(Path(folder), Home.current(), **choices)
    joining.write_offer_page(dealing)
    return check_and_confirm(dealing, rows, [key for key, value in choices.items() if value], confirm=confirm)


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
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    person_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    account: str | None = None,
    max_epsilon: float | None = None,
    pick: int | None = None,
    decline: bool = False,
    keys: Location | None = None,
    anyway: bool = False,
    accept: bool = False,
    no_noise: bool = False,
) -> BidResult:
    """Answer an offer with one signed file. To say yes to fixed terms, give only `data`.

    A line of a price list costs the owner fixed_cost + unit_cost·samples + leak_price·ε. Under a lifetime limit
    the last part rises as the account fills. The home keeps the bid, and all that is said here about the file.

    Args:
        folder: The folder that the publisher sent.
        data: The owner's data file. It is checked first.
        unit_cost: What one row costs the owner.
        fixed_cost: What taking part at all costs it.
        leak_price: What it asks for each unit of ε.
        tier_costs: What a tier costs it, by name, in place of leak_price·ε.
        refuses: The tiers that it will not take.
        capacity: The most rows that it will train on.
        rows: About how many rows it has. That number becomes public, so it should not be the exact one.
        encoding: That of a text file, if it is not UTF-8.
        sheet: The one to read, in a workbook.
        decimal: The file's decimal mark, if it is not the publisher's.
        date_order: "day" or "month", whichever comes first in dates such as 03/04/2021.
        person_column: The rows of one value in this column are one person, and ε is then for that person.
        ignore_columns: Columns whose values repeat, but are no person's ID.
        account: The name of an account in the home, for other people than those of its main one.
        max_epsilon: The most that it spends on this offer. A bid for a price list refuses the tiers above that.
        pick: Under a menu, for an owner who stated no costs: the number of a line of its list, or 0 to stay out.
        decline: Say no, and take back any earlier bid. It needs no data.
        keys: A folder that `keys` wrote. It is only held against the home's keys, which are the ones used.
        anyway: Go on although the check has doubts.
        accept: Accept the code and the pretrained weights that the offer pins, if its appraisal needs them.
        no_noise: Answer an offer of exact sums, or the appraisal of one whose training adds no noise.

    Example:
        print(fedpact.bid("north", data="north.csv", unit_cost=0.45, refuses=["open"]).file)
    """
    if pick is not None and decline:
        raise InputError("Give `pick=` or `decline=True`, and not both. Line 0 of a list stays out.")
    choices = _file_choices(data, encoding, sheet, decimal, date_order, person_column, ignore_columns, account)
    dealing = Dealing.at(Path(folder), _home_with(keys), **choices, max_epsilon=max_epsilon)
    if pick is not None:
        return make_pick(dealing, pick)
    if decline:
        return make_refusal(dealing)
    if data is None:
        raise InputError("A bid needs your data file, to check it. Give `data=`, or say no with `decline=True`.")
    joining.write_offer_page(dealing)
    said = Declaration(unit_cost, fixed_cost, leak_price, tier_costs or {}, _names(refuses), capacity, rows)
    return make_bid(dealing, said, Consent(accept, anyway, no_noise))


@observed
def peers(
    owner_file: Location | None = None,
    *,
    confirm: Mapping[str, str] | Sequence[str] | None = None,
    code: str | None = None,
    withdraw: Sequence[str] = (),
) -> Peers | HubMembers:
    """The owners with whom this one would share its noise. It counts only on those that it has confirmed.

    Args:
        owner_file: The owner's folder, with the award's files copied in. Left out, the peers are its hubs' members.
        confirm: By a peer's name, the fingerprint that it has read out, by a route that does not pass the publisher.
            With `code`, only the names of those who have read that out.
        code: That of a hub's list of members, as a peer has read it out. It stands for all their fingerprints.
        withdraw: The names of peers who are confirmed no more.

    Example:
        print(fedpact.peers("north", confirm={"South": "3f2a 91c0 77de 0b14 5c68 e2a9 d403 8b7f"}).to_frame())
    """
    heard = confirm if isinstance(confirm, Mapping) else _names(confirm or ())
    if owner_file is None:
        return hub_peers(Home.current(), heard, code, _names(withdraw))
    if code is not None or (heard and not isinstance(heard, Mapping)):
        raise InputError("A code is for a hub's members. Leave the folder out, or give each peer's fingerprint.")
    if not (heard or withdraw) and (stored := old_owner_file(Path(owner_file))):
        return stored_peers(stored)
    dealing = Dealing.at(Path(owner_file), Home.current())
    take_award(dealing)
    fingerprints = heard if isinstance(heard, Mapping) else {}
    ConfirmedPeers(dealing.home).change(kept_award(dealing)[1].peers, fingerprints, _names(withdraw))
    return engagement_in(dealing).listed_peers()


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
    certificate: Location | None = None,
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
        certificate: A chain from your organisation's own authority, as a PEM file that ends with that authority's.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.deploy("loans.toml", "fed", address="fl.example.org:9092", bids="offer/bids").owners)
    """
    if not (answers := _paths(bids)):
        raise InputError(
            "A deployment follows a signed offer, under every mechanism. Add publisher.name and publisher.purpose to "
            "the scenario, and send each owner its folder from `offer()`. Each answers with `bid()`, which holds "
            "its public keys. Then give `bids=` the files that they send back."
        )
    if _paths(keys):
        raise InputError("A bid holds its owner's keys. Leave `keys=` out.")
    from fedpact.flower.awards import deploy_bids
    from fedpact.flower.keys import trusted_in

    first = answers[0].absolute()
    offered = Path(offer) if offer else first.parent.parent if first.is_file() else first.parent
    trusted = trusted_in(Path(certificate)) if certificate else None
    return deploy_bids(load(scenario), Path(out), address, offered, answers, _names(without), Home.current(), trusted)


@observed
def serve(
    scenario: Source,
    deployment: Location,
    *,
    listen: str | None = None,
    timeout: float = 300,
    quorum: float = 0.5,
    certificate: Location | None = None,
    key: Location | None = None,
    progress: Progress | None = None,
) -> Run:
    """Be the publisher of a deployment: train with its owners, pay and report. The same call resumes.

    Args:
        scenario: The one that the offer was made from.
        deployment: The folder that `deploy` wrote.
        listen: An address of this machine, as host:port. By default, the deployment's.
        timeout: The seconds that a round waits for owners, or `publisher.answer_within_seconds` if that is more.
        quorum: The share of those asked that must have answered by then.
        certificate: The chain that `deploy` was given, or a renewed one.
        key: Its private key.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.serve("loans.toml", "fed", listen="0.0.0.0:9092").paid)
    """
    from fedpact.flower.engines import serve
    from fedpact.flower.grid import RoundLimits

    limits, tls = RoundLimits(timeout, quorum), [Path(file) if file else None for file in (certificate, key)]
    return serve(load(scenario), Path(deployment), listen, limits, write_report, Home.current(), *tls)


@observed
def join(
    owner_file: Location,
    *,
    data: Location | None = None,
    keys: Location | None = None,
    accept: bool | Callable[[], bool] = False,
    no_noise: bool = False,
    anyway: bool = False,
    encoding: str | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    date_order: str | None = None,
    person_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    account: str | None = None,
    max_epsilon: float | None = None,
    colluders: int | None = None,
    device: str | None = None,
    progress: Progress | None = None,
) -> Membership:
    """Check an owner's award, accept it, and train until the publisher sends the statement.

    The contract is first written to `contract.html`. One that would pass the account's lifetime limit is refused.
    What was said about the file in `bid`, a confirmed `check` or an earlier `join` holds, unless it is said again here.

    Args:
        owner_file: The owner's folder, with the award's files copied in.
        data: The data file, in place of the one that it bid with.
        keys: A folder that `keys` wrote. It is only held against the home's keys, which are the ones used.
        accept: Whether the owner accepts the contract, or a function that is asked once the page is written.
        no_noise: Whether it also accepts a contract with no noise, which protects none of its rows.
        anyway: Go on although the check of the file has doubts.
        encoding: That of a text file, if it is not UTF-8.
        sheet: The one to read, in a workbook.
        decimal: The file's decimal mark, if it is not the publisher's.
        date_order: "day" or "month", whichever comes first in dates such as 03/04/2021.
        person_column: The rows of one value in this column are one person, and ε is then for that person.
        ignore_columns: Columns whose values repeat, but are no person's ID.
        account: The name of an account in the home, for other people than those of its main one.
        max_epsilon: A lower limit than the contract's. Rounds past it are refused, which may cost all the pay.
        colluders: More peers than the offer allows for who may help the publisher. Sums for fewer are refused.
        device: Where PyTorch trains, such as "cuda". By default, on the CPU.
        progress: Called with the task, the steps done and all steps.

    Example:
        print(fedpact.join("north", data="north.csv", accept=True).statement.amount)
    """
    choices = _file_choices(data, encoding, sheet, decimal, date_order, person_column, ignore_columns, account)
    choices |= {"max_epsilon": max_epsilon, "colluders": colluders, "device": device}
    return joining.join(Path(owner_file), _home_with(keys), choices, accept, anyway, no_noise)


def _paths(given: Location | Sequence[Location]) -> list[Path]:
    return [Path(path) for path in ([given] if isinstance(given, str | os.PathLike) else given)]


def _names(given: Sequence[str]) -> Sequence[str]:
    return [given] if isinstance(given, str) else given


def _file_choices(
    data: Location | None,
    encoding: str | None,
    sheet: str | None,
    decimal: str | None,
    date_order: str | None,
    person_column: str | None,
    ignore_columns: Sequence[str],
    account: str | None,
) -> dict[str, Any]:
    return {
        "data": Path(data).absolute() if data else None,
        "encoding": encoding,
        "sheet": sheet,
        "decimal": decimal,
        "date_order": date_order,
        "person_column": person_column,
        "ignore_columns": _names(ignore_columns) or None,
        "account": account,
    }


def _home_with(keys: Location | None) -> Home:
    home = Home.current()
    if keys:
        refuse_other_keys(home, Path(keys))
    return home
