"""A node spends only from accounts that have a lifetime limit, or of which the owner has said that they have none."""

from collections.abc import Iterable
from pathlib import Path

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import write_whole
from fedpact.formats.reading import read_format
from fedpact.home import Home
from fedpact.node.bell import NODE
from fedpact.owner.account import Account
from fedpact.owner.data_sets import DataSet
from fedpact.records import Record
from fedpact.tables import read_text

FORMAT = 1


class _Unlimited(Record):
    format: int = FORMAT
    accounts: tuple[str, ...] = ()


def set_limits(home: Home, sets: Iterable[DataSet], limit: float | None) -> None:
    """For the accounts of these data sets. None says that they have no limit, and takes none away."""
    for name in {each.account for each in sets}:
        account = Account(home, name)
        if limit is not None:
            account.set_limit(limit, None)
        elif (kept := account.limit()[0]) is not None:
            warn(f"Your account {account.name!r} keeps its limit of ε = {kept:g}. To raise that, give `limit=`.")
        else:
            said = _Unlimited(accounts=sorted({*_unlimited(home), account.name}))
            write_whole(_file(home), said.model_dump_json(indent=1).encode())


def refuse_unless_limited(home: Home, data_set: DataSet) -> None:
    """Raise unless the owner has decided how much its people may lose in all."""
    account = Account(home, data_set.account)
    if account.limit()[0] is None and account.name not in _unlimited(home):
        raise InputError(
            f"The data set {data_set.name} spends from your account {account.name!r}, which has no lifetime limit. "
            "Give `node()` the most ε that all jobs together may spend as `limit=`, or else `no_limit=True`."
        )


def _unlimited(home: Home) -> tuple[str, ...]:
    path = _file(home)
    return read_format(path, _Unlimited, read_text(path), FORMAT).accounts if path.exists() else ()


def _file(home: Home) -> Path:
    return home.folder(NODE) / "no-limit.json"
