"""Ledgers and offers of release 0.2 list no statistics. What they allowed follows from their other terms."""

from typing import Any

_WITH_PRIVATE_STATISTICS = (
    {"statistic": "update"},
    {"statistic": "means", "when": "once"},
    {"statistic": "spreads", "when": "once"},
    {"statistic": "score", "count": 4, "when": "at the end"},
)


def with_statistics(training: Any) -> Any:
    """Stored training settings, with the list that they imply."""
    if not isinstance(training, dict) or "statistics" in training or not training.get("secure"):
        return training
    private = dict(training["secure"]).get("private_statistics")
    return training | {"statistics": _WITH_PRIVATE_STATISTICS} if private else training
