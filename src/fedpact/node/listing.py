"""A node's jobs, for its owner to read."""

import math

from fedpact.home import Home
from fedpact.node.bell import is_up
from fedpact.node.hubs import joined_hubs
from fedpact.node.inbox import NodeJob, has_job, node_jobs
from fedpact.node.status import status_of
from fedpact.owner.account import Account
from fedpact.owner.account_entries import fixed_epsilon
from fedpact.owner.choices import Choices
from fedpact.standing.jobs import JobStatus

__all__ = ["has_job", "node_is_up", "owners_jobs", "with_spending"]


def node_is_up(home: Home) -> bool | None:
    """None if the home has joined no hub."""
    return is_up(home) if joined_hubs(home) else None


def owners_jobs(home: Home, only: str | None = None) -> list[JobStatus]:
    """The oldest first, or `only` the one of that name if there is one."""
    found = [job for job in node_jobs(home) if only in (None, job.id)]
    return [with_spending(job) for job in sorted(found, key=lambda job: job.heard.arrived)]


def with_spending(job: NodeJob) -> JobStatus:
    """Its status, with the ε that it has spent so far. That is None where there was no noise."""
    status, kept = status_of(job), job.kept  # in this order, a job that is over has all of its ε
    account = Account(job.home, Choices.kept_at(kept.path).account)
    entries = [entry for entry in account.entries() if entry.contract == kept.contract_id]
    delta = min((entry.noise.delta for entry in entries if entry.noise), default=account.limit()[1])
    spent = fixed_epsilon(entries, delta) if entries else 0.0
    return status.model_copy(update={"epsilon": spent if spent < math.inf else None})
