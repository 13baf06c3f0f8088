"""The public functions of an owner who stays in a federation."""

import os
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path

from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import Location
from fedpact.home import Home
from fedpact.hub.folders import job_named as hub_job
from fedpact.node.answers import Yes, approve_job
from fedpact.node.bell import is_up
from fedpact.node.inbox import has_job, job_named
from fedpact.node.listing import with_spending
from fedpact.node.policy import KeptPolicy, keep_policy
from fedpact.node.settings import NodeSetup, leave_named, set_up, setup_of
from fedpact.owner.bids import Declaration
from fedpact.report.inbox import of_data_set
from fedpact.standing.jobs import JobStatus, Step


@observed
def node(
    invitation: str | None = None,
    *,
    data: Location | Sequence[Location] = (),
    limit: float | None = None,
    no_limit: bool = False,
    wait: bool = True,
    stop: threading.Event | None = None,
) -> NodeSetup:
    """Join a publisher's hub, and stay up to answer its jobs. It only calls out. A later call needs no arguments.

    Each job waits for `approve`, unless a `policy` covers it. If the home's node is up already, that one takes on
    what is given here, and this call returns.

    Args:
        invitation: The line that the publisher has sent. One home may join several hubs.
        data: The owner's data sets. Each is a file, a folder of exports, or a TOML file that describes one.
        limit: The most ε that all jobs together may spend of these data sets' account.
        no_limit: Says that there is no such limit. A node starts only with one of the two.
        wait: Whether to stay up. If not, it only joins and keeps what is given.
        stop: Set this from another thread, and the call returns.

    Example:
        fedpact.node("fedpact://hub.example.org:9092/North/…", data="north.csv", limit=10)
    """
    home, given = Home.current(), [data] if isinstance(data, str | os.PathLike) else data
    ready = set_up(home, invitation, list(map(Path, given)), limit, no_limit)
    if ready.is_up or not wait:
        return ready
    from fedpact.node.standing import run_node

    run_node(home, stop or threading.Event())
    return setup_of(home)


@observed
def approve(
    job: str,
    *,
    unit_cost: float | None = None,
    fixed_cost: float = 0,
    leak_price: float = 0,
    tier_costs: Mapping[str, float] | None = None,
    refuses: Sequence[str] = (),
    capacity: int | None = None,
    rows: int | None = None,
    data_set: str | None = None,
    pick: int | None = None,
    accept: bool = False,
    run_code: bool = False,
    no_noise: bool = False,
    anyway: bool = False,
    step: Step | None = None,
) -> JobStatus:
    """Say yes to a job of your node: bid for it, or accept its award once that has come. The node sends the answer.

    A bid checks a snapshot of the data set first, and the job trains on that. With no costs, it has the policy's.

    Args:
        job: Its name in `jobs`.
        unit_cost: What one row costs the owner.
        fixed_cost: What taking part at all costs it.
        leak_price: What it asks for each unit of ε.
        tier_costs: What a tier costs it, by name, in place of leak_price·ε.
        refuses: The tiers that it will not take.
        capacity: The most rows that it will train on.
        rows: About how many rows it has. That number becomes public, so it should not be the exact one.
        data_set: The name of the one that answers, if the offer's columns do not tell.
        pick: Under a menu, the number of a line of its list, or 0 to stay out.
        accept: Also accept, now, any award that this bid allows.
        run_code: Accept the code and the pretrained weights that the offer pins.
        no_noise: Take part although no noise protects the rows.
        anyway: Go on although the check has doubts.
        step: "bid", "pick" or "accept". If the job has moved on to another, nothing is done.

    Example:
        print(fedpact.approve("3f2a91c0", unit_cost=0.45, accept=True).state)
    """
    home, refused = Home.current(), (refuses,) if isinstance(refuses, str) else tuple(refuses)
    said = Declaration(unit_cost, fixed_cost, leak_price, dict(tier_costs or {}), refused, capacity, rows)
    if hub_job(home, job) and not has_job(home, job):
        raise InputError(f"You have submitted the job {job} yourself. Its owners approve it, each at its own node.")
    own = job_named(home, job)
    earlier = own.kept.bid()
    try:
        found = approve_job(home, job, Yes(said, data_set, pick, accept, run_code, no_noise, anyway, step))
    except InputError as error:
        error.args = (of_data_set(str(error), own.snapshots),)
        raise
    notes = tuple(of_data_set(note, own.snapshots) for note in found)
    if earlier and own.kept.bid() != earlier:
        notes = ("This bid replaces your earlier one, with all of its costs.", *notes)
    if not is_up(home):
        warn("Your node is not up. Your answer leaves once you start it with `node()`.")
    return with_spending(own).model_copy(update={"notes": notes})


@observed
def policy(file: Location | None = None, *, remove: bool = False) -> KeptPolicy:
    """Check a policy, and let your node answer by it. With no file, show the one that holds.

    Args:
        file: A TOML file. The home keeps a copy, so a later change counts only once it is given again.
        remove: Take the policy away, so that every job waits for `approve`.

    Example:
        print(fedpact.policy("policy.toml").policy.max_epsilon)
    """
    if file and remove:
        raise InputError("Give a file or `remove=True`, and not both.")
    return keep_policy(Home.current(), Path(file) if file else None, remove=remove)


@observed
def leave(hub: str | None = None) -> NodeSetup:
    """Leave a hub, and stop all of its jobs. What you have given is still paid, and your results stay.

    Args:
        hub: Its address or its publisher's fingerprint, if the home belongs to several.

    Example:
        print(fedpact.leave().hubs)
    """
    return leave_named(Home.current(), hub)
