"""The command of an owner's privacy account."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Json, answer, working
from fedpact.report.account import account_document

app = typer.Typer()


@app.command()
def account(
    path: Annotated[
        Path | None, typer.Argument(metavar="[FILE]", help="A contract's folder, a data file, or an account's file.")
    ] = None,
    account: Annotated[
        str | None, typer.Option(metavar="NAME", help="An account for other people. It is begun if it is new.")
    ] = None,
    limit: Annotated[float | None, typer.Option(metavar="EPSILON", help="Set the account's lifetime limit.")] = None,
    delta: Annotated[float | None, typer.Option(help="Set the delta of that limit. At first it is 1e-5.")] = None,
    merge: Annotated[
        list[Path] | None, typer.Option(metavar="FILE", help="Count another account's file here too. Repeatable.")
    ] = None,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="With a contract's folder, your data file.")] = None,
    repair: Annotated[bool, typer.Option("--repair", help="Mend a damaged account from its twin.")] = False,
    free: Annotated[
        str | None, typer.Option(metavar="CONTRACT", help="Give back what a contract that has stopped has reserved.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show the privacy that your people have spent, set its limit, and see whether a contract fits."""
    with working():
        result = fedpact.account(
            path, account=account, limit=limit, delta=delta, merge=merge or (), data=data, repair=repair, free=free
        )
    answer(result, account_document(result), as_json)
