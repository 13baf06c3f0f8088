"""Find an owner's account, and say what it has spent and whether a contract still fits."""

import hashlib
import math
import os
from bisect import bisect_right
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.files import cache_folder, write_whole
from fedpact.offers.folders import OFFER, OwnerFolder
from fedpact.owner.account import APPRAISAL, Account, Entry, Use, beside, contract_epsilon, planned, total_epsilon
from fedpact.owner.files import OwnerFile, read_owner
from fedpact.privacy.accounting import Shares
from fedpact.privacy.mechanism import as_shares
from fedpact.records import Record, Tabular
from fedpact.tables import read_bytes


class Spending(Record):
    """What was released under one contract."""

    purpose: str
    releases: int
    epsilon: float | None
    """For one record, if this were all. None if there was no noise."""
    first: str | None
    last: str | None


class Prospect(Record):
    """What the rest of a contract would do to an account."""

    rounds: int
    """Those that the owner would still give."""
    epsilon: float | None
    """The account's after them."""
    fits: bool
    rounds_that_fit: int


class PrivacyAccount(Tabular):
    """All that was released from one data set. An ε is None if something left without noise."""

    format: int = 1
    path: Path
    epsilon: float | None
    """Over all contracts, for one record added or removed."""
    epsilon_replaced: float | None
    """The same for one record replaced by another."""
    delta: float
    limit: float | None
    spending: tuple[Spending, ...]
    contract: Prospect | None = None
    """If an owner's file was named."""

    def _rows(self) -> Sequence[Record]:
        return self.spending


def account_of(data: Path, own_account: Path) -> tuple[Account, str]:
    """The account that `data` spends from, and the ID of the one at `own_account`, in a contract's folder.

    Releases are recorded beside the data, for its whole life. The folder's account gets a copy of each, so that
    the contract's count outlives a change of data file. Only where the data's folder is read-only is that the one.
    """
    account = named = Account(own_account)
    lifelong = beside(data)
    if lifelong != own_account.resolve() and (lifelong.exists() or os.access(lifelong.parent, os.W_OK)):
        account = Account(lifelong, copy_to=named)
        account.merge(named)
    return account, named.id


def open_account(own: OwnerFile) -> tuple[Account, Use]:
    """The account that an owner's file spends from, and what it would release."""
    account, own_id = account_of(own.data, own.account)
    limit = own.privacy.max_epsilon if own.privacy else math.inf
    return account, Use(own.contract or own_id, f"training as {own.name} for {own.publisher}", own.rule.noise, limit)


def prospect(account: Account, use: Use, releases: int | Shares) -> Prospect:
    """For a contract of so many `releases` in all, of which the account may hold some."""
    entries, (limit, delta), remaining = account.entries(), account.limit(), _remaining(account, use, releases)

    def with_more(count: int) -> list[Entry]:
        return entries + planned(use, Counter(remaining[:count]))

    def after(more: int) -> float:
        return total_epsilon(with_more(more), delta)

    wanted = range(1, len(remaining) + 1)
    left = bisect_right(wanted, use.max_epsilon, key=lambda more: contract_epsilon(with_more(more), use))
    fitting = left if limit is None else bisect_right(range(1, left + 1), limit, key=after)
    return Prospect(rounds=left, epsilon=_finite(after(left)), fits=fitting == left, rounds_that_fit=fitting)


def _remaining(account: Account, use: Use, releases: int | Shares) -> list[float]:
    """The share of each release that is planned and not yet made, the largest first."""
    entries, left = (
        [entry for entry in account.entries() if entry.contract == use.contract],
        Counter(as_shares(releases)),
    )
    for share in left:
        noise = use.noise and use.noise.for_share(share)
        left[share] -= sum(e.count for e in entries if e.noise == noise and not e.purpose.startswith(APPRAISAL))
    return sorted(left.elements(), reverse=True)


