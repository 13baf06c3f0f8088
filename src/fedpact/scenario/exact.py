"""What a tier with no noise asks of the rest of a scenario."""

from typing import Any

from fedpact.contract import TrainingSettings
from fedpact.contract.exact import broken_terms
from fedpact.mechanisms.registry import MECHANISMS
from fedpact.scenario.market import Market


def with_whole_retries(settings: TrainingSettings) -> TrainingSettings:
    """A paused round is asked again from its start, so each of the default spare attempts stands for a whole one."""
    assert settings.secure
    spare = settings.secure.spare_attempts * sum(quota.count for quota in settings.statistics)
    return settings.model_copy(update={"secure": settings.secure.model_copy(update={"spare_attempts": spare})})


def check_exact(settings: TrainingSettings, market: Market | None, solver: Any) -> None:
    """For a validator: raise `ValueError` for whatever the terms of exact sums forbid."""
    assert settings.secure
    if fault := next(broken_terms(settings), None):
        raise ValueError(f"has a tier with sigma = 0, but also {fault}. Change that, or give the tier an epsilon.")
    if market is None or getattr(MECHANISMS.get(solver) if isinstance(solver, str) else solver, "pooled", False):
        raise ValueError(
            "has a tier with sigma = 0, which the papers' pool cannot pay. Use a [market] with agreed terms or price "
            "lists, and no key of the pool."
        )
    if not market.members and len(market.owners) < (fewest := settings.secure.fewest_owners):
        raise ValueError(
            f"has a tier with sigma = 0, which needs {fewest} owners: privacy.colluders and two more, whose sums hide "
            "each other. Add owners, or give the tier an epsilon."
        )
