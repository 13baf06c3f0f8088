"""Which of an earlier release's unfinished runs cannot be trained on."""

from collections.abc import Collection
from typing import Any


def began_under_old_rules(ledger_format: int, scenario: dict[str, Any], named_data_sets: Collection[str]) -> bool:
    """Release 0.1 read users' data by rules that are gone, and chose owners' rows in a way that no ε covers."""
    return ledger_format == 1 and scenario["training"]["dataset"] not in named_data_sets
