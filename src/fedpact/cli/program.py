"""The `fedpact` program, to which `commands` adds every command."""

import typer

app = typer.Typer(no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None, suggest_commands=False)
