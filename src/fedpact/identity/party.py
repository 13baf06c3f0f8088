"""One party's private keys."""

import os
from collections.abc import Callable
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey
from cryptography.hazmat.primitives.serialization import (
    Encoding,
    NoEncryption,
    PrivateFormat,
    PublicFormat,
    load_pem_private_key,
    load_ssh_private_key,
)

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.identity.keys import PUBLIC, PublicKeys, read_public
from fedpact.identity.signatures import Signed
from fedpact.records import Record

SIGNING_KEY, NODE_KEY, MASK_KEY = "signing.key", "node.key", "mask.key"
_USED_MASKS = "used-masks"
Key = TypeVar("Key")


class Identity:
    """The keys in `folder`: one signs records, one admits a Flower node, and one makes masks for secure sums.

    Each is read when it is first needed, so a folder from release 0.2, which may hold only some, serves for those.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def create(cls, folder: Path, name: str) -> "Identity":
        """The identity of `name` in `folder`. Keys that are there already stay, and those that are not are made."""
        identity = cls(folder)
        published = read_public(folder / PUBLIC) if (folder / PUBLIC).exists() else None
        if published and published.name != name:
            raise InputError(f"{folder} holds the keys of {published.name}. Name a new folder.")
        if published is None:
            if taken := [file for file in (SIGNING_KEY, NODE_KEY, MASK_KEY) if (folder / file).exists()]:
                raise InputError(f"{folder / taken[0]} exists already. Name a new folder.")
            folder.mkdir(parents=True, exist_ok=True)
            write_secret(folder / NODE_KEY, ec.generate_private_key(ec.SECP384R1()), PrivateFormat.OpenSSH)
            write_secret(folder / MASK_KEY, X25519PrivateKey.generate())
        if published is None or published.signing is None:  # release 0.2 made that key only with the first bid
            if not (folder / SIGNING_KEY).exists():
                write_secret(folder / SIGNING_KEY, Ed25519PrivateKey.generate())
            write_whole(folder / PUBLIC, identity._public_keys(name).model_dump_json(indent=1).encode())
        return identity

    @cached_property
    def public(self) -> PublicKeys:
        """The public halves, worked out from the private keys."""
        return self._public_keys(read_public(self.folder / PUBLIC).name)

    @property
    def fingerprint(self) -> str:
        """What the party reads out, for others to confirm its keys."""
        return self.public.fingerprint

    @property
    def signs_as(self) -> str:
        """The `key` of all that it signs."""
        return self._signing_key.public_key().public_bytes_raw().hex()

    def sign(self, record: Record) -> Signed:
        """`record` with a signature. The same record always gives the same bytes."""
        body = record.model_dump_json()
        return Signed(body=body, key=self.signs_as, signature=self._signing_key.sign(body.encode()).hex())

    @cached_property
    def node_key(self) -> ec.EllipticCurvePrivateKey:
        """The private key with which a SuperNode proves who it is."""
        return self._read(NODE_KEY, load_ssh_private_key, ec.EllipticCurvePrivateKey)  # type: ignore[type-abstract]

    @cached_property
    def mask_key(self) -> X25519PrivateKey:
        """The private key from which the masks with each peer follow."""
        return self._read(MASK_KEY, load_pem_private_key, X25519PrivateKey)  # type: ignore[type-abstract]

    def claim_mask(self, context: bytes) -> bool:
        """Whether no mask was made for `context` yet. From then on one was, in any run and after any crash."""
        used = self.folder / _USED_MASKS / context.hex()
        used.parent.mkdir(exist_ok=True)
        try:
            used.touch(exist_ok=False)
        except FileExistsError:
            return False
        write_whole(used, b"")  # it waits for the disk
        return True

    def copy_signing_key(self, folder: Path) -> None:
        """Let `folder` sign as this party too. The mask key is never copied, as its record of used masks would part."""
        write_secret(folder / SIGNING_KEY, self._signing_key)

    @cached_property
    def _signing_key(self) -> Ed25519PrivateKey:
        return self._read(SIGNING_KEY, load_pem_private_key, Ed25519PrivateKey)  # type: ignore[type-abstract]

    def _public_keys(self, name: str) -> PublicKeys:
        return PublicKeys(
            name=name,
            node=self.node_key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
            mask=self.mask_key.public_key().public_bytes_raw().hex(),
            signing=self.signs_as,
        )

    def _read(self, file: str, load: Callable[[bytes, None], object], kind: type[Key]) -> Key:
        try:
            key = load((self.folder / file).read_bytes(), None)
        except (OSError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, kind):
            raise InputError(f"{self.folder / file} is missing or damaged. Restore it from a copy.")
        return key


def write_secret(path: Path, key: Any, form: PrivateFormat = PrivateFormat.PKCS8) -> None:
    """A private key as a new file that only this user can read."""
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(key.private_bytes(Encoding.PEM, form, NoEncryption()))
