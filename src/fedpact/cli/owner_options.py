"""The options by which an owner states its own choices, in `check`, `bid` and `join`."""

from pathlib import Path
from typing import Annotated

import typer

Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Your file's, if it is not UTF-8. Such as cp1252.")]
Sheet = Annotated[str | None, typer.Option(metavar="NAME", help="The sheet to read, in a workbook.")]
Decimal = Annotated[
    str | None, typer.Option(metavar="MARK", help="Your file's decimal mark, if it is not the publisher's.")
]
DateOrder = Annotated[
    str | None, typer.Option(metavar="day|month", help="Which comes first in your dates, such as 03/04/2021.")
]
PersonColumn = Annotated[
    str | None,
    typer.Option(metavar="COLUMN", help="The column that says whose a row is. Epsilon is then for a person."),
]
IgnoreColumns = Annotated[
    list[str] | None, typer.Option(metavar="COLUMN", help="A column that repeats, but is no person's ID. Repeatable.")
]
AccountName = Annotated[
    str | None, typer.Option(metavar="NAME", help="An account in your home, for other people than its main one's.")
]
MaxEpsilon = Annotated[
    float | None, typer.Option(metavar="EPSILON", help="The most that you spend on this offer. Later rounds go unpaid.")
]
Keys = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder that keys wrote, to check that this is the same home.")
]
NoNoise = Annotated[bool, typer.Option("--no-noise", help="Take part although no noise protects your rows.")]
