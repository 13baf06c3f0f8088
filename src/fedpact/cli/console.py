"""The command that opens the console."""

import signal
from contextlib import suppress
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import working

app = typer.Typer()


@app.command()
def console(
    port: Annotated[int, typer.Option(metavar="N", help="Where it listens, on this machine alone. 0 is any.")] = 0,
    browser: Annotated[bool, typer.Option(help="Open it in your browser.")] = True,
) -> None:
    """Do a publisher's or an owner's work in your browser, until you stop it."""

    def ready(address: str) -> None:
        typer.echo(f"The console is at {address}\nKeep that address to yourself. Ctrl-C stops the console.", err=True)

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with working(), suppress(KeyboardInterrupt):  # that is how it is meant to end
        fedpact.console(port=port, browser=browser, ready=ready)
