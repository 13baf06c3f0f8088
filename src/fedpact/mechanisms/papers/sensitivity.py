"""What becomes of a plan when an input is 20% off."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from fedpact import market
from fedpact.forecast.accuracy_model import AccuracyModel
from fedpact.market import Costs, Outcome
from fedpact.market.costs import CostCurve
from fedpact.mechanisms.papers.joint import Search
from fedpact.mechanisms.papers.pools import play
from fedpact.planning.privacy import played_game
from fedpact.planning.results import PrivacyPlan, Sensitivity

FACTORS = (0.8, 1.2)


def sensitivities(
    forecaster: AccuracyModel, outcome: Outcome, privacy: PrivacyPlan | None, value: float, search: Search | None
) -> tuple[Sensitivity, ...]:
    """The offer stands as planned, and the invited owners respond. The most telling input comes first."""
    groups = [
        [_respond(forecaster, outcome, privacy, value, name, factor) for factor in FACTORS]
        for name in _inputs(outcome, privacy)
    ]
    if search and (replanned := list(_replanned(search, value))):
        groups.append(replanned)
    groups.sort(key=lambda group: -np.ptp([entry.accuracy or 0 for entry in group]))
    return tuple(
        entry if 0 <= (entry.accuracy or 0) <= 1 else entry.model_copy(update={"accuracy": None})
        for group in groups
        for entry in group
    )


def _inputs(outcome: Outcome, privacy: PrivacyPlan | None) -> Iterator[str]:
    members = outcome.samples > 0
    yield "unit_cost"
    yield from ["fixed_cost"] if outcome.costs.fixed_cost[members].any() else []
    yield from ["capacity"] if (outcome.samples >= FACTORS[0] * outcome.costs.capacity)[members].any() else []
    yield from ["leak_price"] if privacy else []


def _respond(
    forecaster: AccuracyModel, planned: Outcome, privacy: PrivacyPlan | None, value: float, name: str, factor: float
) -> Sensitivity:
    scale, costs = (
        dict.fromkeys(("unit_cost", "capacity", "fixed_cost", "leak_price"), 1.0) | {name: factor},
        planned.costs,
    )
    curves = {
        owner: CostCurve(curve.knots, curve.marginal * scale["unit_cost"]) for owner, curve in costs.curves.items()
    }
    changed = Costs(
        **{key: getattr(costs, key) * scale[key] for key in ("unit_cost", "capacity", "fixed_cost")}, curves=curves
    )
    outcome = market.equilibrium(changed, planned.budget, planned.samples > 0)
    ranked = np.argsort(-outcome.samples, kind="stable")[: np.count_nonzero(outcome.samples)]
    net, spend, chosen = outcome.utilities[ranked], outcome.budget, None
    if privacy and privacy.start:
        game = played_game(privacy)
        played = play(replace(game, cost=game.cost * scale["leak_price"], clients=len(ranked)), list(privacy.start))
        net, chosen = net + played.gains + game.base_reward, played.chosen
        spend += played.pool + len(ranked) * game.base_reward
    accuracy = float(forecaster.accuracy(outcome.samples[ranked], chosen))
    return Sensitivity(
        input=name,
        factor=factor,
        accuracy=accuracy,
        total_pay=spend,
        publisher_net=value * accuracy - spend,
        losers=(net < -1e-6).sum(),
    )


def _replanned(search: Search, value: float) -> Iterator[Sensitivity]:
    """Only the publisher knows its value, so with another one it would make another offer."""
    for factor in FACTORS:
        if (best := search.best(value * factor)) is not None:
            accuracy, spend = float(best["accuracy"]), float(best["spend"])
            net = value * factor * accuracy - spend
            yield Sensitivity(
                input="value", factor=factor, accuracy=accuracy, total_pay=spend, publisher_net=net, losers=0
            )
