"""A check of any market outcome that shares nothing with the solver."""

import numpy as np
from scipy.optimize import minimize_scalar

from fedpact.arrays import Floats
from fedpact.market.costs import CostCurve
from fedpact.market.equilibrium import Outcome
from fedpact.market.mechanism import DealOutcome


def regrets(outcome: Outcome, side_pay: Floats | float = 0.0) -> Floats:
    """The most that each owner could gain by changing only its own choice, staying out included.

    Args:
        outcome: What each owner brings, and for what budget.
        side_pay: What an owner nets beside the market if it takes part.

    Returns:
        An amount for each owner. All are zero in an equilibrium with no fixed costs.

    Example:
        from fedpact.market import Costs, equilibrium, regrets

        print(regrets(equilibrium(Costs(unit_cost=[0.2, 0.25, 0.3]), budget=100)))
    """
    costs = outcome.costs
    budget = outcome.budget
    if not budget:
        return np.zeros(len(costs))
    if isinstance(outcome, DealOutcome):
        reachable = np.array([_best_under(outcome, owner) for owner in range(len(costs))])
        return np.maximum(np.maximum(reachable, -side_pay) - outcome.utilities, 0)
    others = outcome.total - outcome.samples
    # τ·ζ/(ζ + others) − P·ζ is concave, and flat at ζ = √(τ·others/P) − others.
    best = np.clip(np.sqrt(budget * others / costs.unit_cost) - others, 0, costs.capacity)
    for owner, curve in costs.curves.items():
        best[owner] = _best_reply(curve, budget, others[owner], costs.capacity[owner])
    # The only owner with data would take the whole budget for next to nothing.
    share = np.divide(best, best + others, out=np.ones_like(best), where=others > 0)
    reachable = budget * share - costs.variable(best) - costs.fixed_cost
    return np.maximum(np.maximum(reachable, -side_pay) - outcome.utilities, 0)


def _best_under(outcome: DealOutcome, owner: int) -> float:
    """Any rule may jump, so this is a search on ever finer grids. Its result is a lower bound."""
    costs = outcome.costs.subset(np.array([owner]))
    brought = outcome.samples.copy()
    if not (most := min(costs.capacity[0], 100 * outcome.total)):
        return -np.inf
    tries = np.unique([*np.geomspace(most / 1e7, most, 100), min(most, outcome.samples[owner]) or most])
    for _ in range(4):
        pay = []
        for amount in tries:
            brought[owner] = amount
            pay.append(np.asarray(outcome.pay(brought.copy()))[owner])
        utilities = pay - costs.variable(tries[:, None])[:, 0] - costs.fixed_cost[0]
        at = int(utilities.argmax())
        tries = np.unique([tries[at], *np.linspace(tries[max(0, at - 1)], tries[min(len(tries) - 1, at + 1)], 20)])
    return float(utilities.max())


def _best_reply(curve: CostCurve, budget: float, others: float, capacity: float) -> float:
    found = minimize_scalar(
        lambda samples: curve.total(samples) - budget * samples / (samples + others),
        bounds=(0, capacity),
        method="bounded",
        options={"xatol": 1e-10 * capacity},
    )
    return float(found.x)
