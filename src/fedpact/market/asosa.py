"""P2's ASOSA: solve the market at each owner's price, then set that price to its average cost."""

from dataclasses import dataclass, field
from functools import cache

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import brentq, elementwise

from fedpact.arrays import Bools, Floats, Ints, vector
from fedpact.market.costs import Costs
from fedpact.market.equilibrium import Outcome, equilibrium, uncapped_price
from fedpact.market.publisher import Publisher

_SETTLED = 1e-9


@dataclass(frozen=True, eq=False)
class Step:
    """One iteration of ASOSA.

    `prices` are the owners' average costs for `outcome.samples`. `left` and `returned` are the owners who stopped and
    who began again to bring data.
    """

    outcome: Outcome
    prices: Floats
    left: Ints
    returned: Ints


@dataclass(eq=False)
class Course:
    """The steps so far. `reason` says why they did not converge."""

    outcome: Outcome
    steps: list[Step] = field(default_factory=list)
    reason: str | None = None

    @property
    def converged(self) -> bool:
        """Whether the last outcome is a fixed point. No deal can be one."""
        return self.reason is None

    def record(self, budget: float, samples: Floats) -> Step:
        """Append an iteration, and make its outcome the current one."""
        costs = self.outcome.costs
        before = self.outcome.samples > 0 if self.steps else np.ones(len(costs), dtype=bool)
        self.outcome = Outcome(costs, budget if samples.any() else 0.0, samples)
        left = np.flatnonzero(before & (samples == 0))
        returned = np.flatnonzero(~before & (samples > 0))
        self.steps.append(Step(self.outcome, average_costs(costs, samples), left, returned))
        return self.steps[-1]


def average_costs(costs: Costs, samples: Floats) -> Floats:
    """What OBSA would find that each owner spends for a sample, read from its measured supply."""
    return np.divide(costs.variable(samples), samples, out=costs.unit_cost.copy(), where=samples > 0)


def asosa(publisher: Publisher, costs: Costs, prices: ArrayLike | None = None) -> Course:
    """ASOSA's fixed point, from any starting `prices`.

    The printed update overshoots. Here each step announces one price c, and each owner answers with the ζ at
    which its average cost is c·(1 − ζ/Z). Whether Σζ is above or below Z tells on which side c lies, so the steps
    keep a bracket. An owner priced out at one step may return. One that cannot cover its fixed cost at the fixed
    point leaves for good, the worst first.
    """
    course = Course(equilibrium(costs, 0.0))
    invited = costs.capacity > 0
    price = uncapped_price(_starting(costs, prices)) if len(costs) > 1 else 0.0

    @cache
    def surplus(log_price: float) -> float:
        offered = float(np.exp(log_price))
        total = publisher.wanted_at(offered)
        # With nothing wanted, a tiny total still tells whether owners would supply at this price.
        samples = _answers(costs, invited, offered, total or 1e-9)
        course.record(offered * total, samples * (total > 0))
        return float(samples.sum() / (total or 1e-9) - 1)

    while invited.sum() >= 2:
        surplus.cache_clear()
        low = high = np.log(price)
        while surplus(low) > 0:
            low, high = low - 1, low
        while surplus(high) < 0:
            low, high = high, high + 1
        root = brentq(surplus, low, high, xtol=1e-13) if low < high else low
        surplus.cache_clear()
        if abs(surplus(root)) > 1e-6 and course.outcome.budget:
            course.reason = "supply and demand did not meet"
        price = float(np.exp(root))
        utilities = course.outcome.utilities
        if not course.converged or (utilities.min() >= 0 and publisher.gain(course.outcome) > 0):
            return course
        if utilities.min() >= 0:
            break
        invited[utilities.argmin()] = False
    course.record(0.0, np.zeros(len(costs)))
    return course


def printed_asosa(publisher: Publisher, costs: Costs, prices: ArrayLike | None = None, steps: int = 100) -> Course:
    """P2's Algorithm 2 as printed: no damping, sums over every owner still in, and no way back."""
    course = Course(equilibrium(costs, 0.0))
    playing = costs.capacity > 0
    quoted = _starting(costs, prices)
    for _ in range(steps):
        if playing.sum() < 2:
            course.reason = "its prices overshot, and fewer than two owners were left"
            return course
        price = quoted[playing].sum() / (playing.sum() - 1)
        total = publisher.wanted_at(price)
        if not total:
            course.reason = "its prices overshot, and the publisher ended the game"
            return course
        wanted = total * (1 - quoted / price) * playing
        playing = wanted > 0
        before = course.outcome.samples
        quoted = course.record(price * total, np.clip(wanted, 0, costs.capacity)).prices
        if np.abs(course.outcome.samples - before).max() <= _SETTLED * total:
            if (~playing & (costs.capacity > 0) & (costs.unit_cost < price)).any():
                course.reason = "it came to rest only by losing owners who would supply at its last price"
            elif (wanted > costs.capacity).any() or course.outcome.utilities.min() < 0:
                course.reason = "it came to rest where an owner cannot deliver or loses money"
            return course
    course.reason = f"it was still moving after {steps} steps"
    return course


def _starting(costs: Costs, prices: ArrayLike | None) -> Floats:
    if prices is not None:
        return np.broadcast_to(vector("price", np.atleast_1d(prices), above=0), len(costs))
    return average_costs(costs, np.where(np.isfinite(costs.capacity), costs.capacity / 2, 0))


def _answers(costs: Costs, invited: Bools, price: float, total: float) -> Floats:
    most = np.minimum(costs.capacity, total) * (invited & (costs.unit_cost < price))

    def gap(samples: Floats, owners: Ints) -> Floats:
        everyone = np.zeros(len(costs))
        everyone[owners] = samples
        return average_costs(costs, everyone)[owners] - price * (1 - samples / total)

    inside = np.flatnonzero((most > 0) & (gap(most, np.arange(len(costs))) > 0))
    if len(inside):
        most[inside] = elementwise.find_root(gap, (0, most[inside]), args=(inside,), tolerances={"xrtol": 1e-13}).x
    return most
