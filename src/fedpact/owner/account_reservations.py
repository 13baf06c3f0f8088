"""The releases that an account keeps room for. Without this file the limit still holds, but a job may be starved."""

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.owner.account_entries import Entry
from fedpact.privacy import Noise
from fedpact.records import Record

FORMAT = 1


class Reservation(Record):
    """All that one accepted contract may release, with what it has released already."""

    purpose: str
    person_column: str | None
    releases: tuple[tuple[Noise | None, int], ...]

    @classmethod
    def of(cls, purpose: str, person_column: str | None, entries: list[Entry]) -> "Reservation":
        """For just these `entries`."""
        return cls(purpose=purpose, person_column=person_column, releases=list(_counts(entries).items()))

    def rest(self, contract: str, entries: list[Entry]) -> list[Entry]:
        """What is not yet among an account's `entries`."""
        made = _counts([entry for entry in entries if entry.contract == contract and not entry.is_appraisal])
        blank = Entry(contract, self.purpose, self.person_column, None, None, 0)
        return [
            replace(blank, releases=noise.mechanism.record_releases(count) if noise else None, noise=noise, count=count)
            for noise, count in (Counter(dict(self.releases)) - made).items()
        ]


class Reservations(Record):
    """An account's, by contract."""

    format: int = FORMAT
    open: dict[str, Reservation] = {}  # noqa: RUF012
    recounted: tuple[str, ...] = ()
    """The contracts that were counted in full after a restore. They release nothing more."""

    @classmethod
    def at(cls, path: Path) -> "Reservations":
        """There are none until the file is written."""
        return read_format(path, cls, path.read_bytes(), FORMAT) if path.exists() else cls()

    def rest(self, entries: list[Entry], but: Collection[str] = ()) -> list[Entry]:
        """All that is reserved and not yet among `entries`, `but` for those contracts."""
        return [e for contract, kept in self.open.items() if contract not in but for e in kept.rest(contract, entries)]

    def write(self, path: Path, contract: str, reservation: Reservation | None, *, recounted: bool = False) -> None:
        """Save them with this `reservation` for `contract`, or with none."""
        kept = {name: found for name, found in (self.open | {contract: reservation}).items() if found}
        changed = Reservations(open=kept, recounted=sorted({*self.recounted, *[contract] * recounted}))
        if changed != self:
            write_whole(path, changed.model_dump_json(indent=1).encode())


def _counts(entries: list[Entry]) -> Counter[Noise | None]:
    counts = Counter[Noise | None]()
    for entry in entries:
        counts[entry.noise] += entry.count
    return counts
