"""Make an owner's keys ahead of any offer."""

from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from fedpact.errors import InputError
from fedpact.identity import Identity
from fedpact.identity.keys import PUBLIC, OwnerKeys
from fedpact.scenario.fields import Name


def owner_keys(name: str, folder: Path) -> OwnerKeys:
    """The keys of `name` in `folder`, which are made unless they are there."""
    try:
        name = TypeAdapter(Name).validate_python(name)
    except ValidationError:
        raise InputError(f"{name!r} cannot be a name. Give yours as the publisher's roster has it.") from None
    return OwnerKeys(name=name, fingerprint=Identity.create(folder, name).fingerprint, public=folder / PUBLIC)
