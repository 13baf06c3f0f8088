"""A privacy account of format 2, which lay beside a data file or in a contract's folder, and knew no persons."""

import sqlite3
from typing import Any

TABLES = {"settings", "releases"}


def read(database: sqlite3.Connection) -> dict[str, Any]:
    """Its settings, with its releases. A table of settings that has not just one row is a `ValueError`."""
    (settings,) = _records(database.execute("SELECT * FROM settings"))
    return settings | {"releases": _records(database.execute("SELECT * FROM releases ORDER BY rowid"))}


def _records(cursor: sqlite3.Cursor) -> list[dict[str, Any]]:
    names = [column[0] for column in cursor.description]
    return [dict(zip(names, row, strict=True)) for row in cursor]
