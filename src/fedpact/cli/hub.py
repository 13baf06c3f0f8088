"""The commands of a publisher whose federation stands."""

from dataclasses import replace
from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli.common import Json, ScenarioFile, Settings, answer, scenario_from, working
from fedpact.report.document import Block, Command, Document, ReportSection
from fedpact.report.formatting import moment, money
from fedpact.report.jobs import job_document, jobs_document
from fedpact.report.verdict import verdict_words

app = typer.Typer()


@app.command()
def hub(
    address: Annotated[
        str | None, typer.Argument(metavar="[HOST:PORT]", help="Where owners will reach it. By default, as last time.")
    ] = None,
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="An address of this machine, if that is another.")
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A certificate from your organisation's authority.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="That certificate's private key.")] = None,
    as_json: Json = False,
) -> None:
    """Be the publisher's standing server, until you stop it. The same command goes on with every job."""
    with working():
        result = fedpact.hub(address, listen=listen, certificate=certificate, key=key)
    answer(result, jobs_document(result), as_json)


@app.command()
def invite(
    name: Annotated[str, typer.Argument(metavar="NAME", help="What the owner is called in offers and by its peers.")],
    days: Annotated[float, typer.Option(metavar="N", help="How long the invitation lasts.")] = 7,
    revoke: Annotated[bool, typer.Option("--revoke", help="Instead, shut this owner out.")] = False,
    as_json: Json = False,
) -> None:
    """Make the line of text with which one owner joins your hub."""
    with working():
        result = fedpact.invite(name, days=days, revoke=revoke)
    if result.invitation and result.expires:
        words = f"It works once, until {moment(result.expires)}. Whoever uses it first is {result.name}."
        blocks: list[Block] = [
            Command(result.invitation),
            words,
            f"Your fingerprint, for owners to confirm: {result.fingerprint}",
        ]
        document = Document("", [], [ReportSection(f"Send this line to {result.name}, privately", blocks)])
    else:
        document = Document("", [f"{result.name} is shut out. It is paid for the rounds that it gave."], [])
    answer(result, document, as_json)


@app.command()
def submit(
    path: ScenarioFile,
    wait: Annotated[bool, typer.Option("--wait", help="Follow the job until it is over.")] = False,
    refresh: Annotated[str | None, typer.Option(metavar="JOB", help="Go on from this finished job's model.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Plan a scenario, and give it to your hub as a job."""
    with working():
        result = fedpact.submit(scenario_from(path, settings), wait=wait, refresh=refresh)
    document, plan = job_document(result), result.plan
    if not result.is_over:
        expected = [
            *verdict_words(plan),
            f"If all answer as you guess, you pay {money(plan.total_pay, plan.currency)}.",
        ]
        more = [ReportSection("What to expect", expected), ReportSection("What owners are sent", list(result.sent))]
        document = replace(document, sections=[*more, *document.sections])
    answer(result, document, as_json)
