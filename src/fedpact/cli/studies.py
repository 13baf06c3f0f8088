"""The commands that make many plans or runs."""

from typing import Annotated

import typer

import fedpact
from fedpact.cli.console import Jobs, Json, Report, ScenarioFile, Scheduler, Settings, answer, scenario_from, working
from fedpact.studies.documents import stress_document

app = typer.Typer()
Seeds = Annotated[int, typer.Option(metavar="N", help="How many seeds to use, from the scenario's own on.")]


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
    with working() as progress:
        result = fedpact.stress(
            scenario_from(path, settings),
            owner=owner,
            seeds=seeds,
            jobs=jobs,
            scheduler=scheduler,
            report=report,
            progress=progress,
        )
    answer(result, stress_document(result), as_json, report)
