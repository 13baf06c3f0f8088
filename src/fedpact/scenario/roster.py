"""Read a table with a row for each owner: the roster, or the bids."""

import difflib
import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedpact.errors import InputError
from fedpact.scenario.fields import MAX_OWNERS, Section
from fedpact.scenario.problems import describe
from fedpact.scenario.units import foreign_sign, header_notes, refuse_other_currencies, refuse_shown_units
from fedpact.tables import FileKeys, Table, column_key, mostly_numbers, plain_name, read_table
from fedpact.tables.table import no_unit

COSTS_MEND = 'Give it a unit_cost, workers or agreed terms, or set market.solver = "agreed".'
_TIER_COST = "tier_cost_"
_TEXT_KEYS = ("policy", "agreed_tier", "refuses")
_COST_KEYS = {"unit_cost", "workers", "agreed_samples", "agreed_tier", "agreed_pay"}
_MONEY_KEYS = ("unit_cost", "fixed_cost", "leak_price", "agreed_pay", "fatigue", "base_pay", "rest_reward", _TIER_COST)
_COUNT_KEYS = ("capacity", "rows", "workers", "agreed_samples", "max_epsilon")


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
    notes = list(table.notes)
    if table.has("currency") and "currency" not in map(column_key, keys.ignored):
        refuse_other_currencies(table, keys.currency)
    owners, rows = _given(table, used, keys.currency, notes), dict[str, int]()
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
    return owners, [*notes, *ignored]


def _columns(table: Table, optional: list[str], ignored: Sequence[str]) -> tuple[list[str], list[str]]:
    """The keys that are read, and the headers that are not. One that may be a slip for a key is refused."""
    used, unused, skipped = [], [], {"name", *map(column_key, ignored)}
    absent = [key for key in optional if not table.has(key)]
    for place, (key, header) in enumerate(zip(table.keys, table.headers, strict=True)):
        if key in skipped:
            continue
        is_notes = key == "quality" and not mostly_numbers(table.cells(place))  # words such as "high"
        if key in used:
            raise InputError(f"{table.path} has two columns named {key!r}. Remove or rename one.")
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


def _given(table: Table, keys: list[str], currency: str, notes: list[str]) -> list[dict[str, Any]]:
    owners: list[dict[str, Any]] = [{"name": name} for name in table.texts("name")]
    numeric, amounts = [key for key in keys if key not in _TEXT_KEYS], {}
    for key in numeric:
        is_money = key.startswith(_MONEY_KEYS)
        notes += header_notes(table, key, currency if is_money else None)
        if is_money or key in _COUNT_KEYS:
            refuse_shown_units(table, key, currency if is_money else None)
        unit_fault = partial(foreign_sign, currency=currency) if is_money else no_unit
        amounts[key] = table.column_numbers(key, numeric, [""], unit_fault)
        tier = re.sub(r"_?[(\[].*[)\]]$", "", key.removeprefix(_TIER_COST))
        for owner, number in zip(owners, amounts[key].tolist(), strict=True):
            if math.isnan(number):
                continue
            if key.startswith(_TIER_COST):
                owner.setdefault("tier_costs", {})[tier] = number
            else:
                owner[key] = number
    table.refuse_sums("name", amounts)
    for key in set(keys).intersection(_TEXT_KEYS):
        for owner, text in zip(owners, table.texts(key), strict=True):
            if text:
                owner[key] = text.lower() if key == "policy" else text
    return owners
