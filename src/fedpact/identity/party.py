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
from fedpact.home import IDENTITY, Home
from fedpact.identity.key_file import KEY_FILE, KeyFile
from fedpact.identity.keys import PUBLIC, PublicKeys
from fedpact.identity.passphrases import passphrase_for
from fedpact.identity.signatures import Signed, sha256
from fedpact.records import Record

SIGNING_KEY, NODE_KEY, MASK_KEY = "signing.key", "node.key", "mask.key"
_USED_MASKS = "used-masks"
Key = TypeVar("Key")


class Identity:
    """The keys in `folder`: one signs records, one admits a Flower node, and one makes masks for secure sums.

    Each is read when it is first needed, so a publisher's folder from release 0.2, which has only the first, can sign.
    They are three plain files until they get a passphrase or are replaced, and from then on one `KeyFile`.
    """

    def __init__(self, folder: Path, pems: dict[str, str] | None = None) -> None:
        """With `pems`, it has those keys in place of the folder's."""
        self.folder, self._pems = folder, pems
        self._file = KeyFile.at(folder / KEY_FILE) if pems is None and (folder / KEY_FILE).exists() else None

    @classmethod
    def of(cls, home: Home) -> "Identity":
        """The lasting identity of a `home`. It is made once, whole or not at all, and a lost key is never made anew."""
        folder = home.path / IDENTITY
        if not folder.exists():
            with tempfile.TemporaryDirectory(dir=home.folder("unfinished")) as scratch:
                (new := Path(scratch) / IDENTITY).mkdir(mode=0o700)
                for name, pem in new_pems().items():
                    _write_pem(new / name, pem)
                write_whole(new / PUBLIC, cls(new).public.model_dump_json(indent=1).encode())
                with FileLock(home.folder("unfinished") / ".lock"):
                    if not folder.exists():  # another process may have been first
                        new.rename(folder)
        return cls(folder)

    @cached_property
    def public(self) -> PublicKeys:
        """The public halves, which need no passphrase. They have no name."""
        if self._file:
            return self._file.public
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
        stored = self._file.public.signing if self._file else None
        return stored or self._signing_key.public_key().public_bytes_raw().hex()

    @property
    def successions(self) -> tuple[Signed, ...]:
        """What each of its earlier keys has signed of the next, from the oldest on."""
        return self._file.successions if self._file else ()

    @property
    def signing_keys(self) -> frozenset[str]:
        """All with which it has ever signed."""
        return frozenset([self.signs_as, *(signed.key for signed in self.successions)])

    def signing_as(self, key: str) -> "Identity | None":
        """Itself, or what is left of an earlier identity with that signing `key`, which can only sign."""
        if key == self.signs_as:
            return self
        return Identity(self.folder, {SIGNING_KEY: self.pems()[key]}) if key in self.signing_keys else None

    @property
    def has_passphrase(self) -> bool:
        """Whether the private keys are encrypted."""
        return self._file is not None and isinstance(self._file.private, str)

    def unlock(self) -> None:
        """Ask for the passphrase now if there is one, and not again in this process."""
        self.pems()

    def passphrase(self) -> str | None:
        """The one that opens the keys, if they are under one."""
        self.unlock()
        return passphrase_for(self.folder / KEY_FILE) if self.has_passphrase else None

    def pems(self) -> dict[str, str]:
        """All its private keys."""
        if self._file:
            return self._file.pems(self.folder / KEY_FILE)
        return _as_pems(self._signing_key, self.node_key, self.mask_key)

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

    def has_used_mask(self, context: bytes) -> bool:
        """Whether a message has claimed the mask for `context`."""
        return (self.folder / _USED_MASKS / context.hex()).exists()

    def claim_mask(self, context: bytes, message: bytes) -> bool:
        """Whether `message` is the only one under the mask for `context`, in any run and after any crash."""
        used, digest = self.folder / _USED_MASKS / context.hex(), sha256(message).encode()
        with FileLock(self.folder / ".masks.lock"):
            if used.exists():
                return used.read_bytes() in (digest, b"")  # earlier releases kept no hash
            write_whole(used, digest)
        return True

    @cached_property
    def _signing_key(self) -> Ed25519PrivateKey:
        return self._read(SIGNING_KEY, load_pem_private_key, Ed25519PrivateKey)  # type: ignore[type-abstract]

    def _read(self, file: str, load: Callable[[bytes, None], object], kind: type[Key]) -> Key:
        pems = self.pems() if self._file else self._pems
        try:
            key = load((self.folder / file).read_bytes() if pems is None else pems[file].encode(), None)
        except (OSError, KeyError, ValueError, TypeError, UnsupportedAlgorithm):
            key = None
        if not isinstance(key, kind):
            raise InputError(
                f"{self.folder / (file if pems is None else KEY_FILE)} is missing or damaged. Restore it from a copy."
            )
        return key


def new_pems() -> dict[str, str]:
    """Three new private keys."""
    return _as_pems(Ed25519PrivateKey.generate(), ec.generate_private_key(ec.SECP384R1()), X25519PrivateKey.generate())


def _as_pems(signing: Any, node: Any, mask: Any) -> dict[str, str]:
    return {SIGNING_KEY: _pem(signing), NODE_KEY: _pem(node, PrivateFormat.OpenSSH), MASK_KEY: _pem(mask)}


def _pem(key: Any, form: PrivateFormat = PrivateFormat.PKCS8) -> str:
    return str(key.private_bytes(Encoding.PEM, form, NoEncryption()).decode())


def write_secret(path: Path, key: Any, form: PrivateFormat = PrivateFormat.PKCS8) -> None:
    """A private key as a new file that only this user can read."""
    _write_pem(path, _pem(key, form))


def _write_pem(path: Path, pem: str) -> None:
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "wb") as file:
        file.write(pem.encode())
        file.flush()
        os.fsync(file.fileno())
