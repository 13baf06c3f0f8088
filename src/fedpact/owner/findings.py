"""What a check can find, and which findings stop a bid."""

from collections.abc import Collection, Sequence
from typing import Literal

from fedpact.data.persons import NOBODY, Persons
from fedpact.errors import InputError
from fedpact.records import Record, Tabular

_YOURS_TO_DECIDE = (
    "\nThis is yours to decide, and the publisher is not told of it. If the file is right as it is, give `anyway=True`."
)

Severity = Literal["error", "doubt", "note"]
Setting = Literal["sheet", "encoding", "decimal", "date_order"]
FindingKind = Literal[
    "file",
    "missing-column",
    "unknown-categories",
    "units",
    "empty",
    "gap-code",
    "swapped",
    "dates",
    "labels",
    "bad-rows",
    "few-rows",
    "persons",
    "changed",
    "account",
    "terms",
]


class FileFinding(Record):
    """An "error" must be mended. A "doubt" stops `bid` and `join` unless it is overruled, and a "note" never."""

    severity: Severity
    kind: FindingKind
    column: str | None = None
    message: str
    setting: Setting | None = None
    """The argument of `check` that settles it."""
    value: str | None = None
    """What is proposed for that. None if the file does not show it."""


class FileCheck(Tabular):
    """What `check` found. It is true if nothing would stop a bid."""

    format: int = 1
    ok: bool
    rows: int
    """Those that can be used, once what is `proposed` is confirmed."""
    findings: tuple[FileFinding, ...]
    tiers: dict[str, float]
    """The ε of each tier on offer that the privacy account has room for."""
    proposed: dict[str, str]
    """How the file seems to be written, where that is not confirmed yet. The keys are arguments of `check`."""
    settings: dict[str, str]
    """Those of the same arguments that the owner has given or confirmed."""

    def __bool__(self) -> bool:
        return self.ok

    def _rows(self) -> Sequence[Record]:
        return self.findings

    def refuse_unless_fit(self, *, anyway: bool) -> None:
        """Raise for any error, and for any doubt unless the owner goes on `anyway`."""
        stops = [f for f in self.findings if f.severity == "error" or (f.severity == "doubt" and not anyway)]
        if stops:
            overrule = _YOURS_TO_DECIDE * all(f.severity == "doubt" for f in stops)
            raise InputError("\n".join(["Nothing was sent.", *(f.message for f in stops)]) + overrule)


def to_confirm(setting: Setting, value: str) -> str:
    """How to take up a proposal."""
    return f"If that is right, give `confirm=True` to `check()`, which keeps `{setting}=` {value}."


def persons_in(rows: Collection[int], persons: Persons | None) -> int:
    """How many persons these rows are of. A row that names none counts for itself."""
    if persons is None:
        return len(rows)
    theirs = persons[list(rows)]
    return len(set(theirs[theirs != NOBODY])) + int((theirs == NOBODY).sum())


def doubt_if_several(rows: Collection[int], persons: Persons | None) -> Severity:
    """What rests on the `rows` of one person stops nothing, or a missing bid would tell of that person."""
    return "doubt" if persons_in(rows, persons) > 1 else "note"
