"""Ed25519 signatures over the exact bytes of a record."""

import hashlib
from pathlib import Path

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PublicKey

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.formats.reading import Model, read_format
from fedpact.records import Record
from fedpact.tables import read_text

FORMAT = 1


class SignatureError(InputError):
    """A record is not as its signer wrote it, or is another signer's. The text follows the record's name."""


def sha256(content: str | bytes) -> str:
    """In hexadecimal. Text is hashed as UTF-8."""
    return hashlib.sha256(content.encode() if isinstance(content, str) else content).hexdigest()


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

    @property
    def as_file(self) -> bytes:
        """What is saved."""
        return self.model_dump_json(indent=1).encode()

    def write(self, path: Path) -> Path:
        """Save it, and return `path`."""
        write_whole(path, self.as_file)
        return path


def read_signed(path: Path, kind: type[Model], key: str | None = None) -> tuple[Signed, Model]:
    """A signed file and its record. A fault is an error that names the file."""
    signed = read_format(path, Signed, read_text(path), FORMAT)
    try:
        return signed, signed.opened(kind, key)
    except SignatureError as error:
        raise SignatureError(f"{path} {error}. Have it sent again.") from None
