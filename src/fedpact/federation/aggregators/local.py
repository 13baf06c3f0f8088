"""Each owner adds all of its own noise, so the publisher may see every update."""

from collections.abc import Callable

import torch

from fedpact.algorithms.sgd.server import Absence, Server, Updates
from fedpact.arrays import Ints
from fedpact.federation.aggregators.base import Aggregate, Aggregator, Owners


class LocalAggregator(Aggregator):
    """The weighted mean of the usable updates. They are added as they come, so memory does not grow with owners."""

    def aggregate(
        self, number: int, asked: Ints, owners: Owners, server: Server, observe: Callable[[Updates], None]
    ) -> Aggregate:
        total, weight, absent = torch.zeros_like(server.parameters), 0.0, []
        for reply in owners.replies(number, asked, server):
            if isinstance(reply, Absence):
                absent.append(reply)
                continue
            usable, refused = server.screen(reply)
            absent += refused
            if usable:
                observe(usable)
                total.addmv_(usable.values.T, server.weights[usable.owners])
                weight += float(server.weights[usable.owners].sum())
        return Aggregate(total / weight if weight else None, absent)
