"""The process that stays up. It only calls out.

Each hub has three threads: one hears its news, one sends the owner's answers, and one answers rounds. Each job with
something to do has one more. So no hub and no job can hold up another, or stop the node.
"""

import shutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from contextvars import copy_context
from datetime import UTC, datetime
from functools import partial

from fedpact.errors import FedpactError, InputError
from fedpact.events import warn
from fedpact.flower.client import Client
from fedpact.flower.supernode import attend
from fedpact.home import SNAPSHOTS, Home
from fedpact.identity import Identity
from fedpact.node import bell
from fedpact.node.calls import post_of, renew_card
from fedpact.node.clients import Clients, unheard
from fedpact.node.courier import MOST_WAITING, due_answers, jobs_at, take_news, take_offer
from fedpact.node.hubs import JoinedHub, joined_hubs
from fedpact.node.inbox import NodeJob, node_jobs
from fedpact.node.peers import take_members
from fedpact.node.status import status_of
from fedpact.node.steps import step
from fedpact.owner.freeze import freeze_of
from fedpact.owner.recount import recount
from fedpact.standing.client import OtherCertificateError, RefusedError
from fedpact.standing.post import JobNews, News

_TICK, _LOOK_AGAIN = 0.1, 60  # seconds: between looks at the bell, and at all jobs whether or not it rang
_FIRST_PAUSE, _LONGEST_PAUSE = 0.2, 5
_LAST_WORDS = 2  # seconds
_STALE = 86_400  # seconds after which a snapshot of no job is one that a killed command has left
_GONE = "The hub no longer counts you as a member."


def run_node(home: Home, stop: threading.Event) -> None:
    """Answer the home's hubs until `stop` is set, or none of them has anything more to do with it."""
    Identity.of(home).unlock()
    with bell.only_node(home):
        _Node(home).run(stop)


