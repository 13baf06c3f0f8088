"""Read a table with a row for each owner: the roster, or the bids."""

import math
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedpact.errors import InputError
from fedpact.scenario.fields import MAX_OWNERS, Section
from fedpact.scenario.problems import describe
from fedpact.tables import Table, mostly_numbers, read_table

COSTS_MEND = 'Give it a unit_cost, workers or agreed terms, or set market.solver = "agreed".'
_TIER_COST = "tier_cost_"
_TEXT_KEYS = ("policy", "agreed_tier", "refuses")
_COST_KEYS = {"unit_cost", "workers", "agreed_samples", "agreed_tier", "agreed_pay"}


def read_owners(path: Path, kind: type[Section], *, needs_costs: bool = False) -> list[dict[str, Any]]:
    """The keys that each row gives, checked as a `kind`. An empty cell gives none."""
    optional = [key for key in kind.model_fields if key not in ("name", "tier_costs")]
    table = read_table(path, ["name"], optional)
    table.refuse_totals("name")
    if len(table.rows) > MAX_OWNERS:
        raise InputError(f"{path} has {len(table.rows):,} owners. The limit is {MAX_OWNERS:,}.")
    if needs_costs and not _COST_KEYS & set(table.keys):
        raise InputError(f"{path} has no column 'unit_cost'. Add it, or one named 'workers'.")
    owners, rows = _given(table, optional), dict[str, int]()
    for row, given in enumerate(owners):
        number = table.rows[row][0]
        try:
            owner: Any = kind.model_validate(given)
        except ValidationError as error:
            raise InputError(describe(error, kind, given, f"{path}, row {number}")) from None
        if needs_costs and owner.lacks_costs:
            raise InputError(f"{path}, row {number} has no cost. {COSTS_MEND}")
        if rows.setdefault(owner.name, number) != number:
            raise InputError(
                f"{table.where(row, 'name')}: {given['name']!r} is also in row {rows[owner.name]}. "
                "Give each owner a name of its own."
            )
    return owners


def _given(table: Table, optional: list[str]) -> list[dict[str, Any]]:
    keys = [key for key in table.keys if key in optional or key.startswith(_TIER_COST)]
    if "quality" in keys and not mostly_numbers(
        table.cells("quality")
    ):  # words such as "high" are the user's own notes
        keys.remove("quality")
    owners: list[dict[str, Any]] = [{"name": name} for name in table.texts("name")]
    for key, numbers in table.numbers((key for key in keys if key not in _TEXT_KEYS), blanks=[""]).items():
        for owner, number in zip(owners, numbers, strict=True):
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
