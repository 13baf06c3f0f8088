"""An owner's record of all that was released about one set of people, whichever files held them."""

import hashlib
import re
import secrets
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock

from fedpact.errors import FedpactError, InputError
from fedpact.files import durable_database, write_whole
from fedpact.home import Home
from fedpact.names import tidy_name
from fedpact.owner import account_file
from fedpact.owner.account_entries import APPRAISAL, Entry, Use, contract_epsilon, row_epsilon, within_contract
from fedpact.owner.account_file import DamagedError, StoredAccount, StoredRelease

__all__ = ["APPRAISAL", "DEFAULT", "Account", "LimitError", "Use"]

DEFAULT = "default"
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
        stem, twins = _file_stem(self.name), home.folder("account-twins")
        self.path = home.folder("accounts") / f"{stem}.sqlite"
        self._twin, self._begun, self._lock = (twins / f"{stem}.{kind}" for kind in ("twin", "begun", "lock"))
        if not (create or self.name == DEFAULT or self._exists()):
            raise InputError(
                f"Your home has no account {self.name!r}. Check the name. If these are other people than any of your "
                "accounts has, begin one with `account()` and its `account=`."
            )
        with self._locked():
            if not self._exists():
                self._begin()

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
        """The ε that the limit is held against, if all that `uses` plan were released too."""
        more = [entry for use in uses for entry in use.entries(use.shares)]
        return row_epsilon(self.entries() + more, self.limit()[1])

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
        release = StoredRelease(
            id=secrets.token_hex(16),
            time=datetime.now(UTC).isoformat(timespec="seconds"),
            contract=use.contract,
            purpose=use.purpose,
            person_column=use.person_column,
            noise=entry.noise,
        )
        begun, stamp = f"begun {request}", release.id.encode()
        with self._transaction() as database:
            query = "SELECT CAST(sent AS BLOB) FROM answers WHERE contract = ? AND request = ?"
            if known := database.execute(query, (use.contract, request)).fetchone():
                return bytes(known[0])
            if not database.execute(query, (use.contract, begun)).fetchone():
                after, (limit, delta) = [*account_file.entries_in(database), entry], _limit(database)
                if not within_contract(after, use):
                    raise LimitError(use.limit_words)
                if limit is not None and row_epsilon(after, delta) > limit:
                    raise LimitError(f"the lifetime limit of ε = {limit:g}")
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
                    f"Both {self.path} and {self._twin} are damaged. Put the newest backup of one in its place, and "
                    "give `repair=True` again. It lacks what was spent since, so lower the limit by that much. With no "
                    "backup, nobody knows what is spent: take the limit as used up."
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
                yield database
                if database.total_changes:
                    seal = account_file.seal_of(database, "main")
                    for schema in _BOTH:
                        database.execute(f"UPDATE {schema}.settings SET seal = ?", (seal,))
                database.execute("COMMIT")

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


def _limit(database: sqlite3.Connection) -> tuple[float | None, float]:
    return database.execute("SELECT max_epsilon, delta FROM main.settings").fetchone()
