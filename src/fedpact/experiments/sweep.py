"""Plans or whole trainings over a grid of values and seeds."""

import hmac
import inspect
import itertools
import json
import math
import secrets
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Any

from pydantic import ValidationError
from pydantic_core import to_jsonable_python

from fedpact.data.dataset import Dataset
from fedpact.errors import FedpactError, InputError
from fedpact.events import Stage, advance
from fedpact.experiments.dry_run import DryRun, dry_run
from fedpact.experiments.estimates import seeds_from
from fedpact.experiments.results import Cell, Sweep
from fedpact.files import cache_folder, write_whole
from fedpact.forecast.records import Calibration
from fedpact.forecast.store import model_identity
from fedpact.parallel import Compute
from fedpact.planning.contract import contract_of
from fedpact.planning.planner import Planner
from fedpact.scenario import Scenario, load
from fedpact.scenario.job import Job
from fedpact.spreadsheets import csv_bytes

MOST_CELLS = 100_000
TABLE = "sweep.csv"


@dataclass(frozen=True)
class _Task:
    """All that a cell needs but its data, which many cells share."""

    scenario: Scenario
    data: int | None
    calibration: Calibration | None
    train: bool
    key: str


def sweep(
    scenario: Scenario,
    grid: Mapping[str, Sequence[Any]],
    seeds: int,
    train: bool,
    out: Path | None,
    compute: Compute,
) -> Sweep:
    """A cell for each combination and seed. One that fails keeps its error, and does not stop the rest."""
    if not grid or any(isinstance(values, str | int | float) or not len(values) for values in grid.values()):
        raise InputError("A sweep needs `grid=`: a key with a list of values, such as publisher.value with 100,200.")
    if "seed" in grid and seeds > 1:
        raise InputError("The grid has seed, and `seeds=` is given too. Use one of them.")
    if (count := seeds * math.prod(map(len, grid.values()))) > MOST_CELLS:
        raise InputError(f"The sweep has {count:,} cells. The limit is {MOST_CELLS:,}.")
    if train and scenario.study:
        raise scenario.problem("is a study, which has no score to tabulate. Sweep its plans alone, without `train=`.")
    if train and scenario.training.dataset is None and "training.dataset" not in grid:
        raise scenario.problem("training.dataset is missing. Name the data to train on, or sweep plans alone.")
    points = [dict(zip(grid, values, strict=True)) for values in itertools.product(*grid.values())]
    wanted = [{"seed": seed} | point for point in points for seed in seeds_from(scenario.seed, seeds)]
    datasets: dict[int, tuple[Dataset, dict[str, str]]] = {}
    tasks, found = dict[int, _Task](), dict[int, dict[str, Any] | Exception]()
    for place, overrides in enumerate(wanted):
        try:
            tasks[place] = _task(load(scenario, overrides), train, datasets, compute)
        except FedpactError as error:
            found[place] = error
    if not tasks and isinstance(found[0], Exception):
        raise found[0]
    for place, task in tasks.items() if out else ():
        with suppress(OSError, ValidationError):  # not done yet
            kept = Cell.model_validate_json((Path(out or "") / "cells" / task.key).read_bytes())
            found[place] = kept.model_dump(exclude={"values", "seed"})

    def cell(place: int) -> Cell:
        facts, overrides = found[place], wanted[place]
        if isinstance(facts, Exception):
            facts = {"error": str(facts) if isinstance(facts, FedpactError) else repr(facts)}
        values = to_jsonable_python({key: overrides[key] for key in grid}, fallback=_plain)
        return Cell(values=values, seed=overrides["seed"] if place in tasks else scenario.seed + place % seeds, **facts)

    todo = {place: task for place, task in tasks.items() if place not in found}
    for place, facts in compute.attempt(_work, {key: data for key, (data, _) in datasets.items()}, todo):
        found[place] = facts
        if out and not isinstance(facts, Exception):
            write_whole(out / "cells" / tasks[place].key, cell(place).model_dump_json().encode())
        advance(Stage.SWEEP, len(found), len(wanted))
    cells = tuple(map(cell, range(len(wanted))))
    if out:
        write_whole(out / TABLE, csv_bytes([c.values | c.model_dump(exclude={"values"}) for c in cells]))
    return Sweep(keys=tuple(grid), currency=scenario.currency, metric=scenario.training.chosen_metric, cells=cells)


def _plain(value: Any) -> Any:
    return value.item() if hasattr(value, "item") else getattr(value, "__name__", type(value).__name__)


def _with_dataset(scenario: Scenario, data: Dataset | None) -> Scenario:
    return scenario.model_copy(update={"training": scenario.training.model_copy(update={"dataset": data})})


def _task(
    scenario: Scenario,
    train: bool,
    datasets: dict[int, tuple[Dataset, dict[str, str]]],
    compute: Compute,
) -> _Task:
    """Calibration is done here, once for all cells that share it."""
    job = Job(scenario)
    calibration = Planner(job, compute).model.calibration
    facts: list[Any] = [
        version("fedpact"),
        train,
        calibration and calibration.surface.model_dump(),
        scenario.model_dump(mode="json"),
    ]
    scenario, number = job.portable(), None
    with suppress(OSError, TypeError):  # code typed at a prompt has no source
        facts.append(inspect.getsource(getattr(job.mechanism, "function", type(job.mechanism))))
    if data := scenario.training.dataset:
        same = (key for key, (known, _) in datasets.items() if known is data)
        if (number := next(same, None)) is None:
            prints = data.fingerprints() | {"encoder": data.encoder.model_dump_json()}
            number = next((key for key, (_, known) in datasets.items() if known == prints), len(datasets))
            datasets[number] = data, prints
        facts += [datasets[number][1], model_identity(job.task)]
    key = hmac.new(_secret_key(), json.dumps(facts, sort_keys=True).encode(), "sha256").hexdigest()[:24]
    return _Task(_with_dataset(scenario, None), number, calibration, train, f"{key}.json")


@cache
def _secret_key() -> bytes:
    """A cell's file name depends on the owners' rows. With a key that stays here, it cannot confirm any."""
    path, key = cache_folder("sweeps") / "key", secrets.token_bytes()
    with suppress(OSError):  # without a cache, a sweep does not resume
        if path.exists():
            return path.read_bytes()
        write_whole(path, key)
    return key


def _work(datasets: dict[int, Dataset], task: _Task) -> dict[str, Any]:
    scenario = task.scenario if task.data is None else _with_dataset(task.scenario, datasets[task.data])
    job = Job(scenario)
    plan = Planner(job, calibration=task.calibration).plan(tries_values=False)
    facts: dict[str, Any] = plan.model_dump(include={"total_pay", "publisher_net", "verdict"})
    facts |= {"forecast": plan.forecast.accuracy, "alone": plan.alone.accuracy if plan.alone else None}
    if privacy := plan.privacy:
        epsilons = [tier.epsilon for tier in privacy.tiers if tier.owners and tier.epsilon]
        facts |= {"owners": privacy.clients, "pool": privacy.pool, "epsilon": max(epsilons, default=None)}
    if market := plan.market:
        facts |= {"owners": len(market.members), "samples": market.samples, "budget": market.budget}
    if task.train and not (market and market.no_deal):
        done = dry_run(scenario, DryRun(contract_of(job, plan)))
        facts |= {"accuracy": done.accuracy, "paid": round(math.fsum(done.pay[scenario.payments.rule].values()), 4)}
    return facts
