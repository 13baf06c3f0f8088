"""Messages in the command line's words.

The library names a public function as `join()`, an argument as `data=`, and a switch as `anyway=True`, with the
backticks. In a terminal those read `fedpact join`, --data and --anyway.
"""

import re
from dataclasses import replace
from functools import cache
from typing import Any

import typer

from fedpact.cli.program import app
from fedpact.report.document import Block, Document, Folded

# Options that are not named as their arguments are. Most are repeated, so each takes one of many.
_OPTION_OF = {
    "figures": "--figure",
    "mechanisms": "--mechanism",
    "overrides": "--set",
    "refuses": "--refuse",
    "tier_costs": "--tier-cost",
}
PYTHON_NAME = re.compile(r"`(?P<function>[a-z_]+)\(\)`|`(?P<argument>[a-z_]+)=(?:True)?`")
# Messages quote what a user wrote. An apostrophe follows a letter, so it opens no quotation.
_QUOTED_OR_NAME = re.compile(rf"""(?<![^\s(\[])(?:'[^'\n]*'|"[^"\n]*")(?!\w)|{PYTHON_NAME.pattern}""")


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
    """`document` with each sentence as `for_terminal` gives it. Tables hold users' names, and stay as they are."""
    return replace(
        document,
        answer=list(map(for_terminal, document.answer)),
        sections=[
            replace(section, title=for_terminal(section.title), blocks=list(map(_block, section.blocks)))
            for section in document.sections
        ],
        notes=list(map(for_terminal, document.notes)),
    )


def _block(block: Block) -> Block:
    if isinstance(block, Folded):
        return Folded(for_terminal(block.summary), list(map(for_terminal, block.details)))
    return for_terminal(block) if isinstance(block, str) else block
