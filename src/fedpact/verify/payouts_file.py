"""Hold `payouts.csv` against the ledger, also after a spreadsheet has saved it again."""

import itertools
import math
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.ledger.payouts import AMOUNTS
from fedpact.ledger.records import Payout
from fedpact.money import signs_of, to_major
from fedpact.names import visible
from fedpact.spreadsheets import spreadsheet_text
from fedpact.tables import as_text, read_table, readings_of, unit_of

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_MONTH = f"(?:{'|'.join(_MONTHS)})[a-z]{{0,6}}"


def csv_problems(path: Path, contract: Contract, due: list[Payout]) -> Iterator[str]:
    """Each way in which the file differs from what is `due`."""
    if not path.exists():
        raise InputError(f"{path} is missing. Repeat the `run()` that made the folder, which writes it again.")
    table = read_table(path, ["name", "amount"], titles=False)
    columns = [column for column in (*AMOUNTS, "rounds") if column in table.keys]
    written = {column: table.cells(column) for column in (*columns, "currency") if table.has(column)}
    unseen = {payout.name: payout for payout in due}
    # A spreadsheet may drop the protecting apostrophe when it saves the file again.
    names = {
        spell(payout.name): payout.name for spell in (_unescaped, visible, str, spreadsheet_text) for payout in due
    }
    rows, texts = {}, table.texts("name")
    for row, text in enumerate(texts):
        if text in names and (payout := unseen.pop(names[text], None)):
            rows[row] = payout
    for row, text in enumerate(texts):
        if row not in rows:
            if (name := next((name for name in unseen if _is_saved_as(name, text)), None)) is None:
                yield f"{text}: {path.name} has a row that the ledger does not."
            else:
                rows[row] = unseen.pop(name)

    def mismatches(mark: str) -> Iterator[str]:
        for row, payout in rows.items():
            for column in columns:
                right = to_major(getattr(payout, column), contract.decimals if column in AMOUNTS else 0)
                found = written[column][row]
                bare, sign = unit_of(0.0 if found == "-" else found)  # as an accountant's format shows it
                foreign = sign and sign.upper() not in signs_of(contract.currency)
                if readings_of(bare).get(mark) != float(right) or foreign or "%" in str(found):
                    yield f"{payout.name}: {path.name} has {column} {as_text(found)}, but the ledger gives {right}."
            if (currency := written.get("currency")) and currency[row] != contract.currency:
                yield f"{payout.name}: {path.name} has the currency {currency[row]!r}, not {contract.currency}."

    yield from min((list(mismatches(mark)) for mark in ".,"), key=len)  # one decimal mark must fit the whole file
    for name in unseen:
        yield f"{name}: {path.name} has no row."


def _unescaped(name: str) -> str:
    """As stored runs have it: with the protecting apostrophe, but with its control characters as they are."""
    return f"'{name}" if spreadsheet_text(name) != visible(name) else name


def _is_saved_as(name: str, text: str) -> bool:
    """Whether a spreadsheet would write `text` for the name: 7 for 007, or 01-Mar for MAR1."""
    if name.upper() in ("TRUE", "FALSE"):
        return name.upper() == text.upper()
    if re.fullmatch(rf"\d\d?[-/]\d\d?|{_MONTH}[- ]?\d\d?", name.lower()):
        is_date = re.fullmatch(rf"(?:[\d\s/.-]|{_MONTH})+", text.lower())
        return bool(is_date) and _date_parts(name) <= _date_parts(text)
    slack = 1e-2 if "e" in text.lower() else 1e-14  # it shows few digits of a long number, and keeps 15
    pairs = itertools.product(readings_of(name).values(), readings_of(text).values())
    return any(math.isclose(*pair, rel_tol=slack) for pair in pairs)


def _date_parts(text: str) -> Counter[int]:
    parts = re.findall(rf"\d+|{_MONTH}", text.lower())
    return Counter(int(part) % 2000 if part.isdecimal() else _MONTHS.index(part[:3]) + 1 for part in parts)
