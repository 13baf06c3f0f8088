"""The plans for other values and lower caps. Each is what planning again gives, with nothing measured again."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from fedpact.planning.planner import Planner
from fedpact.planning.results import Plan

_LISTS = ("auction", "vcg", "menu")
_AROUND_A_DEAL, _ABOVE_NO_DEAL = (0.1, 0.3, 1, 3), (1, 3, 10, 100)  # times the value
_CAP_SHARES = (0.25, 0.5)  # of the plan's pay
# Each position is a whole plan, so a larger market gets fewer.
_MOST_OWNERS_FOR_CAPS, _MOST_OWNERS = 10, 200


@dataclass(frozen=True)
class Variant:
    """The plan of the scenario with these `settings`, which go by dotted key."""

    settings: dict[str, Any]
    plan: Plan

    @property
    def gain(self) -> float:
        """Over going alone, where that is known."""
        return self.plan.gain.amount if self.plan.gain else self.plan.publisher_net or 0.0


class WhatIf:
    """A few `values` and `caps` around those of a `plan`. The last cap is the scenario's own, and may be infinite."""

    def __init__(self, planner: Planner, plan: Plan) -> None:
        self._planner, self.plan = planner, plan
        objective, owners = planner.tender.objective, len(planner.job.owners)
        self.value, self._cap = objective.value, min(objective.max_spend, objective.max_budget)
        factors = _AROUND_A_DEAL if plan.total_pay and plan.verdict != "go-alone" else _ABOVE_NO_DEAL
        self.values = [self.value if factor == 1 else _round(factor * self.value) for factor in factors]
        agreed = math.fsum(award.pay for award in planner.agreed.values())
        takes_a_cap = planner.job.mechanism_name in (*_LISTS, "exact") and owners <= _MOST_OWNERS_FOR_CAPS
        caps = {_round(agreed + share * (plan.total_pay - agreed)) for share in _CAP_SHARES if takes_a_cap}
        self.caps = [*sorted(cap for cap in caps if max(agreed, 1) < cap < self._cap), self._cap]

    @classmethod
    def of(cls, planner: Planner, plan: Plan) -> "WhatIf | None":
        """None unless the plan was chosen by its gain, in a market small enough to plan many times."""
        market, objective = plan.market, planner.tender.objective
        if not (market and objective.value and len(market.owners) <= _MOST_OWNERS) or objective.target_accuracy:
            return None
        is_chosen = market.solver in _LISTS or plan.frontier or market.utility_by_budget
        return cls(planner, plan) if is_chosen else None

    def best_within_caps(self, value: float) -> Iterator[Variant]:
        """For each cap, the plan that gains most of those made for it and for lower ones, which keep to it too."""
        best = None
        for cap in self.caps:
            found = self._variant(value, cap)
            best = found if best is None or found.gain >= best.gain else best
            yield best

    def _variant(self, value: float, cap: float) -> Variant:
        scenario, settings = self._planner.job.scenario, dict[str, Any]()
        if value != self.value:
            settings["publisher.value"] = value
        if cap != self._cap:
            settings["publisher.max_spend"] = cap
            if scenario.market and scenario.market.solver is not None and scenario.solver in ("auction", "vcg"):
                settings["market.solver"] = "menu"  # the others cannot keep to a cap
        return Variant(settings, self._planner.plan_with(settings) if settings else self.plan)


def _round(amount: float) -> float:
    return float(f"{amount:.2g}")
