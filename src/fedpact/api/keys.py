"""The public function of a home's keys."""

from pathlib import Path

from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.files import Location
from fedpact.home import Home
from fedpact.hub.folders import job_folders
from fedpact.hub.office import Office
from fedpact.identity import Identity, changes
from fedpact.identity.keys import OwnerKeys
from fedpact.identity.passphrases import new_passphrase
from fedpact.node.bell import ring
from fedpact.node.listing import node_is_up
from fedpact.owner.keys import home_keys, renew_keys


@observed
def keys(
    name: str | None = None,
    out: Location | None = None,
    *,
    set_passphrase: bool = False,
    passphrase_file: Location | None = None,
    remove_passphrase: bool = False,
    replace: bool = False,
    revoke: bool = False,
) -> OwnerKeys:
    """Show the fingerprint of this home's keys, which are made unless they are there. It is the same in every offer.

    Args:
        name: A name to show with it. It is no part of the fingerprint.
        out: A folder for a copy of the public halves. The private keys never leave the home.
        set_passphrase: Asks for a new passphrase, and keeps the keys under it.
        passphrase_file: The same, with the new passphrase from this file.
        remove_passphrase: Keeps them under none.
        replace: Makes new keys, which the old ones sign. Hubs follow by themselves, and peers confirm anew.
        revoke: Makes new keys, for old ones that someone else may have. Each hub must then invite you again.

    Example:
        print(fedpact.keys().fingerprint)
    """
    home, sets = Home.current(), set_passphrase or passphrase_file is not None
    if sets + remove_passphrase + (replace or revoke) > 1:
        raise InputError("Set the passphrase, remove it, or make new keys, but only one of these at a time.")
    if sets or remove_passphrase:
        Identity.of(home).unlock()
        file = Path(passphrase_file) if passphrase_file else None
        changes.set_passphrase(home, new_passphrase(file, or_given=False) if sets else None)
    if replace or revoke:
        _refuse_if_hub_needs_keys(home, revoke=revoke)
        renew_keys(home, revoke=revoke)
        if node_is_up(home):
            ring(home)
    return home_keys(home, name, Path(out) if out else None)


def _refuse_if_hub_needs_keys(home: Home, *, revoke: bool) -> None:
    """A hub that is up goes on with the keys that it started with, and an open job names them."""
    if Office(home).is_up():
        raise InputError("Your hub is up, and would go on with the old keys. Stop it, make new keys, and start it.")
    if not revoke and (waiting := [folder.id for folder in job_folders(home) if not folder.state().is_over]):
        raise InputError(
            f"Your open jobs need your present keys: {', '.join(waiting)}. Wait or cancel them. If someone else may "
            "have the keys, give `revoke=True`."
        )
