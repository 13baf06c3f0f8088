"""Read a table with a row for each owner: the roster, or the bids."""

import difflib
import math
import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedpact.errors import InputError
from fedpact.scenario.fields import MAX_OWNERS, Section
from fedpact.scenario.problems import describe
from fedpact.settlement.money import is_currency, signs_of
from fedpact.tables import FileKeys, Table, column_key, mostly_numbers, plain_name, read_table
from fedpact.tables.table import UnitFault, no_unit

COSTS_MEND = 'Give it a unit_cost, workers or agreed terms, or set market.solver = "agreed".'
_TIER_COST = "tier_cost_"
_TEXT_KEYS = ("policy", "agreed_tier", "refuses")
_COST_KEYS = {"unit_cost", "workers", "agreed_samples", "agreed_tier", "agreed_pay"}
_MONEY_KEYS = ("unit_cost", "fixed_cost", "leak_price", "agreed_pay", "fatigue", "base_pay", "rest_reward", _TIER_COST)
_COUNT_KEYS = ("capacity", "rows", "workers", "agreed_samples", "max_epsilon")
_SCALE = re.compile(r"\b(k|m|mn|bn|cents?|ct|pence|thousands?|millions?)\b|000|¢|%")


@dataclass(frozen=True)
class RosterKeys:
    """How the tables of a market are read."""

    currency: str
    file: FileKeys
    ignored: Sequence[str]


def read_owners(
    path: Path, kind: type[Section], keys: RosterKeys, *, needs_costs: bool = False
) -> tuple[list[dict[str, Any]], list[str]]:
    """The keys that each row gives, checked as a `kind`, and notes on how it was read. An empty cell gives no key."""
    optional = [key for key in kind.model_fields if key not in ("name", "tier_costs")]
    table = read_table(path, ["name"], optional, keys=keys.file)
    if len(table) > MAX_OWNERS:
        raise InputError(f"{path} has {len(table):,} owners. The limit is {MAX_OWNERS:,}.")
    table.refuse_totals("name")
    used, unused = _columns(table, optional, keys.ignored)
    if needs_costs and not _COST_KEYS & set(used):
        raise InputError(f"{path} has no column 'unit_cost'. Add it, or one named 'workers'.")
    owners, rows = _given(table, used, keys.currency), dict[str, int]()
    for row, (given, number) in enumerate(zip(owners, table.row_numbers.tolist(), strict=True)):
        try:
            owner: Any = kind.model_validate(given)
        except ValidationError as error:
            raise InputError(describe(error, kind, given, f"{path}, row {number}")) from None
        if needs_costs and owner.lacks_costs:
            raise InputError(f"{path}, row {number} has no cost. {COSTS_MEND}")
        if (first := rows.setdefault(plain_name(owner.name), number)) != number:
            raise InputError(
                f"{table.where(row, 'name')}: {given['name']!r} is also in row {first}. Give each owner a name of "
                "its own."
            )
    ignored = [f"These columns of {path.name} are not used: {', '.join(unused[:30])}."] if unused else []
    return owners, [*table.notes, *ignored]


def _columns(table: Table, optional: list[str], ignored: Sequence[str]) -> tuple[list[str], list[str]]:
    """The keys that are read, and the headers that are not. One that may be a slip for a key is refused."""
    used, unused, skipped = [], [], {"name", *map(column_key, ignored)}
    absent = [key for key in optional if not table.has(key)]
    for place, (key, header) in enumerate(zip(table.keys, table.headers, strict=True)):
        if key in skipped:
            continue
        is_notes = key == "quality" and not mostly_numbers(table.cells(place))  # words such as "high"
        if (key in optional and not is_notes) or key.startswith(_TIER_COST):
            used.append(key)
        elif meant := _meant(key, absent):
            raise InputError(
                f"{table.path}: unknown column {key!r}. Did you mean {meant!r}? Rename it, or list it in "
                "market.ignore_columns."
            )
        elif key and not key.startswith("unnamed:"):
            unused.append(header)
        elif place and table.column(place).filled().any():  # the first may be the rows' numbers
            unused.append(f"column {place + 1}, which has no header")
    return used, unused


def _meant(key: str, absent: list[str]) -> str | None:
    bare = re.sub(r"\W", "", key)
    longer = (
        known
        for known in absent
        if "_" in known and (bare.startswith(known) or (len(bare) > 6 and known.startswith(bare)))
    )
    with_suffix = (known for known in absent if key.startswith(f"{known}_") and known in ("capacity", "workers"))
    return next(iter([*longer, *with_suffix, *difflib.get_close_matches(key, absent, 1, 0.77)]), None)


def _given(table: Table, keys: list[str], currency: str) -> list[dict[str, Any]]:
    def foreign(sign: str) -> str | None:
        if unicodedata.normalize("NFKC", sign).upper().rstrip(".") in signs_of(currency):
            return None
        return f"is not an amount in {currency}, the scenario's currency. Write it in that, or change currency."

    owners: list[dict[str, Any]] = [{"name": name} for name in table.texts("name")]
    numeric = [key for key in keys if key not in _TEXT_KEYS]
    for key in numeric:
        _check_unit_in_header(table, key, foreign)
        if key.startswith((*_MONEY_KEYS, *_COUNT_KEYS)):
            _refuse_percentages(table, key)
        numbers = table.column_numbers(key, numeric, [""], foreign if key.startswith(_MONEY_KEYS) else no_unit)
        for owner, number in zip(owners, numbers.tolist(), strict=True):
            if math.isnan(number):
                continue
            if key.startswith(_TIER_COST):
                owner.setdefault("tier_costs", {})[key.removeprefix(_TIER_COST)] = number
            else:
                owner[key] = number
    for key in set(keys).intersection(_TEXT_KEYS):
        for owner, text in zip(owners, table.texts(key), strict=True):
            if text:
                owner[key] = text.lower() if key == "policy" else text
    return owners


def _refuse_percentages(table: Table, key: str) -> None:
    for row, text in enumerate(table.texts(key)):
        if text.endswith("%"):
            raise InputError(f"{table.where(row, key)}: {text!r} is a percentage. Give the amount itself.")


def _check_unit_in_header(table: Table, key: str, foreign: UnitFault) -> None:
    """`Unit cost (€)` must be in the scenario's currency, and `Capacity (thousands)` would be misread."""
    written = (table.written_headers or table.headers)[table.keys.index(key)]
    unit = "".join(re.findall(r"[(\[](.*)[)\]]$", written))
    signs = [
        sign
        for sign in re.findall(r"\w{0,2}[^\w\s/,.-]|\b[A-Z]{3}\b", unit)
        if is_currency(sign) or unicodedata.category(sign[-1]) == "Sc"
    ]
    if _SCALE.search(unit.lower()) or any(map(foreign, signs)):
        raise InputError(
            f"{table.path} has the column {written!r}, whose unit is not the scenario's. Give plain amounts in its "
            "currency, and take the unit out of the header."
        )
