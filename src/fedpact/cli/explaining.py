"""The command that explains a model."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Anyway, Json, ModelCode, Report, Settings, answer, scenario_from, working
from fedpact.errors import InputError
from fedpact.report.explanation import explanation_document
from fedpact.user_code import import_object

app = typer.Typer()


@app.command()
def explain(
    run: Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, an owner's, or a model's file.")],
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Explain the model on these rows.")] = None,
    row: Annotated[int | None, typer.Option(metavar="N", help="Give the reasons for this row. The first is 1.")] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="Give scores for each group in it.")] = None,
    of: Annotated[str | None, typer.Option(metavar="CLASS", help="The class to explain.")] = None,
    scenario: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The run's scenario, to use its test rows.")
    ] = None,
    label_column: Annotated[str | None, typer.Option(metavar="NAME", help="The label's name in your file.")] = None,
    model: ModelCode = None,
    anyway: Anyway = False,
    report: Report = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Say which columns matter, what the federation changed, and why a row gets its score."""
    with working():
        if settings and not scenario:
            raise InputError("--set changes a scenario. Give --scenario too.")
        result = fedpact.explain(
            run,
            data,
            row=row,
            by=by,
            of=of,
            scenario=scenario_from(scenario, settings) if scenario else None,
            label_column=label_column,
            model=model and import_object(model, Path()),
            anyway=anyway,
            report=report,
        )
    answer(result, explanation_document(result), as_json, report)
