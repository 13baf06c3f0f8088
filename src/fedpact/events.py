"""What long work tells while it runs. Any layer emits an event, and a front end listens."""

import logging
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, replace
from enum import Enum

from fedpact.names import visible


class Stage(Enum):
    """A kind of long work. Its value is its name for people, with room for a `Progressed.subject`."""

    DOWNLOAD = "Downloading {}"
    BASELINE = "Training alone"
    PILOTS = "Running pilots"
    PLAN = "Planning for {} owners"
    TRAINING = "Training"
    STUDY = "Running the study"
    ROUNDS_GIVEN = "Rounds given"
    SCORING = "Scoring"
    COMPARISON = "Comparing"
    CHEATS = "Playing cheats"
    SWEEP = "Sweeping"
    POLICY = "Training {}"
    SUPPLY = "Measuring supply"
    WORKER_BUDGETS = "Finding worker budgets"
    STARTS = "Following starts"
    POOL_SEARCH = "Searching"
    FIGURES = "Making figures"
    FIGURE_PRICES = "Comparing prices"
    FIGURE_MODEL = "Training the {}"


@dataclass(frozen=True)
class Progressed:
    """`done` of the `total` steps of a stage have ended."""

    stage: Stage
    done: int
    total: int
    subject: str = ""

    @property
    def task(self) -> str:
        """The stage and its subject, in words."""
        return self.stage.value.format(self.subject)


@dataclass(frozen=True)
class RoundEnded:
    """A round is in the ledger. `score` is None if it was not measured, and `absent` has a reason by owner's name."""

    number: int
    score: float | None
    absent: Mapping[str, str]


@dataclass(frozen=True)
class Waiting:
    """Round `number` waits for these `owners`, for at most so many more `seconds`. With none, the wait is over."""

    number: int
    owners: tuple[str, ...] = ()
    offline: tuple[str, ...] = ()
    """Those of them who are not connected."""
    seconds: float = 0.0


@dataclass(frozen=True)
class Warned:
    """Something that the user should know. It may tell of private rows, so it is never stored or sent."""

    text: str


Event = Progressed | RoundEnded | Waiting | Warned
Listener = Callable[[Event], None]
Progress = Callable[[str, int, int], None]
"""Called with the task, the steps done and all steps of each `Progressed`."""


@dataclass(frozen=True)
class _Audience:
    listeners: tuple[Listener, ...] = ()
    shows_warnings: bool = False
    only_warnings: bool = False


_NOBODY = _Audience()
_AUDIENCE = ContextVar("audience", default=_NOBODY)


@contextmanager
def _changed(audience: _Audience) -> Iterator[None]:
    token = _AUDIENCE.set(audience)
    try:
        yield
    finally:
        _AUDIENCE.reset(token)


@contextmanager
def listening(listener: Listener, *, shows_warnings: bool = True) -> Iterator[None]:
    """Have `listener` called with each event of the work that this thread does in the block.

    Args:
        listener: Gets each `Progressed`, `RoundEnded`, `Waiting` and `Warned`. If it raises, the work stops.
        shows_warnings: Whether it shows warnings to the user. If no listener does, they also go to the logger
            "fedpact".

    Example:
        with fedpact.listening(print):
            fedpact.demo()
    """
    now = _AUDIENCE.get()
    shown = now.shows_warnings or shows_warnings
    with _changed(replace(now, listeners=(*now.listeners, listener), shows_warnings=shown)):
        yield


@contextmanager
def only_warnings() -> Iterator[None]:
    """For one task among many, whose own steps would drown those of the whole."""
    with _changed(replace(_AUDIENCE.get(), only_warnings=True)):
        yield


def emit(event: Event) -> None:
    """Tell every listener."""
    audience = _AUDIENCE.get()
    if isinstance(event, Warned) and not audience.shows_warnings:
        logging.getLogger("fedpact").warning("%s", visible(event.text))
    if isinstance(event, Warned) or not audience.only_warnings:
        for listener in audience.listeners:
            listener(event)


def advance(stage: Stage, done: int, total: int, subject: str = "") -> None:
    """Emit a `Progressed`."""
    emit(Progressed(stage, done, total, subject))


def warn(text: str) -> None:
    """Emit a `Warned`. The public function that is at work puts it in its result's `warnings`."""
    emit(Warned(text))
