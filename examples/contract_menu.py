"""A mechanism of one's own: post a menu in which more samples go with a greater ε, and let each owner choose."""

import numpy as np

from fedpact.mechanisms import Allocation, Award, DirectMechanism, Tender


class ContractMenu(DirectMechanism):
    def allocate(self, tender: Tender, rng: np.random.Generator) -> Allocation:
        tiers = sorted(tender.tiers, key=lambda tier: tier.sigma)
        menu = [Award(300 // n, 25 + 120 / n + tier.cost, tier.name) for n, tier in enumerate(tiers, 1)]
        money, awards = min(tender.objective.max_budget, tender.objective.max_spend), {}
        for bid in tender.bids:
            lines = [line for line in menu or [Award(300, 145)] if line.pay <= money]
            profits = [line.pay - bid.cost(line.samples, line.tier) for line in lines]
            if lines and max(profits) >= 0:
                awards[bid.name] = lines[np.argmax(profits)]
                money -= awards[bid.name].pay
        return Allocation(awards)
