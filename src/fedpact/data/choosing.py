"""Choose how the inputs are read, by the publisher's rows, and tell which columns are left out."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field

from fedpact.data.columns import Column, is_prose
from fedpact.data.extractors import FeatureKeys
from fedpact.errors import InputError
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.tables import Cell, FileKeys, Table, as_text, column_key, is_missing

IGNORED = "training.ignore_columns lists it"
COUNTS_ROWS = "it numbers the rows"


@dataclass(frozen=True)
class Reading:
    """How to read the rows. The fields come from a scenario's `[training]` section."""

    label_column: str = "label"
    owner_column: str = "owner"
    ignore_columns: tuple[str, ...] = ()
    task: str = "classification"
    classes: tuple[str, ...] | None = None
    holdout: float | None = None
    standardise: bool | None = None
    file: FileKeys = field(default_factory=FileKeys)
    read_as: tuple[tuple[str, str], ...] = ()
    features: FeatureKeys = field(default_factory=FeatureKeys)
    finds_text: bool = False
    """Whether a column of free text is an input unasked, which it is not in format 1."""
    as_released: bool = False
    """For a run that the first release began, which must go on with the same inputs."""


def choose_columns(ours: Sequence[Table], reading: Reading) -> tuple[list[Column], Extractor | None, dict[str, str]]:
    """From the publisher's tables: the inputs, the extractor for their text, and why each other column is left out."""
    first, stated = ours[0], {column_key(name): kind for name, kind in reading.read_as}
    left_out = dict.fromkeys(map(column_key, reading.ignore_columns), IGNORED)
    skipped = {column_key(reading.label_column), column_key(reading.owner_column), *left_out}
    names = sorted(key for key in first.keys if key and key not in skipped)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{first.path} has two columns named {twice[0]!r}. Rename one.")
    for place in (place for place, key in enumerate(first.keys) if not key):
        if first.column(place).filled().any():
            left_out[f"column {place + 1}"] = COUNTS_ROWS if _counts_rows(first, place) else "it has no header"
    columns, prose = {}, []
    for name in names:
        if (
            (name == "index" or name.startswith("unnamed:"))
            and name not in stated
            and (reading.as_released or _counts_rows(first, name))
        ):
            left_out[name] = COUNTS_ROWS
            continue
        cells: list[Cell] = [cell for table in ours if table.has(name) for cell in table.cells(name)]
        kind = stated.get(name)
        columns[name] = Column.fit(name, cells, "category" if kind == "text" else kind, as_released=reading.as_released)
        if kind == "text" or (kind is None and columns[name].categories is not None and is_prose(cells)):
            prose.append(name)
        if columns[name].categories == ():
            left_out[name] = "it is empty" if all(map(is_missing, cells)) else "none of its values occurs twice"
    if not reading.finds_text and reading.features.are_raw and any(c.categories != () for c in columns.values()):
        prose = [name for name in prose if name in stated]
    if not prose and not reading.features.are_raw:
        raise InputError(
            f'{first.path} has no column of text to take features of. Name one: training.read_as.NAME = "text".'
        )
    extractor = reading.features.for_text() if prose else None
    if extractor:
        width = extractor.length or extract(extractor, ["width"]).shape[1]
        columns |= {name: Column(name=name, text=width) for name in prose}
    inputs = [column for column in columns.values() if column.categories != ()]
    if not inputs:
        raise InputError(f"{first.path} has no column to learn from. Add some beside {reading.label_column}.")
    if reading.features.tokenizer and len(inputs) > 1:
        others = ", ".join(column.name for column in inputs if column.name != prose[0])
        raise InputError(
            f"With a tokenizer the model takes one text and nothing else. List {others} in training.ignore_columns."
        )
    return inputs, extractor, {name: why for name, why in left_out.items() if name not in prose}


def _counts_rows(table: Table, column: str | int) -> bool:
    """Whole numbers that mostly differ. Nothing is learned from those but the order of a file."""
    texts = [as_text(cell) for cell in table.cells(column)]
    return all(text.isdecimal() for text in texts) and len(set(texts)) > 0.5 * len(texts)
