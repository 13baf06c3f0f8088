"""The built-in mechanisms."""

from collections.abc import Callable, Iterable
from itertools import product

import numpy as np
from numpy.random import Generator

from fedpact.arrays import Bools, Floats
from fedpact.errors import ConvergenceError
from fedpact.market.asosa import asosa, average_costs
from fedpact.market.costs import Costs
from fedpact.market.mechanism import Deal, Mechanism
from fedpact.market.publisher import Publisher, best_budget, best_invitation
from fedpact.market.selection import solve

PRINTED_PRICE = 10  # P2, section 6.5
_PIECES = 400
_EVERY_SET = 10  # owners


def exact(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """The Stackelberg equilibrium at the owners' true costs, as `solve` finds it."""
    outcome = solve(publisher, costs)
    return Deal.sharing(outcome.budget, outcome.samples)


def settled_asosa(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """The deal at ASOSA's fixed point. Raises `ConvergenceError` if there is none to be found."""
    course = asosa(publisher, costs)
    if not course.converged:
        raise ConvergenceError(f"ASOSA did not converge: {course.reason}.")
    return Deal.sharing(course.outcome.budget, course.outcome.samples)


def _assuming(publisher: Publisher, costs: Costs, prices: Floats) -> Deal:
    """P2's solution at assumed prices. An owner then brings what it can of its part."""
    outcome = best_budget(publisher, Costs(prices))
    return Deal.sharing(outcome.budget, np.minimum(outcome.samples, costs.capacity))


def printed_fixed_price(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """P2's fixed-price baseline, which assumes that a sample costs every owner `PRINTED_PRICE`."""
    return _assuming(publisher, costs, np.full(len(costs), float(PRINTED_PRICE)))


def printed_random_price(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """P2's random-price baseline, which assumes unit costs drawn uniformly from (0, `PRINTED_PRICE`]."""
    return _assuming(publisher, costs, PRINTED_PRICE * (1 - rng.random(len(costs))))


def _at_prices(costs: Costs, prices: Floats) -> Costs:
    """Each owner pays its price for a sample, and has as many as its workers deliver for that on average."""
    capacity = np.where(costs.unit_cost <= prices, costs.capacity, 0)
    for owner, curve in costs.curves.items():
        amounts = np.linspace(0, capacity[owner], _PIECES)
        capacity[owner] = amounts[curve.total(amounts) <= prices[owner] * amounts].max()
    return Costs(prices, capacity, costs.fixed_cost)


def _best_fixed_price(publisher: Publisher, costs: Costs) -> float:
    dearest = average_costs(costs, np.where(np.isfinite(costs.capacity), costs.capacity, 1)).max()
    low = max(costs.unit_cost.min(), dearest / 100) if costs.curves else dearest
    constant = np.delete(costs.unit_cost, list(costs.curves))
    stride = len(constant) // 14 or 1
    tries = np.unique([*np.geomspace(low, dearest, 14), *np.sort(constant)[::stride]])

    def gain(price: float) -> float:
        """At one price owners differ in their fixed cost for a sample, so the first so many by that are tried."""
        alike = _at_prices(costs, np.full(len(costs), price))
        fixed_per_sample = alike.fixed_cost / np.clip(alike.capacity, 1e-9, 1e18)
        order = np.lexsort((-alike.capacity, fixed_per_sample, alike.capacity == 0))  # the last key sorts first
        ranks = order.argsort()
        sizes = np.unique(np.geomspace(2, max(2, len(costs)), 60).round())
        return publisher.gain(best_invitation(publisher, alike, ranks < sizes[:, None]))

    return float(max(tries, key=gain))


def fair_fixed_price(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """The fixed-price baseline at the one price that a grid search finds best for the publisher."""
    return exact(publisher, _at_prices(costs, np.full(len(costs), _best_fixed_price(publisher, costs))), rng)


def fair_random_price(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """The random-price baseline with prices uniform from zero to twice the best fixed price, which is their mean."""
    prices = 2 * _best_fixed_price(publisher, costs) * (1 - rng.random(len(costs)))
    return exact(publisher, _at_prices(costs, prices), rng)


def _best_of(publisher: Publisher, costs: Costs, deals: Iterable[Deal]) -> Deal:
    def gain(deal: Deal) -> float:
        samples = np.asarray(deal.samples)
        spent = float(np.sum(deal.pay(samples)))
        affordable = 0 < spent <= publisher.max_budget * (1 + 1e-12)
        return float(publisher.utility(spent, samples.sum())) if affordable else 0.0

    return max([Deal.none(costs), *deals], key=gain)


def _search(publisher: Publisher, costs: Costs, deal_at: Callable[[float], Deal], tries: Floats) -> Deal:
    """The best of `tries`, and then of ever finer grids around it."""
    tries = np.unique(tries[np.isfinite(tries) & (tries > 0)])
    for _ in range(4):
        deals = [deal_at(float(value)) for value in tries]
        if (best := _best_of(publisher, costs, deals)) not in deals:
            break
        at = deals.index(best)
        tries = np.unique([tries[at], *np.linspace(tries[max(0, at - 1)], tries[min(len(tries) - 1, at + 1)], 30)])
    return best


def posted_price(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """One price for a sample. If more is offered than is worth it, the cheapest owners are bought from first."""

    def deal_at(price: float) -> Deal:
        offered = np.where(costs.unit_cost <= price, costs.capacity, 0)
        for owner, curve in costs.curves.items():
            offered[owner] = min(offered[owner], np.interp(price, curve.marginal, curve.knots))
        left = publisher.wanted_at(price)
        orders = np.zeros(len(costs))
        for owner in np.argsort(costs.unit_cost, kind="stable"):
            amount = min(left, offered[owner])
            cost = costs.curves[owner].total(amount) if owner in costs.curves else costs.unit_cost[owner] * amount
            orders[owner] = amount * (price * amount >= cost + costs.fixed_cost[owner])
            left -= orders[owner]
        return Deal(orders, lambda brought: price * np.minimum(brought, orders))

    low = costs.unit_cost.min()
    tries = np.geomspace(low, max(low, publisher.budget_ceiling(costs)), _PIECES)
    return _search(publisher, costs, deal_at, np.concatenate([tries, costs.unit_cost]))


def flat_fee(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """One fee for one number of samples, to as many of the cheapest owners as is best."""

    def deal_at(quota: float) -> Deal:
        asks = np.where(costs.capacity >= quota, costs.variable(np.full(len(costs), quota)) + costs.fixed_cost, np.inf)
        order = np.argsort(asks, kind="stable")
        counts = np.arange(1, len(costs) + 1)
        spent = asks[order] * counts
        last = np.where(spent <= publisher.max_budget, publisher.utility(spent, quota * counts), -np.inf).argmax()
        if not np.isfinite(fee := asks[order[last]]):
            return Deal.none(costs)
        invited = order.argsort() <= last
        return Deal(quota * invited, lambda brought: fee * (invited & (brought >= quota)))

    most = max(1e-9, min(costs.capacity.max(), publisher.wanted_at(costs.unit_cost.min())))
    return _search(publisher, costs, deal_at, np.concatenate([np.geomspace(most / 1e4, most, _PIECES), costs.capacity]))


def welfare_optimum(publisher: Publisher, costs: Costs, rng: Generator) -> Deal:
    """Buy the cheapest samples for as long as each is worth its cost, and pay owners just their costs."""
    pieces = []
    for owner in np.flatnonzero(costs.capacity):
        if curve := costs.curves.get(int(owner)):
            ends = np.linspace(0, costs.capacity[owner], _PIECES)
            pieces += [(price, owner, ends[1]) for price in np.diff(curve.total(ends)) / ends[1]]
        else:
            pieces.append((costs.unit_cost[owner], owner, min(costs.capacity[owner], 1e18)))
    prices, owners, sizes = np.array(sorted(pieces)).reshape(-1, 3).T
    owners = owners.astype(int)
    wanted = np.array([publisher.curve.samples_at_slope(p / publisher.value) for p in prices])

    def bought(members: Bools) -> Floats:
        offered = np.minimum(sizes, wanted) * members[owners]
        taken = np.clip(wanted - (offered.cumsum() - offered), 0, offered)
        piece_costs = taken * prices
        spent_before = piece_costs.cumsum() - piece_costs
        money = publisher.max_budget - costs.fixed_cost[members].sum() - spent_before
        return np.bincount(owners, np.clip(money / prices, 0, taken), len(costs)).astype(float)

    def deal_for(members: Bools) -> Deal:
        orders = bought(members) * (1 - 1e-12)
        due = costs.variable(orders) + costs.fixed_cost * (orders > 0)
        return Deal(orders, lambda brought: due * (brought >= orders))

    if len(costs) <= _EVERY_SET:
        return _best_of(
            publisher, costs, (deal_for(np.array(members)) for members in product([False, True], repeat=len(costs)))
        )
    best = deal_for(np.ones(len(costs), dtype=bool))
    while True:  # add or remove one owner, for as long as that helps
        members = np.asarray(best.samples) > 0
        better = _best_of(publisher, costs, [best, *map(deal_for, members ^ np.eye(len(costs), dtype=bool))])
        if better is best or not np.any(better.samples):
            return better
        best = better


BASELINES: dict[str, Mechanism] = {
    "exact": exact,
    "asosa": settled_asosa,
    "fixed-price-printed": printed_fixed_price,
    "random-price-printed": printed_random_price,
    "fixed-price": fair_fixed_price,
    "random-price": fair_random_price,
    "posted-price": posted_price,
    "flat-fee": flat_fee,
    "welfare-optimum": welfare_optimum,
}
