"""Find an owner's account, and say what it has spent and whether a contract still fits."""

import math
from bisect import bisect_right
from collections.abc import Sequence
from datetime import date
from pathlib import Path

from fedpact.errors import InputError
from fedpact.events import warn
from fedpact.home import Home
from fedpact.offers.folders import AWARD, OFFER, OWNER
from fedpact.owner.account import Account
from fedpact.owner.account_entries import (
    UNKNOWN_COLUMN,
    Entry,
    Use,
    contract_epsilon,
    fixed_epsilon,
    person_epsilon,
    replaced_epsilon,
    row_epsilon,
    shares_left,
)
from fedpact.owner.account_file import read_account
from fedpact.owner.freeze import freeze_of, refuse_if_frozen
from fedpact.records import Record, Tabular

OLD_SUFFIX = ".account.sqlite"


class Spending(Record):
    """What was released under one contract."""

    purpose: str
    releases: int
    epsilon: float | None
    """If this were all. None if there was no noise."""
    person_column: str | None = None
    """The column of the persons that `epsilon` is for. With None, it is for one row."""
    first: str | None
    last: str | None


class Reserved(Record):
    """What an accepted contract may still release."""

    contract: str
    purpose: str
    releases: int
    epsilon: float | None
    """If these were all. None if they have no noise."""


class AccountDay(Record):
    """A day with a release."""

    day: date
    epsilon: float | None
    """All that was spent by its end."""


class Prospect(Record):
    """What the rest of a contract would do to an account."""

    rounds: int
    """Those that the owner would still give."""
    epsilon: float | None
    """The account's after them, and after all that other contracts have reserved."""
    fits: bool
    rounds_that_fit: int


class PrivacyAccount(Tabular):
    """All that was released about one set of people. An ε is None if something left without noise."""

    format: int = 1
    name: str | None
    """None for a file that is not one of the home's accounts."""
    path: Path
    epsilon: float | None
    """Over all contracts, for one row added or removed. The limit is on this."""
    epsilon_replaced: float | None
    """The same for one row replaced by another."""
    epsilon_person: float | None
    """The same for one person with all its rows. None unless every release was for persons, by one column."""
    delta: float
    limit: float | None
    spending: tuple[Spending, ...]
    contract: Prospect | None = None
    """If a contract's folder was named."""
    reserved: float | None = 0.0
    """What `epsilon` would rise by, if the accepted contracts released all that they may."""
    free: float | None = None
    """The limit, less what is spent and reserved. None without a limit."""
    reservations: tuple[Reserved, ...] = ()
    epsilon_year: float | None = None
    """Of the releases of the last 365 days. None too for a file by itself."""
    days: tuple[AccountDay, ...] = ()
    frozen: str | None = None
    """Why the home spends nothing until it has counted again."""

    def _rows(self) -> Sequence[Record]:
        return self.spending


def account_for(home: Home, data: Path, name: str | None = None) -> Account:
    """The account that `data` spends from. It counts what an earlier release recorded beside that file."""
    account = Account(home, name)
    bring_in_old(account, data)
    return account


def bring_in_old(account: Account, data: Path) -> None:
    """Merge the account beside `data`, unless a publisher may have put it there."""
    data = data.resolve()
    if not (old := data.parent / (data.name + OLD_SUFFIX)).exists():
        return
    if any((folder / name).exists() for folder in old.parents for name in (OFFER, AWARD, OWNER)):
        warn(
            f"{old} lies in a folder that a publisher sent, so neither what it has spent nor its limit is taken over. "
            "If it is yours, count it once with `account()` and its `merge=`, and then move it away."
        )
    else:
        account.merge(read_account(old))


def prospect(account: Account, use: Use) -> Prospect:
    """For all that `use` plans, of which the account may hold some."""
    (entries, reservations), (limit, delta) = account.standing(), account.limit()
    remaining, taken = shares_left(entries, use), entries + reservations.rest(entries, but=[use.contract])

    def after(more: int) -> float:
        return row_epsilon(taken + use.entries(remaining[:more]), delta)

    left = len(remaining)
    fitting = left if limit is None else bisect_right(range(1, left + 1), limit, key=after)
    return Prospect(rounds=left, epsilon=_finite(after(left)), fits=fitting == left, rounds_that_fit=fitting)


