"""Who answers the rounds of a node's jobs."""

import threading
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import Context
from typing import TypeVar

from fedpact.errors import FedpactError
from fedpact.events import listening
from fedpact.flower.client import Client
from fedpact.node.answers import rows_for
from fedpact.node.inbox import NodeJob
from fedpact.node.matching import chosen_set
from fedpact.node.steps import reading_rows
from fedpact.owner.acceptance import engagement_in

Found = TypeVar("Found")


def unheard(work: Callable[[], Found]) -> Found:
    """Warnings about rows quote them, and what a node says ends up in a log. So nobody hears those of `work`."""

    def muted() -> Found:
        with listening(lambda _: None):
            return work()

    return Context().run(muted)


@contextmanager
def _noting_faults(job: NodeJob) -> Iterator[None]:
    try:
        yield
    except FedpactError as error:
        job.note(waits=str(error))
        raise


class Clients:
    """One for each accepted job, made when it is first needed. Its rows are in memory until the job is over."""

    def __init__(self) -> None:
        self._made: dict[NodeJob, tuple[Client, list[str]]] = {}
        self._locks = defaultdict[NodeJob, threading.Lock](threading.Lock)

    def of(self, job: NodeJob) -> Client | None:
        """None unless the owner takes part at this very moment."""
        with self._locks[job]:
            client, peers = self._made.get(job, (None, []))
            if not self._takes_part(job):
                self._made.pop(job, None)
                return None
            if client is None or client.engagement.confirmed_peers != peers:  # the owner may count on fewer by now
                if made := unheard(lambda: self._make(job)):
                    self._made[job] = made
                return made[0] if made else None
            return client

    def _make(self, job: NodeJob) -> tuple[Client, list[str]] | None:
        with job.locked():
            if not self._takes_part(job):
                return None
            dealing, approval = job.dealing(), job.answer.approval
            peers = engagement_in(dealing).confirmed_peers
            job.note(waits=None)
            with _noting_faults(job), reading_rows(job):
                if not dealing.data.exists():  # a backup has no snapshots
                    data_set = chosen_set(job.home, dealing.terms, approval.data_set if approval else None)
                    (dealing := job.dealing(data=rows_for(job, data_set))).keep()
                return Client(engagement_in(dealing)), peers

    @staticmethod
    def _takes_part(job: NodeJob) -> bool:
        return job.is_accepted and not (job.answer.stopped or job.heard.is_over or job.kept.statements())
