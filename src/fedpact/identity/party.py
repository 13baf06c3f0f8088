"""One party's private keys."""

import os
import tempfile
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
from filelock import FileLock

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity.keys import PUBLIC, PublicKeys
from fedpact.identity.signatures import Signed
from fedpact.records import Record

SIGNING_KEY, NODE_KEY, MASK_KEY = "signing.key", "node.key", "mask.key"
_IDENTITY, _USED_MASKS = "identity", "used-masks"
Key = TypeVar("Key")


class Identity:
    """The keys in `folder`: one signs records, one admits a Flower node, and one makes masks for secure sums.

    Each is read when it is first needed, so a publisher's folder from release 0.2, which has only the first, can sign.
    """

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    @classmethod
    def of(cls, home: Home) -> "Identity":
        """The lasting identity of a `home`. It is made once, whole or not at all, and a lost key is never made anew."""
        folder = home.path / _IDENTITY
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as scratch:
                (new := Path(scratch) / _IDENTITY).mkdir(mode=0o700)
                write_secret(new / SIGNING_KEY, Ed25519PrivateKey.generate())
                write_secret(new / NODE_KEY, ec.generate_private_key(ec.SECP384R1()), PrivateFormat.OpenSSH)
                write_secret(new / MASK_KEY, X25519PrivateKey.generate())
                write_whole(new / PUBLIC, cls(new).public.model_dump_json(indent=1).encode())
                with FileLock(home.folder("unfinished") / ".lock"):
                    if not folder.exists():  # another process may have been first
                        new.rename(folder)
        return cls(folder)

    @cached_property
    def public(self) -> PublicKeys:
        """The public halves, worked out from the private keys. They have no name."""
        return PublicKeys(
            name="",
            node=self.node_key.public_key().public_bytes(Encoding.OpenSSH, PublicFormat.OpenSSH).decode(),
            mask=self.mask_key.public_key().public_bytes_raw().hex(),
            signing=self.signs_as,
        )

    def public_as(self, name: str) -> PublicKeys:
        """The same, for an offer in which the party has this `name`."""
        return self.public.model_copy(update={"name": name})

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

    @cached_property
    def _signing_key(self) -> Ed25519PrivateKey:
        return self._read(SIGNING_KEY, load_pem_private_key, Ed25519PrivateKey)  # type: ignore[type-abstract]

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
        file.flush()
        os.fsync(file.fileno())
