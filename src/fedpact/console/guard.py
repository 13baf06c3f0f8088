"""Who may call the console. The token is in the path, as a browser would send a cookie to every port of the machine."""

import hmac

from starlette.datastructures import Headers, MutableHeaders
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from fedpact.report.html import templates

MOST_BYTES = 2**31


class Guard:
    """Passes a call on only if it has the `token`, names this machine, and comes from the console's own page."""

    def __init__(self, app: ASGIApp, token: str, port: int) -> None:
        self._app, self._root = app, f"/{token}/".encode()
        self._hosts = {f"{name}:{port}" for name in ("127.0.0.1", "localhost")}
        self._headers = {
            "Content-Security-Policy": "default-src 'none'; img-src data:; style-src 'self' 'unsafe-inline'; "
            f"script-src 'self' 'sha256-{templates().globals['script_hash']}'; connect-src 'self'; "
            "form-action 'self'; base-uri 'none'; frame-ancestors 'none'",
            "Referrer-Policy": "same-origin",
            "Cache-Control": "no-store",
            "X-Content-Type-Options": "nosniff",
            "Cross-Origin-Opener-Policy": "same-origin",
            "Cross-Origin-Resource-Policy": "same-origin",
        }

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(self._headers)
            await send(message)

        await (self._refusal(scope) or self._app)(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> PlainTextResponse | None:
        headers, reads = Headers(scope=scope), scope["method"] in ("GET", "HEAD")
        if (host := headers.get("host")) not in self._hosts:  # another site's name may lead to 127.0.0.1
            return PlainTextResponse("The console answers only at 127.0.0.1, and at its own port.", 421)
        if not hmac.compare_digest(scope["raw_path"][: len(self._root)], self._root):
            return PlainTextResponse("Open the whole address that the console showed at its last start.", 403)
        if headers.get("origin") not in (f"http://{host}", *[None] * reads):
            return PlainTextResponse("The console takes forms only from its own pages.", 403)
        length = headers.get("content-length", "")
        if not reads and not (length.isdecimal() and int(length) <= MOST_BYTES):
            return PlainTextResponse("The console takes at most 2 GiB at once. Go back, and give a smaller file.", 413)
        return None
