"""Infer a `Schema` from public rows, and tell which columns are left out."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

from fedpact.data.column_kinds import infer_column, is_prose
from fedpact.data.columns import Column
from fedpact.data.dates import days_of
from fedpact.data.reading import Reading
from fedpact.data.schema import Schema
from fedpact.data.sources import SourceRows
from fedpact.errors import InputError
from fedpact.features.extracting import extract
from fedpact.features.extractor import Extractor
from fedpact.tables import Cell, Table, as_text, column_key, is_missing
from fedpact.tables.gaps import ZERO_DATES, Gaps
from fedpact.targets import Number, Survival
from fedpact.targets.base import PublicLabels

IGNORED = "training.ignore_columns lists it"
NAMES_PERSONS = "it tells whose row each is"
TIMES_THE_LABEL = "it is the time of the label"
COUNTS_ROWS = "it numbers the rows"
_ROWS_FOR_A_MARK = 1000


def infer_schema(
    publisher: Sequence[SourceRows], test: Sequence[SourceRows], reading: Reading, *, test_is_stated: bool
) -> tuple[Schema, dict[str, str]]:
    """The schema, and why each column that is no input is left out.

    The `publisher`'s rows settle the inputs. The `test` rows count too for the label and for the decimal mark.
    """
    labels = ([label for part in parts for label in part.labels] for parts in (publisher, test))
    target = reading.target_kind.infer(
        PublicLabels(
            reading.label_column, next(labels), next(labels), reading.classes, test_is_stated, reading.time_column
        )
    )
    if isinstance(target, Number | Survival) and (
        codes := reading.codes_of(reading.time_column or reading.label_column)
    ):
        target = replace(target, gaps=Gaps.stated(codes))
    if not isinstance(first := publisher[0].body, Table):
        return Schema(target, None, reading.features.for_images(first), reading.file.decimal), {}
    columns, extractor, left_out = _choose_columns(_tables(publisher), reading)
    marks = {} if reading.file.decimal else shown_marks(_tables([*publisher, *test]), columns)
    return Schema(target, tuple(columns), extractor, reading.file.decimal, marks), left_out


def _tables(sources: Sequence[SourceRows]) -> list[Table]:
    return [part.body for part in sources if isinstance(part.body, Table)]


def shown_marks(public: Sequence[Table], columns: Sequence[Column]) -> dict[str, str]:
    """By separator: the one decimal mark that the files with it show, unless custom reads them rightly anyway."""
    shown, unusual = defaultdict[str, set[str]](set), set()
    for whole in public:
        table = whole.take(range(min(len(whole), _ROWS_FOR_A_MARK)))
        numeric = [column.name for column in columns if column.is_numeric and table.has(column.name)]
        if table.delimiter == "," and any("." in table.decimal_marks([name]) for name in numeric):
            shown[","].add(".")  # no other column can change the result, and a wide table has many
            continue
        shown[table.delimiter] |= table.decimal_marks(numeric)
        if not table.follows_custom(numeric):
            unusual.add(table.delimiter)
    return {delimiter: min(shown[delimiter]) for delimiter in sorted(unusual) if len(shown[delimiter]) == 1}


def _choose_columns(ours: Sequence[Table], reading: Reading) -> tuple[list[Column], Extractor | None, dict[str, str]]:
    """From the publisher's tables: the inputs, the extractor for their text, and why each other column is left out."""
    first, stated = ours[0], {column_key(name): kind for name, kind in reading.read_as}
    left_out = dict.fromkeys(map(column_key, reading.ignore_columns), IGNORED)
    left_out |= {column_key(reading.person_column): NAMES_PERSONS} if reading.person_column else {}
    left_out |= {column_key(reading.time_column): TIMES_THE_LABEL} if reading.time_column else {}
    skipped = {column_key(reading.label_column), column_key(reading.owner_column), *left_out}
    names = sorted(key for key in first.keys if key and key not in skipped)
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise InputError(f"{first.path} has two columns named {twice[0]!r}. Rename one.")
    for place in (place for place, key in enumerate(first.keys) if not key):
        if first.column(place).filled().any():
            left_out[f"column {place + 1}"] = COUNTS_ROWS if _counts_rows(first, place) else "it has no header"
    columns, prose = {}, []
    for name in names:
        if (name == "index" or name.startswith("unnamed:")) and name not in stated and _counts_rows(first, name):
            left_out[name] = COUNTS_ROWS
            continue
        cells: list[Cell] = [cell for table in ours if table.has(name) for cell in table.cells(name)]
        kind, cells = stated.get(name), without_codes(cells, name, reading)
        columns[name] = with_stated_gaps(
            infer_column(name, cells, "category" if kind == "text" else kind, reading.file.date_order), reading
        )
        if kind == "text" or (kind is None and columns[name].categories is not None and is_prose(cells)):
            prose.append(name)
        if columns[name].categories == ():
            left_out[name] = "it is empty" if all(map(is_missing, cells)) else "none of its values occurs twice"
    if not reading.find_text and reading.features.are_raw and any(c.categories != () for c in columns.values()):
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


def without_codes(cells: list[Cell], name: str, reading: Reading) -> list[Cell]:
    """So that a code does not decide what the column holds."""
    distinct, stated = set(cells), reading.codes_of(name)
    coded: set[Cell] = distinct.intersection(ZERO_DATES if reading.screen else ())
    coded |= set(filter(Gaps.stated(stated).has, distinct)) if stated else set()
    return ["" if cell in coded else cell for cell in cells] if coded else cells


def with_stated_gaps(column: Column, reading: Reading) -> Column:
    """`column` with the codes that the scenario states for it. One that is said to have gaps gets a mark for them."""
    stated = reading.codes_of(column.name)
    gaps = Gaps.stated(stated, of_numbers=column.is_numeric)
    if column.date:
        days = [day for code in stated if (day := days_of(as_text(code), column.date)) is not None]
        gaps = Gaps(codes=days, words=(*gaps.words, *(ZERO_DATES if reading.screen else ())))
    has_gaps = column.marks_missing or reading.mark_gaps or bool(stated and reading.states_codes_of(column.name))
    marks = has_gaps and column.categories is None
    return column.model_copy(update={"gaps": gaps if gaps.codes or gaps.words else None, "marks_missing": marks})


def _counts_rows(table: Table, column: str | int) -> bool:
    """Whole numbers that mostly differ. Nothing is learned from those but the order of a file."""
    texts = [as_text(cell) for cell in table.cells(column)]
    return all(text.isdecimal() for text in texts) and len(set(texts)) > 0.5 * len(texts)
