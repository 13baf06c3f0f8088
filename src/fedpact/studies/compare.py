"""Mechanisms side by side, on the same owners, workers and seeds."""

import math
from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fedpact.basics import Progress
from fedpact.errors import FedpactError, InputError
from fedpact.forecast.records import Calibration
from fedpact.market.baselines import BASELINES
from fedpact.mechanisms import DirectMechanism
from fedpact.mechanisms.papers.solvers import DealAdapter
from fedpact.mechanisms.registry import MECHANISMS, name_of
from fedpact.parallel import Compute
from fedpact.planning.contracting import contract_of
from fedpact.planning.planner import Planner
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job
from fedpact.studies.dry_run import DryRun, dry_run
from fedpact.studies.estimates import estimate, seeds_from
from fedpact.studies.results import Comparison, MechanismResult


def compare(
    scenario: Scenario, own: Sequence[Any], seeds: int, train: bool, compute: Compute, progress: Progress
) -> Comparison:
    """Judge the built-in mechanisms, the scenario's and the user's `own` on the market for data alone."""
    if not scenario.market or not scenario.market.buys:
        raise scenario.problem("has no sale to compare mechanisms on. Add a [publisher], and a [market] with costs.")
    if train and scenario.training.dataset is None:
        raise scenario.problem("training.dataset is missing. Name the data to train on, or compare plans alone.")
    mechanisms = _mechanisms(scenario, [scenario.market.solver, *own])
    job = Job(scenario, progress)
    planner = Planner(job, compute)
    planner.supplies  # noqa: B018  Policies are learned here, once, with their progress shown.
    numbers = seeds_from(scenario.seed, seeds)
    tasks = {(name, seed): (mechanism, seed, train) for seed in numbers for name, mechanism in mechanisms.items()}
    found = {}
    for key, facts in compute.each(_trial, (job.portable(), planner.model.calibration), tasks):
        found[key] = facts
        progress("Comparing", len(found), len(tasks))
    return Comparison(
        currency=scenario.currency,
        metric=scenario.training.chosen_metric,
        seeds=seeds,
        mechanisms=tuple(_summary(name, [found[name, seed] for seed in numbers]) for name in mechanisms),
    )


def _mechanisms(scenario: Scenario, solvers: Sequence[Any]) -> dict[str, DirectMechanism]:
    # As a plain deal, the exact plan is trained on the market that it is judged by, like the others.
    found: dict[str, DirectMechanism] = {name: DealAdapter(function, name) for name, function in BASELINES.items()}
    found |= {name: mechanism for name, mechanism in MECHANISMS.items() if mechanism.buys and not mechanism.pooled}
    for place, solver in enumerate(solvers):
        if solver in solvers[:place] or (isinstance(solver, str) and solver in MECHANISMS):
            continue
        name = name_of(solver)
        while name in found:
            name += "′"
        found[name] = Job(load(scenario, {"market.solver": solver})).mechanism
    return found


def _trial(shared: tuple[Scenario, Calibration | None], task: tuple[DirectMechanism, int, bool]) -> dict[str, Any]:
    (scenario, calibration), (mechanism, seed, train) = shared, task
    job = Job(load(scenario, {"seed": seed, "market.solver": mechanism}))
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
    ours, theirs = tender.gain(awards.values()), math.fsum(profits.values())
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
    if train and awards:
        try:
            plan = planner.plan()
            facts["accuracy"] = dry_run(job.scenario, DryRun(contract_of(job, plan))).accuracy
            facts["total_pay"] = plan.total_pay
        except FedpactError as error:
            facts["problem"] = f"It was not trained. {error}"
    return facts


def _summary(name: str, trials: list[dict[str, Any]]) -> MechanismResult:
    columns = defaultdict(list)
    for facts in trials:
        for key, value in facts.items():
            columns[key].append(value)
    losers = dict.fromkeys(loser for names in columns.pop("losers", []) for loser in names)
    problem = next(iter(columns.pop("problem", [])), None)
    return MechanismResult(
        name=name, losers=tuple(losers), problem=problem, **{key: estimate(values) for key, values in columns.items()}
    )
