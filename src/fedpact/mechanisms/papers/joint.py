"""Choose the invited owners, the budget and the pool together."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from fedpact import market
from fedpact.basics import Bools, Floats, Ints
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.market import Costs, Outcome, Publisher
from fedpact.mechanisms.papers.pools import PoolGrid
from fedpact.planning.results import FrontierPoint
from fedpact.settlement.money import decimals_of, payable

_EVERY_SET = 8  # owners
_SIZES, _BUDGETS, _ZOOMS = 20, 56, 5
_OPTION = np.dtype(
    [(key, float) for key in ("row", "pool_scale", "spend", "accuracy", "least_epsilon", "most_epsilon")]
)


@dataclass(frozen=True, eq=False)
class Choice:
    outcome: Outcome
    pool_scale: float | None
    no_deal: str | None
    frontier: tuple[FrontierPoint, ...]


class Search:
    """Markets are rows, each a budget and what every owner brings. An option is a market with a pool."""

    def __init__(
        self, forecaster: AccuracyModel, costs: Costs, menu_for: Callable[[int], PoolGrid] | None, most_samples: float
    ) -> None:
        self._forecaster, self._costs, self._menu_for, self._most_samples = forecaster, costs, menu_for, most_samples
        self._scenario = forecaster.scenario
        self._outcomes: list[Outcome] = []
        self._rows: dict[int, list[int]] = {}  # by the number of members
        self._tried: dict[tuple[int, float], int] = {}
        self._options = np.zeros(0, _OPTION)

    def choose(self, publisher: Publisher, given: Outcome | None) -> Choice:
        """With a `given` market, only the pool is chosen."""
        if given:
            self._add([given])
        elif (self._costs.capacity > 0).sum() >= 2 and publisher.max_budget:
            own = market.solve(publisher, self._costs)
            self._add([own])
            self._offer(self._invitations(own), self._budgets(publisher))
        self._evaluate()
        self._refine(publisher, fixed=given is not None)
        best = self.best(publisher.value)
        if best is None:
            return Choice(market.equilibrium(self._costs, 0.0), None, self._why_none(), self._frontier(np.inf))
        return Choice(self._outcomes[int(best["row"])], float(best["pool_scale"]), None, self._frontier(best["spend"]))

    def best(self, value: float) -> np.void | None:
        merit = self._merit(value)
        return self._options[merit.argmax()] if len(merit) and np.isfinite(merit.max()) else None

    def _merit(self, value: float) -> Floats:
        """Higher is better, and −∞ is ruled out."""
        asked, spend, accuracy = self._scenario.publisher, self._options["spend"], self._options["accuracy"]
        target, most = (asked.target_accuracy, asked.max_spend) if asked else (None, None)
        if target is not None:
            merit = np.where(accuracy >= target, -spend, -np.inf)
        elif most is not None:
            merit = np.where(accuracy > 0, accuracy - 1e-7 * spend / (most or 1), -np.inf)
        else:
            merit = np.where(value * accuracy > spend, value * accuracy - spend, -np.inf)
        return np.where(spend <= (np.inf if most is None else most), merit, -np.inf)

    def _refine(self, publisher: Publisher, fixed: bool) -> None:
        """Look closer at the best option for each of the three best numbers of members, and then at the winner."""
        for zoom in range(2 * _ZOOMS):
            merit, leaders = self._merit(publisher.value), dict[int, np.void]()
            if len(merit) and not np.isfinite(merit.max()):  # a narrow window may lie between the first tries
                merit = publisher.value * self._options["accuracy"] - self._options["spend"]
            for option in self._options[np.argsort(-merit, kind="stable")[:2000]]:
                leaders.setdefault(int(np.count_nonzero(self._outcomes[int(option["row"])].samples)), option)
            for members, option in list(leaders.items())[: 3 if zoom < 3 else 1]:
                if self._menu_for:
                    self._menu_for(members).sharpen()
                    self._menu_for(members).look_near(float(option["pool_scale"]))
                if not fixed:
                    outcome, reach = self._outcomes[int(option["row"])], 0.3 / 2.5**zoom
                    budgets = np.minimum(outcome.budget * np.exp(np.linspace(-reach, reach, 12)), publisher.max_budget)
                    self._offer((outcome.samples > 0)[None], np.unique(budgets))
            self._evaluate()

    def _invitations(self, own: Outcome) -> Bools:
        """Every set of a few owners. Of more, the cheapest so many, with and without their fixed costs."""
        costs, able = self._costs, np.flatnonzero(self._costs.capacity > 0)
        if len(able) <= _EVERY_SET:
            sets = np.zeros((2 ** len(able), len(costs)), dtype=bool)
            sets[:, able] = (np.arange(len(sets))[:, None] >> np.arange(len(able))) & 1
        else:
            typical = np.minimum(costs.capacity[able], own.samples.max() or 1)
            prices = costs.unit_cost[able], costs.unit_cost[able] + costs.fixed_cost[able] / typical
            sizes = np.unique(np.geomspace(2, len(able), _SIZES).round())
            ranks = np.full((2, len(costs)), np.inf)
            ranks[:, able] = np.argsort(np.argsort(prices, kind="stable"))
            sets = np.unique([*(ranks < sizes[:, None, None]).reshape(-1, len(costs)), own.samples > 0], axis=0)
        return sets[sets.sum(axis=1) >= 2]

    def _budgets(self, publisher: Publisher) -> Floats:
        costs, asked = self._costs, self._scenario.publisher
        dearest = max([costs.unit_cost.max(), *(curve.marginal[-1] for curve in costs.curves.values())])
        everything = min(costs.capacity.sum(), self._most_samples, 1e9)
        worth = np.inf if asked and asked.target_accuracy else max(publisher.value, (asked and asked.max_spend) or 0)
        high = min(publisher.max_budget, worth, 20 * (dearest * everything + costs.fixed_cost.sum()))
        return np.geomspace(min(8 * costs.unit_cost.min(), high / 100), high, _BUDGETS).clip(max=high)

    def _offer(self, sets: Bools, budgets: Floats) -> None:
        size = max(1, 200_000 // (len(budgets) * len(self._costs)))
        for start in range(0, len(sets), size):
            invited = np.repeat(sets[start : start + size], len(budgets), axis=0)
            offered = np.resize(budgets, len(invited))
            samples = market.samples_at(self._costs, offered, invited)
            # A set in which someone brings nothing is a smaller set, which has its own turn.
            whole = ((samples > 0) == invited).all(axis=1)
            self._add(
                [Outcome(self._costs, *pair) for pair in zip(offered[whole].tolist(), samples[whole], strict=True)]
            )

    def _add(self, outcomes: list[Outcome]) -> None:
        for outcome in outcomes:
            if outcome.budget and np.maximum(outcome.samples.round(), outcome.samples > 0).sum() <= self._most_samples:
                self._rows.setdefault(int(np.count_nonzero(outcome.samples)), []).append(len(self._outcomes))
                self._outcomes.append(outcome)

    def _evaluate(self) -> None:
        found = [
            options for members, rows in self._rows.items() for options in self._new_options(members, np.array(rows))
        ]
        self._options = np.concatenate([self._options, *found])

    def _new_options(self, members: int, rows: Ints) -> Iterator[np.ndarray]:
        section, cent = self._scenario.privacy, 10.0 ** -decimals_of(self._scenario.currency)
        plays = self._menu_for(members).plays if self._menu_for else {0.0: None}
        todo = {scale: done for scale in plays if (done := self._tried.get((members, scale), 0)) < len(rows)}
        if not todo:
            return
        first = min(todo.values())
        outcomes = [self._outcomes[row] for row in rows[first:]]
        budgets, brought = np.array([o.budget for o in outcomes]), np.array([o.samples for o in outcomes])
        ranked = np.argsort(-brought, axis=1, kind="stable")[:, :members]
        samples, profits = (
            np.take_along_axis(part, ranked, 1) for part in (brought, np.array([o.utilities for o in outcomes]))
        )
        for scale, done in todo.items():
            self._tried[members, scale] = len(rows)
            game, new = plays[scale], slice(done - first, None)
            shortfall = np.maximum(0, -(profits[new] + (game.gains if game else 0)).min(axis=1))
            stated = section.base_reward if section else 0.0
            base = np.ceil(shortfall / cent) * cent if stated is None else payable(stated, self._scenario.currency)
            options = np.zeros(len(shortfall), _OPTION)
            options["row"], options["pool_scale"] = rows[done:], scale
            options["spend"] = (
                np.ceil(budgets[new] / cent) + np.ceil((game.pool if game else 0) / cent)
            ) * cent + members * base
            options["accuracy"] = np.minimum(self._forecaster.accuracy(samples[new], game.chosen if game else None), 1)
            epsilons = (
                [self._forecaster.tiers[tier].epsilon or np.nan for tier in set(game.chosen)] if game else [np.nan]
            )
            options["least_epsilon"], options["most_epsilon"] = min(epsilons), max(epsilons)
            yield options[shortfall <= base + 1e-9]

    def _why_none(self) -> str:
        asked, options = self._scenario.publisher, self._options
        if not len(options):
            if not self._outcomes:
                return (
                    "No budget within max_budget brings data from two owners, and one alone would take it for nothing."
                )
            return "Some owner loses money in every plan. Raise max_budget, or leave base_reward and pool_scale out."
        most = np.inf if not asked or asked.max_spend is None else asked.max_spend
        if options["spend"].min() > most:
            return (
                f"The cheapest plan in which nobody loses money costs {options['spend'].min():,.2f}, above max_spend."
            )
        if asked and asked.target_accuracy:
            reach = options["accuracy"][options["spend"] <= most].max()
            return f"No plan reaches the target of {asked.target_accuracy:.1%}. The best forecast is {reach:.1%}."
        return "No plan is worth its price: the data and the privacy cost more than the accuracy is worth."

    def _frontier(self, chosen: float) -> tuple[FrontierPoint, ...]:
        """The best accuracy for the money, at steps of about 8% in what is spent."""
        options = self._options[np.lexsort((-self._options["accuracy"], self._options["spend"]))]
        options = options[(options["accuracy"] > 0) & (options["spend"] >= (chosen / 30 if np.isfinite(chosen) else 0))]
        better = options[options["accuracy"] > np.maximum.accumulate(np.append(0, options["accuracy"]))[:-1] + 1e-9]
        steps = np.floor(np.log(better["spend"]) / 0.08)
        return tuple(
            FrontierPoint(
                total_pay=option["spend"],
                accuracy=option["accuracy"],
                budget=self._outcomes[int(option["row"])].budget,
                pool_scale=option["pool_scale"] if self._menu_for else None,
                owners=np.count_nonzero(self._outcomes[int(option["row"])].samples),
                **{key: None if np.isnan(option[key]) else option[key] for key in ("least_epsilon", "most_epsilon")},
            )
            for option in better[(np.diff(steps, append=np.inf) > 0) | (better["spend"] == chosen)]
        )
