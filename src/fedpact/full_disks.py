"""One message for a full disk, whichever library has met it."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from fedpact.errors import FedpactError

_NO_ROOM = {errno.ENOSPC, errno.EDQUOT, errno.EFBIG}
# SQLite reports a quota, and a disk that fills as it syncs, as a failed write.
_NO_ROOM_IN_SQLITE = {sqlite3.SQLITE_FULL, sqlite3.SQLITE_IOERR_WRITE, sqlite3.SQLITE_IOERR_FSYNC}


class FullDiskError(FedpactError):
    """Nothing could be written. All that was written before is whole."""


@contextmanager
def naming_a_full_disk(folder: Path | None = None, then: str = "") -> Iterator[None]:
    """Turn an error that goes back to a full disk into a `FullDiskError`. The block writes to `folder`."""
    try:
        yield
    except FullDiskError:
        raise
    except Exception as error:
        cause: BaseException | None = error
        while cause and not _is_lack_of_room(cause):
            cause = cause.__cause__
        if cause is None:
            raise
        where = f"that holds {folder}" if folder else "of this machine"
        raise FullDiskError(
            f"The disk {where} is full, or takes no more writes. Nothing is lost. Make room on it, and delete none "
            f"of fedpact's files. {then}".rstrip()
        ) from error


def _is_lack_of_room(error: BaseException) -> bool:
    if isinstance(error, OSError):
        return error.errno in _NO_ROOM
    return getattr(error, "sqlite_errorcode", None) in _NO_ROOM_IN_SQLITE
