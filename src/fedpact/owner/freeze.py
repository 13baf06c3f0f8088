"""A home that may be an older copy of itself spends nothing. This is how that is noticed, and remembered."""

import hashlib
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from pydantic import AwareDatetime

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import cache_folder, write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.records import Record

FORMAT = 1
FROZEN, PLACE = "frozen.json", "place"
MEND = "It spends nothing until what it forgot is counted again. See how with `restore()`."


class Recounted(Record):
    """An offer that the owner has answered, as its own signed records show."""

    publisher: str
    purpose: str
    time: AwareDatetime
    """Of the acceptance, or else of the bid."""
    accepted: bool
    """If not, only the bid's appraisal is counted."""
    epsilon: float | None
    """What the account now holds for it. None if it has no noise."""


class Freeze(Record):
    """Why a home spends nothing, and how far it has counted again."""

    format: int = FORMAT
    why: str
    since: AwareDatetime
    sources: tuple[str, ...] = ()
    """The hubs and folders whose records were counted."""
    counted: dict[str, Recounted] = {}  # noqa: RUF012

    def keep(self, home: Home) -> None:
        """Save it."""
        write_whole(home.path / FROZEN, self.model_dump_json(indent=1).encode())


def freeze_of(home: Home) -> Freeze | None:
    """None if the home may spend, as far as has been noticed."""
    path = home.path / FROZEN
    return read_format(path, Freeze, path.read_bytes(), FORMAT) if path.exists() else None


def freeze(home: Home, why: str) -> None:
    """Stop all spending. `why` follows "Your home"."""
    if not (home.path / FROZEN).exists():
        Freeze(why=why, since=datetime.now(UTC).replace(microsecond=0)).keep(home)


def refuse_if_frozen(home: Home) -> None:
    """Raise, with the cause and the mend."""
    if found := freeze_of(home):
        raise InputError(f"Your home {found.why}. {MEND}")


def notice_copy(home: Home, account: str, releases: int) -> None:
    """Freeze a home that is in another folder than it was, or whose `account` once had more `releases`."""
    if not home.has_keys:  # it has signed nothing, like that of a simulated owner
        return
    marked = 0
    with suppress(OSError, ValueError):
        marked = int(_mark(home, account).read_bytes())
    if releases < marked:
        freeze(home, f"is an older copy of itself: an account has {releases:,} releases, and once had {marked:,}")
    elif releases > marked:
        set_mark(home, account, releases)
    if not (place := home.path / PLACE).exists():
        write_whole(place, _place_of(home))
    elif _is_elsewhere(home):
        freeze(home, "is a copy, or was moved to another disk, so it may have forgotten what it spent")


def set_mark(home: Home, account: str, releases: int) -> None:
    """Note outside the home how many `releases` the account with that ID has."""
    try:
        write_whole(_mark(home, account), str(releases).encode())
    except OSError as error:
        warn(f"{cache_folder('marks')} cannot be written ({error.strerror}), so an older home may pass unnoticed.")


def thaw(home: Home) -> None:
    """Let it spend again, from the folder that it is in now."""
    write_whole(home.path / PLACE, _place_of(home))
    (home.path / FROZEN).unlink(missing_ok=True)


def _mark(home: Home, account: str) -> Path:
    """In the cache, since backups leave that out."""
    return cache_folder("marks") / hashlib.sha256(account.encode() + bytes(home.path.resolve())).hexdigest()[:32]


def _is_elsewhere(home: Home) -> bool:
    return (home.path / PLACE).read_bytes() != _place_of(home)


def _place_of(home: Home) -> bytes:
    """The folder's number on its disk. The disk's own number may change at each boot."""
    return str(home.path.stat().st_ino).encode()
