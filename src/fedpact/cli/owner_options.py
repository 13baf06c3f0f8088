"""The options by which an owner states its own choices, in `check`, `bid`, `join` and `approve`."""

from pathlib import Path
from typing import Annotated

import typer

from fedpact.errors import InputError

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
    float | None,
    typer.Option(
        metavar="EPSILON",
        help="The most for this offer. Below your contract's ε, it may cost all your pay.",
    ),
]
Keys = Annotated[
    Path | None, typer.Option(metavar="DIR", help="A folder that keys wrote, to check that this is the same home.")
]
NoNoise = Annotated[bool, typer.Option("--no-noise", help="Take part although no noise protects your rows.")]
Rows = Annotated[
    int | None, typer.Option(metavar="N", help="About how many rows you have. This becomes public, so round it.")
]
UnitCost = Annotated[float | None, typer.Option(help="What one row costs you.")]
FixedCost = Annotated[float, typer.Option(help="What taking part at all costs you.")]
LeakPrice = Annotated[float, typer.Option(help="What you ask for each unit of epsilon.")]
TierCosts = Annotated[
    list[str] | None,
    typer.Option(metavar="TIER=COST", help="What one tier costs you, in place of that. Repeatable."),
]
Refuses = Annotated[list[str] | None, typer.Option(metavar="TIER", help="A tier that you will not take. Repeatable.")]
Capacity = Annotated[int | None, typer.Option(metavar="N", help="The most rows that you will train on.")]
PickedLine = Annotated[int | None, typer.Option(metavar="LINE", help="Under a menu: take this line, or 0 for none.")]


def tier_costs(settings: list[str]) -> dict[str, float]:
    """From the values of --tier-cost."""
    try:
        return {name.strip(): float(cost) for name, _, cost in (setting.rpartition("=") for setting in settings)}
    except ValueError:
        raise InputError("--tier-cost needs a tier and a number. Write it as open=120.") from None
