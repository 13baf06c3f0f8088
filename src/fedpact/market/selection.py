"""Which owners to invite, so that nobody who takes part loses money."""

import numpy as np

from fedpact.arrays import Bools
from fedpact.market.costs import Costs
from fedpact.market.entry import entry_order
from fedpact.market.equilibrium import Outcome
from fedpact.market.publisher import Publisher, best_budget, best_invitation

EXHAUSTIVE_OWNERS = 12
_ALL_CONSIDERED = 50
_FEW = 100  # among more members, no single one matters
_CHANGES = 24  # owners on each side of the margin that the local search tries to move


def solve(publisher: Publisher, costs: Costs) -> Outcome:
    """The set of owners and the budget that are best for the publisher, with no owner at a loss.

    Up to 12 owners every set is tried. Beyond that, the worst loser is dropped until none is left, and then owners are
    added, removed or swapped for as long as that helps. Of more than 50, only those who cover their costs at the lowest
    prices are considered.

    Args:
        publisher: What accuracy is worth to it, and how accuracy grows with data.
        costs: What data costs each owner.

    Returns:
        The outcome. No deal has a budget of zero.

    Example:
        from fedpact.market import Costs, LogCurve, Publisher, solve

        publisher = Publisher(value=1000, curve=LogCurve(alpha=0.1, beta=0.5))
        print(solve(publisher, Costs(unit_cost=[0.2, 0.25, 0.3], fixed_cost=4)).budget)
    """
    relaxed = best_budget(publisher, costs)
    # More owners never bring less data, so an optimum with all invited and no loser is the optimum.
    if not costs.fixed_cost.any() or relaxed.utilities.min() >= 0:
        return relaxed
    if len(costs) > _ALL_CONSIDERED:
        return _solve_large(publisher, costs, relaxed.total)
    return _improved(publisher, best_invitation(publisher, costs, candidate_sets(publisher, costs)))


def _solve_large(publisher: Publisher, costs: Costs, relaxed_total: float) -> Outcome:
    order, entering = entry_order(publisher, costs, relaxed_total)
    few = entering <= _FEW
    considered = order[: entering + (2 * _CHANGES if few else entering // 50)]
    shortlist = costs.subset(considered)
    sizes = entering + np.arange(-3, 2) * max(1, entering // 50)
    best = best_invitation(publisher, shortlist, np.arange(len(shortlist)) < sizes[:, None])
    samples = np.zeros(len(costs))
    best = _improved(publisher, best) if few else best
    samples[considered] = best.samples
    return Outcome(costs, best.budget, samples)


def _improved(publisher: Publisher, best: Outcome) -> Outcome:
    costs = best.costs
    while len(costs) > EXHAUSTIVE_OWNERS and best.budget:
        better = best_invitation(publisher, costs, _neighbours(best))
        if publisher.gain(better) <= publisher.gain(best) * (1 + 1e-9):
            break
        best = better
    return best


def candidate_sets(publisher: Publisher, costs: Costs) -> Bools:
    """Every set of up to 12 owners; beyond that, the last sets met while dropping the worst loser."""
    if len(costs) <= EXHAUSTIVE_OWNERS:
        bitmasks = np.arange(2 ** len(costs))[:, None]
        return ((bitmasks >> np.arange(len(costs))) & 1) == 1
    left = np.arange(len(costs))
    sets: list[Bools] = []
    while True:
        outcome = best_budget(publisher, costs.subset(left))
        active = np.zeros(len(costs), dtype=bool)
        active[left] = outcome.samples > 0
        sets = [*sets[-_CHANGES:], active]
        if outcome.utilities.min() >= 0:
            return np.array(sets)
        left = np.delete(left, outcome.utilities.argmin())


def _neighbours(outcome: Outcome) -> Bools:
    """The sets one addition, removal or swap away, among the owners nearest to the margin."""
    costs = outcome.costs
    members = outcome.samples > 0
    wanted = costs.supply(np.array([outcome.price]), np.array([outcome.total]))[0]
    prospect = wanted * outcome.price - costs.variable(wanted) - costs.fixed_cost
    order = np.argsort(prospect, kind="stable")
    leaving = order[members[order]][:_CHANGES]
    joining = order[~members[order]][::-1][:_CHANGES]
    changes = [[owner] for owner in (*leaving, *joining)]
    changes += [[out, new] for out in leaving[:8] for new in joining[:8]]
    sets = np.tile(members, (len(changes), 1))
    for row, owners in enumerate(changes):
        sets[row, owners] ^= True
    return sets
