"""Show a home's identity, or give it a new one."""

from pathlib import Path

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.changes import replace_keys
from fedpact.identity.keys import PUBLIC, OwnerKeys, read_public
from fedpact.owner.account import Account


def home_keys(home: Home, name: str | None, out: Path | None) -> OwnerKeys:
    """The keys are made unless they are there. `out` gets a copy of their public halves, under that `name`."""
    identity, name = Identity.of(home), name and name.strip()
    if out:
        if (out / PUBLIC).exists():
            refuse_other_keys(home, out)
        write_whole(out / PUBLIC, identity.public_as(name or "").model_dump_json(indent=1).encode())
    public = (out or identity.folder) / PUBLIC
    return OwnerKeys(
        name=name,
        fingerprint=identity.fingerprint,
        home=home.path,
        public=public,
        has_passphrase=identity.has_passphrase,
    )


def renew_keys(home: Home, *, revoke: bool) -> None:
    """A contract names its owner's keys, and cannot go on without them. Only revoking is too urgent to wait."""
    if not revoke and any(account.standing()[1].open for account in Account.every(home)):
        raise InputError(
            "You have accepted contracts that have not ended, and they need your present keys. `account()` lists "
            "them. Wait or cancel them. If someone else may have the keys, give `revoke=True`."
        )
    replace_keys(home, revoke=revoke)
    if revoke:
        warn("Tell all parties by another route. Each hub must invite you anew, and each peer drop your old keys.")
    warn("Your peers must confirm your new fingerprint. Make a new backup, as no earlier one has these keys.")


def refuse_other_keys(home: Home, folder: Path) -> None:
    """Only the home's keys are ever used, so a `folder` that names others must not seem to be."""
    if read_public(folder / PUBLIC).fingerprint != Identity.of(home).fingerprint:
        raise InputError(
            f"{folder} has other keys than your home, {home.path}. Only a home's own keys sign or mask anything new. "
            "Leave that folder out, or set FEDPACT_HOME to the home that wrote it."
        )
