"""An account's file: its tables, its seal, and all that it holds as records that are checked."""

import hashlib
import json
import sqlite3
from contextlib import closing
from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, StrictStr, TypeAdapter, field_validator, model_validator

from fedpact.errors import InputError
from fedpact.formats import account_1, account_2
from fedpact.owner.account_entries import Entry
from fedpact.privacy import Noise
from fedpact.privacy.accounting import Releases
from fedpact.records import Record

FORMAT = 3
DEFAULT_DELTA, LEAST_DELTA, HIGHEST_LIMIT = 1e-5, 1e-12, 1e6
_SCHEMA = f"""
CREATE TABLE settings (id TEXT NOT NULL, max_epsilon REAL, delta REAL NOT NULL, seal TEXT);
-- sigma, rate and steps say what was released, whatever made it. A null sigma is a release without noise.
CREATE TABLE releases (id TEXT NOT NULL, time TEXT, contract TEXT NOT NULL, purpose TEXT NOT NULL, person_column TEXT,
    sigma REAL, rate REAL, steps INTEGER, noise TEXT);
-- The last answer under each contract, so that the same request costs nothing again.
CREATE TABLE answers (contract TEXT PRIMARY KEY, request TEXT NOT NULL, sent BLOB NOT NULL);
-- Other accounts' limits that were taken over, so that each is taken once.
CREATE TABLE imported_limits (source TEXT PRIMARY KEY);
PRAGMA user_version = {FORMAT};
"""
_NOISE = TypeAdapter[Noise | None](Noise | None)
_MACHINE_FAULTS = ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "LOCKED", "PERM", "NOMEM")


class DamagedError(InputError):
    """A file is not an account as fedpact left it."""


class StoredRelease(Record):
    """One release. It is counted by its `noise`, and a file whose other columns say otherwise is damaged."""

    id: StrictStr
    time: StrictStr | None = None
    contract: StrictStr
    purpose: StrictStr
    person_column: StrictStr | None = None
    noise: Noise | None

    @field_validator("noise", mode="before")
    @classmethod
    def _parsed(cls, noise: Any) -> Any:
        return _NOISE.validate_json(noise, strict=True) if isinstance(noise, str) else noise

    @model_validator(mode="wrap")
    @classmethod
    def _is_possible(cls, stored: dict[str, Any], validate: Any) -> Any:
        release = validate(stored)
        sigma, _, steps = release.released
        if release.noise and not (1e-30 < sigma < 1e30 and 0 < steps < 1e9):
            raise ValueError("has noise that cannot be counted")
        if "sigma" in stored and tuple(stored.get(column) for column in Releases._fields) != release.released:
            raise ValueError("contradicts itself")
        return release

    @property
    def released(self) -> tuple[Any, Any, Any]:
        """Its columns sigma, rate and steps."""
        return self.noise.mechanism.record_releases(1) if self.noise else (None, None, None)

    @property
    def identity(self) -> tuple[Any, ...]:
        """Two releases are one only if all this agrees, so a file cannot hide one by taking its ID first."""
        return (self.id, self.contract, self.person_column, *self.released)


class StoredAccount(Record):
    """All that counts in an account's file. Kept answers are left out, as nobody can tell who wrote them."""

    id: StrictStr
    max_epsilon: Annotated[float, Field(gt=0, le=HIGHEST_LIMIT, strict=True)] | None = None
    delta: Annotated[float, Field(ge=LEAST_DELTA, lt=1, strict=True)] = DEFAULT_DELTA
    releases: tuple[StoredRelease, ...] = ()

    @model_validator(mode="after")
    def _ids_differ(self) -> Self:
        if len({release.identity for release in self.releases}) < len(self.releases):
            raise ValueError("has one release twice")
        return self

    def entries(self) -> list[Entry]:
        """As an account that had just these releases would give them."""
        with closing(sqlite3.connect(":memory:")) as database:
            database.deserialize(file_of(self.id, [self]))
            return entries_in(database)


