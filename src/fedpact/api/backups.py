"""The public functions that back a home up and bring it back."""

import os
from collections.abc import Sequence
from pathlib import Path

from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.files import Location
from fedpact.home import Home
from fedpact.identity import Identity
from fedpact.node.bell import ring
from fedpact.node.hubs import joined_hubs, refuse_if_uncounted
from fedpact.owner import recount as recounting
from fedpact.owner.account import Account
from fedpact.owner.backups import Backup, Restoration, back_up, bring_back
from fedpact.owner.freeze import freeze, freeze_of


@observed
def backup(file: Location) -> Backup:
    """Write an encrypted copy of your home, even while its node or hub runs. Snapshots of your rows are left out.

    The passphrase is that of your keys. If they have none, it is asked for, or read from the file that
    FEDPACT_PASSPHRASE_FILE names.

    Args:
        file: Where to write it. An earlier backup there is replaced.

    Example:
        print(fedpact.backup("home.backup").files)
    """
    return back_up(Home.current(), Path(file))


@observed
def restore(
    file: Location | None = None,
    *,
    copied: bool = False,
    recount: Location | Sequence[Location] = (),
    confirm: bool = False,
) -> Restoration:
    """Bring a backup into your home, and count again what it forgot. Until you confirm that, it spends nothing.

    Args:
        file: A backup. Nothing that the home has is overwritten. Left out, this shows how far the count has come.
        copied: Says that you have put the home back by other means, such as a disk's snapshot.
        recount: Your folders of the offers that you answered by hand. A node fetches its records by itself.
        confirm: Says that every bid and acceptance since the backup is listed. The home then spends again.

    Example:
        print(fedpact.restore().frozen)
    """
    home = Home.current()
    if confirm and (file or copied or recount):
        raise InputError("Read what has been counted before you confirm it. Give `confirm=True` by itself, afterwards.")
    given = [recount] if isinstance(recount, str | os.PathLike) else recount
    records = {str(folder): recounting.records_in(Path(folder)) for folder in given}
    files = bring_back(home, Path(file)) if file else None
    if (copied or records) and not home.has_keys:
        raise InputError(f"{home.path} has no keys, so it has signed nothing. Restore a backup, or check FEDPACT_HOME.")
    if copied:
        freeze(home, "was put back from a copy")
    for account in Account.every(home):
        account.limit()  # an account that is opened notices an older copy
    for source, found in records.items():
        recounting.recount(home, found, source)
    if freeze_of(home):
        recounting.recount_own(home)
    if (state := freeze_of(home)) is None:
        return Restoration(home=home.path, frozen=None)
    if confirm:
        refuse_if_uncounted(home, state.sources)
        recounting.confirm_all_counted(home)
        if joined_hubs(home):
            ring(home)  # a node that is up takes the new keys to its hubs
    return Restoration(
        home=home.path,
        frozen=None if confirm else state.why,
        since=state.since,
        files=files,
        sources=state.sources,
        counted=sorted(state.counted.values(), key=lambda counted: counted.time),
        fingerprint=Identity.of(home).fingerprint if confirm else None,
    )
