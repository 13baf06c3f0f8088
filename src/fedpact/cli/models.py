"""The commands that put a saved model to work."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Json, ModelCode, answer, working
from fedpact.report.using import export_document, predictions_document
from fedpact.user_code import import_object

app = typer.Typer()
SavedModel = Annotated[Path, typer.Argument(metavar="RUN", help="A run's folder, or a model's file.")]


@app.command()
def predict(
    run: SavedModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The table to score.")],
    out: Annotated[Path, typer.Option(metavar="FILE", help="A .csv or .parquet file.")] = Path("predictions.csv"),
    keep: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="Copy this column. Repeatable. By default all that are no inputs."),
    ] = None,
    model: ModelCode = None,
    anyway: Annotated[bool, typer.Option("--anyway", help="Score rows that are unlike the model's own too.")] = False,
    as_json: Json = False,
) -> None:
    """Score a table of any length, and write the predictions beside its IDs."""
    with working():
        result = fedpact.predict(
            run, file, out, keep=keep or None, model=model and import_object(model, Path()), anyway=anyway
        )
    answer(result, predictions_document(result), as_json, out)


@app.command()
def export(
    run: SavedModel,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="The .onnx file to write.")],
    as_json: Json = False,
) -> None:
    """Write a model as ONNX, which scores raw columns without fedpact."""
    with working():
        result = fedpact.export(run, file)
    answer(result, export_document(result), as_json, file)
