"""The publisher's side: owners on a Flower grid, behind the same interface as simulated ones."""

import hashlib
import math
import secrets
import time
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import MessageType, RecordDict
from numpy.typing import DTypeLike, NDArray

from fedpact.arrays import Ints
from fedpact.contract import Contract
from fedpact.errors import FedpactError, InputError
from fedpact.events import warn
from fedpact.federation.masks import WORDS, from_words, grid_scale, word_bits
from fedpact.federation.owners import Absence, AbsentError, Call, CohortSum, Owners, Replies, SumRequest
from fedpact.federation.statistic import UnfitError
from fedpact.flower.channels import Channel, Errand, Reply
from fedpact.flower.consents import Consents
from fedpact.flower.messages import (
    REFUSED,
    Request,
    SumTerms,
    confirmed_in,
    note,
    pack_note,
    pack_result,
    terms_of,
    unpack_reply,
)
from fedpact.flower.presence import Presence
from fedpact.flower.withholding import STOPPED, forfeiting_owners, stopped_owners
from fedpact.home import Home
from fedpact.identity.signatures import Signed
from fedpact.ledger import journal
from fedpact.ledger.database import Ledger
from fedpact.ledger.records import AT_LIMIT, Attempt, Round
from fedpact.ledger.statements import STATEMENTS, file_name
from fedpact.offers.statements import write_results
from fedpact.privacy.sharing import noise_ratio
from fedpact.scenario.market import PublisherSection

_ABSURD = 10  # times the longest honest update. Less than that is for the audits to flag.
_FAREWELL = 30  # seconds
_NOT_ACCEPTED = "it sent no signed acceptance of its contract"
_OFFLINE = "it was not connected"
_DECLINED = "it had not accepted its contract, or had withdrawn"
_SENT_NOTHING = (STOPPED, _NOT_ACCEPTED, _OFFLINE, _DECLINED)
_WIDEST = 8  # bytes of one number in a reply


class CancelledError(FedpactError):
    """The run was told to stop. Its finished rounds are kept."""


@dataclass(frozen=True)
class RoundLimits:
    """How many seconds a round waits, and the share of owners that must have answered by then."""

    timeout: float
    quorum: float

    def __post_init__(self) -> None:
        if not (0 < self.timeout < 1e7 and 0 < self.quorum <= 1):
            raise InputError("Give a timeout of more than 0 seconds, and a quorum above 0 and at most 1.")

    def as_promised(self, publisher: PublisherSection | None) -> "RoundLimits":
        """A round waits at least as long as the offer says."""
        promised = publisher.answer_within_seconds if publisher else None
        return RoundLimits(max(self.timeout, promised or 0), self.quorum)


