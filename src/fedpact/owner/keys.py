"""Show a home's identity."""

from pathlib import Path

from fedpact.errors import InputError
from fedpact.files import write_whole
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.identity.keys import PUBLIC, OwnerKeys, read_public


def home_keys(home: Home, name: str | None, out: Path | None) -> OwnerKeys:
    """The keys are made unless they are there. `out` gets a copy of their public halves, under that `name`."""
    identity, name = Identity.of(home), name and name.strip()
    if out:
        if (out / PUBLIC).exists():
            refuse_other_keys(home, out)
        write_whole(out / PUBLIC, identity.public_as(name or "").model_dump_json(indent=1).encode())
    public = (out or identity.folder) / PUBLIC
    return OwnerKeys(name=name, fingerprint=identity.fingerprint, home=home.path, public=public)


def refuse_other_keys(home: Home, folder: Path) -> None:
    """Only the home's keys are ever used, so a `folder` that names others must not seem to be."""
    if read_public(folder / PUBLIC).fingerprint != Identity.of(home).fingerprint:
        raise InputError(
            f"{folder} has other keys than your home, {home.path}. Only a home's own keys sign or mask anything new. "
            "Leave that folder out, or set FEDPACT_HOME to the home that wrote it."
        )
