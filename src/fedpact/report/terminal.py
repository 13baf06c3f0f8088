"""A document in the terminal."""

import unicodedata

from rich import box
from rich.console import Console
from rich.table import Table as RichTable
from rich.text import Text

from fedpact.report.document import Document, Table


def plain(text: str, style: str = "") -> Text:
    """Text that neither Rich nor the terminal will interpret."""
    safe = "".join(ascii(c)[1:-1] if c != "\n" and unicodedata.category(c) in ("Cc", "Cs") else c for c in text)
    return Text(safe, style=style)


def show(document: Document, console: Console) -> None:
    console.print(plain(" ".join(document.answer), "bold"))
    for section in document.sections:
        blocks = [block for block in section.blocks if isinstance(block, str | Table)]
        if section.in_terminal and blocks:
            console.print()
            console.print(plain(section.title, "bold cyan"))
            for block in blocks:
                console.print(plain(block) if isinstance(block, str) else _table(block))
    if document.notes:
        console.print()
    for note in document.notes:
        console.print(plain(f"Note: {note}", "yellow"))


def _table(table: Table) -> RichTable:
    result = RichTable(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    result.caption = table.remark or None
    for index, header in enumerate(table.headers):
        if index < table.text_columns:
            result.add_column(plain(header), overflow="fold")
        else:  # headers may wrap, but a number is never broken
            width = max(map(len, [*header.split(), *(row[index] for row in table.shown)]))
            result.add_column(plain(header), justify="right", min_width=width)
    for row in table.shown:
        result.add_row(*map(plain, row))
    return result