class Nodes(Owners):
    """A node is whoever holds an owner's key. `folder` is the run's, and `check` raises if the run must stop.

    `declined` names the owners who take no part for now. They are not asked, and do not count for the quorum.
    """

    def __init__(
        self,
        channel: Channel,
        contract: Contract,
        keys: Mapping[str, bytes],
        limits: RoundLimits,
        check: Callable[[], None],
        folder: Path,
        declined: Callable[[], Collection[str]] = tuple,
    ) -> None:
        self._channel, self._contract, self._limits = channel, contract, limits
        self._keys = [keys[name] for name in contract.names]
        self._presence = Presence(channel, contract.names, self._keys, limits.timeout, check, declined)
        self._folder = folder
        self._seen: set[bytes] = set()
        self._consents = Consents(folder)
        self._stopped: set[int] = set()
        self._trained: set[int] = set()
        self._warned = False
        self._sent_before: set[int] = set()
        self._number = len(Ledger(folder).read().rounds) + 1
        self._reply_size = 0

    def gather(self, at_least: float = 0, promised: PublisherSection | None = None) -> None:
        """Wait for all owners to connect, for the timeout or `at_least` so many seconds. That is their one wait.

        The first round also keeps to what was `promised` about the start.
        """
        start = promised if self._number == 1 else None
        seconds = max(at_least, self._limits.timeout, (start and start.accept_within_seconds) or 0)
        self._presence.wait(self._number, lambda: self._presence.missed_since, seconds, all_of=True)
        missing = self.without_contract(range(len(self._keys)))
        if start and (accepted := len(self._keys) - len(missing)) < (start.fewest_owners or 0):
            raise AbsentError(
                f"The offer starts only with {start.fewest_owners:,} owners, and {accepted:,} have accepted. "
                f"{self._reasons(missing)} Nothing was trained, and the same command waits again."
            )

    def _reasons(self, absent: Sequence[Absence]) -> str:
        return " ".join(f"{self._contract.names[absence.owner]}: {absence.reason}." for absence in absent[:5])

    def follow(self, rounds: Sequence[Round]) -> None:
        self._number = len(rounds) + 1
        self._presence.look()
        if not self._consents.shares_model:
            self._stopped = stopped_owners(rounds)
            self._trained = {owner for round_ in rounds for owner in round_.asked if owner not in round_.dropped}
        elif self._contract.rules > 1:
            forfeiting = forfeiting_owners(rounds, self._contract.training.planned_rounds)
            self._stopped = forfeiting & stopped_owners(rounds)

    def replies(self, call: Call, attempt: int, asked: Ints) -> Iterator[Replies | Absence]:
        """Ask all at once, and check each answer."""
        noted = Attempt(cohort=asked.tolist(), query=call.query.statistic)
        # A round's only request keeps its place after a crash, and may have been answered before that.
        earlier = journal.attempts_in(self._folder, call.number)[attempt:]
        self._sent_before = {owner for one in earlier for owner in one.senders}
        journal.note_attempts(self._folder, call.number, attempt, [noted])
        requests = {owner: self._request(call, attempt, owner) for owner in asked.tolist()}
        answers = self._ask_all(call, requests)
        found = [self._judge(call, owner, request, answers.get(owner)) for owner, request in requests.items()]
        if declined := tuple(reply.owner for reply in found if isinstance(reply, Absence) and reply.declined):
            journal.note_attempts(self._folder, call.number, attempt, [noted.model_copy(update={"declined": declined})])
        self._stop(reply for reply in found if isinstance(reply, Absence))
        return iter(found)

    def sums(self, call: Call, requests: Sequence[SumRequest]) -> Iterator[CohortSum]:
        """Ask all cohorts at once, and add up the masked words of each."""
        attempts = [Attempt(cohort=request.cohort, query=call.query.statistic) for request in requests]
        journal.note_attempts(self._folder, call.number, requests[0].attempt, attempts)
        cohorts = [self._cohort_requests(call, request) for request in requests]
        answers = self._ask_all(call, {owner: request for cohort in cohorts for owner, request in cohort.items()})
        found = [_added(cohort, answers, call.size) for cohort in cohorts]
        refusals = [tuple(absence.owner for absence in total.absent if absence.declined) for total in found]
        if any(refusals):
            known = [one.model_copy(update={"declined": who}) for one, who in zip(attempts, refusals, strict=True)]
            journal.note_attempts(self._folder, call.number, requests[0].attempt, known)
        for request, total in zip(requests, found, strict=True):
            self._stop(total.absent)
            self._tell_cost(request, total.confirmed)
        return iter(found)

    def _stop(self, absent: Iterable[Absence]) -> None:
        """The rest of a round, such as the score of the final model, is not for those who gave nothing to it."""
        if not self._consents.shares_model:
            self._stopped |= {absence.owner for absence in absent}

    def _tell_cost(self, request: SumRequest, confirmed: Sequence[int]) -> None:
        terms = request.colluders, self._contract.training.owners_per_person
        if confirmed and not self._warned and (ratio := noise_ratio(confirmed, *terms)) > 1.001:
            self._warned = True
            members = zip(request.cohort, confirmed, strict=True)
            names = [self._contract.names[owner] for owner, count in members if count < len(confirmed) - 1]
            warn(
                f"{len(names):,} of {len(confirmed):,} owners have not confirmed all their peers, such as {names[0]}. "
                f"They add more noise, so a sum has {ratio:.2f} times what the plan forecast. Ask them to confirm."
            )

    def _ask_all(self, call: Call, requests: Mapping[int, Request]) -> dict[int, Reply]:
        """A query holds the model, so an owner is sent one only after its acceptance has come."""
        barred, self._reply_size = self._stopped & set(requests), _WIDEST * call.size
        if call.quota.when == "each round":
            self._trained |= set(requests)  # those who then give nothing are stopped
        elif call.quota.when == "at the end" and not self._consents.shares_model:
            barred |= set(requests) - self._trained
        answers: dict[int, Reply] = dict.fromkeys(barred, STOPPED)
        asked = [owner for owner in requests if owner not in answers]
        answers |= self._without_acceptance(asked)
        contents = {owner: requests[owner].pack(secrets.token_hex()) for owner in asked if owner not in answers}
        return answers | self._exchange(contents, MessageType.TRAIN, self._limits.timeout)

    def _without_acceptance(self, owners: Iterable[int]) -> dict[int, str]:
        """Call for the acceptances that have not come yet. Returns why some are still missing."""
        unsigned = {owner: content for owner in owners if (content := self._consents.request(owner)) is not None}
        signed, missing = self._exchange(unsigned, MessageType.TRAIN, self._limits.timeout), {}
        for owner in unsigned:
            reply = signed.get(owner)
            if not (isinstance(reply, RecordDict) and self._consents.take(owner, reply)):
                missing[owner] = reply if isinstance(reply, str) and reply in _SENT_NOTHING else _NOT_ACCEPTED
        return missing

    def roll_call(self) -> list[Absence]:
        self._presence.wait(self._number, self.unreachable, self._limits.timeout)
        away = [Absence(owner, self._why_away(owner), declined=True) for owner in sorted(self.unreachable())]
        return away or self.without_contract(range(len(self._keys)))

    def without_contract(self, among: Sequence[int]) -> list[Absence]:
        return [Absence(owner, why, declined=True) for owner, why in self._without_acceptance(among).items()]

    def _why_away(self, owner: int) -> str:
        return _DECLINED if owner in self._presence.declined else _OFFLINE

    def note_absences(self, number: int, absent: Sequence[Absence]) -> None:
        journal.note_absences(self._folder, number, {absence.owner: absence.reason for absence in absent})

    def acceptances(self) -> dict[int, Signed]:
        return self._consents.given

    def interrupted_attempts(self, number: int) -> list[Attempt]:
        # A round's only release is sent again as it was. Of several, a crash can have an earlier one made anew.
        return [] if self._contract.training.has_one_release_a_round else journal.attempts_in(self._folder, number)

    def unreachable(self) -> set[int]:
        return {*self._presence.missed_since, *self._presence.declined}

    def check_quorum(self, number: int, asked: int, absent: Sequence[Absence]) -> None:
        missing = [absence for absence in absent if absence.reason not in (AT_LIMIT, STOPPED, _DECLINED)]
        asked -= sum(absence.reason in (STOPPED, _DECLINED) for absence in absent)  # no wait would bring them
        if asked - len(missing) < math.ceil(round(self._limits.quorum * asked, 9)):
            self.note_absences(number, absent)
            raise AbsentError(
                f"Round {number} has no quorum. {self._reasons(missing)} Finished rounds are kept, and the same "
                "command resumes."
            )

    def _request(self, call: Call, attempt: int, owner: int, shared: SumTerms | None = None) -> Request:
        party = self._contract.owners[owner]
        terms = terms_of(party.name, party.samples, self._contract.training.local(party.noise))
        return Request(call.number, attempt, terms, call.query.to(np.array([owner])), owner, shared)

    def _cohort_requests(self, call: Call, request: SumRequest) -> dict[int, Request]:
        scale = grid_scale(len(request.cohort), request.colluders)
        shared = SumTerms(
            cohort=[self._contract.owners[owner].name for owner in request.cohort],
            colluders=request.colluders,
            bits=word_bits(request.longest, call.size, scale) if request.grid is None else 64,
            grid=request.grid,
        )
        return {owner: self._request(call, request.attempt, owner, shared) for owner in request.cohort}

    def send_statements(self, folder: Path, home: Home | None) -> None:
        """Send each connected owner its statement from the run's `folder`, and the model if its contract gives that."""
        if self._consents.are_needed:
            assert home  # only a simulation signs nothing
            contents = [pack_result(*result) for result in write_results(folder.parent, folder, home)]
        else:
            paths = (folder / STATEMENTS / file_name(*entry) for entry in enumerate(self._contract.names))
            contents = [pack_note("statement", path.read_text(encoding="utf-8")) for path in paths]
        self._exchange(dict(enumerate(contents)), MessageType.QUERY, min(_FAREWELL, self._limits.timeout))

    def _judge(self, call: Call, owner: int, request: Request, answer: Reply | None) -> Replies | Absence:
        values = _values_or_absence(owner, answer, request, call.size, call.statistic.dtype)
        if isinstance(values, Absence):
            return values
        party = self._contract.owners[owner]
        longest = call.statistic.longest(party, party.noise and party.noise.for_share(call.quota.share), request.query)
        if math.sqrt(np.einsum("n,n", values, values, dtype=np.float64)) > _ABSURD * longest:
            return Absence(owner, "its update was far longer than its clip and noise allow")
        digest = hashlib.sha256(values.tobytes()).digest()
        if party.noise and digest in self._seen:  # fresh noise never repeats
            return Absence(owner, "its update was a repeat")
        self._seen.add(digest)
        return Replies(np.array([owner]), values[None])

    def _exchange(self, contents: Mapping[int, RecordDict], kind: str, timeout: float) -> dict[int, Reply]:
        """The answers that come in time, and why some owners were sent nothing."""
        errands, deadline = dict[int, Errand](), time.monotonic() + timeout

        def pending() -> list[int]:
            for owner in filter(self._presence.is_there, contents.keys() - errands.keys()):
                errands[owner] = Errand(self._keys[owner], contents[owner], kind, deadline, self._reply_size)
                self._channel.send(errands[owner])
            return [owner for owner in contents if owner not in errands or errands[owner].reply is None]

        try:
            if contents:
                self._presence.wait(self._number, pending, timeout)
        finally:
            for errand in errands.values():
                self._channel.end(errand)
        reached = self._sent_before | {owner for owner, errand in errands.items() if errand.reached}
        answers: dict[int, Reply] = {owner: self._why_away(owner) for owner in contents if owner not in reached}
        return answers | {owner: errand.reply for owner, errand in errands.items() if errand.reply is not None}


