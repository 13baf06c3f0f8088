"""The commands of a signed sale, before the contracts."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.console import Anyway, Json, ScenarioFile, Settings, answer, scenario_from, working
from fedpact.errors import InputError
from fedpact.offers.folders import OwnerFolder
from fedpact.owner.bids import price_list_in
from fedpact.report.deployment import offer_summary
from fedpact.report.document import Document, ReportSection
from fedpact.report.owner import bid_document, check_document, price_table

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that the publisher sent.")]
Encoding = Annotated[str | None, typer.Option(metavar="NAME", help="Your file's, if it is not UTF-8. Such as cp1252.")]
Rows = Annotated[int | None, typer.Option(metavar="N", help="How many rows you declare. This becomes public.")]


@app.command()
def offer(
    path: ScenarioFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the offer.")],
    closes: Annotated[
        datetime | None,
        typer.Option(metavar="DATE", formats=["%Y-%m-%d"], help="The last day for bids, as 2030-01-31."),
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Write a signed offer for each owner: fixed terms, or a call for bids."""
    with working():
        result = fedpact.offer(scenario_from(path, settings), out, closes=closes.date() if closes else None)
    deploy = f"fedpact deploy {path} --bids {result.bids} --out DIR --address HOST:PORT"
    answer(result, offer_summary(result, deploy), as_json)


@app.command()
def check(
    folder: Folder,
    data: Annotated[Path, typer.Option(metavar="FILE", help="Your data file.")],
    rows: Rows = None,
    encoding: Encoding = None,
    as_json: Json = False,
) -> None:
    """Hold an owner's file against an offer. It sends nothing."""
    with working():
        result = fedpact.check(folder, data=data, rows=rows, encoding=encoding)
    answer(result, check_document(result), as_json)
    raise typer.Exit(0 if result.ok else 2)


@app.command()
def bid(
    folder: Folder,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Your data file.")] = None,
    unit_cost: Annotated[float | None, typer.Option(help="What one row costs you.")] = None,
    fixed_cost: Annotated[float, typer.Option(help="What taking part at all costs you.")] = 0,
    leak_price: Annotated[float, typer.Option(help="What you ask for each unit of epsilon.")] = 0,
    tier_cost: Annotated[
        list[str] | None,
        typer.Option(metavar="TIER=COST", help="What one tier costs you, in place of that. Repeatable."),
    ] = None,
    refuse: Annotated[
        list[str] | None, typer.Option(metavar="TIER", help="A tier that you will not take. Repeatable.")
    ] = None,
    capacity: Annotated[int | None, typer.Option(metavar="N", help="The most rows that you will train on.")] = None,
    rows: Rows = None,
    encoding: Encoding = None,
    pick: Annotated[
        int | None, typer.Option(metavar="LINE", help="Under a menu: take this line, or 0 for none.")
    ] = None,
    decline: Annotated[bool, typer.Option("--decline", help="Say no, and take back any earlier bid.")] = False,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="A folder that keys wrote. By default, new keys are made.")
    ] = None,
    anyway: Anyway = False,
    as_json: Json = False,
) -> None:
    """Answer an offer with one signed file. Once a menu's list is in the folder, show that."""
    with working():
        sent = OwnerFolder.at(folder)
        offered, last = price_list_in(sent), sent.bid()
        if pick is None and data is None and not decline and offered and last:
            section = ReportSection("Your price list", [price_table(sent.terms, offered.lines, last[1], None)])
            shown = Document("", [f"Pick a line, or 0 to stay out: fedpact bid {folder} --pick LINE"], [section])
        else:
            shown, costs = None, _tier_costs(tier_cost or [])
            result = fedpact.bid(
                folder,
                data=data,
                unit_cost=unit_cost,
                fixed_cost=fixed_cost,
                leak_price=leak_price,
                tier_costs=costs,
                refuses=refuse or (),
                capacity=capacity,
                rows=rows,
                encoding=encoding,
                pick=pick,
                decline=decline,
                keys=keys,
                anyway=anyway,
            )
    if shown and offered:
        answer(offered, shown, as_json)
    else:
        answer(result, bid_document(result, sent, is_pick=pick is not None), as_json)


def _tier_costs(settings: list[str]) -> dict[str, float]:
    try:
        return {name.strip(): float(cost) for name, _, cost in (setting.rpartition("=") for setting in settings)}
    except ValueError:
        raise InputError("--tier-cost needs a tier and a number. Write it as open=120.") from None
