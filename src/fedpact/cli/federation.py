"""The commands of a federation on separate machines."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.api.joining import own_copy
from fedpact.cli import owner_options as own
from fedpact.cli.common import Anyway, Json, ScenarioFile, Settings, answer, scenario_from, tell, working
from fedpact.errors import InputError
from fedpact.home import Home
from fedpact.node.documents import members_document
from fedpact.node.peers import HubMembers
from fedpact.owner.acceptance import awarded_at
from fedpact.publisher.run_folder import REPORT
from fedpact.report.deployment import award_summary
from fedpact.report.document import Document
from fedpact.report.owner import contract_document, membership_document, peers_section
from fedpact.report.run import run_document

app = typer.Typer()
Data = Annotated[
    Path | None, typer.Option(metavar="FILE", help="Your data file, in place of the one that you bid with.")
]


@app.command()
def peers(
    path: Annotated[
        Path | None,
        typer.Argument(metavar="[DIR]", help="Your folder, with the award's files. Left out, your hubs' members."),
    ] = None,
    confirm: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME=FINGERPRINT", help="What that peer has read out to you. With --code, its name. Repeatable."
        ),
    ] = None,
    code: Annotated[
        str | None,
        typer.Option("--code", metavar="CODE", help="The code of a hub's members, as those peers read it out."),
    ] = None,
    withdraw: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="Count on this peer no more. Repeatable.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Show with whom an owner would share its noise, and confirm them."""
    with working():
        pairs = [setting.rpartition("=") for setting in confirm or ()]
        if code is None and not all(name for name, _, _ in pairs):
            raise InputError('--confirm needs a name and a fingerprint, as "South=3f2a 91c0 ...", or else --code.')
        heard = {name.strip(): said for name, _, said in pairs} if code is None else confirm
        result = fedpact.peers(path, confirm=heard, code=code, withdraw=withdraw or ())
    shown = members_document(result) if isinstance(result, HubMembers) else Document("", [], [peers_section(result)])
    answer(result, shown, as_json)


@app.command()
def deploy(
    path: ScenarioFile,
    out: Annotated[Path, typer.Option(metavar="DIR", help="A new folder for the deployment.")],
    address: Annotated[str, typer.Option(metavar="HOST:PORT", help="Where owners will reach the publisher.")],
    keys: Annotated[
        list[Path] | None,
        typer.Option(hidden=True),  # so that a call from release 0.2 is told the new steps
    ] = None,
    bids: Annotated[
        list[Path] | None, typer.Option(metavar="DIR", help="The signed bids: a folder of them, or a file. Repeatable.")
    ] = None,
    offer: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="The folder that offer wrote. By default, the one above the bids."),
    ] = None,
    without: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="Under a menu: go on without this owner's pick. Repeatable."),
    ] = None,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="A chain from your organisation's own authority, as PEM.")
    ] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Award the contracts from the bids, and write a Flower app and a folder for each owner."""
    with working():
        result = fedpact.deploy(
            scenario_from(path, settings),
            out,
            address=address,
            keys=keys or (),
            bids=bids or (),
            offer=offer,
            without=without or (),
            certificate=certificate,
        )
    answer(result, award_summary(result, f"fedpact serve {path} {out}"), as_json)


@app.command()
def serve(
    path: ScenarioFile,
    deployment: Annotated[Path, typer.Argument(metavar="DIR", help="The folder that deploy wrote.")],
    listen: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="By default, the deployment's address.")
    ] = None,
    timeout: Annotated[float, typer.Option(metavar="SECONDS", help="How long a round waits for owners.")] = 300,
    quorum: Annotated[float, typer.Option(help="The share of owners that must answer in a round.")] = 0.5,
    certificate: Annotated[
        Path | None, typer.Option(metavar="FILE", help="The chain that deploy was given, or a renewed one.")
    ] = None,
    key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Be the publisher of a deployment: train, pay and report. The same command resumes."""
    with working():
        scenario = scenario_from(path, settings)
        result = fedpact.serve(
            scenario, deployment, listen=listen, timeout=timeout, quorum=quorum, certificate=certificate, key=key
        )
    answer(result, run_document(scenario, result), as_json, result.folder / REPORT)


@app.command()
def join(
    path: Annotated[Path, typer.Argument(metavar="DIR", help="Your folder, with the award's files copied in.")],
    data: Data = None,
    keys: own.Keys = None,
    accept: Annotated[bool, typer.Option("--accept", help="Accept the contract without being asked.")] = False,
    no_noise: own.NoNoise = False,
    anyway: Anyway = False,
    encoding: own.Encoding = None,
    sheet: own.Sheet = None,
    decimal: own.Decimal = None,
    date_order: own.DateOrder = None,
    person_column: own.PersonColumn = None,
    ignore_columns: own.IgnoreColumns = None,
    account: own.AccountName = None,
    max_epsilon: own.MaxEpsilon = None,
    colluders: Annotated[
        int | None, typer.Option(metavar="N", help="Refuse sums that allow for fewer colluding peers than this.")
    ] = None,
    device: Annotated[str | None, typer.Option(metavar="NAME", help="Where PyTorch trains, such as cuda.")] = None,
    as_json: Json = False,
) -> None:
    """Read and accept an owner's contract, and train until the publisher sends the statement."""

    def consents() -> bool:
        tell(contract_document(awarded_at(path, Home.current())))
        try:
            return accept or typer.confirm("\nDo you accept this contract?", err=True)
        except typer.Abort:  # nobody is there to answer
            return False

    with working():
        result = fedpact.join(
            path,
            data=data,
            keys=keys,
            accept=consents,
            no_noise=no_noise,
            anyway=anyway,
            encoding=encoding,
            sheet=sheet,
            decimal=decimal,
            date_order=date_order,
            person_column=person_column,
            ignore_columns=ignore_columns or (),
            account=account,
            max_epsilon=max_epsilon,
            colluders=colluders,
            device=device,
        )
        document = membership_document(result, own_copy(path))
    answer(result, document, as_json, result.report)
