"""The commands of a federation on separate machines."""

from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.api.joining import contract_in_words
from fedpact.cli.console import Anyway, Json, ScenarioFile, Settings, answer, scenario_from, tell, working
from fedpact.offers.folders import OwnerFolder
from fedpact.owner.files import OWNER
from fedpact.publisher.run_folder import REPORT
from fedpact.report.account import account_document
from fedpact.report.deployment import award_summary
from fedpact.report.document import Document, ReportSection, ReportTable
from fedpact.report.owner import membership_document
from fedpact.report.run import run_document

app = typer.Typer()
Data = Annotated[Path | None, typer.Option(metavar="FILE", help="Your data file, in place of the one in owner.toml.")]


@app.command()
def keys(
    name: Annotated[str, typer.Argument(metavar="NAME", help="Your name in the publisher's roster.")],
    out: Annotated[Path, typer.Option(metavar="DIR", help="A folder that stays with you.")],
    as_json: Json = False,
) -> None:
    """Make an owner's lasting keys, or show their fingerprint."""
    with working():
        result = fedpact.keys(name, out)
    words = [
        f"Your fingerprint, for the publisher and the other owners to confirm: {result.fingerprint}",
        f"Keep {out} to yourself. To use these keys, add --keys {out} to `fedpact bid` and `fedpact join`.",
    ]
    answer(result, Document("", words, []), as_json)


@app.command()
def peers(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Your owner.toml.")], as_json: Json = False
) -> None:
    """Show with whom an owner would share its noise."""
    with working():
        result = fedpact.peers(path)
    words = (
        "Before you join, have each owner confirm its fingerprint by a route that does not pass the publisher. Your ε "
        f"holds if no more than {result.colluders:,} of them help the publisher, or are made up."
    )
    table = ReportTable(["Owner", "Fingerprint"], [[peer.name, peer.fingerprint] for peer in result.peers], 2)
    answer(result, Document("", [words], [ReportSection("Peers", [table])]), as_json)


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
    settings: Settings = None,
    as_json: Json = False,
) -> None:
    """Be the publisher of a deployment: train, pay and report. The same command resumes."""
    with working():
        scenario = scenario_from(path, settings)
        result = fedpact.serve(scenario, deployment, listen=listen, timeout=timeout, quorum=quorum)
    answer(result, run_document(scenario, result), as_json, result.folder / REPORT)


@app.command()
def join(
    path: Annotated[Path, typer.Argument(metavar="DIR", help="Your folder, or the owner.toml in it.")],
    data: Data = None,
    keys: Annotated[
        Path | None, typer.Option(metavar="DIR", help="The folder of keys that you gave to bid, if any.")
    ] = None,
    accept: Annotated[bool, typer.Option("--accept", help="Accept the contract without being asked.")] = False,
    anyway: Anyway = False,
    as_json: Json = False,
) -> None:
    """Read and accept an owner's contract, and train until the publisher sends the statement."""

    def consents() -> bool:
        tell(contract_in_words(OwnerFolder.at(path), path / OWNER if path.is_dir() else path))
        try:
            return accept or typer.confirm("\nDo you accept this contract?", err=True)
        except typer.Abort:  # nobody is there to answer
            return False

    with working():
        result = fedpact.join(path, data=data, keys=keys, accept=consents, anyway=anyway)
        document = membership_document(result, OwnerFolder.at(path))
    answer(result, document, as_json, result.report)


@app.command()
def account(
    path: Annotated[Path, typer.Argument(metavar="FILE", help="Your data file, its account, or an owner.toml.")],
    limit: Annotated[float | None, typer.Option(metavar="EPSILON", help="Set the data's lifetime limit.")] = None,
    delta: Annotated[float | None, typer.Option(help="Set the delta of that limit. At first it is 1e-5.")] = None,
    merge: Annotated[
        list[Path] | None, typer.Option(metavar="ACCOUNT", help="Count another account of this data too. Repeatable.")
    ] = None,
    data: Data = None,
    as_json: Json = False,
) -> None:
    """Show the privacy that your data has spent, set its limit, and see whether a contract fits."""
    with working():
        result = fedpact.account(path, limit=limit, delta=delta, merge=merge or (), data=data)
    answer(result, account_document(result), as_json)
