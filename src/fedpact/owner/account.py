"""An owner's record of all that was released about one set of people, whichever files held them."""

import hashlib
import re
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from filelock import FileLock

from fedpact.errors import FedpactError, InputError
from fedpact.files import durable_database, write_whole
from fedpact.home import Home
from fedpact.names import tidy_name
from fedpact.owner import account_file, freeze
from fedpact.owner.account_entries import (
    APPRAISAL,
    Entry,
    Use,
    contract_epsilon,
    row_epsilon,
    shares_left,
    within_contract,
)
from fedpact.owner.account_file import DamagedError, StoredAccount, StoredRelease
from fedpact.owner.account_reservations import Reservation, Reservations

__all__ = ["APPRAISAL", "DEFAULT", "Account", "LimitError", "Use"]

DEFAULT = "default"
ACCOUNTS, TWINS = "accounts", "account-twins"
_YEAR = timedelta(days=365)
_BOTH = ("main", "twin")


class LimitError(Exception):
    """A release would pass a limit on ε, and was not made."""


class Account:
    """One of a home's accounts: a row for each release that may have left, and a limit.

    It is kept twice, and one transaction writes both files. So if one is lost, edited or put back from an earlier day,
    the other shows that, and can mend it.
    """

    def __init__(self, home: Home, name: str | None = None, *, create: bool = False) -> None:
        """Any but the default account must exist, unless it is to be created. So a mistyped name spends nothing."""
        self.name = DEFAULT if name is None else tidy_name(name).casefold()
        if not (self.name and self.name.isprintable()):
            raise InputError(f"{name!r} cannot name an account. Give `account=` a few words, such as staff.")
        self._locate(home, _file_stem(self.name))
        if not (create or self.name == DEFAULT or self._exists()):
            raise InputError(
                f"Your home has no account {self.name!r}. Check the name. If these are other people than any of your "
                "accounts has, begin one with `account()` and its `account=`."
            )
        with self._locked():
            if not self._exists():
                self._begin()

    @classmethod
    def every(cls, home: Home) -> list["Account"]:
        """All that the home has begun. Their files do not keep their names, so each has that of its file."""
        files = [*home.path.glob(f"{ACCOUNTS}/*.sqlite"), *home.path.glob(f"{TWINS}/*.twin")]
        found = []
        for stem in sorted({file.stem for file in (*files, *home.path.glob(f"{TWINS}/*.begun"))}):
            found.append(account := cls.__new__(cls))
            account.name = stem
            account._locate(home, stem)
        return found

    @classmethod
    def brought_back(cls, home: Home, copy: "Account") -> int:
        """Add a backup's `copy` to the home's account of that name. Returns how many files were written anew."""
        own = cls.__new__(cls)
        own.name = copy.name
        own._locate(home, copy.path.stem)
        stored = account_file.read_account(copy.path, sealed=True)
        try:
            own.repair()
        except DamagedError:
            with own._locked():
                for path in filter(Path.exists, (own.path, own._twin)):
                    path.rename(path.with_name(f"{path.name}.{secrets.token_hex(4)}.damaged"))
                    path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
                files = {home.path / path.relative_to(copy.home.path): held for path, held in copy.files().items()}
                files = {path: held for path, held in files.items() if not path.exists()}
                for path, held in files.items():
                    write_whole(path, held)
            return len(files)
        own.merge(stored if own.limit()[0] is None else stored.model_copy(update={"max_epsilon": None}))
        return 0

    def _locate(self, home: Home, stem: str) -> None:
        self.home, self.path, twins = home, home.folder(ACCOUNTS) / f"{stem}.sqlite", home.folder(TWINS)
        kinds = ("twin", "begun", "lock", "reserved")
        self._twin, self._begun, self._lock, self._reserved = (twins / f"{stem}.{kind}" for kind in kinds)

    def limit(self) -> tuple[float | None, float]:
        """The lifetime limit on ε, if there is one, and the δ that it is at."""
        with self._transaction() as database:
            return _limit(database)

    def entries(self) -> list[Entry]:
        """In the order in which they began."""
        with self._transaction() as database:
            return account_file.entries_in(database)

    def holds(self, contract: str) -> bool:
        """Whether anything was released under `contract`."""
        return any(entry.contract == contract for entry in self.entries())

    def rounds(self, contract: str) -> int:
        """The releases that were made under `contract`, but for an appraisal."""
        return sum(entry.count for entry in self.entries() if entry.contract == contract and not entry.is_appraisal)

    def spent_on(self, use: Use) -> float:
        """The ε of `use`'s contract alone."""
        return contract_epsilon(self.entries(), use)

    def epsilon_with(self, *uses: Use) -> float:
        """The ε that the limit is held against, if all that is reserved and all that `uses` plan were released too."""
        return self._epsilon_with(uses, "")

    def year_with(self, *uses: Use) -> float:
        """The same for the last 365 days. Hold that against a yearly limit.

        Each release in any 365 days was made or reserved when the last contract among them was reserved. So if every
        contract and appraisal is held to that limit, no such span passes it.
        """
        return self._epsilon_with(uses, _year_ago())

    def _epsilon_with(self, uses: tuple[Use, ...], since: str) -> float:
        with self._transaction() as database:
            entries, planned = account_file.entries_in(database), {use.contract for use in uses if use.planned}
            more = Reservations.at(self._reserved).rest(entries, but=planned)
            for use in uses:
                whole = Reservation.of(use.purpose, use.person_column, use.entries(use.shares))
                more += whole.rest(use.contract, entries if use.planned else [])
            return row_epsilon(account_file.entries_in(database, since) + more, _limit(database)[1])

    def last_year(self) -> float:
        """The ε of what was released in the last 365 days."""
        with self._transaction() as database:
            return row_epsilon(account_file.entries_in(database, _year_ago()), _limit(database)[1])

    def by_day(self) -> dict[date, float]:
        """The ε that was spent by the end of each day with a release, in UTC."""
        with self._transaction() as database:
            query = "SELECT DISTINCT date(time) FROM main.releases WHERE date(time) >= '1' ORDER BY 1"
            days, delta = [day for (day,) in database.execute(query)], _limit(database)[1]
            entries = {day: account_file.entries_in(database, until=f"{day}~") for day in days}
        return {date.fromisoformat(day): row_epsilon(made, delta) for day, made in entries.items()}

    def standing(self) -> tuple[list[Entry], Reservations]:
        """What is released and what is reserved, at one moment."""
        with self._transaction() as database:
            return account_file.entries_in(database), Reservations.at(self._reserved)

    def reserve(self, use: Use) -> None:
        """Keep room for the rest of a contract until it is freed. Raise if that would pass the limit."""
        with self._transaction() as database:
            freeze.refuse_if_frozen(self.home)
            entries, kept = account_file.entries_in(database), Reservations.at(self._reserved)
            if use.contract in kept.recounted:
                raise InputError("This contract was counted in full after a restore, and is over. Ask for a new offer.")
            made = [entry for entry in entries if entry.contract == use.contract and not entry.is_appraisal]
            rest = use.entries(shares_left(entries, use))
            reservation = Reservation.of(use.purpose, use.person_column, made + rest)
            if kept.open.get(use.contract) == reservation:
                return
            (limit, delta), more = _limit(database), kept.rest(entries, but=[use.contract]) + rest
            if limit is not None and (reached := row_epsilon(entries + more, delta)) > limit:
                raise InputError(
                    f"With what is spent and reserved, this contract would take your account {self.name!r} to "
                    f"ε = {reached:.4g}, past its limit of {limit:g}. Stay out, or wait for another job to end."
                )
            kept.write(self._reserved, use.contract, reservation)

    def free(self, contract: str) -> None:
        """Give back what `contract` has reserved and not used. A frozen home cannot know what that is."""
        with self._transaction():
            if not freeze.freeze_of(self.home):
                Reservations.at(self._reserved).write(self._reserved, contract, None)

    def count_in_full(self, contract: str, appraisal: Use | None, whole: Reservation | None) -> None:
        """Count whichever of these releases it does not hold. A `whole` contract then releases nothing more."""
        with self._transaction() as database:
            entries = account_file.entries_in(database)
            missing = whole.rest(contract, entries) if whole else []
            if appraisal and not any(entry.contract == contract and entry.is_appraisal for entry in entries):
                missing = appraisal.entries(appraisal.shares) + missing
            for entry in missing:
                for release in (_release_of(entry) for _ in range(entry.count)):
                    for schema in _BOTH:
                        account_file.add_release(database, schema, release)
        if whole:
            with self._locked():
                Reservations.at(self._reserved).write(self._reserved, contract, None, recounted=True)

    def mark_anew(self) -> None:
        """Take what it holds now as all that it ever held."""
        with self._transaction() as database:
            freeze.set_mark(self.home, *_extent(database))

    def files(self) -> dict[Path, bytes]:
        """Its files as they are at one moment."""
        with self._transaction():
            paths = (self.path, self._twin, self._begun, self._reserved)
            return {path: path.read_bytes() for path in paths if path.exists()}

    def set_limit(self, max_epsilon: float | None, delta: float | None) -> None:
        """Change whichever is given."""
        with self._transaction() as database:
            for schema in _BOTH:
                database.execute(
                    f"UPDATE {schema}.settings SET max_epsilon = coalesce(?, max_epsilon), delta = coalesce(?, delta)",
                    (max_epsilon, delta),
                )

    def merge(self, other: StoredAccount) -> None:
        """Count `other`'s releases here too, each once. This can only raise what is spent, and tighten the limit."""
        with self._transaction() as database:
            for schema in _BOTH:
                account_file.bring_in(database, schema, other)

    def release(
        self, use: Use, request: str, make: Callable[[], bytes], check: Callable[[], None] | None = None
    ) -> bytes:
        """What `make` gives for `request`. It is on the disk that this happened before `make` touches the data.

        A contract's last request is answered again as before, at no cost. If its process died before the answer was
        kept, nothing has left, and so it is made again at no cost. `check` is called for a release that is new and
        within the limits. If it raises, nothing is spent.
        """
        (entry,) = use.entries([use.share])
        release = _release_of(entry)
        begun, stamp = f"begun {request}", release.id.encode()
        with self._transaction() as database:
            kept = Reservations.at(self._reserved)
            if freeze.freeze_of(self.home) or use.contract in kept.recounted:
                raise LimitError("what a restored home may spend (see `restore()`)")
            query = "SELECT CAST(sent AS BLOB) FROM answers WHERE contract = ? AND request = ?"
            if known := database.execute(query, (use.contract, request)).fetchone():
                return bytes(known[0])
            if not database.execute(query, (use.contract, begun)).fetchone():
                before, (limit, delta) = account_file.entries_in(database), _limit(database)
                after = [*before, entry]
                if not within_contract(after, use):
                    raise LimitError(use.limit_words)
                if limit is not None and row_epsilon(after, delta) > limit:
                    raise LimitError(f"the lifetime limit of ε = {limit:g}")
                takes_its_own = not entry.is_appraisal and any(
                    (own.contract, own.noise) == (entry.contract, entry.noise) for own in kept.rest(before)
                )
                if limit is not None and not takes_its_own and row_epsilon(after + kept.rest(after), delta) > limit:
                    raise LimitError(f"the lifetime limit of ε = {limit:g}, with what accepted contracts have reserved")
                if check:
                    check()
                for schema in _BOTH:
                    account_file.add_release(database, schema, release)
            database.execute("INSERT OR REPLACE INTO answers VALUES (?, ?, ?)", (use.contract, begun, stamp))
        try:
            content = make()
        except Exception:  # the publisher hears of a failure, so that one is spent
            self._keep(use.contract, stamp, "", b"")
            raise
        if not self._keep(use.contract, stamp, request, content):
            raise FedpactError("Another process has answered under this contract meanwhile. Stop one of the two.")
        return content

    def _keep(self, contract: str, stamp: bytes, request: str, content: bytes) -> bool:
        """False if another has taken over the release with this `stamp`, as two answers must not leave for one."""
        query = "UPDATE answers SET request = ?, sent = ? WHERE contract = ? AND sent = ?"
        with self._locked(), closing(durable_database(self.path)) as database:
            return database.execute(query, (request, content, contract, stamp)).rowcount == 1

    def repair(self) -> None:
        """Write a damaged account anew, with all that is in whichever of its two files is sound."""
        with suppress(DamagedError), self._transaction():
            return
        with self._locked():
            sound = []
            for path in filter(Path.exists, (self.path, self._twin)):
                with suppress(DamagedError):
                    sound.append(account_file.read_account(path, sealed=True))
            if not sound:
                raise DamagedError(
                    f"Both {self.path} and {self._twin} are damaged. Give the newest backup to `restore()`, or put "
                    "a copy of one in its place and give `repair=True` again. Either lacks what was spent since. With "
                    "no backup, nobody knows what is spent: take the limit as used up."
                )
            content = account_file.file_of(sound[0].id, sound)
            for path in (self._twin, self.path):
                path.with_name(f"{path.name}-journal").unlink(missing_ok=True)
                write_whole(path, content)

    def _exists(self) -> bool:
        return any(path.exists() for path in (self.path, self._twin, self._begun))

    def _begin(self) -> None:
        """The empty file `_begun` tells an account that has lost both of its files from one that never was."""
        content = account_file.file_of(secrets.token_hex(8), [])
        try:
            for path in (self._twin, self.path):
                write_whole(path, content)
            write_whole(self._begun, b"")
        except BaseException:
            for path in (self._begun, self.path, self._twin):
                path.unlink(missing_ok=True)
            raise

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """One process at a time, and a message for whatever goes wrong with the files."""
        try:
            with FileLock(self._lock, timeout=60):
                yield
        except (sqlite3.Error, OSError, UnicodeDecodeError) as error:
            if not account_file.is_machine_fault(error):
                raise self._damaged() from error
            raise InputError(
                f"The privacy account {self.path} cannot be used ({error}). Check the disk's free space and the "
                "folder's permissions, and try again. Do not delete it, as that would forget spent ε."
            ) from error

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        """Both files, found sound and alike. What is changed in them is sealed."""
        with self._locked():
            if not (self.path.exists() and self._twin.exists()):
                raise self._damaged()
            with closing(durable_database(self.path)) as database:
                database.execute("ATTACH ? AS twin", (str(self._twin),))
                database.execute(f"PRAGMA twin.synchronous = {database.execute('PRAGMA synchronous').fetchone()[0]}")
                database.execute("BEGIN IMMEDIATE")
                seal = account_file.intact_seal(database, "main", self.path)
                if seal is None or seal != account_file.intact_seal(database, "twin", self._twin):
                    raise self._damaged()
                freeze.notice_copy(self.home, *_extent(database))
                yield database
                if changed := database.total_changes:
                    seal = account_file.seal_of(database, "main")
                    for schema in _BOTH:
                        database.execute(f"UPDATE {schema}.settings SET seal = ?", (seal,))
                database.execute("COMMIT")
                if changed:
                    freeze.notice_copy(self.home, *_extent(database))

    def _damaged(self) -> DamagedError:
        which = "" if self.name == DEFAULT else f", and `account=` {self.name!r}"
        return DamagedError(
            f"The privacy account {self.path} is damaged: it or its twin {self._twin} is missing, cut short, edited or "
            f"from an earlier day. Delete neither, as that would forget spent ε. Mend it with `account()`, giving "
            f"`repair=True`{which}."
        )


def _file_stem(name: str) -> str:
    """Any text gives a short name of its own, that every file system takes."""
    if name == DEFAULT:
        return name
    return f"{re.sub('[^a-z0-9]+', '_', name)[:40]}-{hashlib.sha256(name.encode()).hexdigest()[:16]}"


def _release_of(entry: Entry) -> StoredRelease:
    return StoredRelease(
        id=secrets.token_hex(16),
        time=datetime.now(UTC).isoformat(timespec="seconds"),
        contract=entry.contract,
        purpose=entry.purpose,
        person_column=entry.person_column,
        noise=entry.noise,
    )


def _year_ago() -> str:
    return (datetime.now(UTC) - _YEAR).isoformat(timespec="seconds")


def _extent(database: sqlite3.Connection) -> tuple[str, int]:
    """The account's ID, and the number of its releases, which only grows."""
    return database.execute("SELECT id, (SELECT count(*) FROM main.releases) FROM main.settings").fetchone()


def _limit(database: sqlite3.Connection) -> tuple[float | None, float]:
    return database.execute("SELECT max_epsilon, delta FROM main.settings").fetchone()
