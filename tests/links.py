"""A real link on loopback, with its nodes as threads of this process."""

import threading
import time
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from types import SimpleNamespace

from cohorts import home_of

from fedpact.api import joining
from fedpact.flower.supernode import attend


def wait_for(condition, seconds=60):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def in_a_thread(work, *arguments, **options):
    """A future for what `work` gives."""
    future = Future()

    def run():
        try:
            future.set_result(work(*arguments, **options))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=copy_context().run, args=(run,), daemon=True).start()
    return future


def joined(path, home=None, **choices):
    """A future for `join` by the owner whose folder is at `path`."""
    return in_a_thread(joining.join, path, home or home_of(path), choices, True, False, False)


@contextmanager
def attending(address, certificate, identity, answer):
    """A node during the block. `answer` gets the job and the message's content."""
    ended = threading.Event()

    def reply_for_job(job):
        return SimpleNamespace(answer=lambda content: answer(job, content))

    node = in_a_thread(attend, address, certificate, identity, reply_for_job, lambda: not ended.is_set())
    try:
        yield node
    finally:
        ended.set()
    node.result(60)
