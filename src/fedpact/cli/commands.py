"""The commands."""

import json
from pathlib import Path
from typing import Annotated, Literal

import typer

import fedpact
from fedpact.api import DEMO
from fedpact.cli import (
    account,
    console,
    experiments,
    explaining,
    federation,
    history,
    hub,
    jobs,
    keys,
    models,
    node,
    offers,
)
from fedpact.cli.common import Jobs, Json, Report, ScenarioFile, Scheduler, Settings, answer, scenario_from, working
from fedpact.cli.program import app
from fedpact.errors import InputError
from fedpact.papers.pages.design import design_document
from fedpact.papers.pages.evolution import evolution_document
from fedpact.publisher.run_folder import REPORT
from fedpact.records import Record
from fedpact.report.document import Document
from fedpact.report.forecast import calibration_document
from fedpact.report.plan import plan_document
from fedpact.report.run import run_document
from fedpact.report.verification import verification_document
from fedpact.scenario.schema import json_schema

__all__ = ["app"]  # with every command added

app.add_typer(console.app)
app.add_typer(experiments.app)
app.add_typer(offers.app)
app.add_typer(federation.app)
app.add_typer(node.app)
app.add_typer(hub.app)
app.add_typer(jobs.app)
app.add_typer(account.app)
app.add_typer(history.app)
app.add_typer(keys.app)
app.add_typer(explaining.app)
app.add_typer(models.app)
Out = Annotated[Path, typer.Option(metavar="DIR", help="The run's folder.")]
Start = Annotated[str | None, typer.Option(metavar="X1,X2,...", help="Starting shares, one for each tier.")]


class Written(Record):
    """The files that `init` wrote."""

    format: int = 1
    files: tuple[Path, ...]


def _version(asked: bool) -> None:
    if asked:
        typer.echo(fedpact.__version__)
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[bool, typer.Option("--version", callback=_version, help="Print the version.")] = False,
) -> None:
    """Plan, train and pay a differentially private federation."""


@app.command()
def demo(out: Out = Path("fedpact-demo"), settings: Settings = None, as_json: Json = False) -> None:
    """Run a built-in scenario on real data, offline."""
    run(DEMO, out, "simulation", settings, as_json)


@app.command()
def init(folder: Annotated[Path, typer.Argument(metavar="[DIR]")] = Path(), as_json: Json = False) -> None:
    """Write a commented scenario and roster to edit."""
    with working():
        scenario, roster = fedpact.init(folder)
    words = f"Wrote {scenario} and {roster}.\nNext: fedpact plan {scenario}"
    answer(Written(files=(scenario, roster)), Document("", [words], []), as_json)


@app.command()
def schema() -> None:
    """Print the JSON Schema of scenario files, for an editor."""
    typer.echo(json.dumps(json_schema(), indent=1))


@app.command()
def plan(path: ScenarioFile, report: Report = None, settings: Settings = None, as_json: Json = False) -> None:
    """Say what to pay, who joins, how private they are, and what model to expect."""
    with working():
        scenario = scenario_from(path, settings)
        result = fedpact.plan(scenario, report=report)
    answer(result, plan_document(scenario, result), as_json, report)


@app.command()
def calibrate(
    path: ScenarioFile,
    out: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write the calibration here.")] = None,
    jobs: Jobs = 1,
    scheduler: Scheduler = None,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Measure the accuracy curves by pilot trainings."""
    with working():
        scenario = scenario_from(path, settings)
        result = fedpact.calibrate(scenario, out=out, jobs=jobs, scheduler=scheduler, report=report)
    answer(result, calibration_document(result), as_json, report or out or scenario.calibration.file)


@app.command()
def run(
    path: ScenarioFile,
    out: Out,
    engine: Annotated[
        Literal["simulation", "flower"], typer.Option(help="With flower, each owner is a process.")
    ] = "simulation",
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Plan, train, pay and report. The same command resumes."""
    with working():
        scenario = scenario_from(path, settings)
        result = fedpact.run(scenario, out, engine=engine)
    answer(result, run_document(scenario, result), as_json, out / REPORT)


@app.command()
def close(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The run's scenario, to save the last round's model too.")
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """End an unfinished run for good, and pay for it."""
    with working():
        if settings and not scenario:
            raise InputError("--set changes a scenario. Give --scenario too.")
        result = fedpact.close(folder, scenario=scenario_from(scenario, settings) if scenario else None)
    answer(result, verification_document(result), as_json)
    raise typer.Exit(0 if result.ok else 1)


@app.command()
def verify(
    folder: Annotated[Path, typer.Argument(metavar="DIR")],
    statement: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Also check an owner's statement or award.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Recompute every payout from a run's ledger, or check an owner's folder."""
    with working():
        result = fedpact.verify(folder, statement=statement)
    answer(result, verification_document(result), as_json)
    raise typer.Exit(0 if result.ok else 1)


def _shares(text: str | None) -> list[float] | None:
    try:
        return None if text is None else [float(share) for share in text.split(",")]
    except ValueError:
        raise InputError(f"--start {text!r} is not a list of numbers. Write it as 0.2,0.3,0.5.") from None


@app.command()
def evolve(
    path: ScenarioFile,
    start: Start = None,
    time: Annotated[float | None, typer.Option(help="How long to follow the course.")] = None,
    exploration: Annotated[float, typer.Option(help="The rate at which an owner tries a random tier.")] = 0.0,
    draws: Annotated[int, typer.Option(help="Random starts for the basins.")] = 2000,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Follow the privacy game: its course, its basins and its tipping points."""
    with working():
        result = fedpact.evolve(
            scenario_from(path, settings),
            start=_shares(start),
            time=time,
            exploration=exploration,
            draws=draws,
            report=report,
        )
    answer(result, evolution_document(result), as_json, report)


@app.command()
def design(
    path: ScenarioFile,
    tier: Annotated[str | None, typer.Option(metavar="NAME", help="The tier that owners should end in.")] = None,
    share: Annotated[float | None, typer.Option(help="That tier's least share. By default 1.")] = None,
    max_noise: Annotated[float | None, typer.Option(help="The greatest mean sigma.")] = None,
    max_loss: Annotated[float | None, typer.Option(help="The greatest loss.")] = None,
    start: Start = None,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Find the cheapest pool that brings owners to a target."""
    with working():
        result = fedpact.design(
            scenario_from(path, settings),
            tier=tier,
            share=share,
            max_noise=max_noise,
            max_loss=max_loss,
            start=_shares(start),
            report=report,
        )
    answer(result, design_document(result), as_json, report)
