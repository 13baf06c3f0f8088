"""The purchases that P1's game can follow: P2's equilibrium, ASOSA, and any function that returns a `Deal`."""

from dataclasses import dataclass

import numpy as np

from fedpact import market
from fedpact.errors import ConvergenceError
from fedpact.market import Costs, Mechanism, Outcome, Publisher
from fedpact.market.asosa import asosa, printed_asosa
from fedpact.market.mechanism import evaluate_deal
from fedpact.market.publisher import best_budget
from fedpact.mechanisms.analysis import BudgetPoint, GamePlan, Iteration, Sensitivity
from fedpact.papers.mechanism.joint import JointSearch
from fedpact.papers.mechanism.pooled import PooledMechanism, Purchase
from fedpact.papers.mechanism.sensitivity import sensitivities
from fedpact.papers.mechanism.stages import Stages


class SharedBudget(PooledMechanism):
    """P2's rule: the publisher announces a budget, and owners share it in proportion to their samples."""

    def why_no_deal(self, publisher: Publisher, costs: Costs) -> str:
        if (costs.capacity > 0).sum() < 2:
            return "Fewer than two owners have data, and one alone would take the budget for next to nothing."
        if not publisher.max_budget:
            return "max_budget is 0."
        if best_budget(publisher, costs).budget:
            return "No budget worth spending covers the fixed costs of two owners."
        within = " within max_budget" if np.isfinite(publisher.max_budget) else ""
        return f"No budget{within} is worth spending: the data costs more than the accuracy it adds is worth."

    def why_out(self, outcome: Outcome, owner: int, regret: float, searched: bool) -> str:
        costs = outcome.costs
        if costs.unit_cost[owner] >= outcome.price * (1 - 1e-9):
            return f"Priced out: a sample costs it {costs.unit_cost[owner]:.4g}, and the plan pays {outcome.price:.4g}."
        if regret <= 0:
            return f"It would not earn back its fixed cost of {costs.fixed_cost[owner]:,g}."
        if searched:
            return "It is not invited: with it, the pay that keeps everyone from a loss buys less accuracy."
        return "It could gain by joining, but once the others respond, it or another owner would lose money."


class ExactPlan(SharedBudget):
    """The budget that is best for the publisher once owners are in equilibrium at their marginal costs."""

    searches_markets = True

    def buy(self, stages: Stages, rng: np.random.Generator) -> Purchase:
        return Purchase(market.solve(stages.publisher, stages.costs))

    def other_budgets(self, publisher: Publisher, outcome: Outcome) -> tuple[BudgetPoint, ...]:
        costs = outcome.costs
        invited = (outcome.samples > 0) | ((costs.fixed_cost == 0) & (costs.unit_cost >= outcome.price))
        budgets = outcome.budget * np.arange(2, 41) / 16
        responses = market.samples_at(costs, budgets, np.tile(invited, (len(budgets), 1)))
        points = []
        for budget, samples in zip(budgets, responses, strict=True):
            other = Outcome(costs, budget, samples)
            allowed = budget <= publisher.max_budget and other.utilities.min() >= -1e-9 * budget
            points.append(BudgetPoint(budget=budget, utility=publisher.gain(other), allowed=bool(allowed)))
        return tuple(points)

    def sensitivities(
        self, stages: Stages, outcome: Outcome, game: GamePlan | None, search: JointSearch | None
    ) -> tuple[Sensitivity, ...]:
        return sensitivities(stages, outcome, game, search)


@dataclass(frozen=True)
class Asosa(SharedBudget):
    """P2's iteration, which prices data at its average cost. `as_printed`, it seldom settles."""

    as_printed: bool = False

    def buy(self, stages: Stages, rng: np.random.Generator) -> Purchase:
        course = (printed_asosa if self.as_printed else asosa)(stages.publisher, stages.costs)
        if not course.converged:
            raise ConvergenceError(f'ASOSA did not converge: {course.reason}. Set market.solver = "asosa" or "exact".')
        bids = stages.tender.bids
        iterations = tuple(
            Iteration(
                budget=step.outcome.budget,
                publisher_utility=stages.publisher.gain(step.outcome),
                samples=step.outcome.samples.tolist(),
                prices=step.prices.tolist(),
                utilities=step.outcome.utilities.tolist(),
                left=[bids[owner].name for owner in step.left],
                returned=[bids[owner].name for owner in step.returned],
            )
            for step in course.steps
        )
        return Purchase(course.outcome, iterations)

    def why_no_deal(self, publisher: Publisher, costs: Costs) -> str:
        if market.solve(publisher, costs).budget:
            return 'ASOSA finds none at which every owner covers its costs, but market.solver = "exact" does.'
        return super().why_no_deal(publisher, costs)

    def regret_note(self) -> str:
        return "ASOSA prices data at average cost, so owners would gain by collecting less: see their regret."


@dataclass(frozen=True)
class DealAdapter(PooledMechanism):
    """A function of the protocol `fedpact.market.Mechanism`. It sets samples and data pay, and the game the rest."""

    function: Mechanism
    name: str

    def buy(self, stages: Stages, rng: np.random.Generator) -> Purchase:
        return Purchase(evaluate_deal(self.function, self.name, stages.publisher, stages.costs, rng))

    def why_no_deal(self, publisher: Publisher, costs: Costs) -> str:
        return f"The mechanism {self.name} buys nothing."

    def why_out(self, outcome: Outcome, owner: int, regret: float, searched: bool) -> str:
        return "The mechanism buys nothing from it."

    def regret_note(self) -> str:
        return f"Under {self.name}, owners would gain by bringing other amounts: see their regret."
