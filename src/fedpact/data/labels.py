"""Read the labels of the user's rows, as classes or as numbers."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.data.columns import MAGNITUDES, Column, category_places, is_money
from fedpact.data.sources import SourceRows
from fedpact.errors import InputError
from fedpact.tables import (
    Table,
    as_text,
    is_missing,
    mostly_numbers,
    plain_name,
    readings_of,
    unit_of,
)

MOST_CLASSES = 1000
_SPREADSHEET_ERROR = re.compile(r"#(N/A|REF!|VALUE!|DIV/0!|NAME\?|NUM!|NULL!)")


def label_unit(sources: Sequence[SourceRows]) -> str | None:
    """What stands beside most of a regression's labels, if anything."""
    units = Counter(unit_of(label)[1] for part in sources for label in part.labels)
    bare = units.pop("", 0)
    return next(
        (unit for unit, _ in units.most_common(1) if units.total() > bare and unit.lower() not in MAGNITUDES), None
    )


def label_unit_fault(known: str | None, unit: str) -> str | None:
    """What is wrong with a label in `unit`, where the publisher's have `known`. `$` and `USD` may be the same."""
    if known and is_money(known) and is_money(unit) and known.isalpha() != unit.isalpha():
        return None
    return Column(name="", unit=known).unit_fault(unit)


def label_values(part: SourceRows, column: str, task: str, unit: str | None) -> NDArray[Any]:
    """Numbers for regression, and else text as it is written."""
    texts = {label: as_text(label) for label in set(part.labels)}
    if task != "multilabel":
        numeric = task == "regression" or all(is_missing(text) or readings_of(text) for text in texts.values())
        lacking = (label for label in texts if is_missing(label) or _SPREADSHEET_ERROR.fullmatch(texts[label]))
        if blank := [label for label in lacking if numeric or texts[label][:1] in ("", "#")]:
            raise InputError(
                f"{part.where(min(map(part.labels.index, blank)))} has no {column}. Give one, or remove the row."
            )
    if task != "regression":
        return np.array([texts[label] for label in part.labels], dtype=object)
    if isinstance(part.body, Table):
        return part.body.column_numbers(column, part.body.keys, unit_fault=partial(label_unit_fault, unit))
    if not all(isinstance(label, float) for label in texts):
        raise InputError(f"{part.origin} has labels that are not numbers. Leave training.task out to classify.")
    return np.array(part.labels)


def class_names(public: list[str]) -> tuple[str, ...]:
    """As they are written. But 1.0 is 1 if all are whole numbers, or if both spellings are there."""
    whole = all(re.fullmatch(r"-?\d+", plain_name(text)) for text in public)
    names = {plain_name(text) if whole or plain_name(text) in public else text for text in public}
    return tuple(sorted(names, key=natural_order))


def refuse_measurements(values: NDArray[np.str_], column: str) -> None:
    """Labels that nearly all differ are no classes."""
    distinct = np.unique(values).tolist()
    if len(distinct) > MOST_CLASSES or (len(distinct) > max(20, len(values) / 5) and mostly_numbers(distinct)):
        raise InputError(
            f'{column} has {len(distinct):,} different values, too many for classes. Set training.task = "regression", '
            "or name another training.label_column."
        )


def refuse_test_classes(ours: NDArray[Any], test: NDArray[Any], classes: Sequence[str], *, stated: bool) -> None:
    """Where the user's test rows have a class that the publisher's lack, a label is likelier wrong than rare."""
    known = set(category_places(ours.tolist(), classes).tolist())
    if stated and (strangers := [name for place, name in enumerate(classes) if place not in known]):
        raise only_in_test(strangers, [classes[place] for place in sorted(known)])


def only_in_test(strangers: Sequence[str], known: Sequence[str]) -> InputError:
    """The error for classes that the publisher's rows lack."""
    return InputError(
        f"Only the test rows have the class {', '.join(map(repr, strangers[:10]))}, and the publisher's have "
        f"{', '.join(map(repr, known[:10]))}. Spell them alike, or state training.classes if they differ."
    )


def natural_order(text: str) -> tuple[int, str]:
    """The sort key by which 10 comes after 9."""
    return len(text) if text.isdigit() else 0, text
