"""The public functions of a publisher whose federation stands."""

import threading
import time
from functools import partial
from pathlib import Path

from fedpact.api.jobs import jobs
from fedpact.api.joining import OWNERS_STEPS
from fedpact.api.observed import observed
from fedpact.events import Progress, Stage, advance, warn
from fedpact.files import Location
from fedpact.home import Home
from fedpact.hub.listing import publishers_jobs
from fedpact.hub.members import Invite, Members
from fedpact.hub.office import Office
from fedpact.hub.submitting import Submitted, submit_job
from fedpact.report.jobs import waiting_words
from fedpact.report.offer import offer_page
from fedpact.scenario.loading import Source, load
from fedpact.standing.jobs import Jobs, JobStatus

_LOOK = 0.5  # seconds


def hub(
    address: str | None = None,
    *,
    listen: str | None = None,
    certificate: Location | None = None,
    key: Location | None = None,
    stop: threading.Event | None = None,
) -> Jobs:
    """Be the publisher's standing server: admit those who are invited, and carry every job through to its pay.

    It runs until it is stopped. Started again, even after a crash, it goes on with every job.

    Args:
        address: Where owners will reach it, as host:port. Without it, all is as at the last start.
        listen: An address of this machine, as host:port. By default, `address`.
        certificate: A PEM file from your organisation's authority. By default the hub makes its own.
        key: That certificate's private key.
        stop: Set this from another thread, and the call returns.

    Example:
        fedpact.hub("fl.example.org:9092", listen="0.0.0.0:9092")
    """
    home = Home.current()
    settings = Office(home).chosen(address, listen, *(Path(file) if file else None for file in (certificate, key)))
    from fedpact import flower  # noqa: F401  (it names the extra, if that is missing)
    from fedpact.hub.server import run_hub

    run_hub(home, settings, stop or threading.Event())
    return jobs()


@observed
def invite(name: str, *, days: float = 7, revoke: bool = False) -> Invite:
    """Make the one line of text with which an owner joins your hub. Whoever uses it first is that owner.

    Args:
        name: What the owner is called in offers, and by its peers. For a member, the new invitation replaces its keys.
        days: How long the invitation lasts.
        revoke: Instead, shut that owner out, with its keys and any invitation. It is paid for the rounds that it gave.

    Example:
        print(fedpact.invite("North").invitation)
    """
    members = Members(Home.current())
    return members.revoke(name) if revoke else members.invite(name, days)


@observed
def submit(
    scenario: Source, *, wait: bool = False, refresh: str | None = None, progress: Progress | None = None
) -> Submitted:
    """Plan a scenario, and give it to your hub as a job. The job keeps a copy of the scenario and of your data.

    Args:
        scenario: A scenario or its file. It needs `publisher.name` and `publisher.purpose`. `market.members` asks all.
        wait: Return only when the job is over. To interrupt that does not cancel the job.
        refresh: The ID of a finished job, whose model this one goes on from.
        progress: Called with the task, the steps done and all steps.

    Example:
        job = fedpact.submit("loans.toml", wait=True)
        print(job.state, job.amount, job.result)
    """
    home, stated = Home.current(), load(scenario)
    folder, offer = submit_job(home, stated, partial(offer_page, commands=OWNERS_STEPS), refresh)
    stage = Stage.STUDY if stated.study else Stage.TRAINING
    status = _followed(home, folder.id, stage) if wait else publishers_jobs(home, folder.id)[0]
    return Submitted(**dict(status), plan=offer.plan, sent=offer.sent)


def _followed(home: Home, job: str, stage: Stage) -> JobStatus:
    said = None
    while True:
        (status,) = publishers_jobs(home, job)
        if status.round is not None and status.rounds:
            advance(stage, status.round, status.rounds)
        if status.is_over:
            return status
        if (status.why or status.state != "training") and (words := waiting_words(status)) != said:
            warn(f"Job {job}: {(said := words)}")
        time.sleep(_LOOK)
