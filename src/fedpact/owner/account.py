"""An owner's own record of all that was released from one data set, over that data's whole life."""

import json
import math
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict, dataclass
from datetime import UTC, datetime
from pathlib import Path

from fedpact.errors import InputError
from fedpact.files import durable_database
from fedpact.formats import account_1
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Releases, Shares, composed_epsilon
from fedpact.privacy.mechanism import as_shares

FORMAT = 2
SUFFIX = ".account.sqlite"
DEFAULT_DELTA = 1e-5
APPRAISAL = "appraisal"  # opens the purpose of a release that is no round
_SCHEMA = (
    "CREATE TABLE settings (id TEXT NOT NULL, max_epsilon REAL, delta REAL NOT NULL)",
    # sigma, rate and steps say what was released, whatever made it. A null sigma is a release without noise.
    "CREATE TABLE releases (id TEXT PRIMARY KEY, time TEXT, contract TEXT NOT NULL, purpose TEXT NOT NULL, "
    "sigma REAL, rate REAL, steps INTEGER, noise TEXT, request TEXT, sent BLOB)",
)
_COLUMNS = "id, time, contract, purpose, sigma, rate, steps, noise"


class LimitError(Exception):
    """A release would pass a limit on ε, and was not made."""


@dataclass(frozen=True)
class Use:
    """What an owner releases under one contract."""

    contract: str
    purpose: str
    noise: Noise | None
    max_epsilon: float = math.inf
    """The limit for this contract alone."""


@dataclass(frozen=True)
class Entry:
    """Equal releases under one contract. `releases` is None if they had no noise."""

    contract: str
    purpose: str
    releases: Releases | None
    noise: Noise | None
    count: int
    first: str | None
    last: str | None


def beside(data: Path) -> Path:
    """Where the account of the file `data` is kept."""
    data = data.resolve()
    return data.with_name(data.name + SUFFIX)


def total_epsilon(entries: list[Entry], delta: float, *, replaced: bool = False) -> float:
    """ε for one record over all `entries`. It is infinite if any had no noise."""
    releases = [entry.releases for entry in entries if entry.releases]
    return composed_epsilon(releases, delta, replaced=replaced) if len(releases) == len(entries) else math.inf


def contract_epsilon(entries: list[Entry], use: Use) -> float:
    """ε of `use`'s contract, for the unit that it protects."""
    own = [entry for entry in entries if entry.contract == use.contract]
    if use.noise is None:
        return math.inf if own else 0.0
    noises = [(e.noise, e.count) for e in own if e.noise and e.noise.unit == use.noise.unit]
    if len(noises) < len(own):  # only one record's ε can be added up across units
        return total_epsilon(own, use.noise.delta)
    return composed_epsilon([noise.mechanism.releases(count) for noise, count in noises], use.noise.delta)


def planned(use: Use, rounds: int | Shares) -> list[Entry]:
    """The entries that so many more releases would add."""
    entries = []
    for share, count in as_shares(rounds).items():
        noise = use.noise.for_share(share) if use.noise else None
        releases = noise.mechanism.record_releases(count) if noise else None
        entries += [Entry(use.contract, use.purpose, releases, noise, count, None, None)] if count else []
    return entries


