"""How a command tells a running node that the home has changed, and whether one runs."""

import secrets
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from fedpact.errors import FedpactError
from fedpact.home import Home

NODE = "node"


def ring(home: Home) -> None:
    """On a full disk the node finds the change by itself, a little later."""
    with suppress(OSError):
        (home.folder(NODE) / "bell").write_text(secrets.token_hex(8))


def last_ring(home: Home) -> bytes:
    """It is another after each `ring`."""
    with suppress(OSError):
        return (home.path / NODE / "bell").read_bytes()
    return b""


@contextmanager
def only_node(home: Home) -> Iterator[None]:
    """Held for as long as the home's node is up."""
    lock = FileLock(_lock(home))
    try:
        lock.acquire(timeout=1)  # `is_up` holds it for a moment
    except Timeout:
        raise FedpactError(f"The node of {home.path} is up already, in another process.") from None
    try:
        yield
    finally:
        lock.release()


def is_up(home: Home) -> bool:
    """Whether any process runs the home's node."""
    with suppress(Timeout), FileLock(_lock(home), timeout=0):
        return False
    return True


def _lock(home: Home) -> Path:
    return home.folder(NODE) / "up.lock"
