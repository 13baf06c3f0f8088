"""Scenarios that earlier releases read with other defaults, as keys that state what they meant.

The functions take a scenario's keys as plain data, and leave what they are given unchanged. What is malformed is
passed on, so that the scenario's own checks name it.
"""

from typing import Any

from fedpact.money import is_currency

FORMAT = 2
_DEFAULTS_OF_FORMAT_1: dict[str, dict[str, Any]] = {
    "publisher": {"baseline": "none"},
    "training": {"tune": False, "warm_start": False, "find_text": False, "correct_mean": False},
}


def from_format_1(keys: dict[str, Any]) -> dict[str, Any]:
    """The scenario of format 2 that means what these `keys` meant in format 1."""
    upgraded = keys | {"format": FORMAT}
    for name, defaults in _DEFAULTS_OF_FORMAT_1.items():
        upgraded[name] = _filled({} if keys.get(name) is None else keys[name], defaults)
    if isinstance(market := keys.get("market"), dict):
        upgraded["market"] = _filled(market, {"solver": "exact", "draw_costs": "uncertainty" in market})
    if isinstance(currency := keys.get("currency"), str) and not is_currency(currency.upper()):
        upgraded = _filled(upgraded, {"custom_currency": True})
    return upgraded


def as_read_then(keys: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """A user's `keys`, with the defaults of the release that `stored` a scenario in a ledger or an offer.

    If those are today's defaults, `keys` itself is returned.
    """
    keys = with_later_keys(keys, stored)
    if stored["format"] < FORMAT and "format" not in keys:
        return from_format_1(keys)
    # In release 0.2, which had no `find_text`, the keys of the pool did not select the papers' plan.
    sold_by_default = (stored.get("market") or {}).get("solver") in ("auction", "menu")
    if stored["format"] == FORMAT and "find_text" not in stored["training"] and sold_by_default and keys.get("market"):
        publisher = keys.get("publisher") or {}
        capped = any(publisher.get(cap) is not None for cap in ("max_budget", "max_spend"))
        return keys | {"market": _filled(keys["market"], {"solver": "menu" if capped else "auction"})}
    return keys


def with_later_keys(keys: dict[str, Any], stored: dict[str, Any]) -> dict[str, Any]:
    """Switch off what the release that `stored` a scenario did not have. Those releases had no boosting."""
    training = stored["training"]
    lacking = {key: False for key in ("screen", "correct_mean") if key not in training}
    if not lacking or training["algorithm"] == "boosting":
        return keys
    return keys | {"training": _filled(keys.get("training") or {}, lacking)}


def _filled(section: Any, defaults: dict[str, Any]) -> Any:
    """A stored scenario spells out as None the keys that its file left out."""
    if not isinstance(section, dict):
        return section
    return section | {key: value for key, value in defaults.items() if section.get(key) is None}
