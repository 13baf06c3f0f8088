"""A privacy account of format 1, which had one table and knew one contract."""

import sqlite3

PURPOSE = "training, recorded by an earlier release"


def take_releases(database: sqlite3.Connection) -> list[tuple[str, str, bytes | None]]:
    """Each release's request, its noise as JSON and what was sent. The old table is dropped in this transaction."""
    releases = database.execute("SELECT * FROM spent ORDER BY rowid").fetchall()
    database.execute("DROP TABLE spent")
    return releases
