"""The public functions that put a saved model to work."""

import importlib.util
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fedpact.api.observed import observed
from fedpact.api.runs import load_model, model_file
from fedpact.errors import InputError, missing_extra
from fedpact.events import Progress
from fedpact.exports.results import Export, Predictions
from fedpact.files import Location, write_whole
from fedpact.models.loading import read_model
from fedpact.publisher.run_folder import MODEL, MODEL_CARD
from fedpact.tables import read_bytes


@observed
def predict(
    run: Location,
    file: Location,
    out: Location = "predictions.csv",
    *,
    keep: Sequence[str] | None = None,
    anyway: bool = False,
    model: Any = None,
    progress: Progress | None = None,
) -> Predictions:
    """Score a table of any length in bounded memory, and write each row's prediction and probabilities.

    It refuses what the loaded model's `predict` refuses, and then writes nothing.

    Args:
        run: A run's folder, or a model's file.
        file: The rows to score: delimited text, Parquet or a workbook.
        out: A .csv or .parquet file. One that exists is replaced.
        keep: The columns to copy, such as IDs. By default all that the model does not take.
        anyway: Answer also for rows that are clearly unlike those that it was trained on, as in another unit.
        model: If the run trained your model and not a built-in one: that module, or the function that builds it.
        progress: Called with the name of each long task, its steps done and all its steps.

    Example:
        print(fedpact.predict("run", "applicants.csv", "scores.parquet").rows)
    """
    from fedpact.exports.predictions import write_predictions  # Arrow is slow to import

    keep = [keep] if isinstance(keep, str) else keep
    return write_predictions(load_model(run, model), Path(file), Path(out), keep, anyway=anyway)


@observed
def export(run: Location, file: Location) -> Export:
    """Write a model as ONNX, with its preprocessing inside and an input for each column.

    Free text, extractors and networks of your own are refused by name. The model's card is copied beside the file.

    Args:
        run: A run's folder, or a model's file.
        file: The .onnx file. One that exists is replaced.

    Example:
        print(fedpact.export("run", "model.onnx").inputs)
    """
    if Path(file).suffix.lower() != ".onnx" or Path(file).is_dir():
        raise InputError(f"{file} is no .onnx file. Give a name such as model.onnx.")
    if importlib.util.find_spec("onnx") is None:
        raise missing_extra("Writing ONNX", "onnx")
    from fedpact.exports.onnx_file import refuse_unexportable, write_onnx

    path = model_file(Path(run))
    written = write_onnx(read_model(path, check=refuse_unexportable), Path(file))
    if path.name != MODEL or not (card := path.with_name(MODEL_CARD)).is_file():
        return written
    copy = written.file.with_name(f"{written.file.stem}-card.html")
    write_whole(copy, read_bytes(card))
    return written.model_copy(update={"model_card": copy})
