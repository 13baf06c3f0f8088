"""The one port that owners reach. It limits each member by itself, so that no stranger uses up a member's share."""

import asyncio
import os
import socket
import ssl
import threading
import time
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from typing import Any

import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import BaseRoute
from starlette.types import Message, Receive, Scope, Send

from fedpact.errors import InputError
from fedpact.owner.files import split_address


@dataclass(frozen=True)
class Limits:
    """What one caller may send."""

    size: int
    """Bytes in a call."""
    rate: float
    """Calls a second, after the first `burst`."""
    burst: int
    at_once: int


MEMBER = Limits(size=6 * 2**20, rate=100, burst=1000, at_once=32)
STRANGER = Limits(size=2**16, rate=5, burst=100, at_once=16)
"""For all who call from one address."""
MOST_UNKNOWN = 200  # open connections on which no member has called yet
_MOST_COUNTED = 10_000  # strangers' addresses
_SILENCE = 60  # seconds


@dataclass(frozen=True)
class Member:
    """A caller who has proved an admitted `key`. This call may hold `extra` bytes more than the limit."""

    key: str
    extra: int = 0


@dataclass
class _Share:
    """What is left of one caller's limits."""

    limits: Limits
    used: float = 0
    open_calls: int = 0
    seen: float = field(default_factory=time.monotonic)

    def take(self) -> bool:
        last, self.seen = self.seen, time.monotonic()
        self.used = max(0, self.used - (self.seen - last) * self.limits.rate)
        if self.used + 1 > self.limits.burst or self.open_calls >= self.limits.at_once:
            return False
        self.used += 1
        return True


class _Listener(socket.socket):
    """Idle connections would use up the files that a process may open. So the busiest address loses its oldest."""

    def __init__(self, address: str) -> None:
        host, port = split_address(address)
        super().__init__(socket.AF_INET6 if ":" in host else socket.AF_INET)
        self.unknown: dict[tuple[str, int], socket.socket] = {}
        try:
            if os.name == "posix":  # a killed publisher gets its port back at once
                self.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            self.bind((host, port))
            self.listen()
        except OSError as error:
            self.close()
            raise InputError(
                f"Cannot listen at {address} ({error.strerror}). Free that port, or give `listen=` an address of "
                f"this machine, such as 0.0.0.0:{port}."
            ) from error

    def accept(self) -> tuple[socket.socket, Any]:
        connection, source = super().accept()
        with suppress(OSError):  # without it, each answer waits 40 ms for an acknowledgement
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.unknown = {caller: one for caller, one in self.unknown.items() if one.fileno() >= 0}
        if len(self.unknown) >= MOST_UNKNOWN:
            ((busiest, _),) = Counter(host for host, _ in self.unknown).most_common(1)
            with suppress(OSError):
                oldest = next(caller for caller in self.unknown if caller[0] == busiest)
                self.unknown.pop(oldest).shutdown(socket.SHUT_RDWR)
        self.unknown[source[:2]] = connection
        return connection, source


class _Guard:
    """Passes a call on once it has come whole, and is within its caller's limits."""

    def __init__(self, app: Starlette, listener: _Listener, identify: Callable[[Request], Member | None]) -> None:
        self._app, self._listener, self._identify = app, listener, identify
        self._members: dict[str, _Share] = {}
        self._strangers: dict[str, _Share] = {}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request, (host, port) = Request(scope, receive), scope["client"] or ("", 0)
        caller = (str(host), int(port))
        member = self._identify(request)
        request.state.member = member and member.key
        if member:
            self._listener.unknown.pop(caller, None)
            share = self._members.setdefault(member.key, _Share(MEMBER))
        else:
            share = self._strangers.setdefault(caller[0], _Share(STRANGER))
            if len(self._strangers) > _MOST_COUNTED:
                del self._strangers[next(iter(self._strangers))]
        if not share.take():
            return await _refusal(429)(scope, receive, send)
        share.open_calls += 1
        try:
            body = await _body(request, share.limits.size + (member.extra if member else 0))
            if isinstance(body, Response):
                return await body(scope, receive, send)
            unread: list[Message] = [{"type": "http.request", "body": body}]

            async def again() -> Message:
                return unread.pop() if unread else await receive()

            await self._app(scope, again, send)
        finally:
            share.open_calls -= 1


async def _body(request: Request, most: int) -> bytes | Response:
    body, parts = bytearray(), request.stream()
    try:
        while part := await asyncio.wait_for(anext(parts), _SILENCE):
            body += part
            if len(body) > most:
                return _refusal(413)
    except (ClientDisconnect, TimeoutError):
        return _refusal(408)
    return bytes(body)


def _refusal(status: int) -> Response:
    return Response(status_code=status, headers={"connection": "close"})


@contextmanager
def gate(
    address: str, tls: ssl.SSLContext, routes: Sequence[BaseRoute], identify: Callable[[Request], Member | None]
) -> Iterator[None]:
    """Serve `routes` at `address` during the block. Each finds its caller's key, or None, in `request.state.member`."""
    with _Listener(address) as listener:
        config = uvicorn.Config(
            _Guard(Starlette(routes=routes), listener, identify),
            ssl_context_factory=lambda *_: tls,
            loop="asyncio",  # another loop would pass the listener's `accept` over
            http="h11",  # it limits the size of headers
            ws="none",
            lifespan="off",
            proxy_headers=False,
            server_header=False,
            date_header=False,  # a busy server's is seconds old
            log_config=None,
            log_level="critical",
            timeout_keep_alive=_SILENCE,
            timeout_graceful_shutdown=1,
        )
        server = uvicorn.Server(config)
        thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
        thread.start()
        try:
            yield
        finally:
            server.should_exit = True
            thread.join(5)
