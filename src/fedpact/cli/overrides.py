"""The values of --set and --grid."""

import tomllib
from collections.abc import Iterable
from typing import Any

from fedpact.errors import InputError
from fedpact.tables import parse_toml


def _value(text: str) -> Any:
    """A TOML value, or else the text itself. Nothing at all removes the key."""
    try:
        return parse_toml(f"value = {text}", "--set")["value"]
    except tomllib.TOMLDecodeError:
        return text.strip() or None


def parse_overrides(settings: Iterable[str]) -> dict[str, Any]:
    """Turn `--set` options of the form `key.path=value` into the overrides that `load` takes."""
    overrides = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip():
            raise InputError(f"--set {setting!r} needs a key and a value. Write it as key.path=value.")
        overrides[key.strip()] = _value(text)
    return overrides


def parse_grid(settings: Iterable[str]) -> dict[str, list[Any]]:
    """Turn `--grid` options of the form `key.path=1,2,3` into each key's list of values."""
    grid = {}
    for setting in settings:
        key, equals, text = setting.partition("=")
        if not equals or not key.strip() or key.strip() in grid:
            raise InputError(f"--grid {setting!r} needs a key of its own, and values. Write it as key.path=1,2,3.")
        values = _value(f"[{text}]")
        grid[key.strip()] = values if isinstance(values, list) else list(map(_value, text.split(",")))
    return grid
