"""Choose the invited owners, the budget and the pool together."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from fedpact import market
from fedpact.arrays import Bools, Floats, Ints
from fedpact.market import Outcome
from fedpact.mechanisms.analysis import FrontierPoint
from fedpact.money import decimals_of, payable
from fedpact.papers.mechanism.pools import PoolGrid
from fedpact.papers.mechanism.stages import Stages
from fedpact.papers.mechanism.tiers import TierChoices

_EVERY_SET = 8  # owners
_SIZES = 20
_BUDGETS = 56
_ZOOMS = 10
_OPTION = np.dtype(
    [(key, float) for key in ("market", "pool_scale", "spend", "accuracy", "least_epsilon", "most_epsilon")]
)


class JointSearch:
    """A grid search that narrows around its best results.

    A market is a budget with what every owner brings for it. An option is a market with a pool, in which nobody
    loses money. With a `given` market, only the pool is chosen.
    """

    def __init__(self, stages: Stages, given: Outcome | None) -> None:
        self._stages, self._tender = stages, stages.tender
        self._costs, self._objective = stages.costs, stages.tender.objective
        self._markets: list[Outcome] = []
        self._by_size: dict[int, list[int]] = defaultdict(list)  # places in `_markets`, by the owners who take part
        self._grids: dict[int, PoolGrid] = {}
        self._evaluated: dict[tuple[int, float], int] = defaultdict(int)  # how many of a size, at a pool scale
        self._options = np.zeros(0, _OPTION)
        if given:
            self._add([given])
        elif (self._costs.capacity > 0).sum() >= 2 and self._objective.max_budget:
            papers_own = market.solve(stages.publisher, self._costs)
            self._add([papers_own])
            self._offer(self._invitations(papers_own), self._budgets())
        self._evaluate()
        for zoom in range(_ZOOMS):
            self._narrow(zoom, new_budgets=given is None)
            self._evaluate()

    def best(self, value: float) -> np.void | None:
        """The best option found, if a unit of accuracy is worth `value`. None if all are ruled out."""
        merit = self._merit(value)
        return self._options[merit.argmax()] if len(merit) and np.isfinite(merit.max()) else None

    def market_of(self, option: np.void) -> Outcome:
        """The budget and the samples of an option."""
        return self._markets[int(option["market"])]

    def why_none(self) -> str:
        """Why there is no `best`."""
        options, objective = self._options, self._objective
        if not self._markets:
            return "No budget within max_budget brings data from two owners, and one alone would take it for nothing."
        if not len(options):
            return "Some owner loses money in every plan. Raise max_budget, or leave base_reward and pool_scale out."
        if (cheapest := options["spend"].min()) > objective.max_spend:
            return f"The cheapest plan in which nobody loses money costs {cheapest:,.2f}, more than max_spend leaves."
        reach = options["accuracy"][options["spend"] <= objective.max_spend].max()
        if objective.target_accuracy and reach < objective.target_accuracy:
            shown = self._tender.model.design.shown
            return (
                f"No plan reaches the target of {shown(objective.target_accuracy)}. The best forecast is "
                f"{shown(reach)}."
            )
        if self._tender.model.counts_from_alone and reach <= self._tender.model.baseline:
            return "No plan is forecast to beat what the publisher has without it."
        return "No plan is worth its price: the data and the privacy cost more than the accuracy is worth."

    def frontier(self, chosen: np.void | None) -> tuple[FrontierPoint, ...]:
        """The best accuracy for the money, at steps of about 8% in what is spent, and at the `chosen` option."""
        spent = np.nan if chosen is None else chosen["spend"]
        options = self._options[np.lexsort((-self._options["accuracy"], self._options["spend"]))]
        options = options[(options["accuracy"] > 0) & ~(options["spend"] < spent / 30)]
        best_for_less = np.maximum.accumulate(np.append(0, options["accuracy"]))[:-1]
        options = options[options["accuracy"] > best_for_less + 1e-9]
        steps = np.floor(np.log(options["spend"]) / 0.08)
        last_of_step = np.diff(steps, append=np.inf) > 0
        return tuple(map(self._point, options[last_of_step | (options["spend"] == spent)]))

    def _point(self, option: np.void) -> FrontierPoint:
        epsilons = {key: None if np.isnan(option[key]) else option[key] for key in ("least_epsilon", "most_epsilon")}
        return FrontierPoint(
            total_pay=option["spend"],
            accuracy=option["accuracy"],
            budget=self.market_of(option).budget,
            pool_scale=option["pool_scale"] if self._tender.pool else None,
            owners=np.count_nonzero(self.market_of(option).samples),
            **epsilons,
        )

    def _merit(self, value: float) -> Floats:
        """Higher is better, and −∞ is ruled out."""
        spend, accuracy = self._options["spend"], self._options["accuracy"]
        added = accuracy - self._tender.model.baseline
        target, cap = self._objective.target_accuracy, self._objective.max_spend
        if target is not None:
            merit, allowed = -spend, accuracy >= target
        elif cap < np.inf:
            merit, allowed = accuracy - 1e-7 * spend / (cap or 1), added > 0
        else:
            merit = value * added - spend
            allowed = merit > 0
        if self._tender.model.counts_from_alone:  # no goal is worth a loss against going alone
            allowed &= value * added > spend
        return np.where(allowed & (spend <= cap), merit, -np.inf)

    def _narrow(self, zoom: int, new_budgets: bool) -> None:
        """Look closer at the best option of each of the three best sizes, and later at the winner alone."""
        merit = self._merit(self._objective.value)
        if len(merit) and not np.isfinite(merit.max()):  # a narrow window may lie between the first tries
            merit = self._objective.value * self._options["accuracy"] - self._options["spend"]
        leaders: dict[int, np.void] = {}
        for option in self._options[np.argsort(-merit, kind="stable")[:2000]]:
            leaders.setdefault(int(np.count_nonzero(self.market_of(option).samples)), option)
        for size, option in list(leaders.items())[: 3 if zoom < 3 else 1]:
            if grid := self._grid(size):
                grid.sharpen()
                grid.look_near(float(option["pool_scale"]))
            if new_budgets:
                outcome, reach = self.market_of(option), 0.3 / 2.5**zoom
                budgets = outcome.budget * np.exp(np.linspace(-reach, reach, 12))
                self._offer((outcome.samples > 0)[None], np.unique(budgets.clip(max=self._objective.max_budget)))

    def _invitations(self, papers_own: Outcome) -> Bools:
        """Sets of owners, a row each. Of a few owners, every set. Of more, the k cheapest, for many k."""
        costs, able = self._costs, np.flatnonzero(self._costs.capacity > 0)
        if len(able) <= _EVERY_SET:
            sets = np.zeros((2 ** len(able), len(costs)), dtype=bool)
            sets[:, able] = (np.arange(len(sets))[:, None] >> np.arange(len(able))) & 1
            return sets[sets.sum(axis=1) >= 2]
        typical = np.minimum(costs.capacity[able], papers_own.samples.max() or 1)
        sizes = np.unique(np.geomspace(2, len(able), _SIZES).round())
        rows = [papers_own.samples > 0]
        for price in (costs.unit_cost[able], costs.unit_cost[able] + costs.fixed_cost[able] / typical):
            rank = np.full(len(costs), np.inf)
            rank[able] = np.argsort(np.argsort(price, kind="stable"))
            rows += [rank < size for size in sizes]
        sets = np.unique(rows, axis=0)
        return sets[sets.sum(axis=1) >= 2]

    def _budgets(self) -> Floats:
        costs, objective = self._costs, self._objective
        dearest = max([costs.unit_cost.max(), *(curve.marginal[-1] for curve in costs.curves.values())])
        everything = min(costs.capacity.sum(), self._tender.most_samples, 1e9)
        worth = objective.value
        if objective.target_accuracy:
            worth = np.inf
        elif objective.max_spend < np.inf:
            worth = max(worth, objective.max_spend)
        high = min(objective.max_budget, worth, 20 * (dearest * max(everything, 1) + costs.fixed_cost.sum()))
        return np.geomspace(min(8 * costs.unit_cost.min(), high / 100), high, _BUDGETS).clip(max=high)

    def _offer(self, sets: Bools, budgets: Floats) -> None:
        """Add the market of each budget with each set."""
        at_once = max(1, 200_000 // (len(budgets) * len(self._costs)))
        for start in range(0, len(sets), at_once):
            invited = np.repeat(sets[start : start + at_once], len(budgets), axis=0)
            offered = np.resize(budgets, len(invited))
            samples = market.samples_at(self._costs, offered, invited)
            # A set in which someone brings nothing is a smaller set, which has its own turn.
            whole = ((samples > 0) == invited).all(axis=1)
            pairs = zip(offered[whole].tolist(), samples[whole], strict=True)
            self._add([Outcome(self._costs, budget, brought) for budget, brought in pairs])

    def _add(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            whole_samples = np.maximum(outcome.samples.round(), outcome.samples > 0).sum()
            if outcome.budget and whole_samples <= self._tender.most_samples:
                self._by_size[int(np.count_nonzero(outcome.samples))].append(len(self._markets))
                self._markets.append(outcome)

    def _grid(self, size: int) -> PoolGrid | None:
        if (pool := self._tender.pool) and size not in self._grids:
            self._grids[size] = PoolGrid(self._stages.game(pool, size), pool.start, pool.has_scale)
        return self._grids.get(size)

    def _evaluate(self) -> None:
        found = [options for size in self._by_size for options in self._new_options(size)]
        self._options = np.concatenate([self._options, *found])

    def _new_options(self, size: int) -> Iterator[np.ndarray]:
        """Each market of this size with each pool scale, unless that pair was evaluated before."""
        grid, places = self._grid(size), np.array(self._by_size[size])
        done = {scale: self._evaluated[size, scale] for scale in (grid.scales if grid else [0.0])}
        if (first := min(done.values())) == len(places):
            return
        outcomes = [self._markets[place] for place in places[first:]]
        brought = np.array([outcome.samples for outcome in outcomes])
        ranked = np.argsort(-brought, axis=1, kind="stable")[:, :size]
        budgets = np.array([outcome.budget for outcome in outcomes])
        samples = np.take_along_axis(brought, ranked, 1)
        profits = np.take_along_axis(np.array([outcome.utilities for outcome in outcomes]), ranked, 1)
        groups = list(self._by_refusals(ranked))
        for scale, evaluated in done.items():
            self._evaluated[size, scale] = len(places)
            for accepted, group in groups:
                if len(new := group[group >= evaluated - first]):
                    choices = grid.choices(scale, accepted) if grid else None
                    yield self._priced(places[first + new], scale, budgets[new], samples[new], profits[new], choices)

    def _by_refusals(self, ranked: Ints) -> Iterator[tuple[Bools | None, Ints]]:
        """Group the rows of `ranked` whose owners, rank by rank, accept the same tiers. They play the same game."""
        if (accepted := self._stages.accepted(ranked)) is None:
            yield None, np.arange(len(ranked))
            return
        groups = defaultdict(list)
        for row, pattern in enumerate(accepted):
            groups[pattern.tobytes()].append(row)
        for rows in groups.values():
            yield accepted[rows[0]], np.array(rows)

    def _priced(
        self, places: Ints, scale: float, budgets: Floats, samples: Floats, profits: Floats, choices: TierChoices | None
    ) -> np.ndarray:
        """The options among these markets, with all that each costs in whole minor units."""
        tender = self._tender
        cent = 10.0 ** -decimals_of(tender.currency)
        shortfall = np.maximum(0, -(profits + (choices.gains if choices else 0)).min(axis=1))
        stated = tender.pool.base_reward if tender.pool else 0.0
        base_reward = np.ceil(shortfall / cent) * cent if stated is None else payable(stated, tender.currency)
        pool = choices.pool if choices else 0
        epsilons = [tender.tiers[tier].epsilon or np.nan for tier in set(choices.chosen)] if choices else [np.nan]

        options = np.zeros(len(places), _OPTION)
        options["market"] = places
        options["pool_scale"] = scale
        options["spend"] = (np.ceil(budgets / cent) + np.ceil(pool / cent)) * cent + samples.shape[1] * base_reward
        options["accuracy"] = np.minimum(tender.model.accuracy(samples, choices.chosen if choices else None), 1)
        options["least_epsilon"] = min(epsilons)
        options["most_epsilon"] = max(epsilons)
        return options[shortfall <= base_reward + 1e-9]
