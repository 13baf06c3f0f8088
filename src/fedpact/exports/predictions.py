"""Write a model's answers for a table of any length, a part at a time."""

import codecs
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.compute as compute
import pyarrow.csv
import pyarrow.parquet

from fedpact.arrays import Floats
from fedpact.data.long_tables import read_in_parts
from fedpact.errors import InputError, suggest
from fedpact.exports.results import Predictions
from fedpact.files import writing_whole
from fedpact.models.predictor import Predictor
from fedpact.spreadsheets import spreadsheet_text
from fedpact.tables import Table, column_key
from fedpact.tables.parts import TablePart

_ROW = "row"
_MAY_CHANGE = r"^[-=+@']|\p{C}|\p{Zl}|\p{Zp}"
_NEGATIVE = r"^-[\d.,]+([eE][-+]?\d+)?$"


def write_predictions(
    model: Predictor, path: Path, out: Path, keep: Sequence[str] | None, *, anyway: bool
) -> Predictions:
    """`out` appears only once it is whole. With no columns to `keep`, all are kept that the model does not take."""
    if not model.metadata.encoder.columns:
        raise InputError("This model takes arrays or images, and no table. Use load_model(run).predict in Python.")
    if out.suffix.lower() not in (".csv", ".parquet") or out.is_dir():
        raise InputError(f"{out} is neither a .csv nor a .parquet file. Give `out=` such a name.")
    if out.exists() and path.exists() and out.samefile(path):
        raise InputError(f"{out} is the file to score. Give `out=` another name.")
    is_csv, rows, writer = out.suffix.lower() == ".csv", 0, None
    with writing_whole(out) as file, ExitStack() as stack:
        for part, features in read_in_parts(
            path, model.encoder, model.metadata.entries, keep or (), out.parent, anyway
        ):
            answers = dict(_answers(model, features))
            kept = _kept(part.table, model, keep, {_ROW, *answers})
            columns = {_ROW: pyarrow.array(np.arange(len(features)) + rows + 1)}
            columns |= {name: _copied(part, place, is_csv) for name, place in kept.items()} | answers
            table = _for_spreadsheets(columns) if is_csv else pyarrow.table(columns)
            if writer is None:
                file.write(codecs.BOM_UTF8 * is_csv)  # Excel needs it
                kind = pyarrow.csv.CSVWriter if is_csv else pyarrow.parquet.ParquetWriter
                writer = stack.enter_context(kind(file, table.schema))
            writer.write_table(table)
            rows += len(features)
    return Predictions(file=out, rows=rows, kept=tuple(kept), answers=tuple(answers))


def _answers(model: Predictor, features: Floats) -> Iterator[tuple[str, Any]]:
    target, names, outputs = model.metadata.encoder.target, np.array(model.classes), model.outputs_of(features)
    decided = target.predict(outputs, model.metadata.metric, names)
    # Several labels are written as they are read.
    yield (
        "prediction",
        pyarrow.array([";".join(map(str, names[row])) for row in decided] if decided.ndim > 1 else decided),
    )
    for name, chances in zip(model.classes, target.expected(outputs).T, strict=False):
        yield f"probability_{name}", pyarrow.array(chances)


def _kept(table: Table, model: Predictor, keep: Sequence[str] | None, taken: set[str]) -> dict[str, int]:
    """The place of each, by a name that no other column of the answer has."""
    if keep is None:
        inputs = {column_key(column.name) for column in model.metadata.encoder.columns or ()}
        places = [at for at, key in enumerate(table.keys) if key not in inputs and (key or not at)]
    else:
        for name in keep:
            if not table.has(name):
                raise InputError(f"{table.path} has no column {name!r} to keep. {suggest(name, table.headers)}")
        places = list(dict.fromkeys(table.keys.index(column_key(name)) for name in keep))
    kept: dict[str, int] = {}
    for place in places:
        name = table.headers[place] or "index"  # as pandas leaves it, with no header
        while name in taken or name in kept:
            name += "_in_file"
        kept[name] = place
    return kept


def _copied(part: TablePart, place: int, is_csv: bool) -> Any:
    """Text stays text, so 007 keeps its zeros. What Parquet holds keeps its type."""
    if part.typed is not None:
        column = part.typed.column(place)
        if not is_csv or pyarrow.types.is_integer(column.type) or pyarrow.types.is_string(column.type):
            return column
    stored = part.table.column(place)
    return stored.texts if stored.values is None else pyarrow.array(part.table.texts(place), pyarrow.string())


def _for_spreadsheets(columns: dict[str, Any]) -> Any:
    return pyarrow.table(list(map(_harmless, columns.values())), list(map(spreadsheet_text, columns)))


def _harmless(column: Any) -> Any:
    """With no text that a spreadsheet would run as a formula."""
    if not pyarrow.types.is_string(column.type):
        return column
    matches = (compute.match_substring_regex(column, pattern) for pattern in (_MAY_CHANGE, _NEGATIVE))
    odd = compute.and_not(*matches).fill_null(False)
    mended = pyarrow.array(map(spreadsheet_text, column.filter(odd).to_pylist()), pyarrow.string())
    return compute.replace_with_mask(column, odd, mended)