class _Node:
    def __init__(self, home: Home) -> None:
        self.home, self.clients = home, Clients()
        self.ended, self.changed = threading.Event(), threading.Event()
        self.taking = defaultdict[str, threading.Lock](threading.Lock)  # a hub's old line may overlap with its new one
        self._lines: dict[str, _Line] = {}
        self._steps: dict[NodeJob, threading.Thread] = {}
        self._due: set[NodeJob] = set()
        self._said: dict[object, str] = {}
        self._is_needed = False  # by a hub to which no line could be opened

    def run(self, stop: threading.Event) -> None:
        rung, looked = None, 0.0
        try:
            while not stop.is_set():
                ring = bell.last_ring(self.home)
                if self.changed.is_set() or ring != rung or time.monotonic() > looked + _LOOK_AGAIN:
                    self.changed.clear()
                    rung, looked = ring, time.monotonic()
                    if self.guarded("The node", self._look) and not (
                        self._is_needed or self._lines or self._due or self._steps
                    ):
                        return warn("You belong to no hub any more, and no statement is due.")
                self._start_steps()
                self.changed.wait(_TICK)
        finally:
            self.ended.set()
            for line in self._lines.values():
                line.close()
            for line in self._lines.values():
                line.wait()
            for thread in self._steps.values():
                thread.join()
        return None

    def say(self, subject: object, words: str) -> None:
        """Once, until there is something else to say of that `subject`."""
        if self._said.get(subject, "") != words:
            self._said[subject] = words
            if words:
                warn(words)

    def guarded(self, subject: str, work: Callable[[], None]) -> bool:
        """Whether it went well. Of an error that nobody foresaw only the kind is told, as its words may quote a row."""
        try:
            work()
        except Exception as error:
            is_known = isinstance(error, FedpactError | OSError)
            if not self.ended.is_set():
                words = str(error) if is_known else f"{type(error).__name__}."
                self.say(("fault", subject), f"{subject}: {words} The node tries again.")
            return False
        self.say(("fault", subject), "")
        return True

    def _look(self) -> None:
        jobs = node_jobs(self.home)
        hubs = joined_hubs(self.home)
        reached = [self.guarded(f"The hub of {hub.fingerprint}", partial(self._connect, hub)) for hub in hubs]
        self._is_needed = not all(reached)
        for job in jobs:
            self.guarded(f"Job {job.id} (files)", partial(self._note_if_open, job))
        for folder in set(self.home.folder(SNAPSHOTS).iterdir()) - {job.snapshots for job in jobs}:
            with suppress(OSError):
                if folder.stat().st_mtime < time.time() - _STALE:
                    shutil.rmtree(folder)

    def _note_if_open(self, job: NodeJob) -> None:
        """Until its hub was heard, the job's stage may be stale, and a bid would spend an appraisal for nothing."""
        line = self._lines.get(job.heard.hub)
        if not job.answer.is_settled and (job.heard.is_over or (line and line.heard.is_set())):
            self._due.add(job)

    def _connect(self, hub: JoinedHub) -> None:
        seat, line = hub.seat, self._lines.get(hub.fingerprint)
        is_needed = seat.is_member or any(not job.heard.is_over for job in jobs_at(hub).values())
        ends = (seat.address, seat.name, seat.signed_card.sha256, Identity.of(self.home).fingerprint)
        if line and (not is_needed or line.ends != ends):
            self._lines.pop(hub.fingerprint).close()
        if is_needed:
            if hub.fingerprint not in self._lines:
                self._lines[hub.fingerprint] = _Line(self, hub, ends)
            self._lines[hub.fingerprint].is_member = seat.is_member and not seat.has_left
            self._lines[hub.fingerprint].wake.set()

    def _start_steps(self) -> None:
        had_steps = bool(self._steps)
        self._steps = {job: thread for job, thread in self._steps.items() if thread.is_alive()}
        for job in self._due - self._steps.keys():
            self._due.remove(job)
            self._steps[job] = _started(self.guarded, f"Job {job.id}", partial(self._step, job))
        if had_steps and not (self._steps or self._lines):
            self.changed.set()

    def _step(self, job: NodeJob) -> None:
        before = job.answer
        unheard(partial(step, job))
        if line := self._lines.get(job.heard.hub):
            line.wake.set()
        status = status_of(job)
        turn = " It waits for you. Read it with `jobs()`." * (job.received.invitation.name in status.waits_for)
        why = f" {status.why:.300}" if status.why else ""
        self.say(job, f"Job {job.id}, from {status.publisher!r:.80}: {status.state}.{why}{turn}")
        if job.answer.stopped != before.stopped or job.answer.is_settled:
            self.changed.set()  # another job may have waited for its ε
        self.clients.of(job)  # reads its rows before the first round, or lets go of them


