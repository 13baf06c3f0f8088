"""A scenario's market: solved, and explained owner by owner."""

from collections.abc import Mapping, Sequence

import numpy as np

from fedpact import market
from fedpact.errors import ConvergenceError
from fedpact.market import Costs, Outcome, Publisher
from fedpact.market.asosa import Step, asosa, printed_asosa
from fedpact.market.mechanism import DealOutcome, evaluate_deal
from fedpact.market.publisher import best_budget
from fedpact.planning.results import BudgetPoint, CrewPlan, Iteration, MarketPlan, OwnerPlan
from fedpact.planning.workers import Supply
from fedpact.scenario import Scenario
from fedpact.scenario.job import mechanism_of, rows_held
from fedpact.scenario.market import Market

_MECHANISM_LUCK = 2**31  # a stream of its own


def capacities_of(scenario: Scenario) -> list[float]:
    """What each owner states, or the rows that the data has of it if those are fewer."""
    held, owners = rows_held(scenario) or {}, scenario.market.owners if scenario.market else ()
    return [min(np.inf if o.capacity is None else o.capacity, held.get(o.name, np.inf)) for o in owners]


def costs_of(scenario: Scenario, supplies: Mapping[int, Supply]) -> Costs:
    owners = scenario.market.owners if scenario.market else ()
    return Costs(
        [owner.unit_cost or np.nan for owner in owners],
        capacities_of(scenario),
        [owner.fixed_cost for owner in owners],
        {owner: supply.curve for owner, supply in supplies.items()},
    )


def solver_name(solver: object) -> str:
    return solver if isinstance(solver, str) else getattr(solver, "__name__", type(solver).__name__)


def solve_market(scenario: Scenario, publisher: Publisher, costs: Costs) -> tuple[Outcome, list[Step]]:
    solver = scenario.market.solver if scenario.market else "exact"
    if solver == "exact":
        return market.solve(publisher, costs), []
    if solver not in ("asosa", "asosa-printed"):
        rng = np.random.default_rng([scenario.seed, _MECHANISM_LUCK])
        return evaluate_deal(mechanism_of(scenario), solver_name(solver), publisher, costs, rng), []
    search = (asosa if solver == "asosa" else printed_asosa)(publisher, costs)
    if not search.converged:
        raise ConvergenceError(f'ASOSA did not converge: {search.reason}. Set market.solver = "asosa" or "exact".')
    return search.outcome, search.steps


def describe_market(
    section: Market,
    publisher: Publisher,
    outcome: Outcome,
    crews: Mapping[int, CrewPlan],
    steps: Sequence[Step],
    no_deal: str | None,
    *,
    chosen_jointly: bool,
) -> MarketPlan:
    evaluated, solver = isinstance(outcome, DealOutcome), solver_name(section.solver)
    if not outcome.budget and not no_deal:
        no_deal = (
            f"The mechanism {solver} buys nothing." if evaluated else _why_no_deal(publisher, outcome.costs, solver)
        )
    columns = zip(outcome.samples, outcome.payments, outcome.utilities, market.regrets(outcome), strict=True)
    owners = [
        OwnerPlan(
            name=section.owners[index].name,
            samples=samples,
            payment=payment,
            utility=utility,
            regret=regret,
            excluded=None
            if samples
            else "There is no deal."
            if no_deal
            else _why_out(outcome, index, regret, chosen_jointly),
            crew=crews.get(index),
        )
        for index, (samples, payment, utility, regret) in enumerate(columns)
    ]
    iterations = [
        Iteration(
            budget=step.outcome.budget,
            publisher_utility=publisher.gain(step.outcome),
            samples=step.outcome.samples.tolist(),
            prices=step.prices.tolist(),
            utilities=step.outcome.utilities.tolist(),
            left=[owners[owner].name for owner in step.left],
            returned=[owners[owner].name for owner in step.returned],
        )
        for step in steps
    ]
    return MarketPlan(
        budget=outcome.budget,
        samples=outcome.total,
        price=outcome.price or None,
        publisher_utility=publisher.gain(outcome),
        no_deal=no_deal,
        owners=tuple(owners),
        solver=solver,
        iterations=tuple(iterations),
        utility_by_budget=()
        if no_deal or steps or evaluated or chosen_jointly
        else _utility_by_budget(publisher, outcome),
    )


def _why_no_deal(publisher: Publisher, costs: Costs, solver: str) -> str:
    if (costs.capacity > 0).sum() < 2:
        return "Fewer than two owners have data, and one alone would take the budget for next to nothing."
    if not publisher.max_budget:
        return "max_budget is 0."
    if solver != "exact" and market.solve(publisher, costs).budget:
        return 'ASOSA finds none at which every owner covers its costs, but market.solver = "exact" does.'
    if best_budget(publisher, costs).budget:
        return "No budget worth spending covers the fixed costs of two owners."
    within = " within max_budget" if np.isfinite(publisher.max_budget) else ""
    return f"No budget{within} is worth spending: the data costs more than the accuracy it adds is worth."


def _why_out(outcome: Outcome, owner: int, regret: float, chosen_jointly: bool) -> str:
    costs = outcome.costs
    if not costs.capacity[owner]:
        return "It has no data to bring."
    if isinstance(outcome, DealOutcome):
        return "The mechanism buys nothing from it."
    if costs.unit_cost[owner] >= outcome.price * (1 - 1e-9):
        return f"Priced out: a sample costs it {costs.unit_cost[owner]:.4g}, and the plan pays {outcome.price:.4g}."
    if regret <= 0:
        return f"It would not earn back its fixed cost of {costs.fixed_cost[owner]:,g}."
    if chosen_jointly:
        return "It is not invited: with it, the pay that keeps everyone from a loss buys less accuracy."
    return "It could gain by joining, but once the others respond, it or another owner would lose money."


def _utility_by_budget(publisher: Publisher, outcome: Outcome) -> tuple[BudgetPoint, ...]:
    costs = outcome.costs
    invited = (outcome.samples > 0) | ((costs.fixed_cost == 0) & (costs.unit_cost >= outcome.price))
    budgets = outcome.budget * np.arange(2, 41) / 16
    points = []
    for budget, samples in zip(budgets, market.samples_at(costs, budgets, np.tile(invited, (39, 1))), strict=True):
        other = Outcome(costs, budget, samples)
        allowed = budget <= publisher.max_budget and other.utilities.min() >= -1e-9 * budget
        points.append(BudgetPoint(budget=budget, utility=publisher.gain(other), allowed=bool(allowed)))
    return tuple(points)
