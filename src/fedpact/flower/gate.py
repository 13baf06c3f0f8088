"""The one port that owners reach.

A SuperLink serves nodes, its control API and its runtime API on one port, and the last two ask for no
credentials. So it stays on loopback, and this gate passes on the nodes' calls alone.
"""

import re
import socket
import ssl
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import httpx
import uvicorn
from starlette.applications import Starlette
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.routing import Route

from fedpact.errors import InputError
from fedpact.flower.keys import CERTIFICATE, TLS_KEY
from fedpact.flower.runtime import LOOPBACK
from fedpact.owner.files import split_address

_LARGEST_CALL = 6 * 2**20  # Flower sends arrays in pieces of 5 MiB


@contextmanager
def gate(address: str, folder: Path, link_port: int) -> Iterator[None]:
    """Serve TLS at `address` during the block, and forward the Fleet API's calls to the SuperLink at `link_port`.

    `folder` holds the publisher's certificate and key. Any other path is answered with 404.
    """
    host, port = split_address(address)
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise InputError(
            f"Cannot listen at {address} ({error.strerror}). Free that port, or give `listen=` an address of "
            f"this machine, such as 0.0.0.0:{port}."
        ) from error
    trust = ssl.create_default_context(cafile=folder / CERTIFICATE)
    link = httpx.AsyncClient(base_url=f"https://{LOOPBACK}:{link_port}", verify=trust, trust_env=False, timeout=60)

    async def forward(request: Request) -> Response:
        call = request.path_params["call"]
        body = bytearray()
        if not re.fullmatch("[a-z-]+", call):
            return Response(status_code=404)
        try:
            async for part in request.stream():
                body += part
                if len(body) > _LARGEST_CALL:
                    return Response(status_code=413)
            headers = [
                pair
                for pair in request.headers.raw
                if pair[0] not in (b"host", b"content-length", b"transfer-encoding")
            ]
            answer = await link.post(f"/v1/fleet/{call}", content=bytes(body), headers=headers)
        except (httpx.HTTPError, ClientDisconnect):
            return Response(status_code=503)
        return Response(answer.content, answer.status_code, media_type=answer.headers.get("content-type"))

    app = Starlette(routes=[Route("/v1/fleet/{call}", forward, methods=["POST"])])
    config = uvicorn.Config(
        app,
        ssl_certfile=folder / CERTIFICATE,
        ssl_keyfile=folder / TLS_KEY,
        ws="none",
        log_config=None,
        log_level="critical",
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
        listener.close()
