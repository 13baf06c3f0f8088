"""An append-only, hash-chained ledger in SQLite."""

import hashlib
import json
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Annotated, Any

from pydantic import Field, TypeAdapter

from fedpact.errors import FedpactError, InputError
from fedpact.files import durable_database
from fedpact.formats import ledger_1
from fedpact.ledger.records import FORMAT, Close, Payout, Round, Terms, WorkerPayout

FILE = "ledger.sqlite"
Entry = Terms | Round | Close
_ENTRY: TypeAdapter[Entry] = TypeAdapter(Annotated[Entry, Field(discriminator="kind")])
_PAYOUT_COLUMNS = ", ".join(Payout.model_fields)
_SCHEMA = (
    "CREATE TABLE records (position INTEGER PRIMARY KEY, body TEXT NOT NULL, hash TEXT NOT NULL)",
    "CREATE TABLE payments (name TEXT NOT NULL UNIQUE, "
    + ", ".join(f"{column} INTEGER NOT NULL" for column in Payout.model_fields if column != "name")
    + ")",
    "CREATE TABLE worker_payments (owner TEXT NOT NULL, worker INTEGER NOT NULL, amount INTEGER NOT NULL)",
    "CREATE TABLE checkpoint (id INTEGER PRIMARY KEY, state BLOB NOT NULL)",
    f"PRAGMA user_version = {FORMAT}",
)


class DamagedLedgerError(FedpactError):
    """The file cannot be read as a ledger."""


def chain(previous: str, body: str) -> str:
    """A record's hash, from the last one and its own JSON."""
    return hashlib.sha256(f"{previous}\n{body}".encode()).hexdigest()


@dataclass
class History:
    """A ledger as it was read. `fault` names the first record that breaks the chain."""

    terms: Terms | None = None
    rounds: list[Round] = field(default_factory=list)
    close: Close | None = None
    payments: list[dict[str, Any]] = field(default_factory=list)
    worker_payments: list[tuple[Any, Any, Any]] = field(default_factory=list)
    hashes: list[str] = field(default_factory=list)
    checkpoint: bytes | None = None
    fault: str | None = None

    @property
    def head(self) -> str:
        """The last hash of the chain."""
        return self.hashes[-1] if self.hashes else ""


