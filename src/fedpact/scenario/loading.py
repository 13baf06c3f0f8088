"""Read a scenario file, and override its keys."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from fedpact.errors import InputError, suggest
from fedpact.formats.scenarios import as_read_then
from fedpact.scenario.fields import stated_keys
from fedpact.scenario.market import with_roster
from fedpact.scenario.problems import describe
from fedpact.scenario.schema import Scenario
from fedpact.scenario.table_keys import TableKeys
from fedpact.tables import read_toml
from fedpact.tables.text import MOST_NESTING

Source = str | os.PathLike[str] | Scenario


def load(source: Source, overrides: Mapping[str, Any] | None = None) -> Scenario:
    """Read the scenario in a TOML file, or make a changed copy of a `Scenario`.

    Args:
        source: The file's path, or a `Scenario`.
        overrides: Values by dotted key. An entry of a list goes by its name, or by its position from 0. `None`
            removes a key.

    Example:
        scenario = fedpact.load("scenario.toml", {"market.owners.North.unit_cost": 2.5, "privacy": None})
    """
    if isinstance(source, Scenario):
        if not overrides:
            return source
        path = source._source
        data = stated_keys(source)
    else:
        path = Path(source)
        data = read_toml(path)
    folder = path.parent if path else Path()
    where = str(path or "scenario")

    if deep := next((key for key in overrides or () if key.count(".") > MOST_NESTING), None):
        raise InputError(f"The key {deep[:60]}... is nested more than {MOST_NESTING} deep. Check its dots.")

    # A roster is chosen first and read next, so that its owners can be overridden like inline ones.
    changes = stated_keys(dict(overrides or {}))  # a copy, as later keys may change earlier ones
    for key, other in (("roster", "owners"), ("owners", "roster")):
        if f"market.{key}" in changes:
            _assign(data, f"market.{other}", None)
            _assign(data, "market.table_notes", None)
            _assign(data, f"market.{key}", changes.pop(f"market.{key}"))
    if "market.bids" in changes:
        _assign(data, "market.bids", changes.pop("market.bids"))
    for key in ("currency", "market.solver", *(f"market.{key}" for key in TableKeys.model_fields)):
        if key in changes:  # these decide how a roster is read
            _assign(data, key, changes.pop(key))
    try:
        if "market" in data:
            data["market"] = with_roster(data["market"], folder, data.get("currency", "USD"))
        for key, value in changes.items():
            _assign(data, key, value)
        scenario = Scenario.model_validate(data, context={"folder": folder})
    except ValidationError as error:
        raise InputError(describe(error, Scenario, data, where)) from None
    except InputError as error:
        raise InputError(f"{where}: {error}") from None
    scenario._source = path
    return scenario


def as_meant_for(stored: dict[str, Any], scenario: Scenario) -> Scenario:
    """`scenario` as it was read by the release that wrote `stored`, the scenario of a ledger or an offer.

    So a file that has not changed still belongs to its run or its offer, though the defaults have changed since.
    """
    keys = stated_keys(scenario)
    meant = as_read_then(keys, stored)
    scenario = scenario if meant is keys else load(scenario, meant)
    if stored["training"].get("holdout") == 1 and scenario.training.holdout is None:  # as an offer set it
        scenario = load(scenario, {"training.holdout": 1})
    if scenario.boosts_a_table and stored["training"]["algorithm"] == scenario.training.algorithm:
        named = scenario.training.model_copy(update={"algorithm": scenario.training.algorithm})
        return scenario.model_copy(update={"training": named})
    return scenario


def _assign(data: dict[str, Any], key: str, value: Any) -> None:
    node: Any = data
    steps = key.replace("[", ".").replace("]", "").split(".")
    while True:
        step: int | str
        if isinstance(node, list):
            step, steps = _entry(node, steps, key)
        elif isinstance(node, dict):
            step, steps = steps[0], steps[1:]
            if step not in node and value is None:
                return
            if node.get(step) is None:
                node[step] = {}
        else:
            raise InputError(f"cannot set {key}, because it leads into the single value {node!r}. Shorten it.")
        if not steps:
            break
        node[step] = list(node[step]) if isinstance(node[step], tuple) else node[step]
        node = node[step]
    if value is None:
        del node[step]
    else:
        node[step] = value


def _entry(entries: list[Any], steps: list[str], key: str) -> tuple[int, list[str]]:
    names = [str(entry.get("name")) if isinstance(entry, dict) else "" for entry in entries]
    for length in range(len(steps), 0, -1):  # a name may itself hold dots
        if (name := ".".join(steps[:length])) in names:
            return names.index(name), steps[length:]
    if steps[0].isdecimal() and int(steps[0]) < len(entries):
        return int(steps[0]), steps[1:]
    raise InputError(f"cannot set {key}, because there is no entry {steps[0]!r}. {suggest(steps[0], names)}")
