"""A policy's bid, and the other bids that it must allow for. No row is read."""

import math
from collections.abc import Iterator, Sequence

from fedpact.node.inbox import NodeJob, node_jobs
from fedpact.node.policy import PolicyPrices
from fedpact.owner.account import Use
from fedpact.owner.bids import Declaration
from fedpact.owner.dealing import Dealing
from fedpact.owner.tier_room import TierRoom, account_of, planned_uses


def open_bids(job: NodeJob, dealing: Dealing) -> Iterator[Use]:
    """The most that the home's other bids on the same account may yet have to accept."""
    name = account_of(dealing).name
    for other in node_jobs(job.home):
        answer = other.answer
        if other == job or not answer.approval or answer.stopped or answer.is_settled or other.is_accepted:
            continue
        tier, award = answer.approval.tier, other.kept.award()
        theirs = other.dealing()
        if other.heard.is_over or (award and not award[1].contract) or account_of(theirs).name != name:
            continue
        yield from planned_uses(theirs, award[1].contract.tier if award and award[1].contract else tier)


def priced(prices: PolicyPrices, dealing: Dealing, rooms: Sequence[TierRoom], rows: int | None) -> Declaration:
    """A bid at these `prices` for the tiers of `rooms`, which refuses all others."""
    noised = [room for room in rooms if room.epsilon < math.inf]
    costs = {room.tier: room.cost(prices.leak_price, prices.jobs_ahead) for room in noised if room.tier}
    refuses = [name for name in dealing.terms.tiers if name not in costs]
    return Declaration(prices.unit_cost, prices.fixed_cost, 0, costs, refuses, None, rows)
