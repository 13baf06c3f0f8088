"""The state of a job, as its publisher or an owner sees it."""

from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Literal

from pydantic import AwareDatetime, Field

from fedpact.records import Record, Result, Tabular

JOB_ID = "[0-9a-f]{8}"
JobId = Annotated[str, Field(pattern=f"^{JOB_ID}$")]
"""It is safe as the name of a folder."""

Stage = Literal["bidding", "picking", "accepting", "training", "done", "ended", "cancelled"]
"""A job that is "ended" had no deal, or too few owners. Whoever trained is paid in each of the last three."""
OwnersState = Literal["declined", "left out", "stopped"]
"""An owner's part may be over while the job goes on."""
Step = Literal["bid", "pick", "accept"]
"""What an owner may be asked to approve. To fixed terms, a bid is a yes."""
OVER = ("done", "ended", "cancelled", "declined", "left out", "stopped")


class OwnerInJob(Record):
    """One who was invited to a job, as the publisher sees it."""

    name: str
    online: bool
    state: Literal["invited", "bid", "declined", "left out", "awarded", "accepted", "withdrew"]
    rounds: int | None = None
    """Those that it has given."""
    epsilon: float | None = None
    """Of its contract, and at the end of its statement."""
    amount: float | None = None
    """The same for its pay, in the currency's ordinary units."""


class JobStatus(Result):
    """One job. What a side cannot know, or does not know yet, is None."""

    id: JobId
    side: Literal["publisher", "owner"]
    publisher: str
    purpose: str
    kind: Literal["model", "study"]
    state: Stage | OwnersState
    why: str | None = None
    """Why it is over early, or cannot go on."""
    waits_for: tuple[str, ...] = ()
    """The names of the parties whose turn it is."""
    until: AwareDatetime | None = None
    """When it stops waiting for them."""
    submitted: AwareDatetime | None = None
    folder: Path
    """What `verify` takes."""
    result: Path | None = None
    """The model, or the study."""
    round: int | None = None
    rounds: int | None = None
    epsilon: float | None = None
    """An owner's own. For the publisher, the largest of any owner."""
    currency: str
    amount: float | None = None
    """What the contracts promise, and at the end what is owed, in the currency's ordinary units."""
    metric: str | None = None
    score: float | None = None
    """The last that was measured."""
    alone: float | None = None
    """The score without the federation."""
    owners: tuple[OwnerInJob, ...] = ()
    """An owner does not see them."""
    data_set: str | None = None
    """The owner's, which answers it."""
    notes: tuple[str, ...] = ()
    """For an owner who asks about this job alone: its check, its pay and its limit. They may tell of private rows."""
    page: Path | None = None
    """What that owner should read now: the offer, the contract, or at the end its result."""

    @property
    def is_over(self) -> bool:
        """Whether nothing more will happen, for this side."""
        return self.state in OVER


class MemberStatus(Record):
    """One whom the publisher has invited to its hub."""

    name: str
    state: Literal["invited", "expired", "member", "left", "revoked"]
    online: bool = False
    fingerprint: str | None = None


class Jobs(Tabular):
    """A home's jobs, the oldest first."""

    format: int = 1
    jobs: tuple[JobStatus, ...]
    hub_is_up: bool | None = None
    """None if this home has no hub."""
    node_is_up: bool | None = None
    """None if it has no node."""
    members: tuple[MemberStatus, ...] = ()
    """Of this home's hub."""

    def _rows(self) -> Sequence[Record]:
        return self.jobs
