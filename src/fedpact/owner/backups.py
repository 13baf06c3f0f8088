"""A home as one encrypted archive, and back."""

import os
import shutil
import sqlite3
import tempfile
import zipfile
from collections.abc import Iterator, Sequence
from contextlib import closing, suppress
from pathlib import Path

from pydantic import AwareDatetime

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import writing_whole
from fedpact.home import IDENTITY, SNAPSHOTS, Home
from fedpact.identity import Identity, passphrases
from fedpact.identity.changes import held
from fedpact.identity.key_file import KEY_FILE
from fedpact.identity.keys import PUBLIC, read_public
from fedpact.owner.account import ACCOUNTS, TWINS, Account
from fedpact.owner.freeze import FROZEN, PLACE, Recounted, freeze
from fedpact.owner.recount import recount_own
from fedpact.records import Record, Result, Tabular

_KIND = passphrases.first_line("backup", 1)
_NAME = _KIND.removesuffix(b"1\n")
_APART = {ACCOUNTS, TWINS, IDENTITY, "unfinished", FROZEN, PLACE}
_PASSING = (".lock", ".part", ".log", "-journal", "-wal", "-shm")


class Backup(Result):
    """An encrypted copy of a home."""

    format: int = 1
    file: Path
    home: Path
    files: int
    bytes: int


class Restoration(Tabular):
    """How far a home has counted again."""

    format: int = 1
    home: Path
    frozen: str | None
    """Why it spends nothing. None once it may."""
    since: AwareDatetime | None = None
    files: int | None = None
    """How many came from a backup, if one was given."""
    sources: tuple[str, ...] = ()
    """The hubs and folders whose records were counted."""
    counted: tuple[Recounted, ...] = ()
    fingerprint: str | None = None
    """The new one, if this call has ended the freeze."""

    def _rows(self) -> Sequence[Record]:
        return self.counted


def back_up(home: Home, file: Path) -> Backup:
    """The accounts are copied last, so that they know of all that the copy's records tell."""
    if not (home.has_keys or (home.path / ACCOUNTS).exists()):
        raise InputError(f"{home.path} has no keys and no account to back up. Check FEDPACT_HOME.")
    if file.resolve().is_relative_to(home.path.resolve()):
        raise InputError(f"{file} is inside the home, and would be lost with it. Name a file on another disk.")
    if file.is_dir() or (file.exists() and not _first_bytes(file).startswith(_NAME)):
        raise InputError(f"{file} exists, and is no backup. Name a new file.")
    passphrase = Identity.of(home).passphrase() or passphrases.new_passphrase(None, or_given=True)
    with tempfile.TemporaryFile(dir=home.folder("unfinished")) as plain:
        with zipfile.ZipFile(plain, "w", zipfile.ZIP_DEFLATED, strict_timestamps=False) as archive:
            for path in _files(home.path, _APART):
                with suppress(FileNotFoundError):  # a running node has just removed it
                    _add(archive, home, path)
            with held(home) as identity:
                for path in _files(identity.folder):
                    _add(archive, home, path)
            for account in Account.every(home):
                for path, content in account.files().items():
                    archive.writestr(path.relative_to(home.path).as_posix(), content)
        plain.seek(0)
        with writing_whole(file) as out:
            Path(out.name).chmod(0o600)
            passphrases.encrypt(plain, out, passphrase, _KIND)
    return Backup(file=file, home=home.path, files=len(archive.namelist()), bytes=file.stat().st_size)


def bring_back(home: Home, file: Path) -> int:
    """Add what the home lacks, and overwrite nothing. Returns how many files that was."""
    if not (first := _first_bytes(file) if file.is_file() else b"").startswith(_NAME):
        raise InputError(f"{file} is no backup. Name a file that `backup()` wrote.")
    if not first.startswith(_KIND):
        raise InputError(f"{file} is from a newer fedpact. Upgrade fedpact.")
    with tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as scratch:
        _unpack(file, copy := Home(Path(scratch)))
        had_keys = home.has_keys
        if had_keys and not _signers(home) & _signers(copy):
            raise InputError(
                f"{file} is a copy of another home than {home.path}, and nothing was changed. Set FEDPACT_HOME to a "
                "new folder, and restore it there."
            )
        freeze(home, "was restored from a backup")
        added = 0
        if not had_keys:
            added += len(list(_files(copy.path / IDENTITY)))
            (copy.path / IDENTITY).chmod(0o700)
            shutil.copytree(copy.path / IDENTITY, whole := copy.folder("unfinished") / IDENTITY, copy_function=_copy)
            whole.rename(home.path / IDENTITY)
        added += sum(Account.brought_back(home, account) for account in Account.every(copy))
        # A home that is there may have withdrawn its trust in a peer, or put its keys under a passphrase.
        apart = _APART | {"peers"} if had_keys else _APART
        keys = () if (home.path / IDENTITY / KEY_FILE).exists() else _files(copy.path / IDENTITY)
        for path in (*keys, *_files(copy.path, apart)):
            if not (target := home.path / path.relative_to(copy.path)).exists():
                _copy(path, target)
                added += 1
    recount_own(home)
    warn("Whatever you withdrew or revoked after this backup may be back. Look over your peers, members and policy.")
    return added


def _unpack(file: Path, copy: Home) -> None:
    with tempfile.TemporaryFile(dir=copy.path) as plain, file.open("rb") as encrypted:
        try:
            passphrases.decrypt(encrypted, plain, passphrases.passphrase_for(file), _KIND, file)
        finally:
            passphrases.remember(file, None)
        with zipfile.ZipFile(plain) as archive:
            archive.extractall(copy.path)


def _signers(home: Home) -> frozenset[str | None]:
    """Also of a home that has lost a private key."""
    if (home.path / IDENTITY / KEY_FILE).exists() or not (public := home.path / IDENTITY / PUBLIC).exists():
        return Identity.of(home).signing_keys
    return frozenset([read_public(public).signing])


def _files(folder: Path, apart: set[str] | None = None) -> Iterator[Path]:
    """All that lasts in `folder`, but for its entries with names in `apart`."""
    for parent, folders, names in os.walk(folder):
        skipped = {SNAPSHOTS, *((apart or ()) if Path(parent) == folder else ())}
        folders[:] = sorted(set(folders) - skipped)
        for path in (Path(parent, name) for name in sorted(set(names) - skipped)):
            if path.is_file() and not path.is_symlink() and not path.name.endswith(_PASSING):
                yield path


def _add(archive: zipfile.ZipFile, home: Home, path: Path) -> None:
    """Every file is written whole, but for a database, which SQLite copies between two transactions."""
    name = path.relative_to(home.path).as_posix()
    if path.suffix not in (".sqlite", ".db"):
        with path.open("rb") as file, archive.open(name, "w", force_zip64=True) as member:
            shutil.copyfileobj(file, member)
        return
    try:
        with (
            closing(sqlite3.connect(f"{path.absolute().as_uri()}?mode=rw", uri=True, timeout=60)) as database,
            tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as scratch,
        ):
            with closing(sqlite3.connect(copy := Path(scratch, "copy"))) as other:
                database.backup(other)
            archive.write(copy, name)
    except sqlite3.Error as error:
        raise InputError(f"{path} cannot be copied ({error}). Mend it or move it away, and try again.") from error


def _copy(source: Path | str, target: Path | str) -> None:
    with Path(source).open("rb") as file, writing_whole(Path(target)) as out:
        Path(out.name).chmod(0o600)
        shutil.copyfileobj(file, out)


def _first_bytes(file: Path) -> bytes:
    with file.open("rb") as opened:
        return opened.read(len(_KIND))
