"""The commands of a signed sale, before the contracts."""

import sys
from datetime import datetime
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli import owner_options as own
from fedpact.cli.common import Anyway, Json, ScenarioFile, Settings, answer, scenario_from, tell, working
from fedpact.home import Home
from fedpact.offers.folders import OFFER_PAGE
from fedpact.owner.bids import price_list_in
from fedpact.owner.dealing import Dealing
from fedpact.owner.findings import FileCheck
from fedpact.report.deployment import offer_summary
from fedpact.report.document import Document, ReportSection
from fedpact.report.owner import bid_document, check_document, price_table

app = typer.Typer()

Folder = Annotated[Path, typer.Argument(metavar="DIR", help="The folder that the publisher sent.")]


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
    rows: own.Rows = None,
    encoding: own.Encoding = None,
    sheet: own.Sheet = None,
    decimal: own.Decimal = None,
    date_order: own.DateOrder = None,
    person_column: own.PersonColumn = None,
    ignore_columns: own.IgnoreColumns = None,
    account: own.AccountName = None,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Keep what it proposes, and these options, without being asked.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Hold an owner's file against an offer, and propose how to read it. It sends nothing."""
    with working():
        checked = partial(
            fedpact.check,
            folder,
            data=data,
            rows=rows,
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            date_order=date_order,
            person_column=person_column,
            ignore_columns=ignore_columns or (),
            account=account,
        )
        result = checked(confirm=confirm)
        if result.proposed and not (confirm or as_json) and _confirms(result):
            result = checked(confirm=True)
        dealing = Dealing.at(folder, Home.current(), person_column=person_column)
    answer(result, check_document(result, dealing), as_json, dealing.received.path / OFFER_PAGE)
    raise typer.Exit(0 if result.ok else 2)


@app.command()
def bid(
    folder: Folder,
    data: Annotated[Path | None, typer.Option(metavar="FILE", help="Your data file.")] = None,
    unit_cost: own.UnitCost = None,
    fixed_cost: own.FixedCost = 0,
    leak_price: own.LeakPrice = 0,
    tier_cost: own.TierCosts = None,
    refuse: own.Refuses = None,
    capacity: own.Capacity = None,
    rows: own.Rows = None,
    encoding: own.Encoding = None,
    sheet: own.Sheet = None,
    decimal: own.Decimal = None,
    date_order: own.DateOrder = None,
    person_column: own.PersonColumn = None,
    ignore_columns: own.IgnoreColumns = None,
    account: own.AccountName = None,
    max_epsilon: own.MaxEpsilon = None,
    pick: own.PickedLine = None,
    decline: Annotated[bool, typer.Option("--decline", help="Say no, and take back any earlier bid.")] = False,
    keys: own.Keys = None,
    anyway: Anyway = False,
    accept: Annotated[
        bool, typer.Option("--accept", help="Accept the pinned code and weights, if the appraisal needs them.")
    ] = False,
    no_noise: own.NoNoise = False,
    as_json: Json = False,
) -> None:
    """Answer an offer with one signed file. Once a menu's list is in the folder, show that."""
    with working():
        dealing = Dealing.at(folder, Home.current())
        sent, (_, offered) = dealing.kept, price_list_in(dealing) or (None, None)
        last = sent.bid()
        if pick is None and data is None and not decline and offered and last:
            section = ReportSection("Your price list", [price_table(sent.terms, offered.lines, last[1], None)])
            shown = Document("", [f"Pick a line, or 0 to stay out: fedpact bid {folder} --pick LINE"], [section])
        else:
            shown, costs = None, own.tier_costs(tier_cost or [])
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
                sheet=sheet,
                decimal=decimal,
                date_order=date_order,
                person_column=person_column,
                ignore_columns=ignore_columns or (),
                account=account,
                max_epsilon=max_epsilon,
                pick=pick,
                decline=decline,
                keys=keys,
                anyway=anyway,
                accept=accept,
                no_noise=no_noise,
            )
    if shown and offered:
        answer(offered, shown, as_json)
    else:
        answer(result, bid_document(result, sent, is_pick=pick is not None), as_json)


def _confirms(result: FileCheck) -> bool:
    """Only a person at a terminal is asked."""
    if not sys.stdin.isatty():
        return False
    tell(Document("", [finding.message for finding in result.findings if finding.value], []))
    return typer.confirm("\nIs that how your file is written?", err=True)
