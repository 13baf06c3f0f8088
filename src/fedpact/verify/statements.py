"""Check owners' statements against those that follow from a ledger."""

import math
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fedpact.errors import InputError
from fedpact.formats import statements_1
from fedpact.formats.reading import read_format
from fedpact.ledger.database import History
from fedpact.ledger.payouts import Settlement
from fedpact.ledger.statements import FORMAT, STATEMENTS, Statement, statements
from fedpact.tables import read_text

_EPSILON_TOLERANCE = 1e-4  # the accountant's last digits vary with the machine


def read_statement(path: Path) -> Statement:
    """A statement that is not signed."""
    return read_format(path, Statement, read_text(path), FORMAT)


def statement_problems(folder: Path, history: History, settled: Settlement, kept: Statement | None) -> Iterator[str]:
    """Where the statements in a run's `folder`, or one that an owner has `kept`, are not the ledger's."""
    assert history.terms
    right = {told.name: told for told in statements(history.terms.contract, settled, history.head)}
    yield from _differences(kept, right, history.terms.format) if kept else ()
    for path in sorted((folder / STATEMENTS).glob("[!.]*.json")):
        try:
            yield from _differences(read_statement(path), right, history.terms.format)
        except InputError as error:
            yield str(error)


def _differences(told: Statement, by_name: Mapping[str, Statement], ledger_format: int) -> Iterator[str]:
    right = by_name.get(told.name)
    if right is None:
        yield f"{told.name}: it has a statement, but the ledger's terms have no such owner."
        return
    if ledger_format == 1:
        told = statements_1.completed(told, right)
    if told.head != right.head:
        yield (
            f"The statement of {told.name} has the head {told.head}, but the ledger ends in {right.head}. The ledger "
            "was rewritten, or the statement is from another run."
        )
    exact: tuple[str, ...] = (
        "amount",
        "withheld",
        "currency",
        "samples",
        "tier",
        "rounds",
        "stopped",
        "contribution",
        "owners_per_person",
    )
    exact += ("protects",) if told.protects else ()
    wrong = [key for key in exact if getattr(told, key) != getattr(right, key)]
    wrong += [
        key for key in ("epsilon", "epsilon_replaced", "delta") if _differ(getattr(told, key), getattr(right, key))
    ]
    for key in wrong:
        yield f"{told.name}: its statement has {key} {getattr(told, key)}, but the ledger gives {getattr(right, key)}."
    if _flag_facts(told) != _flag_facts(right):
        yield f"{told.name}: its statement's flags are not those that follow from the ledger."
    if _figures(told.why) != _figures(right.why):
        yield f"{told.name}: its statement's figures in why are not the ledger's, which gives: {' '.join(right.why)}"


def _differ(stated: float | None, due: float | None) -> bool:
    if stated is None or due is None:
        return stated is not due
    return not math.isclose(stated, due, rel_tol=_EPSILON_TOLERANCE)


def _flag_facts(statement: Statement) -> list[tuple[str, int, list[str]]]:
    return [(flag.kind, flag.round, _figures([flag.evidence])) for flag in statement.flags]


def _figures(sentences: Sequence[str]) -> list[str]:
    """The words may change between releases, but not the numbers."""
    return re.findall(r"\d+(?:[.,]\d+)*", " ".join(sentences))
