"""What becomes of a plan when an input is 20% off."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedpact import market
from fedpact.market import Costs, Outcome
from fedpact.market.costs import CostCurve
from fedpact.mechanisms.analysis import GamePlan, Sensitivity
from fedpact.mechanisms.tender import Tender
from fedpact.papers.mechanism.game import played_game
from fedpact.papers.mechanism.joint import JointSearch
from fedpact.papers.mechanism.pools import settled_counts
from fedpact.papers.mechanism.stages import Stages
from fedpact.papers.mechanism.tiers import choose_tiers

FACTORS = (0.8, 1.2)


def sensitivities(
    stages: Stages, outcome: Outcome, game: GamePlan | None, search: JointSearch | None
) -> tuple[Sensitivity, ...]:
    """The offer stands as planned, and the invited owners respond. The most telling input comes first."""
    groups = [[_respond(stages, outcome, game, name, factor) for factor in FACTORS] for name in _inputs(outcome, game)]
    if search and (replanned := list(_replanned(stages.tender, search))):
        groups.append(replanned)
    groups.sort(key=lambda group: -np.ptp([entry.accuracy or 0 for entry in group]))
    return tuple(
        entry if 0 <= (entry.accuracy or 0) <= 1 else entry.model_copy(update={"accuracy": None})
        for group in groups
        for entry in group
    )


def most_data_first(outcome: Outcome) -> np.ndarray:
    """The owners who take part, in the order in which they get tiers."""
    return np.argsort(-outcome.samples, kind="stable")[: np.count_nonzero(outcome.samples)]


def _inputs(outcome: Outcome, game: GamePlan | None) -> Iterator[str]:
    taking_part = outcome.samples > 0
    yield "unit_cost"
    if outcome.costs.fixed_cost[taking_part].any():
        yield "fixed_cost"
    if (outcome.samples >= FACTORS[0] * outcome.costs.capacity)[taking_part].any():
        yield "capacity"
    if game:
        yield "leak_price"


def _respond(stages: Stages, planned: Outcome, plan: GamePlan | None, name: str, factor: float) -> Sensitivity:
    scale = dict.fromkeys(("unit_cost", "capacity", "fixed_cost", "leak_price"), 1.0) | {name: factor}
    costs = planned.costs
    changed = Costs(
        costs.unit_cost * scale["unit_cost"],
        costs.capacity * scale["capacity"],
        costs.fixed_cost * scale["fixed_cost"],
        {owner: CostCurve(curve.knots, curve.marginal * scale["unit_cost"]) for owner, curve in costs.curves.items()},
    )
    outcome = market.equilibrium(changed, planned.budget, planned.samples > 0)
    ranked = most_data_first(outcome)
    nets, spend, tiers = outcome.utilities[ranked], outcome.budget, None
    if plan and plan.start:
        game = played_game(plan)
        game = replace(game, cost=game.cost * scale["leak_price"], clients=len(ranked))
        choices = choose_tiers(game, settled_counts(game, plan.start), stages.accepted(ranked))
        nets, tiers = nets + choices.gains + game.base_reward, choices.chosen
        spend += choices.pool + len(ranked) * game.base_reward
    tender = stages.tender
    accuracy = float(tender.model.accuracy(outcome.samples[ranked], tiers))
    net = tender.objective.value * (accuracy - tender.model.baseline) - spend
    return Sensitivity(
        input=name, factor=factor, accuracy=accuracy, total_pay=spend, publisher_net=net, losers=(nets < -1e-6).sum()
    )


def _replanned(tender: Tender, search: JointSearch) -> Iterator[Sensitivity]:
    """Only the publisher knows its value, so with another one it would make another offer."""
    for factor in FACTORS:
        value = tender.objective.value * factor
        if (best := search.best(value)) is not None:
            accuracy, spend = float(best["accuracy"]), float(best["spend"])
            net = value * (accuracy - tender.model.baseline) - spend
            yield Sensitivity(
                input="value", factor=factor, accuracy=accuracy, total_pay=spend, publisher_net=net, losers=0
            )
