"""Carry a job's files from a hub, and the owner's answers to it. The hub may have said anything."""

import shutil
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from fedpact.errors import InputError
from fedpact.identity import Identity
from fedpact.identity.signatures import Signed, read_signed, sha256
from fedpact.node.bell import NODE
from fedpact.node.hubs import JoinedHub
from fedpact.node.inbox import Heard, NodeJob, node_jobs
from fedpact.offers import folders
from fedpact.offers.folders import OwnerFolder
from fedpact.offers.records import Acceptance, Pick
from fedpact.standing.client import Post
from fedpact.standing.jobs import OVER
from fedpact.standing.post import AnswerKind, JobNews, Withdrawal

MOST_WAITING = 50
"""So many unanswered offers of one hub are taken in."""
_RECORD, _SOURCE, _WEIGHTS = 2**26, 2**20, 2**32  # bytes
_MOST_STATEMENTS = 2  # an honest publisher signs one, and two prove that it is not


def jobs_at(hub: JoinedHub) -> dict[str, NodeJob]:
    """By the hub's names for them."""
    return {heard.id: job for job in node_jobs(hub.home) if (heard := job.heard).hub == hub.fingerprint}


def take_offer(hub: JoinedHub, post: Post, news: JobNews) -> NodeJob:
    """Begin a job, if its offer is from this hub's publisher to this owner, and is new."""
    if (file := news.files.get(folders.OFFER)) is None or file.size > _RECORD:
        raise InputError("It has no offer, or one that is too large.")
    scratch = hub.home.folder("unfinished") / sha256(hub.fingerprint)[:16]
    try:
        _fetch(post, news, [folders.OFFER], scratch)
        sent = OwnerFolder.at(scratch)
        if (sent.publisher_fingerprint, sent.invitation.name) != (hub.seat.publisher, hub.seat.name):
            raise InputError("Its offer is from another publisher, or for another owner.")
        with FileLock(hub.home.folder(NODE) / "inbox.lock"):
            offers = (job.received.signed_terms for job in jobs_at(hub).values())
            if sent.kept_in(hub.home).path.exists() or sent.signed_terms in offers:
                raise InputError("You have had its offer before.")
            job = NodeJob(hub.home, news.id)
            while job.exists:
                job = NodeJob(hub.home, sha256(hub.fingerprint + job.id)[:8])
            job.folder.mkdir(parents=True, exist_ok=True)
            (scratch / folders.OFFER).replace(job.folder / folders.OFFER)
            job.hear(
                Heard(hub=hub.fingerprint, id=news.id, arrived=datetime.now(UTC), stage="bidding", until=news.until)
            )
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    return job


def take_news(job: NodeJob, post: Post, news: JobNews) -> bool:
    """Whether there was any. A file that has come is never replaced, so the owner approves what it has read."""
    before = job.heard
    if before.is_over:
        return False
    fetched = _fetch(post, news, list(_wanted(job, news)), job.folder)
    heard = before.model_copy(update={key: getattr(news, key) for key in ("stage", "why", "until", "taken")})
    if heard != before:
        job.hear(heard)
    if news.stage in OVER and not job.is_accepted:
        shutil.rmtree(job.folder / "pretrained", ignore_errors=True)
    return bool(fetched) or heard != before


def _wanted(job: NodeJob, news: JobNews) -> Iterator[str]:
    """Only what this offer and this owner's answers call for, and only of a size that it can have."""
    terms, most = job.received.terms, dict.fromkeys([folders.AWARD], _RECORD)
    if news.stage not in OVER or job.is_accepted:
        most |= dict.fromkeys((f"code/{name}" for name in (terms.code.files if terms.code else ())), _SOURCE)
        weights = {name: file.size for name, file in news.files.items() if name.startswith("pretrained/")}
        if terms.pins.pretrained and sum(weights.values()) + _size(job.folder / "pretrained", weights) <= _WEIGHTS:
            most |= weights
    if job.kept.bid():
        most |= dict.fromkeys((folders.LIST, folders.METADATA, folders.CERTIFICATE), _RECORD)
    if job.is_accepted or ("acceptance" in news.taken and job.kept.bid()):  # a restored home may have forgotten it
        room = max(0, _MOST_STATEMENTS - len(list(job.folder.glob("statement-*.json"))))
        statements = [name for name in news.files if name.startswith("statement-")]
        most |= dict.fromkeys([name for name in statements if not (job.folder / name).exists()][:room], _SOURCE)
        most |= {folders.result_name(terms.training): _WEIGHTS} if statements else {}
    for name, file in news.files.items():
        if file.size <= most.get(name, -1) and not (job.folder / name).exists():
            yield name


def _size(folder: Path, listed: dict[str, int]) -> int:
    """Of the files in it that the hub lists no more."""
    files = (path for path in folder.rglob("*") if path.is_file())
    return sum(path.stat().st_size for path in files if path.relative_to(folder.parent).as_posix() not in listed)


def _fetch(post: Post, news: JobNews, names: list[str], folder: Path) -> list[str]:
    files = {name: news.files[name] for name in names}
    folder.mkdir(parents=True, exist_ok=True)
    if 2 * sum(file.size for file in files.values()) > shutil.disk_usage(folder).free:
        raise InputError("Its files would fill over half of the room on your disk.")
    return post.collect(news.model_copy(update={"files": files}), folder)


def due_answers(job: NodeJob) -> Iterator[Signed]:
    """What the owner has signed and may send by now, and the hub lacks."""
    heard = job.heard
    for kind, signed in _answers(job, heard) if not heard.is_over else ():
        if heard.taken.get(kind) != signed.sha256:
            yield signed


def _answers(job: NodeJob, heard: Heard) -> Iterator[tuple[AnswerKind, Signed]]:
    answer, kept = job.answer, job.kept
    if answer.stopped:
        withdrawal = Withdrawal(offer=kept.signed_terms.sha256, name=kept.invitation.name)
        yield "withdrawal", Identity.of(job.home).sign(withdrawal)
        return
    if not (approval := answer.approval) or not (bid := kept.bid()):
        return
    is_held = approval.leaves is not None and approval.leaves > datetime.now(UTC)
    if heard.stage == "bidding" and approval.bid == bid[0].sha256 and not is_held:
        yield "bid", bid[0]
    if heard.stage == "picking" and (path := kept.file_for("pick")).exists():
        yield "pick", read_signed(path, Pick)[0]
    if (path := kept.path / folders.ACCEPTANCE).exists():
        yield "acceptance", read_signed(path, Acceptance)[0]
