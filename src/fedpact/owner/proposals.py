"""Propose how an owner's file is read. This looks at all of its rows, so nothing holds until the owner confirms it."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from itertools import islice
from pathlib import Path
from typing import Any

from fedpact.data.dictionary import Dictionary
from fedpact.data.owner_file import OwnerSource
from fedpact.owner.encoding_check import encoding_name, other_encoding
from fedpact.owner.findings import FileFinding, doubt_if_several, to_confirm
from fedpact.owner.two_readings import two_reading_findings
from fedpact.tables import FileKeys, Table, as_text, column_key
from fedpact.tables.layouts import HEADER_WITHIN, kind_of
from fedpact.tables.text import marked_encoding
from fedpact.tables.workbooks import sheet_layouts

Opener = Callable[[FileKeys], OwnerSource]


def proposals(path: Path, dictionary: Dictionary, keys: FileKeys, opened: Opener) -> Iterator[FileFinding]:
    """A finding for each setting that the file needs and `keys` lack. Each takes those before it for granted."""
    if not (dictionary.encoder.columns and path.is_file()) or path.suffix.lower() == ".npz":
        return
    found = None
    if (kind := kind_of(path)) == "workbook" and not keys.sheet:
        found = _sheet(path, dictionary)
    elif kind == "text":
        found = _encoding(path, dictionary, keys, opened)
    if found:
        yield found
        keys = with_proposed(keys, [found])
    yield from two_reading_findings(opened(keys).rows, dictionary)


def with_proposed(keys: FileKeys, findings: Iterable[FileFinding]) -> FileKeys:
    """As they would be once all that the `findings` propose is confirmed."""
    proposed: dict[str, Any] = {found.setting: found.value for found in findings if found.setting and found.value}
    return replace(keys, **proposed)


def _names(dictionary: Dictionary) -> list[str]:
    return list(dict.fromkeys([dictionary.label_column, *(entry.name for entry in dictionary.entries)]))


def _sheet(path: Path, dictionary: Dictionary) -> FileFinding | None:
    """The one whose header has most of the columns. Among equals, that which the workbook opens at."""
    wanted, label = set(map(column_key, _names(dictionary))), column_key(dictionary.label_column)
    matches = {}
    for layout in sheet_layouts(path, FileKeys(), [], private=True):
        for _, cells in islice(layout.rows, HEADER_WITHIN):
            texts = list(map(as_text, cells))
            headers = {column_key(text) for text in (*texts, *(re.split(r"[(\[]", text)[0] for text in texts))}
            if label in headers:
                matches[str(layout.sheet)] = len(headers & wanted)
                break
    if len(matches) < 2:
        return None
    best = max(matches, key=matches.__getitem__)
    words = (
        f"{path} has a column {dictionary.label_column!r} in the sheets {', '.join(map(repr, matches))}, and only one "
        f"is read. That seems to be {best!r}. {to_confirm('sheet', repr(best))}"
    )
    return FileFinding(severity="doubt", kind="file", message=words, setting="sheet", value=best)


def _encoding(path: Path, dictionary: Dictionary, keys: FileKeys, opened: Opener) -> FileFinding | None:
    """A doubt if it reaches more than one person in the columns that are read, and else a note."""
    categories = (name for entry in dictionary.entries for name in entry.categories or ())
    names = {*categories, *dictionary.encoder.target.names, *_names(dictionary)}
    likely = None if marked_encoding(path) else other_encoding(path, keys.encoding, names)
    rows = opened(replace(keys, encoding=likely or keys.encoding)).rows
    table = rows.body
    assert isinstance(table, Table)
    columns, used = list(filter(table.has, _names(dictionary))), encoding_name(keys.encoding or "utf-8")
    if likely is None:
        if not (spoilt := dict(table.undecoded(columns))):
            return None
        words = (
            f"{path} is read as {encoding_name(str(table.encoding))}, but {len(spoilt):,} of {len(table):,} rows are "
            f"in another encoding, such as row {table.row_numbers[min(spoilt)]}. Mend their letters, and save it as "
            'UTF-8 (in Excel, "CSV UTF-8").'
        )
        return FileFinding(severity=doubt_if_several(spoilt, rows.persons), kind="file", message=words)
    reached = {row: text for name in columns for row, text in enumerate(table.texts(name)) if not text.isascii()}
    headers = [name for name in columns if not name.isascii()]
    effect = "No column in use is affected."
    if example := next(iter([*reached.values(), *headers]), None):
        spoils = "its header" if headers else f"{len(reached):,} of {len(table):,} rows"
        effect = f"That spoils {spoils}. In {encoding_name(likely)} it has {example[:60]!r}."
    seems = "is text in UTF-8" if likely == "utf-8" else f"seems to be text in {encoding_name(likely)}"
    words = f"{path} {seems}, but is read as {used}. {effect} {to_confirm('encoding', likely)}"
    severity = "doubt" if headers else doubt_if_several(reached, rows.persons)
    return FileFinding(severity=severity, kind="file", message=words, setting="encoding", value=likely)
