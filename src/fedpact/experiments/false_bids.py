"""Search for a false bid by which an owner gains."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from fedpact.contract.stopping import ceilings, most_for, share_like
from fedpact.errors import FedpactError
from fedpact.market.costs import CostCurve
from fedpact.mechanisms import Allocation, Bid, Tender
from fedpact.privacy import Noise

MOST_SEARCHED = 8  # owners
_FACTORS = (0.5, 0.8, 0.95, 1.05, 1.25, 1.45, 2)
_JUST_BELOW = 0.997
_FINE = 10**9  # rounds in a run, and minor units in a major one, so that no rounding passes for a gain


def best_false_bid(tender: Tender, allocate: Callable[[Tender], Allocation]) -> float:
    """The most that one owner gains over its true bid, while the others bid truly. The cheapest few are tried.

    With each false bid, it may also stop once it has let out as much as a stricter tier does.
    """
    honest, best = allocate(tender), 0.0
    winners_first = sorted(tender.bids, key=lambda bid: (bid.name not in honest.awards, bid.unit_cost))
    for truth in winners_first[:MOST_SEARCHED]:
        for lie in _false_bids(truth, tender):
            try:
                misled = allocate(replace(tender, bids=tuple(lie if bid is truth else bid for bid in tender.bids)))
            except FedpactError:  # such as a solver that does not settle
                continue
            profits = [_profit(truth, misled), *_profits_by_stopping(truth, misled, tender)]
            best = max(best, max(profits) - _profit(truth, honest))
    return round(best, 9)


def _profit(truth: Bid, allocation: Allocation) -> float:
    """An owner may always turn down terms that lose it money."""
    award = allocation.awards.get(truth.name)
    return max(0.0, award.pay - truth.cost(min(award.samples, truth.capacity), award.tier)) if award else 0.0


def _profits_by_stopping(truth: Bid, allocation: Allocation, tender: Tender) -> Iterator[float]:
    """A part of the rounds costs an owner what the tier that it is like would."""
    award = allocation.awards.get(truth.name)
    if award is None or award.tier is None:
        return
    noises = {t.name: Noise("record", t.sigma, t.local_steps or 1, 1, 1e-5, 1, 1) for t in tender.tiers}
    own, limits = noises[award.tier], None
    if lists := allocation.analysis.lists:
        lines = ((x.samples, noises[str(x.tier)], int(x.price * _FINE)) for x in lists.price_lists[truth.name])
        limits = ceilings(round(award.samples), own, lines)
    for tier in truth.tier_costs:
        if (share := share_like(noises[tier], own)) < 1:
            most = most_for(limits, math.ceil(share * _FINE), _FINE, stopped=True) / _FINE
            yield min(share * award.pay, most) - truth.cost(min(award.samples, truth.capacity), tier)


def _false_bids(truth: Bid, tender: Tender) -> Iterator[Bid]:
    dearer = sorted(bid.unit_cost for bid in tender.bids if bid.unit_cost > truth.unit_cost)
    for factor in (*_FACTORS, *(_JUST_BELOW * cost / truth.unit_cost for cost in dearer[:2])):
        curve = truth.cost_curve and CostCurve(truth.cost_curve.knots, factor * truth.cost_curve.marginal)
        yield replace(truth, unit_cost=factor * truth.unit_cost, cost_curve=curve)
    for fixed in (0, 2 * truth.fixed_cost) if truth.fixed_cost else ():
        yield replace(truth, fixed_cost=fixed)
    for share in (0.5, 0.8) if np.isfinite(truth.capacity) else ():
        yield replace(truth, capacity=share * truth.capacity)
    for factor in (0.5, 2) if tender.tiers else ():
        yield replace(truth, tier_costs={name: factor * cost for name, cost in truth.tier_costs.items()})
    for refused in list(truth.tier_costs)[:3] if tender.tiers and len(truth.tier_costs) > 1 else ():
        yield replace(truth, tier_costs={name: cost for name, cost in truth.tier_costs.items() if name != refused})
    for tier in tender.tiers if len(tender.tiers) > 1 else ():  # to stop in
        yield replace(truth, tier_costs={tier.name: 0.0})
