"""Ports of this machine."""

import socket

LOOPBACK = "127.0.0.1"


def free_port() -> int:
    """A loopback port that is unused now. It is not reserved, so another process may still take it."""
    with socket.create_server((LOOPBACK, 0)) as server:
        return server.getsockname()[1]
