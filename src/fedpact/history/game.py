"""Where the privacy game would take owners who had a sale's tiers, costs and money."""

from statistics import fmean
from typing import NamedTuple

import numpy as np

from fedpact.errors import ConvergenceError
from fedpact.evolution import Game, end_state
from fedpact.offers.records import OfferTerms, SignedBid


class Seller(NamedTuple):
    """An owner with a contract."""

    bid: SignedBid
    samples: int
    price: float


def predicted_shares(terms: OfferTerms, sellers: list[Seller]) -> dict[str, float]:
    """By tier, for many owners like these. It is empty if none stated its costs.

    What their prices leave over their costs of data is a pool of fixed size, which they share by 1/σ. A tier costs the
    mean of what they bid for it, and nobody takes one that all refused.
    """
    stated = [seller for seller in sellers if seller.bid.unit_cost is not None]
    costs = {name: [s.bid.tier_costs[name] for s in stated if name in s.bid.tier_costs] for name in terms.tiers}
    if not (names := [name for name in costs if costs[name]]):
        return {}
    pool = max(0.0, fmean(s.price - s.bid.as_bid().data_cost(s.samples) for s in stated))
    sigma, cost = np.array([(terms.tiers[name].sigma, fmean(costs[name])) for name in names]).T
    try:
        shares, _ = end_state(Game(sigma, cost, clients=1, pool_scale=pool, loss_floor=1, noise_weight=0))
    except ConvergenceError:  # a tie
        return {}
    return dict.fromkeys(terms.tiers, 0.0) | dict(zip(names, shares.tolist(), strict=True))
