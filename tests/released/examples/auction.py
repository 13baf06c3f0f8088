"""A mechanism of one's own: buy from the cheaper owners, at the cost of the first one left out."""

import numpy as np

from fedpact.market import Costs, Deal, Publisher


def auction(publisher: Publisher, costs: Costs, rng: np.random.Generator) -> Deal:
    order = np.argsort(costs.unit_cost)
    winners, price = order[: len(costs) // 2], costs.unit_cost[order[len(costs) // 2]]
    orders = np.zeros(len(costs))
    orders[winners] = np.minimum(costs.capacity[winners], publisher.wanted_at(price) / max(1, len(winners)))
    orders[price * orders < costs.variable(orders) + costs.fixed_cost] = 0
    return Deal(orders, pay=lambda samples: price * np.minimum(samples, orders))
