"""Where a passphrase comes from, and encryption under one."""

import getpass
import os
import secrets
import sys
import threading
import unicodedata
from functools import lru_cache
from pathlib import Path
from typing import IO

from cryptography.cobblestone import Cobblestone256Decryptor, Cobblestone256Encryptor
from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.kdf.scrypt import Scrypt

from fedpact.errors import InputError

FILE_VARIABLE, CREDENTIAL = "FEDPACT_PASSPHRASE_FILE", "fedpact-passphrase"
SHORTEST = 12
_SALT_BYTES, _CHUNK = 16, 1 << 20
_known: dict[Path, str] = {}
_asking = threading.RLock()


class PassphraseError(InputError):
    """What was encrypted does not open."""


def first_line(name: str, version: int) -> bytes:
    """What tells the kind and the format of something encrypted."""
    return f"fedpact {name} {version}\n".encode()


def encrypt(plain: IO[bytes], out: IO[bytes], passphrase: str, kind: bytes) -> None:
    """Write the line `kind`, a salt, and the rest encrypted and authenticated."""
    salt = secrets.token_bytes(_SALT_BYTES)
    cipher = Cobblestone256Encryptor(_key(passphrase, salt), kind)
    out.write(kind + salt)
    while chunk := plain.read(_CHUNK):
        out.write(cipher.update(chunk))
    out.write(cipher.finalize())


def decrypt(encrypted: IO[bytes], out: IO[bytes], passphrase: str, kind: bytes, path: Path) -> None:
    """Undo `encrypt` for what came from `path`. If this raises, what it wrote is not whole."""
    cipher = Cobblestone256Decryptor(_key(passphrase, encrypted.read(len(kind) + _SALT_BYTES)[len(kind) :]), kind)
    try:
        while chunk := encrypted.read(_CHUNK):
            out.write(cipher.update(chunk))
        out.write(cipher.finalize())
    except InvalidTag:
        raise PassphraseError(f"{path} does not open: the passphrase is wrong, or the file is damaged.") from None


def passphrase_for(path: Path) -> str:
    """The one that has opened `path` in this process, or else the given one, or else the user's answer."""
    with _asking:
        if path not in _known:
            _known[path] = given() or _typed(f"Passphrase for {path}: ", f"{path} is under a passphrase.")
        return _known[path]


def remember(path: Path, passphrase: str | None) -> None:
    """For the rest of this process. None forgets it."""
    with _asking:
        _known.pop(path, None)
        _known.update({path: passphrase} if passphrase else {})


def remembered() -> dict[Path, str]:
    """For a child process, which has no terminal to ask at."""
    with _asking:
        return dict(_known)


def given() -> str | None:
    """From the file that the environment names, or else from systemd's credential."""
    if file := os.environ.get(FILE_VARIABLE):
        return _read(Path(file))
    folder = os.environ.get("CREDENTIALS_DIRECTORY")
    return _read(path) if folder and (path := Path(folder) / CREDENTIAL).exists() else None


def new_passphrase(file: Path | None, *, or_given: bool) -> str:
    """From `file`, or else the given one if that will do, or else typed twice."""
    passphrase = _read(file) if file else given() if or_given else None
    if passphrase is None:
        lacking = "This needs a new passphrase." if or_given else "Name the new one's file with `passphrase_file=`."
        if (passphrase := _typed("New passphrase: ", lacking)) != _typed("The same again: ", lacking):
            raise InputError("The two passphrases differ, and nothing was changed. Try again.")
    if len(passphrase) < SHORTEST:
        raise InputError(f"A passphrase needs at least {SHORTEST} characters. Take five or six random words.")
    return passphrase


def _typed(prompt: str, lacking: str) -> str:
    if not (sys.stdin and sys.stdin.isatty()):
        raise InputError(
            f"{lacking} There is no terminal to ask at. A passphrase is also read from the file that {FILE_VARIABLE} "
            f"names, or from the systemd credential {CREDENTIAL}."
        )
    try:
        return getpass.getpass(prompt)
    except EOFError:
        raise InputError("No passphrase was typed. Try again.") from None


def _read(file: Path) -> str:
    try:
        passphrase = file.read_text(encoding="utf-8-sig").rstrip("\r\n")
    except (OSError, UnicodeDecodeError):
        passphrase = ""
    if not passphrase:
        raise InputError(f"{file} is missing, empty, unreadable or not UTF-8 text. Put the passphrase in it.")
    return passphrase


@lru_cache(maxsize=8)
def _key(passphrase: str, salt: bytes) -> bytes:
    """OWASP's setting for 32 MB, which a small node can spare. Stored files depend on it."""
    return Scrypt(salt, 32, n=2**15, r=8, p=3).derive(unicodedata.normalize("NFC", passphrase).encode())
