"""The command line: parse arguments, call the library, print."""

from fedpact.cli.commands import app


def main() -> None:
    """The `fedpact` program."""
    app(prog_name="fedpact")
