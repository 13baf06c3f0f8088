"""A document in the terminal."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fedpact.names import visible
from fedpact.report.document import Block, Command, Document, Folded, ReportTable

_MOST_UNFOLDED = 3


def plain(text: str, style: str = "") -> Text:
    """Text that neither Rich nor the terminal will interpret."""
    return Text(visible(text), style=style)


def show(document: Document, console: Console) -> None:
    """Print the answer, the text and tables of the `in_terminal` sections, and the notes. Charts are left out."""
    if document.answer:
        console.print(plain("\n".join(document.answer), "bold"))
    for section in document.sections:
        blocks = [part for block in section.blocks for part in _printable(block)]
        if section.in_terminal and blocks:
            console.print()
            console.print(plain(section.title, "bold cyan"))
            for before, block in pairwise([None, *blocks]):
                if isinstance(block, str):
                    console.print(plain(block))
                elif isinstance(block, Command):  # it is copied, so no line break may get into it
                    console.print(plain(block.text), soft_wrap=True)
                elif block:
                    if isinstance(before, ReportTable):
                        console.print()
                    for part in _fitted(block, console.width):
                        console.print(_table(part))
    if document.notes:
        console.print()
    for note in document.notes:
        console.print(plain(f"Note: {note}", "yellow"))


def _printable(block: Block) -> Sequence[str | Command | ReportTable]:
    if isinstance(block, Folded):
        return block.details if len(block.details) <= _MOST_UNFOLDED else [f"{block.summary} The JSON says why."]
    return [block] if isinstance(block, str | Command | ReportTable) else []


def _width(table: ReportTable, column: int) -> int:
    cells = [row[column] for row in (*table.shown, table.total) if row]
    return max(map(len, [*table.headers[column].split(), *cells]), default=0)


def _fitted(table: ReportTable, width: int) -> Iterator[ReportTable]:
    """A table that is too wide goes on below, with its first columns again, so that no number is cut off."""
    words = list(range(table.text_columns))
    room = width - sum(min(_width(table, column), 20) + 2 for column in words)
    groups: list[list[int]] = [[]]
    used = 0
    for column in range(table.text_columns, len(table.headers)):
        needed = _width(table, column) + 2
        if groups[-1] and used + needed > room:
            groups.append([])
            used = 0
        groups[-1].append(column)
        used += needed
    for group in groups:
        headers, *rows = ([row[column] for column in words + group] for row in (table.headers, *table.rows))
        total = [table.total[column] for column in words + group] if table.total else []
        yield ReportTable(headers, rows, table.text_columns, total)


def _table(table: ReportTable) -> RichTable:
    result = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    result.caption = table.remark or None
    for index, header in enumerate(table.headers):
        if index < table.text_columns:
            result.add_column(plain(header), overflow="fold")
        else:  # headers may wrap, but a number is never broken
            result.add_column(plain(header), justify="right", min_width=_width(table, index))
    for row in table.shown:
        result.add_row(*map(plain, row))
    if table.total:
        result.add_row(*map(plain, table.total), style="bold")
    return result
