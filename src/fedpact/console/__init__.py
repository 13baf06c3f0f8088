"""Pages in a browser over a home and the public functions, for people who use no terminal."""

import threading
from collections.abc import Callable

from fedpact.home import Home


def console(
    *,
    port: int = 0,
    browser: bool = True,
    ready: Callable[[str], object] = print,
    stop: threading.Event | None = None,
) -> None:
    """Serve the console of your home to this machine alone, until it is stopped. A hub or node that it starts ends too.

    Args:
        port: Where it listens, on 127.0.0.1. By default, any that is free.
        browser: Whether to open it in your browser.
        ready: Called with its address. That holds a secret, which is new at each start.
        stop: Set this from another thread, and the call returns.

    Example:
        fedpact.console(port=8700)
    """
    from fedpact.console.server import serve_console

    serve_console(Home.current(), port, browser, ready, stop or threading.Event())
