"""Put a home's keys under a passphrase, or replace them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from filelock import FileLock

from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import passphrases
from fedpact.identity.key_file import KEY_FILE, KeyFile
from fedpact.identity.keys import PUBLIC, PublicKeys
from fedpact.identity.party import MASK_KEY, NODE_KEY, SIGNING_KEY, Identity, new_pems
from fedpact.identity.signatures import Signed
from fedpact.identity.succession import Succession


def set_passphrase(home: Home, passphrase: str | None) -> None:
    """Add it, change it, or with None remove it."""
    with held(home) as identity:
        _keep(identity, identity.public, identity.successions, identity.pems(), passphrase)


def replace_keys(home: Home, *, revoke: bool = False, only_mask: bool = False) -> None:
    """Of the old keys only the signing one is kept, to close old jobs. So no old mask can be made again."""
    with held(home) as old:
        pems, new = old.pems(), new_pems()
        pems |= {MASK_KEY: new[MASK_KEY]} if only_mask else new | {old.signs_as: pems[SIGNING_KEY]}
        public = Identity(old.folder, pems).public
        word = old.sign(Succession(time=datetime.now(UTC).replace(microsecond=0), keys=None if revoke else public))
        _keep(old, public, (*old.successions, word), pems, old.passphrase())


@contextmanager
def held(home: Home) -> Iterator[Identity]:
    """The home's keys, which nobody else changes meanwhile."""
    with FileLock(home.folder("unfinished") / "keys.lock"):
        yield Identity.of(home)


def _keep(
    old: Identity, public: PublicKeys, successions: tuple[Signed, ...], pems: dict[str, str], passphrase: str | None
) -> None:
    KeyFile.of(public, successions, pems, passphrase).write(path := old.folder / KEY_FILE)
    passphrases.remember(path, passphrase)
    for name in (SIGNING_KEY, NODE_KEY, MASK_KEY):
        (old.folder / name).unlink(missing_ok=True)
    write_whole(old.folder / PUBLIC, public.model_dump_json(indent=1).encode())
