"""A privacy account of format 1, which had one table and knew one contract."""

import hashlib
import sqlite3
from typing import Any

PURPOSE = "training, recorded by an earlier release"
TABLES = {"spent"}


def read(database: sqlite3.Connection) -> dict[str, Any]:
    """It has no IDs. They are made of all that it holds, so a copy has the same ones and another account has not."""
    rows = database.execute("SELECT request, noise, sent FROM spent ORDER BY rowid").fetchall()
    name = hashlib.sha256(repr(rows).encode()).hexdigest()[:16]
    releases = [
        {"id": f"{name}-{number}", "contract": name, "purpose": PURPOSE, "noise": noise}
        for number, (_, noise, _) in enumerate(rows)
    ]
    return {"id": name, "releases": releases}
