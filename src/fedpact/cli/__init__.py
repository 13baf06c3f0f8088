"""The command line: parse arguments, call the library, print."""

import gc

from fedpact.cli.commands import app


def main() -> None:
    """The `fedpact` program."""
    # Importing PyTorch makes a million lasting objects, which the default would search for cycles again and again.
    gc.set_threshold(200_000)
    try:
        app(prog_name="fedpact")
    finally:
        gc.freeze()  # or they are all searched once more as the program ends
