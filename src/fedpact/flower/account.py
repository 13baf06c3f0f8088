"""An owner's own record of the privacy that it has spent."""

import json
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import asdict
from pathlib import Path

from fedpact.errors import InputError
from fedpact.privacy import Noise

FORMAT = 1


class Account:
    """A row for each update that may have left. The last update is kept, to answer the same request again."""

    def __init__(self, path: Path, noise: Noise | None) -> None:
        self._path, self._noise = path, json.dumps(noise and asdict(noise), sort_keys=True)
        path.parent.mkdir(parents=True, exist_ok=True)
        with self._transaction() as database:
            if (version := database.execute("PRAGMA user_version").fetchone()[0]) > FORMAT:
                raise InputError(f"{path} has format {version}, from a newer fedpact. Upgrade fedpact.")
            database.execute("CREATE TABLE IF NOT EXISTS spent (request TEXT NOT NULL, noise TEXT NOT NULL, sent BLOB)")
            database.execute(f"PRAGMA user_version = {FORMAT}")
            if other := database.execute("SELECT noise FROM spent WHERE noise != ?", (self._noise,)).fetchone():
                raise InputError(
                    f"{path} has rounds that were spent under other settings: {other[0]}. Change them back, or name a "
                    "new account. The ε of two accounts adds up."
                )

    @property
    def rounds(self) -> int:
        with self._transaction() as database:
            return database.execute("SELECT count(*) FROM spent").fetchone()[0]

    def release(self, request: str, allowed: Callable[[int], bool], make: Callable[[], bytes]) -> bytes | None:
        """The update for `request`, or None if so many rounds are not `allowed`."""
        with self._transaction() as database:
            known = database.execute(
                "SELECT sent FROM spent WHERE request = ? AND sent NOT NULL", (request,)
            ).fetchone()
            if known:
                return known[0]
            if not allowed(database.execute("SELECT count(*) FROM spent").fetchone()[0] + 1):
                return None
            row = database.execute("INSERT INTO spent VALUES (?, ?, NULL)", (request, self._noise)).lastrowid
        update = make()  # the round is on the disk before the data is touched
        with self._transaction() as database:
            database.execute("UPDATE spent SET sent = NULL WHERE sent NOT NULL")
            database.execute("UPDATE spent SET sent = ? WHERE rowid = ?", (update, row))
        return update

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with closing(sqlite3.connect(self._path, isolation_level=None)) as database:
                database.execute("BEGIN IMMEDIATE")
                yield database
                database.execute("COMMIT")
        except sqlite3.Error as error:
            raise InputError(f"{self._path} cannot be used ({error}). Mend that, or restore it from a copy.") from error
