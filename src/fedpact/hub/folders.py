"""A job in the publisher's home. It holds the folders that `offer` and `deploy` write, and how far it has come."""

import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from filelock import BaseFileLock, FileLock
from pydantic import AwareDatetime

from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.identity.signatures import FORMAT as SIGNED_FORMAT
from fedpact.identity.signatures import Signed
from fedpact.offers.folders import BIDS, RUN
from fedpact.records import Record
from fedpact.scenario import Scenario, load
from fedpact.standing.jobs import JOB_ID, OVER, Stage
from fedpact.standing.post import AnswerKind

FORMAT = 1
JOBS = "jobs"
_SUBMISSION = "submission.json"


class Submission(Record):
    """What is fixed when a job is submitted."""

    format: int = FORMAT
    time: AwareDatetime
    publisher: str
    purpose: str
    kind: Literal["model", "study"]
    currency: str
    rounds: int
    metric: str | None
    invited: dict[str, str]
    """The name of each owner's folder. The publisher has chosen those."""


class OwnersPart(Record):
    """What a contract promises, and at the end what its statement says."""

    epsilon: float | None
    amount: float
    rounds: int | None = None


class JobState(Record):
    """How far a job has come. What a stage hands out is whole on the disk before the job is in that stage."""

    format: int = FORMAT
    stage: Stage = "bidding"
    until: AwareDatetime | None = None
    bidders: tuple[str, ...] | None = None
    """Those whose bids count. None until bids have closed."""
    picking: tuple[str, ...] = ()
    """Those who have been sent a price list, and whose picks are still taken."""
    passed_over: tuple[str, ...] = ()
    """Those who did not pick in time."""
    parts: dict[str, OwnersPart] | None = None
    """Of each owner with a contract. None until the awards are out."""
    round: int | None = None
    asked: tuple[str, ...] = ()
    """Those for whom the round waits."""
    score: float | None = None
    alone: float | None = None
    ending: str | None = None
    """Why it ends early, in words that owners are told too."""
    detail: str | None = None
    """More of that, for the publisher alone."""
    trouble: str | None = None
    """Why it cannot go on for now. It may name files and other owners, so it stays here too."""

    @property
    def is_over(self) -> bool:
        """Whether all is paid and handed out."""
        return self.stage in OVER


@dataclass(frozen=True)
class JobFolder:
    """The job at `path`, whose name is its ID."""

    path: Path

    @property
    def id(self) -> str:
        """What both sides call it."""
        return self.path.name

    @property
    def scenario_file(self) -> Path:
        """It lies beside copies of the files that it names."""
        return self.path / "inputs" / "scenario.toml"

    @property
    def offer(self) -> Path:
        """As `offer` writes it."""
        return self.path / "offer"

    @property
    def deployment(self) -> Path:
        """As `deploy` writes it."""
        return self.path / "deploy"

    @property
    def run(self) -> Path:
        """With the ledger, the payouts, the result and the report."""
        return self.deployment / RUN

    @cached_property
    def submission(self) -> Submission:
        """It never changes."""
        return read_format(path := self.path / _SUBMISSION, Submission, path.read_bytes(), FORMAT)

    def begin(self, submission: Submission, state: JobState) -> None:
        """Write a new job's records."""
        write_whole(self.path / "state.json", state.model_dump_json(indent=1).encode())
        write_whole(self.path / _SUBMISSION, submission.model_dump_json(indent=1).encode())

    def scenario(self) -> Scenario:
        """As it was submitted."""
        return load(self.scenario_file)

    def state(self) -> JobState:
        """As it is on the disk."""
        return read_format(path := self.path / "state.json", JobState, path.read_bytes(), FORMAT)

    def change(self, **changes: Any) -> None:
        """Only for the holder of `in_hand`."""
        if (state := JobState(**dict(before := self.state()) | changes)) != before:
            write_whole(self.path / "state.json", state.model_dump_json(indent=1).encode())

    def in_hand(self) -> BaseFileLock:
        """Held by whoever moves the job on: the hub, or a `cancel` while that is down."""
        return FileLock(self.path / ".in-hand")

    def intake(self) -> BaseFileLock:
        """Held to take an answer in, and to stop taking them. So none that was taken is overlooked."""
        return FileLock(self.path / ".intake")

    @property
    def is_cancelled(self) -> bool:
        """Whether the publisher has asked to end it."""
        return (self.path / "cancelled").exists()

    def ask_to_cancel(self) -> None:
        """It holds after a crash too."""
        write_whole(self.path / "cancelled", b"")

    def answer_file(self, kind: AnswerKind, name: str) -> Path:
        """Bids and picks lie where they would be put by hand."""
        place = self.offer / BIDS if kind in ("bid", "pick") else self.path / "answers"
        return place / f"{kind}-{self.submission.invited[name]}.json"

    def has(self, kind: AnswerKind, name: str) -> bool:
        """Whether that owner has sent such an answer."""
        return self.answer_file(kind, name).exists()

    def answer(self, kind: AnswerKind, name: str) -> Signed | None:
        """It was checked when it came."""
        path = self.answer_file(kind, name)
        return read_format(path, Signed, path.read_bytes(), SIGNED_FORMAT) if path.exists() else None


def job_folders(home: Home) -> list[JobFolder]:
    """All that this home has submitted."""
    paths = (path.parent for path in (home.path / JOBS).glob(f"*/{_SUBMISSION}"))
    return [JobFolder(path) for path in sorted(paths) if re.fullmatch(JOB_ID, path.name)]


def job_named(home: Home, job: str) -> JobFolder | None:
    """None if this home has submitted no such job."""
    return next((folder for folder in job_folders(home) if folder.id == job), None)
