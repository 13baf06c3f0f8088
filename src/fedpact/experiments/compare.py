"""Mechanisms side by side, on the same owners, workers and seeds."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from fedpact.errors import FedpactError, InputError
from fedpact.events import Stage, advance
from fedpact.experiments.dry_run import DryRun, dry_run
from fedpact.experiments.estimates import estimate, seeds_from
from fedpact.experiments.false_bids import best_false_bid
from fedpact.experiments.results import Comparison, MechanismResult
from fedpact.forecast.records import Calibration
from fedpact.market.baselines import BASELINES
from fedpact.mechanisms import DirectMechanism
from fedpact.mechanisms.registry import MECHANISMS, name_of
from fedpact.papers.mechanism.solvers import DealAdapter
from fedpact.parallel import Compute
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.planning.tender import tier_costs
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job

_COST_STREAM = 2**31 + 3  # of random numbers, apart from training's
_UTILITIES = ("publisher_utility", "owners_utility", "welfare")
_UNSCORED = "Its model has no score, so its gain is unknown. Give the data set test rows."


def compare(scenario: Scenario, added: Sequence[Any], seeds: int, train: bool, compute: Compute) -> Comparison:
    """Judge the built-in mechanisms, the scenario's and the `added` ones on the market for data alone."""
    if scenario.study:
        raise scenario.problem("is a study, and mechanisms are compared by a model's score. `sweep()` market.solver.")
    if not scenario.market or not scenario.market.buys:
        raise scenario.problem("has no sale to compare mechanisms on. Add a [publisher], and a [market] with costs.")
    if train and scenario.training.dataset is None:
        raise scenario.problem("training.dataset is missing. Name the data to train on, or compare plans alone.")
    mechanisms = _mechanisms(scenario, [scenario.solver, *added])
    job = Job(scenario)
    planner = Planner(job, compute)
    planner.supplies  # noqa: B018  Policies are learned here, once, with their progress shown.
    numbers = seeds_from(scenario.seed, seeds)
    tasks = {
        (name, seed): (mechanism, seed, train, seed == numbers[0])
        for seed in numbers
        for name, mechanism in mechanisms.items()
    }
    found = {}
    for key, facts in compute.each(_trial, (job.portable(), planner.model.calibration), tasks):
        found[key] = facts
        advance(Stage.COMPARISON, len(found), len(tasks))
    results = tuple(_summary(name, [found[name, seed] for seed in numbers]) for name in mechanisms)
    return Comparison(
        currency=scenario.currency,
        metric=scenario.training.chosen_metric,
        seeds=seeds,
        trained=train,
        costs_drawn=_draws_costs(scenario),
        mechanisms=results,
        notes=tuple(_curve_notes(planner, results)),
    )


def _curve_notes(planner: Planner, results: Sequence[MechanismResult]) -> Iterator[str]:
    if planner.model.stated:
        scores = [float(planner.model.stated(result.samples.mean)) for result in results if result.samples]
        if (best := max(scores, default=0)) > 1:
            yield (
                f"The accuracy curve reaches {best:.0%} at these amounts of data. So the publisher's utilities rank "
                "the mechanisms, but are not what a real model is worth. Give [accuracy] a curve that stays below 100%."
            )


def _mechanisms(scenario: Scenario, solvers: Sequence[Any]) -> dict[str, DirectMechanism]:
    # As a plain deal, the exact plan is trained on the market that it is judged by, like the others.
    found: dict[str, DirectMechanism] = {name: DealAdapter(function, name) for name, function in BASELINES.items()}

    def add(name: str, mechanism: DirectMechanism) -> None:
        while name in found:
            name += "′"
        found[name] = mechanism

    # The user's come before the other built-in ones, so that they keep their places and their names.
    for place, solver in enumerate(solvers):
        if solver not in solvers[:place] and not (isinstance(solver, str) and solver in MECHANISMS):
            add(name_of(solver), Job(load(scenario, {"market.solver": solver})).mechanism)
    capped = scenario.publisher is not None and scenario.publisher.max_budget is not None
    for name, mechanism in MECHANISMS.items():
        if mechanism.buys and not mechanism.pooled and not (capped and name in ("auction", "vcg")):
            add(name, mechanism)
    return found


def _draws_costs(scenario: Scenario) -> bool:
    market = scenario.market
    assert market
    return market.draw_costs and market.bids is None and market.uncertainty > 0


