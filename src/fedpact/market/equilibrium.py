"""The owners' equilibrium at a given budget: owner m brings ζ_m of Z samples and is paid τ·ζ_m/Z."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fedpact.arrays import Bools, Floats, Ints
from fedpact.errors import ConvergenceError
from fedpact.market.costs import Costs
from fedpact.market.roots import roots


@dataclass(frozen=True, eq=False)
class Outcome:
    """A budget and what each owner brings for it. A budget of zero is no deal."""

    costs: Costs
    budget: float
    samples: Floats

    @cached_property
    def total(self) -> float:
        """Z, the samples of all owners together."""
        return float(self.samples.sum())

    @property
    def price(self) -> float:
        """What the budget pays for one sample."""
        return self.budget / self.total if self.budget else 0.0

    @property
    def payments(self) -> Floats:
        """Each owner's share of the budget, τ·ζ/Z."""
        return self.samples * self.price

    @property
    def utilities(self) -> Floats:
        """Each owner's pay less its costs. One who brings nothing bears no fixed cost."""
        return self.payments - self.costs.variable(self.samples) - self.costs.fixed_cost * (self.samples > 0)


def uncapped_price(unit_cost: Floats) -> float:
    """The price of a sample when no capacity binds, whatever the budget.

    It is ΣP/(k − 1) over the k cheapest owners, for the largest k whose dearest has P below that.
    """
    ordered = np.sort(unit_cost)
    sums = np.cumsum(ordered)
    # (k − 1)·P_k − ΣP never falls with k, so the owners who take part are found by bisection.
    low, high = 1, len(ordered)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (middle, high) if middle * ordered[middle] < sums[middle] else (low, middle)
    return float(sums[low] / low)


def samples_at(costs: Costs, budgets: Floats, invited: Bools | None = None) -> Floats:
    """The equilibrium samples at each of many budgets.

    The shares ζ/Z fall as Z grows, so each equilibrium is one bracketed root in Z.

    Args:
        costs: What data costs each owner.
        budgets: An array of positive budgets.
        invited: Whether each owner may take part, a row for each budget. Each row needs two owners with data.

    Returns:
        An array of (budgets, owners).

    Example:
        import numpy as np
        from fedpact.market import Costs, samples_at

        print(samples_at(Costs(unit_cost=[0.2, 0.25, 0.3]), np.array([50.0, 100.0])))
    """

    def brought(log_total: Floats, rows: Ints) -> Iterator[Floats]:
        total = np.exp(log_total)
        for run, block in costs.blocks:
            samples = block.supply(budgets[rows] / total, total)
            yield samples if invited is None else samples * invited[rows, run]

    def excess(log_total: Floats, rows: Ints) -> Floats:
        supplied = sum(part.sum(axis=1) for part in brought(log_total, rows))
        return np.log1p(supplied * np.exp(-log_total)) - np.log(2)

    # At `few` every owner wants more than half of the total; at `many` none wants any.
    dearest = max([costs.unit_cost.max(), *(curve.marginal[-1] for curve in costs.curves.values())])
    few = np.minimum(budgets / (4 * dearest), costs.capacity[costs.capacity > 0].min())
    many = budgets / costs.unit_cost.min()
    log_total = roots(excess, np.log(few), np.log(many))
    if np.isnan(log_total).any():
        raise ConvergenceError("The owners' equilibrium was not found. Use costs and values of a like scale.")
    samples = np.hstack(list(brought(log_total, np.arange(len(budgets)))))
    # An owner whose cost equals the price is left with a rounding error, not with data.
    negligible = (samples < 1e-13 * np.exp(log_total)[:, None]) & (samples < costs.capacity)
    return np.where(negligible, 0.0, samples)


def equilibrium(costs: Costs, budget: float, invited: Bools | None = None) -> Outcome:
    """The owners' equilibrium at one budget. Fixed costs decide nothing here.

    Args:
        costs: What data costs each owner.
        budget: What the publisher shares among them, in proportion to their samples.
        invited: Whether each owner may take part. By default all may.

    Returns:
        The outcome. It is no deal if fewer than two owners can bring data.

    Example:
        from fedpact.market import Costs, equilibrium

        outcome = equilibrium(Costs(unit_cost=[0.2, 0.25, 0.3]), budget=100)
        print(outcome.samples, outcome.payments)
    """
    able = costs.capacity > 0 if invited is None else invited & (costs.capacity > 0)
    if budget <= 0 or able.sum() < 2:
        return Outcome(costs, 0.0, np.zeros(len(costs)))
    return Outcome(costs, budget, samples_at(costs, np.array([budget]), able[None])[0])
