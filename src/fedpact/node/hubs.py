"""The hubs that a home has joined."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.identity.keys import PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.node.bell import NODE
from fedpact.records import Record
from fedpact.standing.post import HubCard, MemberList
from fedpact.tables import read_text

FORMAT = 1
_HUBS, _FILE = "hubs", "hub.json"


class Seat(Record):
    """An owner's place at one hub."""

    format: int = FORMAT
    address: str
    fingerprint: str
    """The publisher's, from the first invitation. It names the seat, even once the card has newer keys."""
    name: str
    """The owner's, there."""
    signed_card: Signed
    signed_members: Signed | None = None
    is_member: bool = True
    """By the hub's last word."""
    has_left: bool = False
    """By the owner's, which the hub may not have heard yet."""

    @property
    def card(self) -> HubCard:
        """It was held against the `fingerprint` before it was kept."""
        return self.signed_card.opened(HubCard)

    @property
    def publisher(self) -> str:
        """The fingerprint of its keys of today."""
        return self.card.keys.fingerprint

    @property
    def members(self) -> tuple[PublicKeys, ...]:
        """As the publisher lists them."""
        listed = self.signed_members
        return listed.opened(MemberList, self.signed_card.key).members if listed else ()


@dataclass(frozen=True)
class JoinedHub:
    """The hub of the publisher with this `fingerprint`. Its seat is read anew each time, as commands change it."""

    home: Home
    fingerprint: str

    @property
    def seat(self) -> Seat:
        """As it is now."""
        return _read(self._file)

    def change(self, **changes: object) -> None:
        """Set some fields of the seat."""
        with self._locked():
            if (changed := (seat := self.seat).model_copy(update=changes)) != seat:
                self._write(changed)

    def take_seat(self, seat: Seat) -> None:
        """In place of any earlier one."""
        with self._locked():
            self._write(seat)

    @property
    def _file(self) -> Path:
        return self.home.path / NODE / _HUBS / plain_code(self.fingerprint) / _FILE

    def _write(self, seat: Seat) -> None:
        write_whole(self._file, seat.model_dump_json(indent=1).encode())

    @contextmanager
    def _locked(self) -> Iterator[None]:
        with FileLock(self.home.folder(NODE) / "hubs.lock"):
            yield


def plain_code(text: str) -> str:
    """A fingerprint or a code, however it was typed."""
    return "".join(text.lower().split())


def joined_hubs(home: Home) -> list[JoinedHub]:
    """Also those that it has left."""
    return [JoinedHub(home, _read(path).fingerprint) for path in sorted((home.path / NODE / _HUBS).glob(f"*/{_FILE}"))]


def refuse_if_uncounted(home: Home, sources: Collection[str]) -> None:
    """Raise if the home is a member of a hub that is not among the `sources` that a restore has counted."""
    for seat in (hub.seat for hub in joined_hubs(home)):
        if seat.is_member and not seat.has_left and seat.address not in sources:
            raise InputError(
                f"What you signed for the hub at {seat.address} has not been counted. Start `node()`, and try again in "
                "half a minute. If that hub is gone for good, `leave()` it, and lower your limit by what it had."
            )


def hubs_named(home: Home, word: str | None) -> list[JoinedHub]:
    """Those of which the owner is a member, with this address or fingerprint if one is given."""
    seats = [seat for hub in joined_hubs(home) if (seat := hub.seat).is_member and not seat.has_left]
    if not seats:
        raise InputError(f"{home.path} belongs to no hub. Give `node()` the invitation that a publisher has sent you.")
    found = [s for s in seats if word in (None, s.address) or plain_code(s.publisher) == plain_code(word or "")]
    if not found:
        raise InputError(f"You belong to no hub {word!r}. Name one of: {', '.join(s.address for s in seats)}.")
    return [JoinedHub(home, seat.fingerprint) for seat in found]


def _read(path: Path) -> Seat:
    return read_format(path, Seat, read_text(path), FORMAT)
