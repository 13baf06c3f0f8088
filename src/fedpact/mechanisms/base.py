"""What every mechanism is asked, and what it answers."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from fedpact.mechanisms.analysis import Analysis
from fedpact.mechanisms.tender import Award, Tender


@dataclass(frozen=True)
class Allocation:
    """Who takes part, and on what terms. Mappings go by owners' names, and no awards mean no deal."""

    awards: Mapping[str, Award]
    reasons: Mapping[str, str] = field(default_factory=dict)
    """Why an owner has no award."""
    no_deal: str | None = None
    """Why nobody has one."""
    notes: Sequence[str] = ()
    analysis: Analysis = field(default_factory=Analysis)


class DirectMechanism(ABC):
    """A rule that turns bids into each owner's samples, tier and pay. The run trains and pays exactly those.

    For example, this buys 100 samples at cost from everyone who can bring them in the first tier:

        class AtCost(DirectMechanism):
            def allocate(self, tender, rng):
                tier = tender.tiers[0].name if tender.tiers else None
                costs = {bid.name: bid.cost(100, tier) for bid in tender.bids}
                return Allocation({name: Award(100, cost, tier) for name, cost in costs.items() if cost < math.inf})
    """

    buys = True
    """Whether it needs a value, costs and a forecast."""
    pooled = False
    """Whether it follows the papers: a budget shared by what is delivered, and tiers from P1's game for a pool."""
    binding = False
    """Whether it settles before the bids if there is a sale. The publisher may then not walk away, even from a loss."""

    @abstractmethod
    def allocate(self, tender: Tender, rng: np.random.Generator) -> Allocation:
        """Choose the awards. Draw any random numbers from `rng`."""
