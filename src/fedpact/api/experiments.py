"""The public functions that make many plans or runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fedpact.api.destinations import check_report, experiment_folder
from fedpact.api.observed import observed
from fedpact.events import Progress
from fedpact.experiments.compare import compare as run_compare
from fedpact.experiments.documents import comparison_document, stress_document, sweep_document
from fedpact.experiments.results import Comparison, Stress, Sweep
from fedpact.experiments.stress import stress as run_stress
from fedpact.experiments.sweep import sweep as run_sweep
from fedpact.files import Location
from fedpact.market import Mechanism
from fedpact.mechanisms import DirectMechanism
from fedpact.parallel import Compute
from fedpact.publisher.run_folder import REPORT
from fedpact.report.html import save_page
from fedpact.scenario.loading import Source, load


@observed
def compare(
    scenario: Source,
    *,
    mechanisms: Sequence[Mechanism | DirectMechanism | type[DirectMechanism] | str] = (),
    seeds: int = 5,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Comparison:
    """Set the built-in mechanisms and yours side by side, on the same owners, workers and seeds.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        mechanisms: Yours to add. Each is a `DirectMechanism` or its class, a function that returns a `Deal`, or a name
            such as "module:name".
        seeds: How many seeds to use, from the scenario's on.
        train: Whether to train each plan, and judge it by the model that it really gives.
        jobs: How many local processes share the work. More than one needs the extra `dask`.
        scheduler: The address of your Dask scheduler, in place of `jobs`.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        comparison = fedpact.compare("scenario.toml", seeds=3)
        print(comparison.to_frame())
    """
    check_report(report)
    added = [mechanisms] if isinstance(mechanisms, str | DirectMechanism) or callable(mechanisms) else mechanisms
    with Compute(jobs, scheduler) as compute:
        result = run_compare(load(scenario), added, seeds, train, compute)
    save_page(comparison_document(result), report)
    return result


@observed
def stress(
    scenario: Source,
    *,
    owner: str | None = None,
    seeds: int = 3,
    jobs: int = 1,
    scheduler: str | None = None,
    report: Location | None = None,
    progress: Progress | None = None,
) -> Stress:
    """Let one owner try each cheat, and find what it gains and what the model loses.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        owner: The name of the owner who cheats. By default the one who brings most.
        seeds: How many seeds to use, from the scenario's on.
        jobs: How many local processes share the work. More than one needs the extra `dask`.
        scheduler: The address of your Dask scheduler, in place of `jobs`.
        report: An HTML file to write the answer to. Only an earlier report is replaced.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        for cheat in fedpact.stress("scenario.toml", owner="North").cheats:
            print(cheat.cheat, cheat.caught)
    """
    check_report(report)
    with Compute(jobs, scheduler) as compute:
        result = run_stress(load(scenario), owner, seeds, compute)
    save_page(stress_document(result), report)
    return result


@observed
def sweep(
    scenario: Source,
    grid: Mapping[str, Sequence[Any]],
    *,
    out: Location | None = None,
    seeds: int = 1,
    train: bool = False,
    jobs: int = 1,
    scheduler: str | None = None,
    progress: Progress | None = None,
) -> Sweep:
    """Plan, or also train, for each combination of some keys' values.

    A cell that fails keeps its error, and does not stop the others.

    Args:
        scenario: A TOML file's path, or a `Scenario`.
        grid: The values to try, by dotted key.
        out: A folder for the table and the report. It keeps each finished cell, so the same call resumes.
        seeds: How many seeds to use, from the scenario's on.
        train: Whether to train each plan too.
        jobs: How many local processes share the work. More than one needs the extra `dask`.
        scheduler: The address of your Dask scheduler, in place of `jobs`.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        sweep = fedpact.sweep("scenario.toml", {"publisher.value": [1000, 5000]}, out="sweep", seeds=3)
        print(sweep.to_frame())
    """
    with Compute(jobs, scheduler) as compute:
        result = run_sweep(load(scenario), grid, seeds, train, experiment_folder(out) if out else None, compute)
    save_page(sweep_document(result), Path(out) / REPORT if out else None)
    return result