def _added(requests: Mapping[int, Request], answers: Mapping[int, Reply], size: int) -> CohortSum:
    """`requests` are those to one cohort."""
    terms = next(iter(requests.values())).sum
    assert terms
    total, absent = np.zeros(size, WORDS[terms.bits]), []
    for owner, request in requests.items():
        words = _values_or_absence(owner, answers.get(owner), request, size, total.dtype)
        if isinstance(words, Absence):
            absent.append(words)
        else:
            total += words
    if absent:
        return CohortSum(None, absent)
    confirmed = tuple(confirmed_in(reply) for owner in requests if isinstance(reply := answers[owner], RecordDict))
    values = from_words(total, terms.scale)
    return CohortSum(values, confirmed=confirmed if min(confirmed) < len(requests) - 1 else ())


def _values_or_absence(
    owner: int, answer: Reply | None, request: Request, size: int, dtype: DTypeLike
) -> NDArray[Any] | Absence:
    if not isinstance(answer, RecordDict):
        return Absence(owner, answer or "no update came within the timeout", answer in _SENT_NOTHING)
    if note(answer, "limit") is not None:
        return Absence(owner, AT_LIMIT, declined=True)
    if (why := note(answer, "refusal")) is not None:
        return Absence(owner, REFUSED + "".join(filter(str.isprintable, why[:200])), declined=True)
    if note(answer, "failure") is not None:
        return Absence(owner, "its training failed")
    try:
        return unpack_reply(answer, request, size, dtype)
    except UnfitError as error:
        return Absence(owner, str(error))
