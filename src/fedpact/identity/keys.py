"""The public halves of a party's keys, and their fingerprint."""

import hashlib
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path
from typing import Annotated

from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from pydantic import AfterValidator

from fedpact.formats.reading import read_format
from fedpact.records import Record, Result, Tabular, omitted_if
from fedpact.tables import read_text

FORMAT = 1
PUBLIC = "public.json"


@lru_cache(maxsize=1024)  # every record that names a party has its key
def _mask_key(text: str) -> str:
    try:
        # The exchange fails for the few points that would give everyone the same secret.
        X25519PrivateKey.generate().exchange(X25519PublicKey.from_public_bytes(raw := bytes.fromhex(text)))
    except ValueError:
        raise ValueError("is no X25519 public key. Ask for the file again.") from None
    return raw.hex()


PublicMaskKey = Annotated[str, AfterValidator(_mask_key)]


def fingerprint_of(*, name: str = "", mask: str = "", signing: str | None = None, node: str | None = None) -> str:
    """128 bits of a hash of a party's public keys, short enough to compare over the telephone.

    A record of release 0.2 has only some of them, and a `name`. Its fingerprint is the one that was shown at the time.
    """
    words = "\n".join(filter(None, (name, signing, node)))
    return hashlib.sha256(bytes.fromhex(mask) + words.encode()).digest()[:16].hex(" ", 2)


class PublicKeys(Record):
    """What others may know of an `Identity`. It holds no secret."""

    format: int = FORMAT
    name: str
    """What one offer calls the party. It is no part of the fingerprint."""
    node: str
    """It admits an owner to the publisher's SuperLink."""
    mask: PublicMaskKey
    """An owner's peers make their masks with it."""
    signing: str | None = omitted_if(None)
    """It checks the party's signatures. Release 0.2 left it out."""

    @property
    def fingerprint(self) -> str:
        """Of all the keys."""
        return fingerprint_of(mask=self.mask, signing=self.signing, node=self.node)


def read_public(path: Path) -> PublicKeys:
    """One file of public keys."""
    return read_format(path, PublicKeys, read_text(path), FORMAT)


class OwnerKeys(Result):
    """The identity in a party's home."""

    format: int = 1
    name: str | None
    fingerprint: str
    home: Path
    public: Path
    """The file of the keys' public halves. A bid carries those."""
    has_passphrase: bool = False


class Peer(Record):
    """An owner in a contract's list, and the fingerprint of the keys that the publisher gives for it."""

    name: str
    fingerprint: str
    confirmed: bool = False
    """Whether this home has confirmed just those keys for that name, or they are its own."""


class Peers(Tabular):
    """The owners with whom one owner will share its noise, itself included."""

    format: int = 1
    colluders: int
    peers: tuple[Peer, ...]
    noise_share: float | None = None
    """The part of its noise's variance that the owner adds in a sum of them all."""
    least_noise_share: float | None = None
    """The same once all are confirmed."""

    def _rows(self) -> Sequence[Record]:
        return self.peers
