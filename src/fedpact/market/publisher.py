"""The publisher's best budget, for given sets of invited owners."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.optimize import elementwise

from fedpact.arrays import Bools, Floats, Ints, vector
from fedpact.errors import ConvergenceError, InputError
from fedpact.market.costs import Costs
from fedpact.market.curves import Curve
from fedpact.market.equilibrium import Outcome, equilibrium, samples_at, uncapped_price

_GRID = 40
_CELLS_AT_ONCE = 200_000  # budgets × owners in one array
_SMALLEST = 1e-12  # the smallest budget looked at, as a fraction of the largest
_MARGIN = 1e-11  # keeps a break-even owner on the right side of zero


@dataclass(frozen=True)
class Publisher:
    """A publisher whose utility is value·curve(samples) − budget, and zero with no model."""

    value: float
    curve: Curve
    max_budget: float = np.inf

    def __post_init__(self) -> None:
        vector("value", [self.value], above=0)
        if not self.max_budget >= 0:
            raise InputError("max_budget must be at least 0.")

    def utility(self, budget: ArrayLike, total: ArrayLike) -> Floats:
        """value·curve(total) − budget, element by element."""
        return self.value * self.curve(total) - np.asarray(budget)

    def gain(self, outcome: Outcome) -> float:
        """Its utility from an outcome, which is zero if there is no deal."""
        return float(self.utility(outcome.budget, outcome.total)) if outcome.budget else 0.0

    def wanted_at(self, price: float) -> float:
        """The total that it buys at a constant price: P2's Eq. 19 and 21."""
        return min(self.curve.samples_at_slope(price / self.value), self.max_budget / price)

    def budget_ceiling(self, costs: Costs) -> float:
        """No larger budget can pay: it would exceed the worth of all the data it could buy."""
        budget = min(self.max_budget, 1e100)
        cheapest = costs.unit_cost.min()
        available = costs.capacity.sum()
        for _ in range(8):
            worth = self.value * float(self.curve(min(budget / cheapest, available)))
            budget = max(0.0, min(budget, worth))
        return budget


def best_budget(publisher: Publisher, costs: Costs) -> Outcome:
    """The best budget when all owners are invited and their fixed costs are ignored."""
    if len(costs) < 2:
        return equilibrium(costs, 0.0)
    if not costs.curves:
        price = uncapped_price(costs.unit_cost)
        budget = min(price * publisher.curve.samples_at_slope(price / publisher.value), publisher.max_budget)
        # Capacities only lower the publisher's utility, so an optimum that fits within them stands.
        margin = 1 - costs.unit_cost / price
        samples = margin * (budget / price)
        samples[margin < 1e-13] = 0
        if (samples <= costs.capacity).all():
            outcome = Outcome(costs, budget, samples)
            return outcome if publisher.gain(outcome) > 0 else equilibrium(costs, 0.0)
    return best_invitation(publisher, costs, (costs.capacity > 0)[None], break_even=False)