def refuse_unless_it_fits(account: Account, use: Use, releases: int | Shares) -> None:
    """Tell the owner where the contract would leave its account, and raise if that is past its lifetime limit."""
    found, (limit, _) = prospect(account, use, releases), account.limit()
    reached = "no guarantee at all" if found.epsilon is None else f"ε = {found.epsilon:.4g}"
    if found.fits:
        within = "It has no lifetime limit." if limit is None else f"That is within its limit of {limit:g}."
        warn(f"With this contract, the account {account.path} will stand at {reached}. {within}")
        return
    mend = "Stay out, or raise the limit with `account()` and its `limit=`."
    if found.rounds_that_fit:
        part = Counter(_remaining(account, use, releases)[: found.rounds_that_fit])
        partly = contract_epsilon(account.entries() + planned(use, part), use) * 1.00001
        mend += f" Or give {found.rounds_that_fit:,} of {found.rounds:,} rounds, with max_epsilon = {partly:.6g}."
    raise InputError(f"This contract would take {account.path} to {reached}, past its limit of {limit:g}. {mend}")


def warn_of_copies(data: Path, account: Account) -> None:
    """A copy of a file begins a new account. So note, in this user's cache, which account each content has."""
    with suppress(OSError, InputError):  # it is only advice
        note = cache_folder("accounts") / hashlib.sha256(read_bytes(data)).hexdigest()
        first = Path(note.read_text(encoding="utf-8")) if note.exists() else None
        if first is None or not first.exists():
            write_whole(note, str(account.path.resolve()).encode())
        elif {e.contract for e in Account(first).entries()} - {e.contract for e in account.entries()}:
            warn(
                f"{data} is a copy of data that has the account {first}, and the ε of the two adds up. Join with the "
                f"original file, or count both here: call `account()` on {account.path}, with `merge=` {first}."
            )


def show_account(
    path: Path, limit: float | None, delta: float | None, merge: Sequence[Path], data: Path | None
) -> PrivacyAccount:
    """`path` is a data file, its account, or an owner's file. The other arguments change the account first."""
    for file in (path, *merge):
        if not file.exists():
            raise InputError(f"{file} does not exist. Name a data file, its account or an owner.toml.")
    if not (0 < (1 if limit is None else limit) <= 1e6 and 1e-12 <= (0.5 if delta is None else delta) < 1):
        raise InputError("Give a limit above 0 and at most 1,000,000, and a delta from 1e-12 up to 1.")
    if data and path.suffix != ".toml":
        raise InputError("`data=` goes with an owner.toml. For a data file's account, name that file alone.")
    if wrong := [other for other in merge if other.suffix != ".sqlite"]:
        raise InputError(f"{wrong[0]} is no account. Name a file that ends in .sqlite.")
    own = read_owner(path, data) if path.suffix == ".toml" else None
    if own:
        account, use = open_account(own)
    else:
        account = Account(path if path.suffix == ".sqlite" else beside(path))
    for other in merge:
        account.merge(Account(other))
    account.set_limit(limit, delta)
    entries, (limit, delta) = account.entries(), account.limit()
    contracts = dict.fromkeys(entry.contract for entry in entries)
    return PrivacyAccount(
        path=account.path,
        epsilon=_finite(total_epsilon(entries, delta)),
        epsilon_replaced=_finite(total_epsilon(entries, delta, replaced=True)),
        delta=delta,
        limit=limit,
        spending=[_spending([e for e in entries if e.contract == contract], delta) for contract in contracts],
        contract=prospect(account, use, _planned_releases(path, own)) if own else None,
    )


def _planned_releases(path: Path, file: OwnerFile) -> int | Shares:
    """An earlier release's unsigned deployment has them in the owner's file alone."""
    return OwnerFolder.at(path).terms.training.planned_releases if path.with_name(OFFER).exists() else file.releases


def _spending(entries: list[Entry], delta: float) -> Spending:
    times = [time for entry in entries for time in (entry.first, entry.last) if time]
    return Spending(
        purpose=entries[-1].purpose,
        releases=sum(entry.count for entry in entries),
        epsilon=_finite(total_epsilon(entries, delta)),
        first=min(times, default=None),
        last=max(times, default=None),
    )


def _finite(epsilon: float) -> float | None:
    return epsilon if epsilon < math.inf else None
