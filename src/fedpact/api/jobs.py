"""The jobs of a home, whether it is a publisher's or an owner's."""

from fedpact.api.observed import observed
from fedpact.api.reviewing import reviewed
from fedpact.errors import InputError, suggest
from fedpact.home import Home
from fedpact.hub.ending import cancel_job
from fedpact.hub.folders import job_named
from fedpact.hub.listing import members_of, publishers_jobs
from fedpact.hub.office import Office
from fedpact.node.answers import stop_job
from fedpact.node.listing import has_job, node_is_up, owners_jobs
from fedpact.standing.jobs import Jobs, JobStatus


@observed
def jobs(job: str | None = None) -> Jobs:
    """List the jobs of your hub or your node: their state, ε and money, and whom each waits for. Neither need be up.

    Args:
        job: The ID of the only one to show. For an owner, this also checks its data and writes the job's page.

    Example:
        for job in fedpact.jobs().jobs:
            print(job.id, job.state, job.waits_for)
    """
    home = Home.current()
    found = publishers_jobs(home, job)
    if job is None:
        found += owners_jobs(home)
    elif has_job(home, job):
        found.append(reviewed(home, job))
    if job is not None and not found:
        raise _unknown(home, job)
    found.sort(key=lambda status: status.submitted.timestamp() if status.submitted else 0)
    return Jobs(jobs=found, hub_is_up=Office(home).is_up(), node_is_up=node_is_up(home), members=members_of(home))


@observed
def cancel(job: str) -> JobStatus:
    """End a job that you have submitted, and pay for what was given. For an owner: decline it, or give no more rounds.

    A job that is over stays as it is.

    Args:
        job: Its ID.

    Example:
        print(fedpact.cancel("3f2a91c0").amount)
    """
    home = Home.current()
    if folder := job_named(home, job):
        cancel_job(folder, home)
        return publishers_jobs(home, job)[0]
    if not has_job(home, job):
        raise _unknown(home, job)
    stop_job(home, job)
    return owners_jobs(home, job)[0]


def _unknown(home: Home, job: str) -> InputError:
    known = [status.id for status in (*publishers_jobs(home), *owners_jobs(home))]
    return InputError(f"There is no job {job!r}. {suggest(job, known) if known else f'{home.path} has none yet.'}")
