"""The hub's side of the post: know who calls, and answer for that member alone."""

import itertools
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from pydantic import ValidationError

from fedpact.errors import FedpactError
from fedpact.home import Home
from fedpact.hub.desk import Desk
from fedpact.hub.folders import JobFolder
from fedpact.hub.members import MemberEntry, Members
from fedpact.hub.tickets import Tickets
from fedpact.identity import Identity
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import SignatureError, Signed
from fedpact.identity.succession import followed
from fedpact.standing import post
from fedpact.standing.post import RefusedError

_AWAY = 15  # seconds without a call
_STRANGER = "It does not know you by these keys. Ask the publisher for a new invitation."


class StaleCallError(FedpactError):
    """The call was made before, or for an earlier start of the hub. A new one may do."""


class MisdirectedCallError(FedpactError):
    """The call is for another hub, or for keys that this one had earlier."""


@dataclass(frozen=True)
class Caller:
    """Whoever has proved to hold these `keys`, and what it asks."""

    keys: PublicKeys
    request: post.Request


class Counter:
    """It knows nothing of HTTP. Any thread may call it. A refusal is a `RefusedError`, whose text is for the caller."""

    def __init__(self, home: Home, members: Members, welcome: Callable[[], None]) -> None:
        """`welcome` is called once the members have changed, and before the caller is answered."""
        self._home, self._members, self._welcome = home, members, welcome
        self.tickets, self._desks = Tickets(), dict[str, Desk]()
        self._seen: dict[str, float] = {}
        self._versions, self.version = itertools.count(1), 0
        self.publisher = Identity.of(home)

    def add(self, folder: JobFolder) -> None:
        """Hand out this job's files from now on."""
        self._desks = {folder.id: Desk(folder)} | self._desks
        self.changed(folder.id)

    def changed(self, job: str | None = None) -> None:
        """Wake those who wait for news."""
        if job:
            self._desks[job].changed()
        self.version = next(self._versions)

    def saw(self, name: str) -> None:
        """That member's node is there."""
        self._seen[name] = time.monotonic()

    def lost(self, name: str) -> None:
        """It has hung up."""
        self._seen.pop(name, None)

    def online(self) -> frozenset[str]:
        """The members who are calling."""
        lately = {name for name, seen in self._seen.copy().items() if seen > time.monotonic() - _AWAY}
        return frozenset(lately & self._members.keys().keys())

    def caller(self, body: bytes) -> Caller:
        """Check a call's signature, its ticket, and that it is for this hub."""
        try:
            signed = Signed.model_validate_json(body)
            call = signed.opened(post.PostCall)
        except (ValidationError, SignatureError):
            raise RefusedError("It cannot read your call. Both sides may need the same release of fedpact.") from None
        if call.hub != self.publisher.fingerprint:
            raise MisdirectedCallError
        keys = call.request.keys if isinstance(call.request, post.Join) else self._present_keys(call)
        if keys is not None and (keys.name, keys.signing) != (call.name, signed.key):
            raise RefusedError(_STRANGER)
        if not self.tickets.take(call.ticket):
            raise StaleCallError
        if not isinstance(call.request, post.Join) and self._members.follow(call.name, call.successions):
            self._welcome()
        if keys is None:
            raise RefusedError(_STRANGER)
        return Caller(keys, call.request)

    def news(self, name: str) -> post.News:
        """One who is no member is told only of the jobs that it had answered."""
        member, listed = self._members.read()[name], self._members.keys()
        is_member, jobs = member.state == "member", []
        for desk in self._desks_of(name, member):
            with suppress(FedpactError, OSError):  # a damaged job, of which its steward tells
                jobs.append(desk.news(name, is_revoked=member.state == "revoked"))
        members = self.publisher.sign(post.MemberList(members=list(listed.values()) if is_member else ()))
        return post.News(members=members, is_member=is_member, jobs=jobs)

    def answer(self, caller: Caller) -> bytes | Path:
        """For all but news: the answer, or the file that holds it."""
        name, request = caller.keys.name, caller.request
        if isinstance(request, post.Join):
            self._members.admit(request.secret, caller.keys)
            self._welcome()
            return b""
        member = self._members.read()[name]
        if isinstance(request, post.Fetch):
            desk = self._desk(request.job, name, member)
            if (path := desk.file(name, request.sha256, is_revoked=member.state == "revoked")) is None:
                raise RefusedError("You have no such file.")
            return path
        if isinstance(request, post.AskRecords):
            found = (desk.own_records(name) for desk in self._desks_of(name, member) if member.state != "revoked")
            return post.Records(records=list(filter(None, found))).model_dump_json().encode()
        if isinstance(request, post.Leave):
            self._members.leave(name)
            self._welcome()
        elif isinstance(request, post.Send):
            if member.state != "member":
                raise RefusedError("You are no member any more. Ask the publisher for a new invitation.")
            self._desk(request.job, name, member).take(caller.keys, request.answer)
            self.changed(request.job)
        return b""

    def _present_keys(self, call: post.PostCall) -> PublicKeys | None:
        """None if the call shows them to be revoked. Other hubs know the same successions, so nothing changes yet."""
        member = self._members.read().get(call.name, MemberEntry())
        if member.keys is None:
            raise RefusedError(_STRANGER)
        try:
            return member.keys if member.state == "revoked" else followed(member.keys, call.successions)
        except SignatureError:
            raise RefusedError(_STRANGER) from None

    def _desks_of(self, name: str, member: MemberEntry) -> list[Desk]:
        desks = [desk for desk in self._desks.values() if desk.has_invited(name)]
        return desks if member.state == "member" else [desk for desk in desks if desk.folder.has("bid", name)]

    def _desk(self, job: str, name: str, member: MemberEntry) -> Desk:
        if (desk := next((desk for desk in self._desks_of(name, member) if desk.folder.id == job), None)) is None:
            raise RefusedError("You have no such job.")
        return desk
