"""Make a scenario into a job. It is planned at once, and appears whole or not at all."""

import secrets
import tempfile
from datetime import UTC, datetime
from pathlib import Path

from fedpact.errors import FedpactError, InputError, suggest
from fedpact.history.next_sale import going_on
from fedpact.home import Home
from fedpact.hub.folders import JOBS, JobFolder, JobState, Submission, job_folders
from fedpact.hub.inputs import for_members, keep_scenario
from fedpact.hub.members import Members
from fedpact.hub.office import Office
from fedpact.offers.folders import MODEL
from fedpact.offers.soundness import offer_problems
from fedpact.planning.results import Plan
from fedpact.publisher.bids import read_sale
from fedpact.publisher.offer import OfferResult, Page, make_offer
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.standing.jobs import JobStatus


class Submitted(JobStatus):
    """A job that was just submitted."""

    format: int = 1
    plan: Plan
    """What would follow if all said yes, and bid the guesses."""
    sent: tuple[str, ...]
    """What owners are sent that comes from the publisher's rows, in words."""


def submit_job(home: Home, scenario: Scenario, page: Page, refresh: str | None) -> tuple[JobFolder, OfferResult]:
    """The hub finds it by itself, now or when it is next up."""
    Office(home).required_settings()
    members = Members(home)
    invited = [name for name, member in members.read().items() if member.status(name, online=False).state == "invited"]
    scenario = after_earlier_jobs(home, for_members(scenario, list(members.keys()), invited), refresh)
    with tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as scratch:
        new = JobFolder(Path(scratch) / secrets.token_hex(4))
        keep_scenario(scenario, new.scenario_file)
        try:
            offer = make_offer(Job(new.scenario()), new.offer, None, page, home)
        except InputError:
            Job(scenario).dataset  # noqa: B018  (a fault in the data is told of the user's own file, and not of a copy)
            raise
        _begin(new, offer)
        return JobFolder(new.path.rename(home.folder(JOBS) / new.id)), offer


def after_earlier_jobs(home: Home, scenario: Scenario, refresh: str | None = None) -> Scenario:
    """With what the hub's earlier bids tell, and with the model of the job to `refresh`."""
    earlier = sorted(job_folders(home), key=lambda folder: folder.submission.time)
    return going_on(scenario, [folder.offer for folder in earlier], _run_of(earlier, refresh) if refresh else None)


def _run_of(earlier: list[JobFolder], job: str) -> Path:
    by_id = {folder.id: folder for folder in earlier}
    if job not in by_id:
        raise InputError(
            f"You have submitted no job {job!r}. {suggest(job, by_id) if by_id else 'Leave `refresh=` out.'}"
        )
    if not (by_id[job].state().is_over and (by_id[job].run / MODEL).exists()):
        raise InputError(f"Job {job} has no finished model to go on from. Name another as `refresh=`, or wait for it.")
    return by_id[job].run


def _begin(folder: JobFolder, offer: OfferResult) -> None:
    sale = read_sale(folder.offer)
    terms, training = sale.terms, sale.terms.training
    if all(any(offer_problems(terms, one, one.rows)) for _, one in sale.invitations.values()):
        raise InputError("No owner's machine would take this offer, so nothing was submitted. Mend the scenario.")
    if (terms.fewest_owners or 0) > len(offer.owners):
        raise FedpactError(f"The plan has room for only {len(offer.owners):,} owners. Lower publisher.fewest_owners.")
    submission = Submission(
        time=datetime.now(UTC),
        publisher=terms.publisher,
        purpose=terms.purpose,
        kind="study" if training.study else "model",
        currency=terms.currency,
        rounds=training.rounds,
        metric=None if training.study else offer.plan.metric,
        invited={name: path.name for name, path in offer.owners.items()},
    )
    alone = offer.plan.alone.accuracy if offer.plan.alone else None
    folder.begin(submission, JobState(until=terms.closes_at, alone=alone))