class Ledger:
    """The ledger in a run's folder. Each call is one transaction."""

    def __init__(self, folder: Path) -> None:
        self.path = folder / FILE

    def open(self, terms: Terms) -> None:
        """Create the tables, and write the first record."""
        with self._transaction() as database:
            for statement in _SCHEMA:
                database.execute(statement)
            _append(database, terms)

    def add_round(self, round_: Round, checkpoint: bytes) -> None:
        """Record a round and the state after it, both or neither."""
        with self._transaction() as database:
            _append(database, round_)
            database.execute("REPLACE INTO checkpoint VALUES (1, ?)", (checkpoint,))

    def close(
        self,
        payouts: Sequence[Payout],
        workers: Sequence[WorkerPayout],
        model: bytes | None,
        unfinished: Round | None = None,
    ) -> None:
        """Record the payments and the hash of the saved `model`."""
        marks = ", ".join(f":{column}" for column in Payout.model_fields)
        with self._transaction() as database:
            rows = (payout.model_dump() for payout in payouts)
            database.executemany(f"INSERT INTO payments ({_PAYOUT_COLUMNS}) VALUES ({marks})", rows)
            wages = ((payout.owner, payout.worker, payout.amount) for payout in workers)
            database.executemany("INSERT INTO worker_payments VALUES (?, ?, ?)", wages)
            paid, withheld = sum(p.amount for p in payouts), sum(p.withheld for p in payouts)
            digest = None if model is None else hashlib.sha256(model).hexdigest()
            _append(database, Close(paid=paid, withheld=withheld, model_sha256=digest, unfinished=unfinished))

    def head(self) -> str:
        """The last hash of the chain."""
        with self._transaction() as database:
            return _last(database)[1]

    def read(self) -> History:
        """All that the ledger holds. Terms of an earlier format are read as today's."""
        history = History()
        if not self.path.exists():
            return history
        try:
            with closing(sqlite3.connect(self.path, timeout=60, isolation_level=None)) as database:
                database.execute("BEGIN")  # one transaction, or a round that is written meanwhile looks like tampering
                version = database.execute("PRAGMA user_version").fetchone()[0]
                if version > FORMAT:
                    raise InputError(f"{self.path} has format {version}, from a newer fedpact. Upgrade fedpact.")
                if not database.execute("SELECT count(*) FROM sqlite_master").fetchone()[0]:
                    return history
                rows = database.execute("SELECT position, body, hash FROM records ORDER BY position").fetchall()
                for values in database.execute(f"SELECT {_PAYOUT_COLUMNS} FROM payments ORDER BY rowid"):
                    history.payments.append(dict(zip(Payout.model_fields, values, strict=True)))
                history.worker_payments = database.execute("SELECT * FROM worker_payments ORDER BY rowid").fetchall()
                history.checkpoint = (database.execute("SELECT state FROM checkpoint").fetchone() or [None])[0]
        except (sqlite3.Error, UnicodeDecodeError) as error:
            raise DamagedLedgerError(f"{self.path} is damaged ({error}). Restore it from a copy.") from error
        for expected, (position, body, stored) in enumerate(rows):
            fault = _take(history, version, expected, position, str(body), str(stored), rows)
            history.fault = history.fault or fault
        kept = hashlib.sha256(history.checkpoint).hexdigest() if isinstance(history.checkpoint, bytes) else None
        if not history.fault and kept != (history.rounds[-1].checkpoint_sha256 if history.rounds else None):
            last = len(history.rounds)
            history.fault = (
                f"The checkpoint of round {last} was changed."
                if history.close
                else f"Record {last + 1} and those after it were cut off, or the checkpoint was changed."
            )
        return history

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(durable_database(self.path)) as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise FedpactError(
                f"{self.path} could not be written ({error}). Finished rounds are safe. Mend that, then run "
                "the same command to resume."
            ) from error


def _last(database: sqlite3.Connection) -> tuple[int, str]:
    return database.execute("SELECT position, hash FROM records ORDER BY position DESC LIMIT 1").fetchone() or (-1, "")


def _append(database: sqlite3.Connection, entry: Entry) -> None:
    position, previous = _last(database)
    body = entry.model_dump_json()
    database.execute("INSERT INTO records VALUES (?, ?, ?)", (position + 1, body, chain(previous, body)))


def _entry(body: str, version: int) -> Entry:
    if version == 1 and (stored := json.loads(body))["kind"] == "terms":
        return Terms.model_validate(ledger_1.upgraded(stored))
    return _ENTRY.validate_json(body)


def _take(
    history: History, version: int, expected: int, position: int, body: str, stored: str, rows: list[Any]
) -> str | None:
    """Add one row to `history`, and say what is wrong with it."""
    previous = history.head
    history.hashes.append(stored)
    label = f"Record {expected} ({f'round {expected}' if expected else 'the terms'})"
    try:
        entry = _entry(body, version)
    except (ValueError, LookupError, TypeError, AttributeError, ArithmeticError):
        return f"{label} was changed, and can no longer be read."
    in_place = not history.close and isinstance(entry, Terms) == (expected == 0)
    if isinstance(entry, Terms):
        history.terms = history.terms or entry
    elif isinstance(entry, Round):
        history.rounds.append(entry)
        in_place &= entry.number == expected
    else:
        history.close = entry
        label = f"Record {expected} (the close)" if position == expected else label
    if position == expected and chain(previous, body) == stored and in_place:
        return None
    if history.fault:
        return history.fault
    if any(chain(previous, str(later)) == its_hash for _, later, its_hash in rows[expected + 1 :]):
        return f"{label} was moved: it stands later in the ledger."
    return f"{label} was removed." if position != expected or not in_place else f"{label} was changed."
