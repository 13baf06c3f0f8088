"""What a hub keeps of itself in the home: its settings, whether it is up, and who is online."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock, Timeout

from fedpact.errors import FedpactError, InputError
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.owner.files import split_address
from fedpact.records import Record

FORMAT = 1
HUB = "hub"


class HubSettings(Record):
    """How the hub was last started."""

    format: int = FORMAT
    address: str
    listen: str | None = None
    certificate: Path | None = None
    key: Path | None = None


class _Presence(Record):
    format: int = FORMAT
    online: tuple[str, ...]


@dataclass(frozen=True)
class Office:
    """The hub's folder in a `home`."""

    home: Home

    @property
    def path(self) -> Path:
        """It is not there until a hub has been started."""
        return self.home.path / HUB

    def settings(self) -> HubSettings | None:
        """None if the home has no hub."""
        path = self.path / "settings.json"
        return read_format(path, HubSettings, path.read_bytes(), FORMAT) if path.exists() else None

    def required_settings(self) -> HubSettings:
        """For what needs a hub, though that need not be up."""
        if (settings := self.settings()) is None:
            raise InputError(f"{self.home.path} has no hub yet. Start one with `hub()`, which takes its address.")
        return settings

    def chosen(
        self, address: str | None, listen: str | None, certificate: Path | None, key: Path | None
    ) -> HubSettings:
        """With an `address`, just what is given. Without one, what is given replaces only that of the last start."""
        if (certificate is None) != (key is None):
            raise InputError("A certificate needs its private key. Give both `certificate=` and `key=`, or neither.")
        if (last := HubSettings(address=address) if address else self.settings()) is None:
            raise InputError("Give the address at which owners will reach this hub, such as fl.example.org:9092.")
        given = {"listen": listen, "certificate": certificate and certificate.absolute(), "key": key and key.absolute()}
        settings = last.model_copy(update={name: value for name, value in given.items() if value})
        if split_address(settings.address)[0] in ("0.0.0.0", "::"):
            raise InputError(
                f"Owners cannot call {settings.address}. Give that as `listen=`, beside this machine's name."
            )
        split_address(settings.listen or settings.address)
        return settings

    def keep(self, settings: HubSettings) -> None:
        """For invitations, and for the next start."""
        write_whole(self.home.folder(HUB) / "settings.json", settings.model_dump_json(indent=1).encode())

    @contextmanager
    def occupied(self) -> Iterator[None]:
        """The hub is up during the block."""
        try:  # it waits a little, as `is_up` takes the lock for a moment
            held = FileLock(self.home.folder(HUB) / ".up").acquire(timeout=1)
        except Timeout:
            raise FedpactError(f"The hub of {self.home.path} is up already. Stop that one first.") from None
        with held:
            self.note_online(())
            yield

    def is_up(self) -> bool | None:
        """None if the home has no hub."""
        if self.settings() is None:
            return None
        try:
            with FileLock(self.path / ".asking"), FileLock(self.path / ".up", timeout=0):
                return False
        except Timeout:
            return True

    def note_online(self, names: Collection[str]) -> None:
        """For other processes to show."""
        write_whole(self.path / "online.json", _Presence(online=sorted(names)).model_dump_json().encode())

    def online(self) -> frozenset[str]:
        """The members whose nodes are calling. Nobody is while the hub is down."""
        if not (self.is_up() and (path := self.path / "online.json").exists()):
            return frozenset()
        return frozenset(read_format(path, _Presence, path.read_bytes(), FORMAT).online)
