"""Move one job on, from its bids to its statements. Each step reads the disk, so any may be cut off and done again."""

import shutil
import threading
import time
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any

from fedpact.errors import FedpactError
from fedpact.events import Event, RoundEnded, Waiting, Warned, listening
from fedpact.flower.awards import deploy_bids
from fedpact.flower.engines import serve_on
from fedpact.flower.grid import CancelledError, RoundLimits
from fedpact.flower.link import SuperLink
from fedpact.home import Home
from fedpact.hub.ending import CANCELLED, end_job, finish_job, report_in_turn
from fedpact.hub.folders import JobFolder, JobState, OwnersPart
from fedpact.hub.members import Members
from fedpact.hub.turns import gone, waited_for
from fedpact.offers.records import OfferTerms
from fedpact.publisher.bids import read_sale

_LOOK = 0.1  # seconds
_FIRST_REST, _LONGEST_REST = 10, 3600
_ROUND_LIMIT, _QUORUM = 300, 0.5
_LAST_ROUND = 10  # seconds for the round in progress, once a job is to end


@dataclass(frozen=True)
class Surroundings:
    """What all of a hub's jobs share. `changed` and `tell` take a job's ID."""

    home: Home
    address: str
    trusted: bytes
    link: SuperLink
    members: Members
    changed: Callable[[str], None]
    tell: Callable[[str, str], None]
    stopping: threading.Event