def refuse_unless_it_fits(account: Account, use: Use) -> None:
    """Tell the owner where the contract would leave its account, and raise if that is past its lifetime limit."""
    found, (limit, _) = prospect(account, use), account.limit()
    refuse_if_frozen(account.home)
    reached = "no guarantee at all" if found.epsilon is None else f"ε = {found.epsilon:.4g} for one row"
    if found.fits:
        within = "It has no lifetime limit." if limit is None else f"That is within its limit of {limit:g}."
        warn(f"With this contract, your account {account.name!r} will stand at {reached}. {within}")
        return
    mend = "Stay out, or raise the limit with `account()` and its `limit=`."
    if found.epsilon is None:
        mend = "No limit has room for answers with no noise, so stay out."
    elif found.rounds_that_fit:
        entries = account.entries()
        part = use.entries(shares_left(entries, use)[: found.rounds_that_fit])
        partly = contract_epsilon(entries + part, use) * 1.00001
        mend += " The offer's page says what a part of the rounds is paid, which may be nothing."
        mend += f" To give {found.rounds_that_fit:,} of {found.rounds:,} rounds, join with `max_epsilon=` {partly:.6g}."
    if account.standing()[1].open.keys() - {use.contract}:
        mend += " That counts what your other contracts have reserved, which `account()` lists."
    raise InputError(
        f"This contract would take your account {account.name!r} to {reached}, past its limit of {limit:g}. {mend}"
    )


def describe(account: Account, use: Use | None = None) -> PrivacyAccount:
    """One of the home's accounts, and what the rest of `use` would do to it."""
    (entries, kept), (limit, delta), frozen = account.standing(), account.limit(), freeze_of(account.home)
    shown = _described(account.name, account.path, entries, limit, delta)
    taken = row_epsilon(entries + kept.rest(entries), delta)
    rests = {contract: reservation.rest(contract, entries) for contract, reservation in kept.open.items()}
    more = {
        "contract": prospect(account, use) if use else None,
        "reserved": None if shown.epsilon is None else _finite(taken - shown.epsilon),
        "free": None if limit is None else max(0.0, limit - taken),
        "reservations": tuple(_reserved(rest, delta) for rest in rests.values() if rest),
        "epsilon_year": _finite(account.last_year()),
        "days": tuple(AccountDay(day=day, epsilon=_finite(spent)) for day, spent in account.by_day().items()),
        "frozen": frozen and frozen.why,
    }
    return shown.model_copy(update=more)


def _reserved(rest: list[Entry], delta: float) -> Reserved:
    releases, epsilon = sum(entry.count for entry in rest), _finite(fixed_epsilon(rest, delta))
    return Reserved(contract=rest[0].contract, purpose=rest[0].purpose, releases=releases, epsilon=epsilon)


def describe_file(path: Path) -> PrivacyAccount:
    """An account's file by itself, counted by today's rule."""
    stored = read_account(path)
    return _described(None, path, stored.entries(), stored.max_epsilon, stored.delta)


def _described(name: str | None, path: Path, entries: list[Entry], limit: float | None, delta: float) -> PrivacyAccount:
    contracts = dict.fromkeys(entry.contract for entry in entries)
    return PrivacyAccount(
        name=name,
        path=path,
        epsilon=_finite(row_epsilon(entries, delta)),
        epsilon_replaced=_finite(replaced_epsilon(entries, delta)),
        epsilon_person=_finite(person_epsilon(entries, delta)),
        delta=delta,
        limit=limit,
        spending=[_spending([e for e in entries if e.contract == contract], delta) for contract in contracts],
    )


def _spending(entries: list[Entry], delta: float) -> Spending:
    times = [time for entry in entries for time in (entry.first, entry.last) if time]
    column, *other_columns = {entry.person_column for entry in entries}
    return Spending(
        purpose=entries[-1].contracts_purpose,
        releases=sum(entry.count for entry in entries),
        epsilon=_finite(fixed_epsilon(entries, delta)),
        person_column=None if other_columns or column == UNKNOWN_COLUMN else column,
        first=min(times, default=None),
        last=max(times, default=None),
    )


def _finite(epsilon: float) -> float | None:
    return epsilon if epsilon < math.inf else None
