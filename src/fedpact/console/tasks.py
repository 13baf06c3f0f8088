"""Long work, each in a child process that belongs to the console and not to a tab."""

import pickle
import secrets
import subprocess
import sys
import threading
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from fedpact.console.child import GRACE, Ending
from fedpact.events import Progressed, Warned
from fedpact.identity.passphrases import remembered

CANCELLED = "You have cancelled it. What it had finished by then stays, so check this page before you do it again."
_KILLED = "Its process ended with no answer. The machine may have run out of memory."
_MOST_WARNINGS = 50


class Task:
    """One `call`, which must be one that pickle can send. `then` gets its ending, before anyone else sees that."""

    def __init__(
        self, title: str, call: Callable[[], object], stamp: object, then: Callable[["Task", Ending], None]
    ) -> None:
        self.id, self.title, self.stamp = secrets.token_hex(8), title, stamp
        self.progress: Progressed | None = None
        self.warnings = deque[str](maxlen=_MOST_WARNINGS)
        self.ending: Ending | None = None
        self.began_at, self.ended_at, self.is_cancelled = time.monotonic(), float("inf"), False
        request = pickle.dumps((remembered(), call))
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-c", "from fedpact.console.child import main; main()"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,  # a library may print a row
            start_new_session=True,  # Ctrl-C is for the console, which then stops it
        )
        assert self._process.stdin
        self._process.stdin.write(request)
        self._process.stdin.flush()
        self._follower = threading.Thread(target=self._follow, args=[then], daemon=True)
        self._follower.start()

    def cancel(self) -> None:
        """What it has finished stays."""
        assert self._process.stdin
        self.is_cancelled = True
        self._process.stdin.close()

    def wait(self, seconds: float) -> None:
        """Until it has ended, but no longer."""
        self._follower.join(seconds)

    def _follow(self, then: Callable[["Task", Ending], None]) -> None:
        assert self._process.stdout
        message = None
        with self._process, suppress(Exception):  # a message that is cut off can fail in any way
            while not isinstance(message := pickle.load(self._process.stdout), Ending):
                if isinstance(message, Progressed):
                    self.progress = message
                elif isinstance(message, Warned):
                    self.warnings.append(message.text)
        ending = message if isinstance(message, Ending) else Ending(error=CANCELLED if self.is_cancelled else _KILLED)
        try:
            then(self, ending)
        finally:
            self.ended_at, self.ending = time.monotonic(), ending


class Tasks:
    """The latest task for each purpose."""

    def __init__(self) -> None:
        self._latest, self._lock, self._is_closed = dict[str, Task](), threading.Lock(), False

    def start(
        self,
        purpose: str,
        title: str,
        call: Callable[[], object],
        stamp: object = None,
        then: Callable[[Task, Ending], None] = lambda *_: None,
        keeps: float = 0,
        since: float = 0,
    ) -> Task:
        """One with the same `stamp` serves while it runs, and for `keeps` seconds more, unless it ended before `since`.

        Any other is cancelled.
        """
        with self._lock:
            task = self._latest.get(purpose)
            since = max(0 if task and task.is_cancelled else since, time.monotonic() - keeps)  # or it would begin again
            if task and task.stamp == stamp and task.ended_at > since:
                return task
            if task:
                task.cancel()
            self._latest[purpose] = task = Task(title, call, stamp, then)
            if self._is_closed:
                task.cancel()
            return task

    def latest(self, purpose: str) -> Task | None:
        """It may have ended."""
        return self._latest.get(purpose)

    def named(self, name: str) -> Task | None:
        """By its `id`."""
        return next((task for task in self.all() if task.id == name), None)

    def all(self) -> list[Task]:
        """With those that have ended."""
        with self._lock:
            return list(self._latest.values())

    def forget(self, task: Task) -> None:
        """So that it is done again when it is next asked for."""
        with self._lock:
            self._latest = {key: kept for key, kept in self._latest.items() if kept is not task or not kept.ending}

    def close(self) -> None:
        """Stop them all."""
        self._is_closed = True
        for task in (tasks := self.all()):
            task.cancel()
        for task in tasks:
            task.wait(GRACE + 1)