def read_account(path: Path, *, sealed: bool = False) -> StoredAccount:
    """An account from anywhere, and of any format unless it must be `sealed`. The file is not changed."""
    try:
        with closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=ro", uri=True, timeout=60)) as database:
            database.execute("BEGIN")
            version = _format_of(database, "main", path)
            reader = account_1 if version == 1 else account_2  # format 3 only adds to 2
            tables = {name for (name,) in database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")}
            if version < 1 or not tables >= reader.TABLES:  # a view in a table's place could run for ever
                raise DamagedError
            if (sealed or version == FORMAT) and not intact_seal(database, "main", path):
                raise DamagedError
            return StoredAccount.model_validate(reader.read(database))
    except (sqlite3.Error, ValueError, ArithmeticError) as error:
        if isinstance(error, InputError) and not isinstance(error, DamagedError):
            raise
        if is_machine_fault(error):
            raise InputError(f"The account {path} cannot be read ({error}). Check its permissions.") from error
        raise DamagedError(
            f"{path} is damaged, or is no privacy account, and nothing of it was counted. Deleting it would forget "
            "spent ε. Count the account.sqlite of each of its contracts with `account()` and its `merge=`, set your "
            "limit again, and only then move it away."
        ) from error


def is_machine_fault(error: Exception) -> bool:
    """Whether the disk or a permission is at fault, and not what the file holds."""
    name = getattr(error, "sqlite_errorname", None) or ""
    return isinstance(error, OSError) or name.removeprefix("SQLITE_").startswith(_MACHINE_FAULTS)


def _format_of(database: sqlite3.Connection, schema: str, path: Path) -> int:
    """It is an error if that is a later release's."""
    version: int = database.execute(f"PRAGMA {schema}.user_version").fetchone()[0]
    if version > FORMAT:
        raise InputError(f"{path} has format {version}, from a newer fedpact. Upgrade fedpact.")
    return version


def file_of(name: str, accounts: list[StoredAccount]) -> bytes:
    """A new file with the ID `name`, and with all that `accounts` hold."""
    with closing(sqlite3.connect(":memory:", isolation_level=None)) as database:
        database.executescript(_SCHEMA)
        delta = min((account.delta for account in accounts), default=DEFAULT_DELTA)
        database.execute("INSERT INTO settings VALUES (?, NULL, ?, NULL)", (name, delta))
        for account in accounts:
            bring_in(database, "main", account)
        database.execute("UPDATE settings SET seal = ?", (seal_of(database, "main"),))
        return database.serialize()


def add_release(database: sqlite3.Connection, schema: str, release: StoredRelease) -> None:
    """Add its row."""
    noise = json.dumps(release.noise and asdict(release.noise))
    row = (release.id, release.time, release.contract, release.purpose, release.person_column, *release.released, noise)
    database.execute(f"INSERT INTO {schema}.releases VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)


def bring_in(database: sqlite3.Connection, schema: str, other: StoredAccount) -> None:
    """Add the releases of `other` that are new. Of two limits, the lower ε and the lower δ hold."""
    known = set(database.execute(f"SELECT id, contract, person_column, sigma, rate, steps FROM {schema}.releases"))
    for release in other.releases:
        if release.identity not in known:
            add_release(database, schema, release)
    if other.max_epsilon is None:
        return
    source = f"{other.id} {other.max_epsilon} {other.delta}"
    if database.execute(f"INSERT OR IGNORE INTO {schema}.imported_limits VALUES (?)", (source,)).rowcount:
        database.execute(
            f"UPDATE {schema}.settings SET max_epsilon = min(coalesce(max_epsilon, :limit), :limit), "
            "delta = min(delta, :delta)",
            {"limit": other.max_epsilon, "delta": other.delta},
        )


def entries_in(database: sqlite3.Connection, since: str = "", until: str = "~") -> list[Entry]:
    """In the order in which they began. A release whose time is not known lies in every span."""
    return [
        Entry(contract, purpose, column, sigma and Releases(sigma, rate, steps), _NOISE.validate_json(noise), *rest)
        for contract, purpose, column, sigma, rate, steps, noise, *rest in _summary(database, "main", since, until)
    ]


def seal_of(database: sqlite3.Connection, schema: str) -> str:
    """A hash of all that any ε or limit depends on. It shows accidents and edits by hand, and has no secret."""
    settings = database.execute(f"SELECT id, max_epsilon, delta FROM {schema}.settings").fetchall()
    limits = database.execute(f"SELECT source FROM {schema}.imported_limits ORDER BY source").fetchall()
    return hashlib.sha256(ascii([settings, limits, _summary(database, schema)]).encode()).hexdigest()


def intact_seal(database: sqlite3.Connection, schema: str, path: Path) -> str | None:
    """The seal of the file at `path`, if it is whole and still holds what was sealed."""
    if _format_of(database, schema, path) != FORMAT:
        return None
    pages, size = (database.execute(f"PRAGMA {schema}.{name}").fetchone()[0] for name in ("page_count", "page_size"))
    seal, stored = seal_of(database, schema), database.execute(f"SELECT seal FROM {schema}.settings").fetchall()
    return seal if stored == [(seal,)] and path.stat().st_size >= pages * size else None


def _summary(database: sqlite3.Connection, schema: str, since: str = "", until: str = "~") -> list[Any]:
    return database.execute(
        "SELECT contract, purpose, person_column, sigma, rate, sum(steps), noise, count(*), min(time), max(time) "
        f"FROM {schema}.releases WHERE time IS NULL OR time BETWEEN ? AND ? "
        "GROUP BY contract, purpose, person_column, sigma, rate, noise ORDER BY min(rowid)",
        (since, until),
    ).fetchall()
