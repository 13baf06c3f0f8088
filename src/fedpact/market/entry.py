"""Who enters a large market: owners in the order of the price at which they cover their fixed cost."""

import numpy as np

from fedpact.arrays import Floats, Ints
from fedpact.market.costs import Costs
from fedpact.market.publisher import Publisher

_TOTALS = 15
_HALVINGS = 24


def entry_order(publisher: Publisher, costs: Costs, near: float) -> tuple[Ints, int]:
    """The owners in that order, and how many of them enter, at the publisher's best total. It is sought `near` one."""

    def utility(total: float) -> float:
        budget = total * _clearing_price(costs, total)
        return float(publisher.utility(budget, total)) if budget <= publisher.max_budget else -np.inf

    total = near
    for factor in (128, 2, 1.1):  # each grid spans two steps of the one before
        total = max(total * np.geomspace(1 / factor, factor, _TOTALS), key=utility)
    prices = break_even_prices(costs, total)
    return np.argsort(prices, kind="stable"), int((prices <= _clearing_price(costs, total)).sum())


def break_even_prices(costs: Costs, total: float) -> Floats:
    """The least price at which each owner covers its fixed cost, when all together bring `total` samples.

    At price p it brings total·(1 − c/p), up to its capacity, and earns p − c on each.
    A rising cost counts as that of the first sample.
    """
    unit, share = costs.unit_cost, costs.fixed_cost / total
    uncapped = unit + share / 2 + np.sqrt(unit * share + share**2 / 4)
    capped = unit + np.divide(
        costs.fixed_cost, costs.capacity, out=np.full(len(costs), np.inf), where=costs.capacity > 0
    )
    return np.where(total * (1 - unit / uncapped) < costs.capacity, uncapped, capped)


def _clearing_price(costs: Costs, total: float) -> float:
    """The least price at which the owners who cover their costs bring `total`, or infinity if they never do."""
    prices = break_even_prices(costs, total)

    def is_enough(price: float) -> bool:
        return bool(costs.supply(np.array([price]), np.array([total]))[0] @ (prices <= price) >= total)

    low, high = costs.unit_cost.min(), 1e3 * prices[np.isfinite(prices)].max()
    if not is_enough(high):
        return np.inf
    for _ in range(_HALVINGS):
        middle = np.sqrt(low * high)
        low, high = (low, middle) if is_enough(middle) else (middle, high)
    return float(high)
