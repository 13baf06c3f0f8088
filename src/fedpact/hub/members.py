"""Who is invited to a hub, and who is in it with which keys."""

import hmac
import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from typing import Literal

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ec import EllipticCurvePublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PublicFormat, load_ssh_public_key
from filelock import FileLock
from pydantic import AwareDatetime, TypeAdapter, ValidationError

from fedpact.errors import InputError, suggest
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.hub.office import HUB, Office
from fedpact.identity import Identity
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed, sha256
from fedpact.identity.succession import followed
from fedpact.names import tidy_name
from fedpact.records import Record, Result
from fedpact.scenario.fields import Name
from fedpact.standing.invitations import SECRET_BYTES, HubInvitation
from fedpact.standing.jobs import MemberStatus
from fedpact.standing.post import RefusedError
from fedpact.tables import plain_name

FORMAT = 1
_NO_INVITATION = "This invitation was used, replaced or withdrawn. Ask the publisher for a new one."


class Invite(Result):
    """What `invite` did for one owner."""

    format: int = 1
    name: str
    invitation: str | None
    """The line to send it, privately. None if it was revoked."""
    expires: AwareDatetime | None
    fingerprint: str
    """Of the publisher's keys."""


class MemberEntry(Record):
    """One name at the hub. A new invitation leaves its `keys` in force until that is used."""

    state: Literal["invited", "member", "left", "revoked"] = "invited"
    keys: PublicKeys | None = None
    secret: str | None = None
    """The hash of its last invitation's."""
    expires: AwareDatetime | None = None
    """None once that is used."""

    def status(self, name: str, *, online: bool) -> MemberStatus:
        """As `jobs` shows it."""
        is_open = self.expires is not None and datetime.now(UTC) <= self.expires
        state = self.state if self.state == "member" or not self.expires else "invited" if is_open else "expired"
        return MemberStatus(name=name, state=state, online=online, fingerprint=self.keys and self.keys.fingerprint)


class _Register(Record):
    format: int = FORMAT
    members: dict[str, MemberEntry]


class Members:
    """Any process may change them, and the hub follows at once."""

    def __init__(self, home: Home) -> None:
        self._home, self._path = home, home.path / HUB / "members.json"
        self._last: tuple[bytes, dict[str, MemberEntry]] = b"", {}

    def read(self) -> dict[str, MemberEntry]:
        """By name. While nothing changes it is the same object, which must not be altered."""
        if not self._path.exists():
            return self._last[1]
        if (content := self._path.read_bytes()) != (last := self._last)[0]:
            self._last = last = content, read_format(self._path, _Register, content, FORMAT).members
        return last[1]

    def keys(self) -> dict[str, PublicKeys]:
        """Of those who are in, in the order of their names."""
        return {name: one.keys for name, one in sorted(self.read().items()) if one.keys and one.state == "member"}

    def invite(self, name: str, days: float) -> Invite:
        """It replaces any earlier invitation in that name."""
        address, name = Office(self._home).required_settings().address, _checked(name)
        if not 0 < days <= 365:
            raise InputError("An invitation lasts for more than 0 days, and at most 365. Change `days=`.")
        secret, fingerprint = secrets.token_hex(SECRET_BYTES), Identity.of(self._home).fingerprint
        expires = datetime.now(UTC).replace(microsecond=0) + timedelta(days=days)
        with self._changing() as members:
            if alike := [other for other in members if other != name and other.casefold() == name.casefold()]:
                raise InputError(
                    f"{name!r} could be taken for {alike[0]!r}. Use that name, or a clearly different one."
                )
            members[name] = members.get(name, MemberEntry()).model_copy(
                update={"secret": sha256(secret), "expires": expires}
            )
        line = HubInvitation(address, fingerprint, name, secret).line
        return Invite(name=name, invitation=line, expires=expires, fingerprint=fingerprint)

    def revoke(self, name: str) -> Invite:
        """Its keys and its invitation count no more."""
        Office(self._home).required_settings()
        with self._changing() as members:
            if (name := tidy_name(name)) not in members:
                raise InputError(f"{name!r} was never invited. {suggest(name, members) if members else ''}".strip())
            members[name] = MemberEntry(state="revoked", keys=members[name].keys)
        return Invite(name=name, invitation=None, expires=None, fingerprint=Identity.of(self._home).fingerprint)

    def admit(self, secret: str, keys: PublicKeys) -> None:
        """Use an invitation. A node that never got the answer may ask again."""
        with self._changing() as members:
            member = members.get(keys.name, MemberEntry())
            if not hmac.compare_digest(member.secret or "", sha256(secret)):
                raise RefusedError(_NO_INVITATION)
            if member.expires is None:
                if (member.state, member.keys) != ("member", keys):
                    raise RefusedError(_NO_INVITATION)
            elif datetime.now(UTC) > member.expires:
                raise RefusedError("This invitation has expired. Ask the publisher for a new one.")
            _refuse_unfit(keys, members)
            members[keys.name] = MemberEntry(state="member", keys=keys, secret=member.secret)

    def follow(self, name: str, successions: Sequence[Signed]) -> bool:
        """Take the keys that a member's own have signed as their successors. Returns whether anything changed."""
        member = self.read().get(name, MemberEntry())
        if (
            member.keys is None
            or member.state == "revoked"
            or (new := followed(member.keys, successions)) == member.keys
        ):
            return False
        with self._changing() as members:
            if members[name] == member and new is None:
                members[name] = member.model_copy(update={"state": "revoked"})
            elif members[name] == member and new:
                _refuse_unfit(new, members)
                members[name] = member.model_copy(update={"keys": new})
        return True

    def leave(self, name: str) -> None:
        """By the member's own wish."""
        with self._changing() as members:
            if members[name].state == "member":
                members[name] = members[name].model_copy(update={"state": "left"})

    @contextmanager
    def _changing(self) -> Iterator[dict[str, MemberEntry]]:
        with FileLock(self._home.folder(HUB) / ".members"):
            yield (members := dict(before := self.read()))
            if members != before:
                write_whole(self._path, _Register(members=members).model_dump_json(indent=1).encode())


def _checked(name: str) -> str:
    try:
        name = TypeAdapter[str](Name).validate_python(name)
    except ValidationError:
        raise InputError("An owner's name has 1 to 200 characters, and no line break. Give another.") from None
    if plain_name(name) in ("publisher", "test"):
        raise InputError(f"{name!r} marks your own rows in a table, so no owner can have that name. Give another.")
    return name


def _refuse_unfit(keys: PublicKeys, members: dict[str, MemberEntry]) -> None:
    """One party under two names could pass for two peers."""
    try:
        key = load_ssh_public_key(keys.node.encode())
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if (
        not isinstance(key, EllipticCurvePublicKey)
        or keys.node != key.public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()
    ):
        raise RefusedError("Your node's key is not as fedpact makes them. Replace your keys.")
    for name, member in members.items():
        theirs = member.keys if name != keys.name and member.state == "member" else None
        if theirs and {theirs.signing, theirs.mask, theirs.node} & {keys.signing, keys.mask, keys.node}:
            raise RefusedError("Another member has these keys. Each owner needs a home of its own.")
