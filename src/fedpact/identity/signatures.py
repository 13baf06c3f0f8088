"""Ed25519 signatures over the exact bytes of a record."""

import hashlib
import os
from pathlib import Path
from typing import Any

from cryptography.exceptions import InvalidSignature, UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey, Ed25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat, load_pem_private_key

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import Model, read_format
from fedpact.records import Record
from fedpact.tables import read_text

FORMAT = 1
SIGNING_KEY = "signing.key"


class SignatureError(InputError):
    """A record is not as its signer wrote it, or is another signer's. The text follows the record's name."""


def sha256(content: str | bytes) -> str:
    """In hexadecimal. Text is hashed as UTF-8."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


def key_fingerprint(key: str) -> str:
    """128 bits of a public key's hash, short enough to compare over the telephone."""
    return bytes.fromhex(sha256(key))[:16].hex(" ", 2)


class Signed(Record):
    """A record's JSON, with a signature over those bytes. Each record names its `kind`, so none passes for another."""

    format: int = FORMAT
    body: str
    key: str
    signature: str

    @property
    def sha256(self) -> str:
        """What other records name this one by."""
        return sha256(self.key + self.body)

    def opened(self, kind: type[Model], key: str | None = None) -> Model:
        """The record, if it is whole, of that `kind`, and signed with `key` where one is given."""
        try:
            signer = Ed25519PublicKey.from_public_bytes(bytes.fromhex(self.key))
            signer.verify(bytes.fromhex(self.signature), self.body.encode())
        except (InvalidSignature, ValueError):
            raise SignatureError("was altered after it was signed") from None
        if key not in (None, self.key):
            raise SignatureError("is signed with another key")
        try:
            return kind.model_validate_json(self.body)
        except ValueError:
            raise SignatureError("is not the kind of record that belongs here") from None

    def write(self, path: Path) -> Path:
        """Save it, and return `path`."""
        write_whole(path, self.model_dump_json(indent=1).encode())
        return path


def read_signed(path: Path, kind: type[Model], key: str | None = None) -> tuple[Signed, Model]:
    """A signed file and its record. A fault is an error that names the file."""
    signed = read_format(path, Signed, read_text(path), FORMAT)
    try:
        return signed, signed.opened(kind, key)
    except SignatureError as error:
        raise SignatureError(f"{path} {error}. Have it sent again.") from None


def write_secret(path: Path, key: Any, form: PrivateFormat = PrivateFormat.PKCS8) -> None:
    """A private key as a new file that only this user can read."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(Encoding.PEM, form, NoEncryption()))


class Signer:
    """The private key in `folder`. With `create`, one is made if there is none."""

    def __init__(self, folder: Path, *, create: bool = False) -> None:
        path = folder / SIGNING_KEY
        if create and not path.exists():
            folder.mkdir(parents=True, exist_ok=True)
            write_secret(path, Ed25519PrivateKey.generate())
        try:
            key = load_pem_private_key(path.read_bytes(), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, Ed25519PrivateKey):
            raise InputError(f"{path} is missing or damaged. Restore it from a copy.")
        self._private = key
        self.key = key.public_key().public_bytes_raw().hex()

    def sign(self, record: Record) -> Signed:
        """The same record always gives the same bytes."""
        body = record.model_dump_json()
        return Signed(body=body, key=self.key, signature=self._private.sign(body.encode()).hex())

    def copy_to(self, folder: Path) -> None:
        """Keep the key in another folder too."""
        write_secret(folder / SIGNING_KEY, self._private)
