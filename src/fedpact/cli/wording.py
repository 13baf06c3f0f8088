"""Messages in the command line's words: `fedpact join` for a function, and --data or --anyway for an argument."""

import re
from functools import cache
from typing import Any

import typer

from fedpact.cli.program import app
from fedpact.report.document import Document
from fedpact.report.rewording import PYTHON_NAME, QUOTED, reworded

# Options that are not named as their arguments are. Most are repeated, so each takes one of many.
_OPTION_OF = {
    "figures": "--figure",
    "mechanisms": "--mechanism",
    "overrides": "--set",
    "refuses": "--refuse",
    "tier_costs": "--tier-cost",
}
_QUOTED_OR_NAME = re.compile(f"{QUOTED}|{PYTHON_NAME.pattern}")


@cache
def _commands() -> dict[str, set[str]]:
    """Each command's options."""
    program: Any = typer.main.get_command(app)
    return {
        name: {option for parameter in command.params for option in parameter.opts}
        for name, command in program.commands.items()
    }


def _reword(match: re.Match[str]) -> str:
    if match["function"] and match["function"] in _commands():
        return f"`fedpact {match['function']}`"
    if argument := match["argument"]:
        option = _OPTION_OF.get(argument, f"--{argument.replace('_', '-')}")
        if any(option in options for options in _commands().values()):
            return option
    return match[0]


def for_terminal(text: str) -> str:
    """`text` with commands and options for functions and arguments. Quotations and unknown names stay as they are."""
    return _QUOTED_OR_NAME.sub(_reword, text)


def document_for_terminal(document: Document) -> Document:
    """`document` with each sentence as `for_terminal` gives it."""
    return reworded(document, for_terminal)
