"""The commands of a home's keys and backups."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Json, answer, working
from fedpact.report.home import backup_document, keys_document, restoration_document

app = typer.Typer()


@app.command()
def keys(
    name: Annotated[str | None, typer.Argument(metavar="[NAME]", help="A name to show with the fingerprint.")] = None,
    out: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder for a copy of the public keys.")] = None,
    set_passphrase: Annotated[bool, typer.Option("--set-passphrase", help="Ask for a new passphrase.")] = False,
    passphrase_file: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Take a new passphrase from this file.")
    ] = None,
    remove_passphrase: Annotated[bool, typer.Option("--remove-passphrase", help="Keep the keys under none.")] = False,
    replace: Annotated[bool, typer.Option("--replace", help="Make new keys, which the old ones sign.")] = False,
    revoke: Annotated[bool, typer.Option("--revoke", help="Make new keys, as others may have the old.")] = False,
    as_json: Json = False,
) -> None:
    """Show the fingerprint of your home's keys, keep them under a passphrase, or replace them."""
    with working():
        result = fedpact.keys(
            name,
            out,
            set_passphrase=set_passphrase,
            passphrase_file=passphrase_file,
            remove_passphrase=remove_passphrase,
            replace=replace,
            revoke=revoke,
        )
    answer(result, keys_document(result), as_json)


@app.command()
def backup(file: Annotated[Path, typer.Argument(metavar="FILE")], as_json: Json = False) -> None:
    """Write an encrypted copy of your home."""
    with working():
        result = fedpact.backup(file)
    answer(result, backup_document(result), as_json, result.file)


@app.command()
def restore(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A backup.")] = None,
    copied: Annotated[bool, typer.Option("--copied", help="You have put the home back by other means.")] = False,
    recount: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="Count your folder of an offer again. Repeatable.")
    ] = None,
    confirm: Annotated[bool, typer.Option("--confirm", help="All is counted, so spend again.")] = False,
    as_json: Json = False,
) -> None:
    """Bring a backup into your home, and count again what it forgot."""
    with working():
        result = fedpact.restore(file, copied=copied, recount=recount or (), confirm=confirm)
    answer(result, restoration_document(result), as_json)
