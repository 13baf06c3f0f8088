"""A node's jobs, as its home keeps them.

Each has an owner's folder, as it would be passed by hand. Beside that, and out of the hub's reach, lie the hub's last
word and the owner's own answer.
"""

import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal

from filelock import FileLock
from pydantic import AwareDatetime, Field

from fedpact.errors import InputError, suggest
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import SNAPSHOTS, Home
from fedpact.node.bell import NODE
from fedpact.offers.folders import ACCEPTANCE, OwnerFolder
from fedpact.owner.dealing import Dealing
from fedpact.records import Record
from fedpact.standing.jobs import JOB_ID, OVER, JobId, Stage
from fedpact.standing.post import AnswerKind
from fedpact.tables import read_text

FORMAT = 1
_JOBS, _HEARD, _ANSWER = "jobs", "heard.json", "answer.json"


class Heard(Record):
    """What a hub has last said of a job. It is written once the files of which it speaks are here."""

    format: int = FORMAT
    hub: str
    """The publisher's fingerprint."""
    id: JobId
    """The hub's name for the job. It is the home's too, unless another hub had used it."""
    arrived: AwareDatetime
    stage: Stage
    why: str | None = None
    until: AwareDatetime | None = None
    taken: dict[AnswerKind, str] = Field(default_factory=dict)

    @property
    def is_over(self) -> bool:
        """Whether nothing more will come."""
        return self.stage in OVER


class Approval(Record):
    """The owner's yes to a bid, or that of its policy."""

    by: Literal["owner", "policy"]
    time: AwareDatetime
    data_set: str
    tier: str | None = None
    """Of those that the bid takes, the one with the most ε."""
    bid: str | None = None
    """The hash of the bid, once that is made. No other is sent."""
    leaves: AwareDatetime | None = None
    """A policy's bid is not sent before this."""
    accepts: bool = False
    """Whether it also holds for any award that the bid allows."""
    no_noise: bool = False


class OwnAnswer(Record):
    """All that the owner has decided about a job. Nothing in it comes from its rows."""

    format: int = FORMAT
    approval: Approval | None = None
    waits: str | None = None
    """Why the node cannot go on without the owner."""
    stopped: str | None = None
    """Why the owner takes no more part."""
    is_settled: bool = False
    """Whether the job is over, its results are taken in, and nothing is held for it."""


@dataclass(frozen=True)
class NodeJob:
    """One job of a home. All is read anew each time, since commands and the node both change it."""

    home: Home
    id: str

    @property
    def path(self) -> Path:
        """Of all that is the job's, but for its snapshot."""
        return self.home.path / NODE / _JOBS / self.id

    @property
    def folder(self) -> Path:
        """The owner's folder, which the hub's files go into."""
        return self.path / "folder"

    @property
    def snapshots(self) -> Path:
        """Where its rows are."""
        return self.home.folder(SNAPSHOTS) / self.id

    @property
    def exists(self) -> bool:
        """Whether its offer was taken in."""
        return (self.path / _HEARD).exists()

    @property
    def heard(self) -> Heard:
        """Only the node's calls to the hub write it."""
        return read_format(path := self.path / _HEARD, Heard, read_text(path), FORMAT)

    @property
    def answer(self) -> OwnAnswer:
        """It is changed only while the job is `locked`."""
        path = self.path / _ANSWER
        return read_format(path, OwnAnswer, read_text(path), FORMAT) if path.exists() else OwnAnswer()

    @property
    def received(self) -> OwnerFolder:
        """Its offer is signed by the hub's publisher, and is never replaced. It may still be unsound."""
        return OwnerFolder.at(self.folder)

    @property
    def kept(self) -> OwnerFolder:
        """The home's own copy, with the bid and the acceptance."""
        return self.received.kept_in(self.home)

    @property
    def is_accepted(self) -> bool:
        """Whether the owner has signed its contract."""
        return (self.kept.path / ACCEPTANCE).exists()

    @property
    def is_forgotten(self) -> bool:
        """Whether the hub says that it has an acceptance which this home, an older copy, has not."""
        return "acceptance" in self.heard.taken and not self.is_accepted and self.kept.bid() is not None

    def dealing(self, **choices: Any) -> Dealing:
        """It raises for an unsound offer."""
        return Dealing.at(self.folder, self.home, **choices)

    def hear(self, heard: Heard) -> None:
        """Keep the hub's word."""
        write_whole(self.path / _HEARD, heard.model_dump_json(indent=1).encode())

    def note(self, **changes: object) -> None:
        """Set some fields of the `answer`."""
        if (changed := (answer := self.answer).model_copy(update=changes)) != answer:
            write_whole(self.path / _ANSWER, changed.model_dump_json(indent=1).encode())

    def drop_snapshot(self) -> None:
        """Delete its copy of the rows."""
        if self.snapshots.exists():
            shutil.rmtree(self.snapshots)

    @contextmanager
    def locked(self) -> Iterator[None]:
        """So that the node and a command do not answer at once."""
        with FileLock(self.path / ".lock"):
            yield


def node_jobs(home: Home) -> list[NodeJob]:
    """In no order that means anything."""
    return [NodeJob(home, path.parent.name) for path in sorted((home.path / NODE / _JOBS).glob(f"*/{_HEARD}"))]


def has_job(home: Home, job: str) -> bool:
    """Whether the home's node has one of that name."""
    return bool(re.fullmatch(JOB_ID, job)) and NodeJob(home, job).exists


def job_named(home: Home, job: str) -> NodeJob:
    """It is an error if there is none."""
    if not has_job(home, job):
        known = [each.id for each in node_jobs(home)]
        mend = suggest(job, known) if known else "No offer has come yet. One comes only while `node()` is up."
        raise InputError(f"Your node has no job {job!r}. {mend}")
    return NodeJob(home, job)
