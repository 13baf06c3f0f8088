"""Start the console on loopback, and stop all that it has started."""

import secrets
import socket
import threading
import webbrowser
from collections.abc import Callable
from contextlib import ExitStack

import uvicorn
from markupsafe import Markup

from fedpact.console.guard import Guard
from fedpact.console.pages import ROUTES
from fedpact.console.routing import app_of
from fedpact.console.visits import Site
from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import Identity


def serve_console(home: Home, port: int, browser: bool, ready: Callable[[str], object], stop: threading.Event) -> None:
    """It returns once `stop` is set."""
    if home.has_keys:
        Identity.of(home).node_key  # noqa: B018  (a passphrase is asked for now, while there is a terminal)
    with ExitStack() as stack:
        listener, token = stack.enter_context(_listener(port)), secrets.token_urlsafe(24)
        port = listener.getsockname()[1]
        site, address = Site(home, f"/{token}"), f"http://127.0.0.1:{port}/{token}/"
        stack.callback(site.tasks.close)
        # No log: an address holds the token, and an error may quote a row.
        settings = uvicorn.Config(
            Guard(app_of(site, ROUTES), token, port),
            log_config=None,
            log_level="critical",
            access_log=False,
            lifespan="off",
            ws="none",
            proxy_headers=False,
            server_header=False,
            timeout_graceful_shutdown=5,
        )
        server = uvicorn.Server(settings)
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        stack.callback(thread.join)
        stack.callback(setattr, server, "should_exit", True)
        ready(address)
        if browser:
            # Other users of this machine can read a browser's command line, but not this file.
            opener = home.folder("unfinished") / f"console-{port}.html"
            write_whole(opener, Markup('<meta http-equiv="refresh" content="0; url={}">').format(address).encode())
            stack.callback(opener.unlink, missing_ok=True)
            threading.Thread(target=webbrowser.open, args=[opener.as_uri()], daemon=True).start()
        while thread.is_alive() and not stop.wait(0.2):
            pass


def _listener(port: int) -> socket.socket:
    try:
        return socket.create_server(("127.0.0.1", port))
    except (OSError, OverflowError) as error:
        raise InputError(f"The console cannot listen on port {port}: {error}. Give another as `port=`.") from None
