"""The public function of an owner's privacy account."""

import os
from collections.abc import Sequence
from pathlib import Path

from fedpact.api.observed import observed
from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import Location
from fedpact.home import Home
from fedpact.offers.folders import ACCOUNT, OFFER, OWNER, old_owner_file
from fedpact.owner.acceptance import awarded_at
from fedpact.owner.account import Account
from fedpact.owner.account_file import HIGHEST_LIMIT, LEAST_DELTA, read_account
from fedpact.owner.budget import PrivacyAccount, bring_in_old, describe, describe_file
from fedpact.owner.freeze import refuse_if_frozen


@observed
def account(
    path: Location | None = None,
    *,
    account: str | None = None,
    limit: float | None = None,
    delta: float | None = None,
    merge: Location | Sequence[Location] = (),
    data: Location | None = None,
    repair: bool = False,
    free: str | None = None,
) -> PrivacyAccount:
    """The privacy that your people have spent and reserved. For a contract's folder, also whether that fits.

    Args:
        path: A contract's folder. Or a data file, with an account beside it that is then counted. Or an
            account's file, which is shown by itself if nothing else is given, and else is merged.
        account: The name of an account for other people, which is begun if it is new. Left out, it is the one that
            all your files share, or the one that the contract spends from.
        limit: Sets the lifetime limit on ε.
        delta: Sets the δ of that limit.
        merge: Other accounts' files, to count here too. They can only raise what is spent, and tighten the limit.
        data: With a contract's folder, the data file.
        repair: Mends a damaged account from its twin.
        free: A contract that will not go on, as the reservations list it. What it has not used is free again.

    Example:
        print(fedpact.account(limit=6).epsilon)
    """
    others = [Path(other) for other in ([merge] if isinstance(merge, str | os.PathLike) else merge)]
    named, data_file = (None if given is None else Path(given) for given in (path, data))
    for file in (named, data_file, *others):
        if file and not file.exists():
            raise InputError(f"{file} does not exist. Name a data file, a contract's folder or an account's file.")
    if not (limit is None or 0 < limit <= HIGHEST_LIMIT) or not (delta is None or LEAST_DELTA <= delta < 1):
        raise InputError("Give a limit above 0 and at most 1,000,000, and a delta from 1e-12 up to 1.")
    is_contract = named is not None and _is_contract(named)
    if data_file and not is_contract:
        raise InputError("`data=` goes with a contract's folder. For a data file's account, name that file alone.")
    if wrong := [other for other in others if other.suffix != ".sqlite"]:
        raise InputError(f"{wrong[0]} is no account. Name a file that ends in .sqlite.")

    old_folder = old_owner_file(named) if named and is_contract else None
    file = old_folder.with_name(ACCOUNT) if old_folder else named if named and named.suffix == ".sqlite" else None
    if file and file.exists() and not (account or limit or delta or others or repair or free):
        warn(f"This is {file} by itself. To count it in an account of your home, give it as `merge=`.")
        return describe_file(file)
    if file and not old_folder:
        others.append(file)
    elif not is_contract:
        data_file = named

    home, use = Home.current(), None
    if repair:
        Account(home, account).repair()
    stored = [read_account(other) for other in others]  # all are read before any is counted
    if named and is_contract and not old_folder:
        contract = awarded_at(named, home, data=data_file, account=account)
        kept, use = contract.account, contract.use
    else:
        kept = Account(home, account, create=True)
        if data_file:
            bring_in_old(kept, data_file)
    for other in stored:
        kept.merge(other)
    if limit or delta:
        kept.set_limit(limit, delta)
    if free is not None:
        refuse_if_frozen(home)
        if free not in kept.standing()[1].open:
            raise InputError(f"No contract {free!r} has reserved anything here. `account()` lists those that have.")
        kept.free(free)
    return describe(kept, use)


def _is_contract(path: Path) -> bool:
    """A folder may also be an owner's data, as its images."""
    return path.suffix == ".toml" or path.name == OFFER or (path / OFFER).exists() or (path / OWNER).exists()
