"""Each owner adds all of its own noise, so the publisher may see every reply."""

import math
from collections.abc import Callable

import numpy as np

from fedpact.arrays import Ints
from fedpact.federation.aggregators.base import Aggregator, Answer
from fedpact.federation.allowance import Allowance
from fedpact.federation.owners import Absence, Call, Owners, Replies

NOT_FINITE = "its update was not finite"


class LocalAggregator(Aggregator):
    """The weighted mean of the usable replies. They are added as they come, so memory does not grow with owners."""

    def __init__(self, allowance: Allowance) -> None:
        super().__init__(allowance)
        self._weights = allowance.settings.owner_weights([(owner.samples, owner.noise) for owner in allowance.owners])

    def ask(self, call: Call, asked: Ints, owners: Owners, seen: Callable[[Replies], None] | None) -> Answer:
        asked, size = asked[self.allowance.able(call.quota)[asked]], call.size
        total, absent = np.zeros(size, call.statistic.dtype), list[Absence]()
        weights, senders = self._weights.astype(total.dtype), np.zeros(len(self._weights), dtype=bool)
        for reply in owners.replies(call, len(self.attempts), asked) if len(asked) else ():
            usable, refused = (None, [reply]) if isinstance(reply, Absence) else _screened(reply, size)
            absent += refused
            if usable:
                if seen:
                    seen(usable)
                total += np.einsum("o,on->n", weights[usable.owners], usable.values)
                senders[usable.owners] = True
        self.record(call, asked.tolist(), "summed", absent)
        if not senders.any():
            return Answer(None, absent)
        weight = float(self._weights[senders].sum())
        variance = float(np.square(self._weights * self.deviations(call))[senders].sum())
        places = tuple(np.flatnonzero(senders).tolist())
        return Answer(total / weight, absent, math.sqrt(variance) / weight, weight, senders=places)


def _screened(sent: Replies, size: int) -> tuple[Replies | None, list[Absence]]:
    """The replies that can be used, and the reason for each of the others."""
    owners, values = sent.owners, sent.values
    if values.shape != (len(owners), size):
        return None, [Absence(owner, "its update had the wrong shape") for owner in owners.tolist()]
    finite = np.isfinite(np.einsum("on,on->o", values, values))
    if finite.all():
        return sent, []
    usable = Replies(owners[finite], values[finite]) if finite.any() else None
    return usable, [Absence(owner, NOT_FINITE) for owner in owners[~finite].tolist()]
