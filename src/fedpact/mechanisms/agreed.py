"""Terms that the publisher and the owners have already settled."""

import numpy as np

from fedpact.mechanisms.base import Allocation, DirectMechanism
from fedpact.mechanisms.tender import Tender


class AgreedTerms(DirectMechanism):
    """Award each owner what it has agreed to, and buy nothing else."""

    buys = False

    def allocate(self, tender: Tender, rng: np.random.Generator) -> Allocation:
        awards = {bid.name: bid.agreed for bid in tender.bids if bid.agreed}
        return Allocation(awards, {bid.name: "It has no agreed terms." for bid in tender.bids if not bid.agreed})