def best_invitation(publisher: Publisher, costs: Costs, sets: Bools, *, break_even: bool = True) -> Outcome:
    """The best of `sets` (a row each) at its best budget. With `break_even`, no invited owner may lose.

    Utility is concave between the budgets at which an owner enters, and can peak on the kink where one
    reaches its capacity. So two grids find the peaks, and a derivative-free search refines each.
    """
    sets = sets & (costs.capacity > 0)
    sets = sets[sets.sum(axis=1) >= 2]
    ceiling = publisher.budget_ceiling(costs)
    if not len(sets) or ceiling <= 0:
        return equilibrium(costs, 0.0)
    low = break_even_budgets(costs, sets, ceiling) if break_even else np.full(len(sets), ceiling * _SMALLEST)
    sets = sets[low <= ceiling]
    low = low[low <= ceiling]
    if not len(sets):
        return equilibrium(costs, 0.0)

    def loss(budgets: Floats, rows: Ints) -> Floats:
        rows = np.broadcast_to(rows, budgets.shape).ravel()
        totals = totals_at(costs, budgets.ravel(), sets, rows)
        return -publisher.utility(budgets, totals.reshape(budgets.shape))

    rows = np.arange(len(sets))
    grid = np.geomspace(low, ceiling, _GRID, axis=1)
    losses = loss(grid, rows[:, None])
    # Data never falls as the budget rises, which bounds the utility within each cell. With every owner at
    # its capacity the bound is met exactly, so rounding needs some room.
    hopeful = losses[:, 1:] - np.diff(grid) <= min(losses.min(), 0) + 1e-12 * ceiling
    rows = rows[hopeful.any(axis=1)]
    if not len(rows):
        return equilibrium(costs, 0.0)
    first = hopeful[rows].argmax(axis=1)
    last = _GRID - 1 - hopeful[rows, ::-1].argmax(axis=1)
    # The points next to each end give a bracket to a peak in an end cell.
    steps = np.concatenate([[0, 1e-7], np.linspace(0, 1, _GRID)[1:-1], [1 - 1e-7, 1]])
    start, stop = grid[rows, first, None], grid[rows, last, None]
    grid = np.minimum(start * (stop / start) ** steps, stop)
    grid[:, -1:] = stop
    losses = loss(grid, rows[:, None])

    budgets = grid.ravel()
    owners = np.repeat(rows, len(steps))
    values = losses.ravel()
    row, cell = np.nonzero((losses[:, 1:-1] < losses[:, :-2]) & (losses[:, 1:-1] <= losses[:, 2:]))
    if len(row):
        bracket = (grid[row, cell], grid[row, cell + 1], grid[row, cell + 2])
        peak = elementwise.find_minimum(
            loss, bracket, args=(rows[row],), tolerances={"xrtol": 1e-11, "frtol": 1e-15}, maxiter=200
        )
        if (peak.status == -2).any():
            raise ConvergenceError("The search for the best budget did not converge. Set a max_budget.")
        found = peak.success
        budgets = np.concatenate([budgets, peak.x[found]])
        owners = np.concatenate([owners, rows[row][found]])
        values = np.concatenate([values, peak.f_x[found]])
    best = int(values.argmin())
    return equilibrium(costs, float(budgets[best]) if values[best] < 0 else 0.0, sets[owners[best]])


def totals_at(costs: Costs, budgets: Floats, sets: Bools, rows: Ints) -> Floats:
    """The total samples at each budget, when the owners of `sets[row]` are invited."""
    size = max(1, _CELLS_AT_ONCE // len(costs))
    chunks = (slice(start, start + size) for start in range(0, len(budgets), size))
    return np.concatenate([samples_at(costs, budgets[c], sets[rows[c]]).sum(axis=1) for c in chunks])


def break_even_budgets(costs: Costs, sets: Bools, ceiling: float) -> Floats:
    """For each set, the least budget at which no member loses money; infinite if that is above `ceiling`.

    Every member's utility rises with the budget, so this is one root.
    """

    def worst(log_budget: Floats, rows: Ints) -> Floats:
        budgets = np.exp(log_budget)
        samples = samples_at(costs, budgets, sets[rows])
        surplus = samples * (budgets / samples.sum(axis=1))[:, None] - costs.variable(samples)
        at_risk = sets[rows] & (costs.fixed_cost > 0)
        covered = np.divide(surplus, costs.fixed_cost, out=np.full_like(surplus, 2.0), where=at_risk)
        return covered.min(axis=1) - 1 - _MARGIN

    rows = np.arange(len(sets))
    low, high = np.full(len(sets), np.log(ceiling * _SMALLEST)), np.full(len(sets), np.log(ceiling))
    least = np.where(worst(low, rows) >= 0, ceiling * _SMALLEST, np.inf)
    rows = rows[np.isinf(least) & (worst(high, rows) >= 0)]
    if len(rows):
        root = elementwise.find_root(worst, (low[rows], high[rows]), args=(rows,), tolerances={"xatol": 1e-14})
        if not root.success.all():
            raise ConvergenceError("The budget that covers the fixed costs was not found. Set a max_budget.")
        least[rows] = np.minimum(np.exp(np.where(root.f_x >= 0, root.x, root.bracket[1])), ceiling)
    return least