class Account:
    """A row for each release that may have left. A contract's last one is kept, to answer the same request again.

    Opening it creates it, or migrates one of format 1. Each new release is also recorded in `copy_to`.
    """

    def __init__(self, path: Path, copy_to: "Account | None" = None) -> None:
        self.path, self._copy_to = path, copy_to
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            version = database.execute("PRAGMA user_version").fetchone()[0]
            if version > FORMAT:
                raise InputError(f"{path} has format {version}, from a newer fedpact. Upgrade fedpact.")
            if version < FORMAT:
                _create(database, migrating=version == 1)
            self.id: str = database.execute("SELECT id FROM settings").fetchone()[0]
            """It stands for the contract of an owner's file that names none."""

    def limit(self) -> tuple[float | None, float]:
        """The lifetime limit on ε, if there is one, and the δ that it is at."""
        with self._transaction() as database:
            return _limit(database)

    def set_limit(self, max_epsilon: float | None, delta: float | None) -> None:
        """Change whichever is given."""
        with self._transaction() as database:
            database.execute(
                "UPDATE settings SET max_epsilon = coalesce(?, max_epsilon), delta = coalesce(?, delta)",
                (max_epsilon, delta),
            )

    def entries(self) -> list[Entry]:
        """In the order in which they began."""
        with self._transaction() as database:
            return _entries(database)

    def rounds(self, contract: str) -> int:
        """The releases that were made under `contract`, but for an appraisal."""
        own = (entry for entry in self.entries() if entry.contract == contract)
        return sum(entry.count for entry in own if not entry.purpose.startswith(APPRAISAL))

    def sent(self, contract: str, request: str) -> bytes | None:
        """The contract's last release, if that answered `request`."""
        with self._transaction() as database:
            return _sent(database, contract, request)

    def merge(self, other: "Account") -> None:
        """Count `other`'s releases here too, each once. Its limit holds here too, unless there is one."""
        with other._transaction() as database:
            rows = database.execute(f"SELECT {_COLUMNS}, request, sent FROM releases ORDER BY rowid").fetchall()
            limit, delta = _limit(database)
        with self._transaction() as database:
            database.executemany("INSERT OR IGNORE INTO releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", rows)
            if limit is not None:
                database.execute(
                    "UPDATE settings SET max_epsilon = ?, delta = ? WHERE max_epsilon IS NULL",
                    (limit, delta),
                )

    def release(
        self, use: Use, request: str, make: Callable[[], bytes], check: Callable[[], None] | None = None
    ) -> bytes:
        """What `make` gives for `request`. It is on the disk that this happened before `make` touches the data.

        `check` is called for a release that is new and within the limits. If it raises, nothing is spent.
        """
        with self._transaction() as database:
            if (known := _sent(database, use.contract, request)) is not None:
                return known
            after = _entries(database) + planned(use, 1)
            limit, delta = _limit(database)
            if contract_epsilon(after, use) > use.max_epsilon:
                raise LimitError(f"max_epsilon = {use.max_epsilon:g}")
            if limit is not None and total_epsilon(after, delta) > limit:
                raise LimitError(f"the lifetime limit of ε = {limit:g}")
            if check:
                check()
            row, now = secrets.token_hex(16), datetime.now(UTC).isoformat(timespec="seconds")
            _insert(database, row, use, request, now)
        if self._copy_to:
            with self._copy_to._transaction() as database:
                _insert(database, row, use, request, now)
        content = make()
        with self._transaction() as database:
            database.execute("UPDATE releases SET sent = NULL WHERE contract = ? AND sent NOT NULL", (use.contract,))
            database.execute("UPDATE releases SET sent = ? WHERE id = ?", (content, row))
        return content

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(durable_database(self.path)) as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(
                f"The privacy account {self.path} cannot be used ({error}). Check its folder, its permissions and the "
                "disk. Do not delete it or put an older copy in its place, as that would forget spent ε."
            ) from error


def _create(database: sqlite3.Connection, migrating: bool) -> None:
    if not migrating and database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
        raise sqlite3.DatabaseError("it is another program's database")
    own = secrets.token_hex(8)
    for statement in _SCHEMA:
        database.execute(statement)
    database.execute("INSERT INTO settings VALUES (?, NULL, ?)", (own, DEFAULT_DELTA))
    if migrating:
        for request, stored, sent in account_1.take_releases(database):
            row = secrets.token_hex(16)
            _insert(database, row, Use(own, account_1.PURPOSE, _noise(stored)), request, None)
            database.execute("UPDATE releases SET sent = ? WHERE id = ?", (sent, row))
    database.execute(f"PRAGMA user_version = {FORMAT}")


def _insert(database: sqlite3.Connection, row: str, use: Use, request: str, time: str | None) -> None:
    released = use.noise.mechanism.record_releases(1) if use.noise else (None, None, None)
    noise = json.dumps(use.noise and asdict(use.noise))
    database.execute(
        f"INSERT INTO releases ({_COLUMNS}, request) VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (row, time, use.contract, use.purpose, *released, noise, request),
    )


def _sent(database: sqlite3.Connection, contract: str, request: str) -> bytes | None:
    query = "SELECT sent FROM releases WHERE contract = ? AND request = ? AND sent NOT NULL"
    return (database.execute(query, (contract, request)).fetchone() or [None])[0]


def _limit(database: sqlite3.Connection) -> tuple[float | None, float]:
    return database.execute("SELECT max_epsilon, delta FROM settings").fetchone()


def _entries(database: sqlite3.Connection) -> list[Entry]:
    rows = database.execute(
        "SELECT contract, purpose, sigma, rate, sum(steps), noise, count(*), min(time), max(time) FROM releases "
        "GROUP BY contract, purpose, sigma, rate, noise ORDER BY min(rowid)"
    )
    return [
        Entry(contract, purpose, Releases(sigma, rate, steps) if sigma else None, _noise(noise), count, first, last)
        for contract, purpose, sigma, rate, steps, noise, count, first, last in rows
    ]


def _noise(stored: str) -> Noise | None:
    settings = json.loads(stored)
    return Noise(**settings) if settings else None
