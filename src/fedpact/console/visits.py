"""What a page or an action is given, and what it gives back."""

import math
import secrets
import threading
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

from markupsafe import Markup

from fedpact.console.forms import Form
from fedpact.console.tasks import Task, Tasks
from fedpact.console.widgets import Shortcut, widget
from fedpact.home import Home
from fedpact.report.document import Block, Document, ReportSection

Found = TypeVar("Found")


@dataclass(frozen=True)
class Page:
    """If it `is_live`, the browser keeps it up to date. It loads it afresh whenever its `stamp` changes."""

    document: Document
    is_live: bool = False
    stamp: str = ""


@dataclass(frozen=True)
class Download:
    """A file of the home. A page is shown, and any other is saved."""

    path: Path


@dataclass(frozen=True)
class Notice:
    """What an action has to say, at the top of the page at `path`. After an error, its form keeps what was `typed`."""

    path: str
    blocks: Sequence[Block] = ()
    action: str | None = None
    typed: Mapping[str, Sequence[str]] = field(default_factory=dict)
    heading: str = "That was not done."
    """Above an error."""


@dataclass(frozen=True)
class Work:
    """An action's `call`, for a child process. `then` gets its result."""

    title: str
    call: Callable[[], Any]
    then: Callable[[Any], Notice]
    tidy: Callable[[], None] = lambda: None
    """Called at the end, whatever came of it."""


class NotReadyError(Exception):
    """A page lacks the result of this `task`, which is running or has failed. It can still show those `sections`."""

    def __init__(self, task: Task, *sections: ReportSection) -> None:
        self.task, self.sections = task, sections


class Site:
    """A running console. All of its paths lie under `root`."""

    def __init__(self, home: Home, root: str) -> None:
        self.home, self.root, self.tasks = home, root, Tasks()
        self.acting = threading.Lock()
        self.led_to = dict[str, str]()
        """Where each form that was sent has led."""
        self.notices = dict[str, Notice]()
        self.acted_at = 0.0
        """When an action last ended, by the monotonic clock."""

    def url(self, path: str) -> str:
        """As a link has it."""
        return self.root + quote(path)


@dataclass(frozen=True)
class Visit:
    """One call of a browser. `named` has the parts of its path and of its query."""

    site: Site
    path: str
    named: Mapping[str, str]
    notice: Notice | None = None
    is_poll: bool = False

    @property
    def home(self) -> Home:
        """The console's."""
        return self.site.home

    def form(self, form: Form) -> Markup:
        """Each has a number of its own, so that to send it twice does it once."""
        typed = self.notice.typed if self.notice and self.notice.action == form.action else None
        return widget("form", form, self.site.url(form.action), self.path, secrets.token_hex(8), typed)

    def links(self, *links: Shortcut) -> Markup:
        """A list of them."""
        return widget("links", links, self.site.url)

    def worked_out(
        self, title: str, call: Callable[[], Found], stamp: object, keeps: float = math.inf
    ) -> tuple[Found, Task]:
        """What `call` gave in a child process. It holds until its `stamp` changes.

        One that `keeps` only so many seconds is also done anew after any action, but not under a reader's hands.
        """
        keeps = math.inf if self.is_poll else keeps
        since = self.site.acted_at if keeps < math.inf else 0
        task = self.site.tasks.start(self.path, title, call, stamp, keeps=keeps, since=since)
        if task.ending is None or task.ending.error:
            raise NotReadyError(task)
        return task.ending.result, task