def _drawn_bids(job: Job, seed: int) -> list[dict[str, Any]]:
    """Each owner's true costs at this seed, which it bids."""
    assert job.scenario.market
    spread, rng, bids = job.scenario.market.uncertainty, np.random.default_rng([seed, _COST_STREAM]), []
    for owner in job.owners:
        unit, fixed, privacy = rng.uniform(1 - spread, 1 + spread, 3)
        costs = {name: privacy * cost for name, cost in tier_costs(job.design, owner).items()}
        unit_cost = owner.unit_cost and unit * owner.unit_cost
        bids.append(
            {"name": owner.name, "unit_cost": unit_cost, "fixed_cost": fixed * owner.fixed_cost, "tier_costs": costs}
        )
    return bids


def _trial(
    shared: tuple[Scenario, Calibration | None], task: tuple[DirectMechanism, int, bool, bool]
) -> dict[str, Any]:
    (scenario, calibration), (mechanism, seed, train, tries_lies) = shared, task
    changes = {"market.bids": _drawn_bids(Job(scenario), seed)} if _draws_costs(scenario) else {}
    job = Job(load(scenario, {"seed": seed, "market.solver": mechanism, **changes}))
    planner = Planner(job, calibration=calibration)
    tender = planner.sale.data_market()
    try:
        allocation = planner.allocate(tender)
    except InputError:
        raise
    except FedpactError as error:
        return {"problem": str(error)}
    awards = allocation.awards
    profits = {
        b.name: awards[b.name].pay - b.data_cost(awards[b.name].samples) for b in tender.bids if b.name in awards
    }
    ours, theirs = tender.gain(awards), math.fsum(profits.values())
    spending = math.fsum(award.pay for award in awards.values())
    facts: dict[str, Any] = {
        "spending": spending,
        "samples": math.fsum(award.samples for award in awards.values()),
        "owners": len(awards),
        "publisher_utility": ours,
        "owners_utility": theirs,
        "welfare": ours + theirs,
        "regret": max([0.0, *allocation.analysis.regrets.values(), *(-profit for profit in profits.values())]),
        "losers": ["the publisher"] * (ours < 0) + [name for name in profits if profits[name] < -1e-9 * spending],
    }
    if planner.supplies:
        hired = {job.owners[place].name: supply for place, supply in planner.supplies.items()}
        facts["workers_utility"] = sum(
            hired[name].workers_gain(awards[name].samples) for name in hired if name in awards
        )
    if tries_lies:
        # The papers' mechanisms take no bid for a tier.
        with_tiers = not mechanism.pooled and not planner.sale.objective.has_goal
        facts["false_bid_gain"] = best_false_bid(planner.sale if with_tiers else tender, planner.allocate)
    return facts | _trained(job, planner) if train else facts


def _trained(job: Job, planner: Planner) -> dict[str, Any]:
    """The gains of the whole plan, with privacy, by the model that it really trains."""
    try:
        plan = planner.plan(tries_values=False)
        assert plan.market
        if plan.market.no_deal:
            return dict.fromkeys(_UTILITIES, 0.0) | {"losers": []}
        done = dry_run(job.scenario, DryRun(contract_of(job, plan)))
    except FedpactError as error:
        return {"problem": f"It was not trained. {error}", **dict.fromkeys(_UTILITIES)}
    if done.accuracy is None:
        return {"problem": _UNSCORED, "total_pay": plan.total_pay, "losers": [], **dict.fromkeys(_UTILITIES)}
    ours = planner.tender.objective.value * (done.accuracy - done.baseline) - plan.total_pay
    nets = (
        {o.name: o.net for o in plan.privacy.owners}
        if plan.privacy
        else {o.name: o.utility for o in plan.market.members}
    )
    known = {name: net for name, net in nets.items() if net is not None}  # agreed terms need no stated costs
    theirs = math.fsum(known.values())
    return {
        "accuracy": done.accuracy,
        "total_pay": plan.total_pay,
        "publisher_utility": ours,
        "owners_utility": theirs,
        "welfare": ours + theirs,
        "losers": ["the publisher"] * (ours < 0)
        + [name for name, net in known.items() if net < -1e-9 * plan.total_pay],
    }


def _summary(name: str, trials: list[dict[str, Any]]) -> MechanismResult:
    columns: dict[str, list[Any]] = defaultdict(list)
    for facts in trials:
        for key, value in facts.items():
            columns[key] += [] if value is None else [value]
    losers = dict.fromkeys(loser for names in columns.pop("losers", []) for loser in names)
    problem = next(iter(columns.pop("problem", [])), None)
    lie = max(columns.pop("false_bid_gain", []), default=None)
    means = {key: estimate(values) for key, values in columns.items() if values}
    return MechanismResult(name=name, losers=tuple(losers), problem=problem, false_bid_gain=lie, **means)
