"""The command line: parse arguments, call the library, print."""

import gc

import typer.core

from fedpact.cli.commands import app


def main() -> None:
    """The `fedpact` program."""
    # Importing PyTorch makes a million lasting objects, which the default would search for cycles again and again.
    gc.set_threshold(200_000)
    vars(typer.core)["HAS_RICH"] = False  # or Typer 0.20 escapes plain help for Rich, as \[required]
    try:
        app(prog_name="fedpact")
    finally:
        gc.freeze()  # or they are all searched once more as the program ends
