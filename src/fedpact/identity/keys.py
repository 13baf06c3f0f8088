"""An owner's own keys, and the public halves that it sends to the publisher."""

import hashlib
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.serialization import Encoding, PrivateFormat, PublicFormat
from pydantic import AfterValidator, TypeAdapter, ValidationError

from fedpact.errors import InputError
from fedpact.files import json_files, write_whole
from fedpact.formats.reading import read_format
from fedpact.identity.signatures import write_secret
from fedpact.records import Record, Result, Tabular
from fedpact.scenario.fields import Name
from fedpact.tables import read_text

FORMAT = 1
NODE_KEY, MASK_KEY, PUBLIC = "node.key", "mask.key", "public.json"
_USED = "used-masks"


def _mask_key(text: str) -> str:
    try:
        # The exchange fails for the few points that would give everyone the same secret.
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(raw := bytes.fromhex(text)))
    except ValueError:
        raise ValueError("is no X25519 public key. Give the one that `fedpact keys` wrote.") from None
    return raw.hex()


PublicMaskKey = Annotated[str, AfterValidator(_mask_key)]


class PublicKeys(Record):
    """What an owner sends to the publisher. It holds no secret."""

    format: int = FORMAT
    name: Name
    node: str
    """It admits the owner to the publisher's SuperLink."""
    mask: PublicMaskKey
    """Its peers make their masks with it."""


class Fingerprint(Record):
    """An owner's name and mask key, short enough to compare over the telephone."""

    name: str
    fingerprint: str

    @classmethod
    def of(cls, name: str, mask_key: str) -> "Fingerprint":
        """128 bits of a hash of both."""
        digest = hashlib.sha256(bytes.fromhex(mask_key) + name.encode()).digest()
        return cls(name=name, fingerprint=digest[:16].hex(" ", 2))


class OwnerKeys(Fingerprint, Result):
    """An owner's keys, as `keys` made them."""

    format: int = 1
    public: Path
    """The file to send to the publisher."""


class Peers(Tabular):
    """The owners with whom one owner will share its noise, itself included."""

    format: int = 1
    colluders: int
    peers: tuple[Fingerprint, ...]

    def _rows(self) -> Sequence[Record]:
        return self.peers


def write_node_key(folder: Path) -> str:
    """Write a new P-384 key to `folder`. Returns the public key in OpenSSH's format."""
    key = ec.generate_private_key(ec.SECP384R1())
    write_secret(folder / NODE_KEY, key, PrivateFormat.OpenSSH)
    return key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode()


def make_keys(name: str, folder: Path) -> OwnerKeys:
    """Write an owner's keys into `folder`. If it has them already, they stay, and are only shown."""
    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise InputError(f"{name!r} cannot be a name. Give yours as the publisher's roster has it.") from None
    if not (folder / PUBLIC).exists():
        if taken := [file for file in (NODE_KEY, MASK_KEY) if (folder / file).exists()]:
            raise InputError(f"{folder / taken[0]} exists already. Name a new folder.")
        folder.mkdir(parents=True, exist_ok=True)
        key = X25519PrivateKey.generate()
        write_secret(folder / MASK_KEY, key, PrivateFormat.PKCS8)
        made = PublicKeys(name=name, node=write_node_key(folder), mask=key.public_key().public_bytes_raw().hex())
        write_whole(folder / PUBLIC, made.model_dump_json(indent=1).encode())
    public = read_public(folder / PUBLIC)
    if public.name != name:
        raise InputError(f"{folder} holds the keys of {public.name}. Name a new folder.")
    return OwnerKeys(**dict(Fingerprint.of(name, public.mask)), public=folder / PUBLIC)


def read_public(path: Path) -> PublicKeys:
    """One file of public keys."""
    return read_format(path, PublicKeys, read_text(path), FORMAT)


def read_public_keys(paths: Sequence[Path]) -> dict[str, PublicKeys]:
    """By owner's name, from files and from the JSON files in folders."""
    found: dict[str, PublicKeys] = {}
    for file in json_files(paths):
        keys = read_public(file)
        for other in found.values():
            if other != keys and (other.name == keys.name or other.mask == keys.mask or other.node == keys.node):
                raise InputError(f"{file} has the name or a key of another file, that of {other.name}. Remove one.")
        found[keys.name] = keys
    return found


class MaskKey:
    """An owner's private key for masks, with a record of every context that it has been used in."""

    def __init__(self, folder: Path) -> None:
        self._used = folder / _USED
        try:
            key = serialization.load_pem_private_key((folder / MASK_KEY).read_bytes(), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, X25519PrivateKey):
            raise InputError(
                f"{folder / MASK_KEY} is missing or damaged. Give --keys the folder that `fedpact keys` wrote."
            )
        self.private, self.public = key, key.public_key().public_bytes_raw().hex()

    def claim(self, context: bytes) -> bool:
        """Whether `context` is new. From then on it is not, in any run and after any crash."""
        self._used.mkdir(exist_ok=True)
        try:
            (self._used / context.hex()).touch(exist_ok=False)
        except FileExistsError:
            return False
        write_whole(self._used / context.hex(), b"")  # it waits for the disk
        return True