class _Line:
    """To one hub, with one address, certificate and set of keys: its `ends`."""

    def __init__(self, node: _Node, hub: JoinedHub, ends: tuple[str, ...]) -> None:
        self._node, self._hub, self.ends = node, hub, ends
        self.wake, self._closed, self.heard = threading.Event(), threading.Event(), threading.Event()
        self._post = post_of(hub.home, hub.seat)
        self._jobs: dict[str, NodeJob] = {}
        self._seen: str | None = None
        self._has_counted = self.is_member = False
        self._sent: set[str] = set()
        self._passed_over: set[str] = set()
        self._taking = node.taking[hub.fingerprint]
        self._subject = f"The hub at {ends[0]}"
        self._sender = _started(self._repeat, "answers", self._send)
        self._rounds = _started(self._repeat, "rounds", self._attend)
        _started(self._listen)

    def close(self) -> None:
        """Its threads end when their calls do."""
        self._closed.set()
        self.wake.set()

    def wait(self) -> None:
        """For an answer that is under way, and files that are coming. A call for news may be held for long."""
        self._rounds.join()
        self._sender.join(_LAST_WORDS)
        if self._taking.acquire(timeout=_LAST_WORDS):
            self._taking.release()

    def _listen(self) -> None:
        with self._post:  # closed under a call, its socket's number could become a file's, and be written to
            self._repeat("news", self._hear)
            self._sender.join()

    def _repeat(self, what: str, work: Callable[[], None]) -> None:
        pause = _FIRST_PAUSE
        while not self._closed.is_set():
            if self._node.guarded(f"{self._subject} ({what})", work):
                pause = _FIRST_PAUSE
            else:
                self._closed.wait(pause)
                pause = min(2 * pause, _LONGEST_PAUSE)

    def _hear(self) -> None:
        begun = time.monotonic()
        try:
            # A home that is an older copy must learn of that before it acts. It may be restored while it is up.
            frozen = freeze_of(self._hub.home)
            if not self._has_counted or (frozen and self.ends[0] not in frozen.sources):
                recount(self._hub.home, self._post.own_records(), self.ends[0])
                self._has_counted = True
            news = self._post.news(self._seen)
        except Exception as error:
            self._seen, self._has_counted = None, False
            if self._closed.is_set():
                return
            if isinstance(error, OtherCertificateError):
                renew_card(self._hub)
                self._node.changed.set()
            raise
        with self._taking:
            if news.digest != self._seen and not self._closed.is_set():
                self._seen = news.digest if self._take(news) else None
        # A hub that never holds a call must not keep the node busy.
        self._closed.wait(_LONGEST_PAUSE if self._seen is None else begun + _TICK - time.monotonic())

    def _take(self, news: News) -> bool:
        """Whether all of it was taken in."""
        if not self.heard.is_set():
            self._jobs = jobs_at(self._hub)
        if news.is_member:
            take_members(self._hub, news.members)
        self._hub.change(is_member=news.is_member)
        taken = [self._node.guarded(f"Job {each.id} (news)", partial(self._take_job, each)) for each in news.jobs]
        listed = {each.id for each in news.jobs}
        for name, job in self._jobs.items() if not news.is_member else ():
            if name not in listed and not (heard := job.heard).is_over:
                job.hear(heard.model_copy(update={"stage": "ended", "why": _GONE}))
        self._sent.clear()
        self.heard.set()
        self._node.changed.set()
        return all(taken)

    def _take_job(self, news: JobNews) -> None:
        if news.id not in self._jobs:
            seat = self._hub.seat
            if news.stage != "bidding" or news.id in self._passed_over or seat.has_left or not seat.is_member:
                return
            if sum(not job.heard.is_over for job in self._jobs.values()) >= MOST_WAITING:
                raise InputError(f"This hub has {MOST_WAITING} open jobs with you already.")
            try:
                self._jobs = self._jobs | {news.id: take_offer(self._hub, self._post, news)}
            except InputError as error:
                self._passed_over.add(news.id)
                return warn(f"{self._subject} has a job {news.id} that is passed over. {error}")
        take_news(self._jobs[news.id], self._post, news)
        return None

    def _send(self) -> None:
        self.wake.clear()
        if (seat := self._hub.seat).has_left and seat.is_member:
            self._post.leave()
        pause: float = _LOOK_AGAIN
        for job in self._jobs.values() if self.heard.is_set() else ():
            if not self._node.guarded(f"Job {job.id} (answers)", partial(self._send_for, job)):
                pause = min(pause, 1)
            elif (approval := job.answer.approval) and approval.leaves:
                left = (approval.leaves - datetime.now(UTC)).total_seconds()
                pause = min(pause, max(left, 0.01)) if left > -_TICK else pause
        if not self._closed.is_set():
            self.wake.wait(pause)

    def _send_for(self, job: NodeJob) -> None:
        for signed in due_answers(job):
            if signed.sha256 not in self._sent:
                try:
                    self._post.send(job.heard.id, signed)
                except RefusedError as error:
                    self._node.say((job, "refused"), f"Job {job.id}: {error}")
                self._sent.add(signed.sha256)

    def _attend(self) -> None:
        def wanted() -> bool:
            return self.is_member and not self._closed.is_set()

        if self.heard.is_set() and wanted():
            seat = self._hub.seat
            attend(seat.address, seat.card.certificate.encode(), Identity.of(self._hub.home), self._client, wanted)
        else:
            self._closed.wait(_TICK)

    def _client(self, name: str) -> Client | None:
        return self._node.clients.of(self._jobs[name]) if name in self._jobs else None


def _started(work: Callable[..., object], *arguments: object) -> threading.Thread:
    thread = threading.Thread(target=copy_context().run, args=(work, *arguments), daemon=True)
    thread.start()
    return thread
