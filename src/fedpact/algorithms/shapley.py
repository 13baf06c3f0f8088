"""Share the worth of a cooperative game among its players."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Bools, Floats
from fedpact.contract import Valuation
from fedpact.errors import SettingError
from fedpact.ledger.flags import MOST_INSPECTED
from fedpact.ledger.records import Contribution

MOST_EXACT = 12
Worth = Callable[[Bools], Floats]
"""The worth of each coalition: a row each, with a column for each player."""


@dataclass(frozen=True, eq=False)
class Values:
    """Each player's value in a cooperative game."""

    values: Floats
    errors: Floats
    """Standard errors, which are zero where nothing was sampled."""


def leave_one_out(worth: Worth, players: int) -> Values:
    """What is lost without each player. These do not add up to the worth of all."""
    worths = worth(~np.eye(players + 1, players, dtype=bool))
    return Values(worths[-1] - worths[:-1], np.zeros(players))


def exact_shapley(worth: Worth, players: int) -> Values:
    """Shapley values from all 2ⁿ coalitions.

    φ_i = Σ (v(S ∪ {i}) − v(S)) / (n·C(n − 1, |S|)), summed over the coalitions S without i.
    """
    numbers = np.arange(2**players)
    members = ((numbers[:, None] >> np.arange(players)) & 1).astype(bool)
    worths = worth(members)
    weights = np.array([1 / (players * math.comb(players - 1, size)) for size in range(players)])
    values = []
    for player in range(players):
        without = numbers[~members[:, player]]
        sizes = members[without].sum(axis=1)
        marginals = worths[without + 2**player] - worths[without]
        values.append(weights[sizes] @ marginals)
    return Values(np.array(values), np.zeros(players))


def sampled_shapley(worth: Worth, players: int, permutations: int, rng: np.random.Generator) -> Values:
    """Estimate Shapley values as each player's mean marginal contribution over random orders of the players.

    Each order is paired with its reverse, which cancels much of the variance.
    """
    pairs = np.zeros((math.ceil(permutations / 2), players))
    for pair in pairs:
        places = rng.permutation(players)
        for ranks in (places, players - 1 - places):
            first_players = ranks < np.arange(players + 1)[:, None]  # row k holds the first k of the order
            marginals = np.diff(worth(first_players))
            pair += marginals[ranks] / 2
    return Values(pairs.mean(axis=0), pairs.std(axis=0, ddof=1) / math.sqrt(len(pairs)))


def shapley(worth: Worth, players: int, permutations: int, rng: np.random.Generator) -> Values:
    """Shapley values: exact for up to `MOST_EXACT` players, and estimated from `permutations` orders for more."""
    if players <= MOST_EXACT:
        return exact_shapley(worth, players)
    return sampled_shapley(worth, players, permutations, rng)


def refuse_too_many(valuation: Valuation | None, owners: int) -> None:
    """Every reply is kept until its round ends."""
    if valuation and owners > MOST_INSPECTED:
        raise SettingError(
            f'contribution is measured for at most {MOST_INSPECTED:,} owners. Set payments.rule = "papers", '
            "and leave payments.valuation out."
        )


def contributions(
    worth: Worth, owners: Sequence[int], valuation: Valuation, seed: int, number: int
) -> dict[int, Contribution]:
    """For the record of round `number`, whose players are these `owners`."""
    if valuation.method == "shapley":
        found = shapley(worth, len(owners), valuation.permutations, np.random.default_rng([seed, number, 1]))
    else:
        found = leave_one_out(worth, len(owners))
    columns = zip(owners, found.values.round(10), found.errors.round(10), strict=True)
    return {owner: Contribution(value=value, error=error) for owner, value, error in columns}
