"""The settings of a calibration that an earlier release stored, as they are written today."""

from typing import Any

TOLD_BY_THE_DESIGN = frozenset({"tune", "warm_start", "find_text", "screen", "correct_mean"})
"""Keys of `[training]` whose effect other settings hold. Release 0.2 stored the first two if a scenario stated them."""


def upgraded_settings(stored: dict[str, Any]) -> dict[str, Any]:
    """Without those keys, so that stating a default does not void a calibration."""
    if not isinstance(training := stored.get("training"), dict):
        return stored
    return stored | {"training": {key: value for key, value in training.items() if key not in TOLD_BY_THE_DESIGN}}