class Steward:
    """It has a thread of its own, so a job that is slow or fails holds up no other."""

    def __init__(self, folder: JobFolder, around: Surroundings) -> None:
        self._folder, self._around = folder, around
        self._rest = _FIRST_REST
        self._gone: tuple[float, frozenset[str]] = 0.0, frozenset()
        self._ending_since: float | None = None

    def work(self) -> None:
        """Until the job is over, or the hub stops."""
        with self._folder.in_hand(), listening(self._hear):
            self._around.changed(self._folder.id)  # it may have been cancelled meanwhile
            while not self._around.stopping.is_set():
                try:
                    if (state := self._folder.state()).is_over:
                        self._around.tell(self._folder.id, state.ending or f"It is {state.stage}.")
                        return
                    self._step(state)
                except Exception as error:
                    self._pause(error)

    def _step(self, state: JobState) -> None:
        if self._folder.is_cancelled:
            self._end(CANCELLED)
        elif reason := state.ending or self._too_few(state):
            self._end(reason)
        elif state.stage == "training":
            self._train()
        elif not self._is_time(state):
            self._around.stopping.wait(_LOOK)
        elif state.stage == "accepting":
            self._start(state)
        else:
            self._award()
        if state.trouble:
            self._change(trouble=None)

    def _is_time(self, state: JobState) -> bool:
        is_due = state.until is not None and datetime.now(UTC) > state.until
        return is_due or not waited_for(self._folder, state, self._around.members.read())

    def _award(self) -> None:
        """Close the bids, or the picks that are due, and deploy as by hand."""
        folder, around = self._folder, self._around
        with folder.intake():
            state = folder.state()
            if state.bidders is None:
                out = gone(folder, around.members.read())
                bidders = [name for name in folder.submission.invited if folder.has("bid", name) and name not in out]
                self._change(bidders=bidders)
            silent = [name for name in state.picking if not folder.has("pick", name)]
            self._change(picking=(), passed_over=[*state.passed_over, *silent])
        if not (state := folder.state()).bidders:
            self._end("No owner has bid.")
            return
        answers = [folder.answer_file("bid", name) for name in state.bidders]
        answers += [folder.answer_file("pick", name) for name in state.bidders if folder.has("pick", name)]
        shutil.rmtree(folder.deployment, ignore_errors=True)  # what a kill has left, of which nothing went out
        result = deploy_bids(
            folder.scenario(),
            folder.deployment,
            around.address,
            folder.offer,
            answers,
            state.passed_over,
            around.home,
            around.trusted,
        )
        until = datetime.now(UTC) + timedelta(seconds=self._terms.accept_within_seconds or 0)
        if result.waiting:
            self._change(stage="picking", picking=list(result.waiting), until=until)
        elif result.owners:
            parts = {
                name: OwnersPart(epsilon=self._terms.tier_epsilon(line.tier), amount=line.price)
                for name, line in result.terms.items()
            }
            self._change(stage="accepting", parts=parts, until=until)
        else:
            why = result.plan.market.no_deal if result.plan and result.plan.market else None
            self._change(stage="ended", parts={}, until=None, ending="There is no deal.", detail=why, trouble=None)

    def _start(self, state: JobState) -> None:
        with self._folder.intake():
            if (count := len(self._at_work(state))) >= (fewest := self._fewest(state)):
                self._change(stage="training", until=None, round=0)
                return
        self._end(_too_few_words(count, fewest, "accepted"))

    def _too_few(self, state: JobState) -> str | None:
        """Those who are gone never come back, so there is no need to wait for the rest."""
        if state.parts is None:
            return None
        left, fewest = len(state.parts.keys() - self._gone_now()), self._fewest(state)
        return _too_few_words(left, fewest, "remain") if left < fewest else None

    def _fewest(self, state: JobState) -> int:
        fewest = self._terms.fewest_owners or 1
        return max(fewest, len(state.parts or ())) if self._terms.training.is_exact else fewest

    def _at_work(self, state: JobState) -> set[str]:
        return {name for name in state.parts or () if self._folder.has("acceptance", name)} - self._gone_now()

    def _gone_now(self) -> frozenset[str]:
        if time.monotonic() > self._gone[0]:
            self._gone = time.monotonic() + _LOOK, frozenset(gone(self._folder, self._around.members.read()))
        return self._gone[1]

    def _train(self) -> None:
        folder, around, state = self._folder, self._around, self._folder.state()
        self._change(trouble=None)

        def must_stop() -> bool:
            """The round in progress may end first, as owners are paid for finished rounds."""
            if self._ending_since is None and (folder.is_cancelled or self._too_few(state)):
                self._ending_since = time.monotonic()
            is_due = self._ending_since is not None and time.monotonic() > self._ending_since + _LAST_ROUND
            return is_due or around.stopping.is_set()

        try:
            run = serve_on(
                around.link,
                folder.id,
                folder.scenario(),
                folder.deployment,
                RoundLimits(self._terms.answer_within_seconds or _ROUND_LIMIT, _QUORUM),
                report_in_turn,
                around.home,
                declined=lambda: (state.parts or {}).keys() - self._at_work(state),
                cancelled=must_stop,
            )
        except CancelledError:
            return
        finish_job(folder, run)
        around.changed(folder.id)

    def _hear(self, event: Event) -> None:
        if isinstance(event, Warned):
            self._around.tell(self._folder.id, event.text)
        elif isinstance(event, Waiting):
            self._folder.change(asked=event.owners)
        elif isinstance(event, RoundEnded):
            self._rest, state = _FIRST_REST, self._folder.state()
            self._folder.change(round=event.number, asked=(), score=state.score if event.score is None else event.score)
            if event.number < self._folder.submission.rounds and (self._folder.is_cancelled or self._too_few(state)):
                raise CancelledError

    def _end(self, reason: str) -> None:
        end_job(self._folder, self._around.home, reason)
        self._around.changed(self._folder.id)

    def _pause(self, error: Exception) -> None:
        """Try again once the owners have changed, or after a rest that grows. Asking again may cost owners ε."""
        trouble = str(error) if isinstance(error, FedpactError | OSError) else f"It has failed with {error!r}."
        trouble = trouble.replace("he same command resumes", "he hub will try again")
        self._around.tell(self._folder.id, trouble)
        try:
            self._change(trouble=trouble, asked=())
        except (FedpactError, OSError) as second:  # such as a full disk
            self._around.tell(self._folder.id, str(second))
        until, self._rest = time.monotonic() + self._rest, min(2 * self._rest, _LONGEST_REST)
        before = self._outlook()
        while time.monotonic() < until and not self._around.stopping.wait(_LOOK):
            if (now := self._outlook()) - before:
                return
            before = now

    def _outlook(self) -> set[object]:
        """Whatever is added to this may let the job go on."""
        answers = (self._folder.path / "answers").glob("*.json")
        members = (one for one in self._around.members.read().values() if one.state != "member")
        return {*self._around.link.online(), *answers, *members, self._folder.is_cancelled}

    def _change(self, **changes: Any) -> None:
        self._folder.change(**changes)
        self._around.changed(self._folder.id)

    @cached_property
    def _terms(self) -> OfferTerms:
        return read_sale(self._folder.offer).terms


def _too_few_words(count: int, fewest: int, verb: str) -> str:
    return f"Too few owners {verb}: it needs {fewest:,}, and has {count:,}."
