"""The publisher's side: owners on a Flower grid, behind the same interface as simulated ones."""

import hashlib
import math
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

import httpx
import numpy as np
from flwr.app import Message, MessageType, RecordDict
from flwr.common.constant import ErrorCode
from flwr.serverapp import Grid

from fedpact.audit.evidence import update_bounds
from fedpact.basics import Ints
from fedpact.contract import Contract
from fedpact.errors import FedpactError, InputError
from fedpact.flower.messages import Request, UnfitError, note, pack_note, terms_of, unpack_update
from fedpact.flower.runtime import POLL
from fedpact.settlement.flags import longest_update
from fedpact.settlement.statements import STATEMENTS, file_name
from fedpact.training.federation import AT_LIMIT
from fedpact.training.server import Absence, Server, Updates

_LOST = (ErrorCode.MESSAGE_UNAVAILABLE, ErrorCode.REPLY_MESSAGE_UNAVAILABLE, ErrorCode.NODE_UNAVAILABLE)
_ABSURD = 10  # times the longest honest update. Less than that is for the audits to flag.
_FAREWELL = 30  # seconds


@dataclass(frozen=True)
class RoundLimits:
    """How many seconds a round waits, and the share of owners that must have answered by then."""

    timeout: float
    quorum: float

    def __post_init__(self) -> None:
        if not (0 < self.timeout < 1e7 and 0 < self.quorum <= 1):
            raise InputError("Give a timeout of more than 0 seconds, and a quorum above 0 and at most 1.")


class Nodes:
    """A node is whoever holds an owner's key. `check` raises if a process that the run needs has died."""

    def __init__(
        self, grid: Grid, contract: Contract, keys: Mapping[str, bytes], limits: RoundLimits, check: Callable[[], None]
    ) -> None:
        self._grid, self._contract, self._limits, self._check = grid, contract, limits, check
        self._owner_of = {keys[name]: owner for owner, name in enumerate(contract.names)}
        self._online: dict[int, tuple[int, str]] = {}
        self._seen: set[bytes] = set()

    def gather(self) -> None:
        """Wait for all owners to connect, for the timeout or at least a minute."""
        deadline = time.monotonic() + max(60, self._limits.timeout)
        self._watch(lambda: len(self._online) < len(self._owner_of), deadline)

    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates | Absence]:
        """Ask all at once, and check each answer. Without a quorum the run stops."""
        names, requests = self._contract.names, {}
        for owner in asked.tolist():
            own = self._contract.owners[owner]
            terms = terms_of(own.name, own.samples, self._contract.training.local(own.noise))
            correction = server.corrections(np.array([owner]))
            requests[owner] = Request(
                number, terms, server.parameters, None if correction is None else correction[0], owner
            )
        contents = {owner: request.pack(secrets.token_hex()) for owner, request in requests.items()}
        answers = self._exchange(contents, MessageType.TRAIN, self._limits.timeout)
        replies = [self._judge(owner, request, answers.get(owner)) for owner, request in requests.items()]
        missing = [reply for reply in replies if isinstance(reply, Absence) and reply.reason != AT_LIMIT]
        if len(replies) - len(missing) < math.ceil(round(self._limits.quorum * len(replies), 9)):
            reasons = " ".join(f"{names[reply.owner]}: {reply.reason}." for reply in missing[:5])
            raise FedpactError(
                f"Round {number} has no quorum. {reasons} Finished rounds are kept, and the same command resumes."
            )
        return iter(replies)

    def send_statements(self, folder: Path) -> None:
        """Send each connected owner its statement from the run's `folder`."""
        paths = (folder / STATEMENTS / file_name(*entry) for entry in enumerate(self._contract.names))
        contents = {owner: pack_note("statement", path.read_text(encoding="utf-8")) for owner, path in enumerate(paths)}
        self._exchange(contents, MessageType.QUERY, min(_FAREWELL, self._limits.timeout))

    def _judge(self, owner: int, request: Request, answer: RecordDict | str | None) -> Updates | Absence:
        if not isinstance(answer, RecordDict):
            return Absence(owner, answer or "no update came within the timeout")
        if note(answer, "limit") is not None:
            return Absence(owner, AT_LIMIT, declined=True)
        if (why := note(answer, "refusal")) is not None:
            return Absence(owner, f"it refused, as {''.join(filter(str.isprintable, why[:200]))}", declined=True)
        if note(answer, "failure") is not None:
            return Absence(owner, "its training failed")
        try:
            update = unpack_update(answer, request)
        except UnfitError as error:
            return Absence(owner, str(error))
        own = self._contract.owners[owner]
        rule = self._contract.training.local(own.noise)
        longest = longest_update(update_bounds(own.noise, own.samples, own.rows), len(update), 1e-12)
        if request.correction is not None:
            longest += rule.learning_rate * rule.local_steps * float(request.correction.norm())
        if float(update.double().norm()) > _ABSURD * longest:
            return Absence(owner, "its update was far longer than its clip and noise allow")
        digest = hashlib.sha256(update.numpy().tobytes()).digest()
        if rule.noise and digest in self._seen:  # fresh noise never repeats
            return Absence(owner, "its update was a repeat")
        self._seen.add(digest)
        return Updates(np.array([owner]), update[None].to(request.model.device))

    def _exchange(self, contents: Mapping[int, RecordDict], kind: str, timeout: float) -> dict[int, RecordDict | str]:
        """The answers that come in time. Each owner has a thread, as a stalled upload blocks whoever reads it."""
        answers, deadline = dict[int, RecordDict | str](), time.monotonic() + timeout

        def ask(owner: int) -> None:
            if (answer := self._ask(owner, contents[owner], kind, deadline)) is not None:
                answers[owner] = answer

        for owner in contents:
            threading.Thread(target=ask, args=(owner,), daemon=True).start()
        self._watch(lambda: len(answers) < len(contents), deadline)
        return dict(answers)

    def _watch(self, waiting: Callable[[], bool], deadline: float) -> None:
        while waiting() and time.monotonic() < deadline:
            self._check()
            try:
                nodes = [node for node in self._grid.get_nodes() if node.public_key in self._owner_of]
            except httpx.HTTPError as error:
                raise FedpactError(f"The SuperLink does not answer ({error}). The same command resumes.") from error
            self._online = {self._owner_of[node.public_key]: (node.node_id, node.last_activated_at) for node in nodes}
            time.sleep(POLL)

    def _ask(self, owner: int, content: RecordDict, kind: str, deadline: float) -> RecordDict | str | None:
        """A node that has connected anew is asked again. It then sends the same update, or its first."""
        asked, sent = None, list[str]()
        while (left := deadline - time.monotonic()) > 0:
            try:
                if (node := self._online.get(owner)) and node != asked:
                    message = Message(content, node[0], kind, ttl=left)
                    asked, sent = node, [*sent, *filter(None, self._grid.push_messages([message]))]
                for reply in self._grid.pull_messages(sent) if sent else ():
                    if not reply.has_error():
                        return reply.content
                    if reply.error.code not in _LOST:
                        return "its node reported an error"
                    sent = [other for other in sent if other != reply.metadata.reply_to_message_id]
            except httpx.HTTPError:
                pass  # `_watch` tells whether the SuperLink is gone
            except Exception:
                return "its reply was malformed" if time.monotonic() < deadline else None
            time.sleep(POLL * max(2, len(self._owner_of) / 10))
        return None
