"""The commands that make many plans or runs."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Jobs, Json, Report, ScenarioFile, Scheduler, Settings, answer, scenario_from, working
from fedpact.cli.overrides import parse_grid, parse_overrides
from fedpact.experiments.documents import comparison_document, stress_document, sweep_document
from fedpact.papers.pages.reproduction import reproduction_document
from fedpact.publisher.run_folder import REPORT

app = typer.Typer()
Train = Annotated[bool, typer.Option("--train", help="Also train each plan.")]
Seeds = Annotated[int, typer.Option(metavar="N", help="How many seeds to use, from the scenario's own on.")]


@app.command()
def compare(
    path: ScenarioFile,
    mechanism: Annotated[
        list[str] | None, typer.Option(metavar="MODULE:NAME", help="Add your own. Repeatable.")
    ] = None,
    seeds: Seeds = 5,
    train: Train = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Set mechanisms side by side, on the same owners, workers and seeds."""
    with working():
        result = fedpact.compare(
            scenario_from(path, settings),
            mechanisms=mechanism or (),
            seeds=seeds,
            train=train,
            jobs=jobs,
            scheduler=scheduler,
            report=report,
        )
    answer(result, comparison_document(result), as_json, report)


@app.command()
def stress(
    path: ScenarioFile,
    owner: Annotated[str | None, typer.Option(metavar="NAME", help="Who cheats. By default the largest.")] = None,
    seeds: Seeds = 3,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Play cheats against a scenario: what each gains, and what it costs the model."""
    with working():
        result = fedpact.stress(
            scenario_from(path, settings),
            owner=owner,
            seeds=seeds,
            jobs=jobs,
            scheduler=scheduler,
            report=report,
        )
    answer(result, stress_document(result), as_json, report)


@app.command()
def sweep(
    path: ScenarioFile,
    grid: Annotated[list[str], typer.Option(metavar="KEY=V1,V2,...", help="A key and its values. Repeatable.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The sweep's folder.")] = Path("fedpact-sweep"),
    seeds: Seeds = 1,
    train: Train = False,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Plan or train over a grid of values and seeds. The same command resumes."""
    with working():
        result = fedpact.sweep(
            scenario_from(path, settings),
            parse_grid(grid),
            out=out,
            seeds=seeds,
            train=train,
            jobs=jobs,
            scheduler=scheduler,
        )
    answer(result, sweep_document(result), as_json, out / REPORT)
    raise typer.Exit(1 if any(cell.error for cell in result.cells) else 0)


@app.command()
def reproduce(
    figure: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Only this one, such as p1-fig5. Repeatable.")
    ] = None,
    out: Annotated[Path, typer.Option(metavar="DIR", help="The figures' folder.")] = Path("fedpact-papers"),
    quick: Annotated[bool, typer.Option("--quick", help="Small markets and short training.")] = False,
    mnist_dir: Annotated[Path | None, typer.Option(metavar="DIR", help="A folder with MNIST's files.")] = None,
    download: Annotated[bool, typer.Option("--download", help="Fetch data sets that are not on this machine.")] = False,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Make both papers' figures again, and judge each claim."""
    with working():
        result = fedpact.reproduce(
            out,
            figures=figure or (),
            quick=quick,
            mnist_dir=mnist_dir,
            download=download,
            overrides=parse_overrides(settings or []),
        )
    answer(result, reproduction_document(result), as_json, out / REPORT)
