"""Mechanisms side by side, on the same owners, workers and seeds."""

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

import numpy as np

from fedpact import market
from fedpact.basics import Progress
from fedpact.errors import FedpactError, InputError
from fedpact.forecast.records import Calibration
from fedpact.market.baselines import MECHANISMS
from fedpact.parallel import Compute
from fedpact.planning.contracting import contract_of
from fedpact.planning.market import solve_market, solver_name
from fedpact.planning.planner import Planner
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import mechanism_of, portable
from fedpact.studies.dry_run import DryRun, rehearse
from fedpact.studies.estimates import estimate, seeds_from
from fedpact.studies.results import Comparison, MechanismResult


def compare(
    scenario: Scenario, own: Sequence[Any], seeds: int, train: bool, compute: Compute, progress: Progress
) -> Comparison:
    if not scenario.market:
        raise scenario.problem("has no market to compare mechanisms on. Add a [publisher] and a [market].")
    if train and scenario.training.dataset is None:
        raise scenario.problem("training.dataset is missing. Name the data to train on, or compare plans alone.")
    mechanisms: dict[str, Any] = dict(MECHANISMS)
    for solver in [*([] if scenario.market.solver == "asosa-printed" else [scenario.market.solver]), *own]:
        mechanism, name = mechanism_of(load(scenario, {"market.solver": solver})), solver_name(solver)
        while not isinstance(solver, str) and mechanisms.get(name, mechanism) is not mechanism:
            name += "′"
        mechanisms[name] = mechanism
    planner = Planner(scenario, progress, compute)
    planner.supplies  # noqa: B018  Policies are learned here, once, with their progress shown.
    numbers = seeds_from(scenario.seed, seeds)
    tasks = {(name, seed): (mechanism, seed, train) for seed in numbers for name, mechanism in mechanisms.items()}
    found = {}
    for key, facts in compute.each(_trial, (portable(scenario), planner.forecaster.calibration), tasks):
        found[key] = facts
        progress("Comparing", len(found), len(tasks))
    return Comparison(
        currency=scenario.currency,
        metric=scenario.training.chosen_metric,
        seeds=seeds,
        mechanisms=tuple(_summary(name, [found[name, seed] for seed in numbers]) for name in mechanisms),
    )


def _trial(shared: tuple[Scenario, Calibration | None], task: tuple[Any, int, bool]) -> dict[str, Any]:
    (scenario, calibration), (mechanism, seed, train) = shared, task
    scenario = load(scenario, {"seed": seed, "market.solver": mechanism})
    planner = Planner(scenario, calibration=calibration)
    try:
        outcome, _ = solve_market(scenario, planner.publisher, planner.costs)
    except InputError:
        raise
    except FedpactError as error:
        return {"problem": str(error)}
    ours, theirs = planner.publisher.gain(outcome), float(outcome.utilities.sum())
    owners = scenario.market.owners if scenario.market else ()
    facts: dict[str, Any] = {
        "spending": outcome.budget,
        "samples": outcome.total,
        "owners": np.count_nonzero(outcome.samples),
        "publisher_utility": ours,
        "owners_utility": theirs,
        "welfare": ours + theirs,
        "regret": market.regrets(outcome).max(),
        "losers": ["the publisher"] * (ours < 0)
        + [owners[place].name for place in np.flatnonzero(outcome.utilities < -1e-9 * outcome.budget)],
    }
    if planner.supplies:
        facts["workers_utility"] = sum(
            supply.workers_gain(outcome.samples[place]) for place, supply in planner.supplies.items()
        )
    if train and outcome.budget:
        try:
            plan = planner.plan()
            facts["accuracy"] = rehearse(scenario, DryRun({}, plan, contract_of(scenario, plan))).accuracy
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
