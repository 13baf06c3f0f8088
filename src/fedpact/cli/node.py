"""The commands of an owner who stays in a federation."""

import signal
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli import owner_options as own
from fedpact.cli.common import Anyway, Json, answer, tell, working
from fedpact.node.documents import policy_words, setup_document
from fedpact.report.document import Document
from fedpact.report.formatting import epsilon, money
from fedpact.standing.jobs import Step

app = typer.Typer()


@app.command()
def node(
    invitation: Annotated[
        str | None, typer.Argument(metavar="[INVITATION]", help="The line that a publisher has sent you.")
    ] = None,
    data: Annotated[
        list[Path] | None,
        typer.Option(metavar="PATH", help="A file, a folder of exports, or a data set's description. Repeatable."),
    ] = None,
    limit: Annotated[
        float | None, typer.Option(metavar="EPSILON", help="The most that all jobs together may spend.")
    ] = None,
    no_limit: Annotated[bool, typer.Option("--no-limit", help="Say that there is no such limit.")] = False,
    wait: Annotated[bool, typer.Option(help="Stay up, or only join and keep these options.")] = True,
    as_json: Json = False,
) -> None:
    """Join a publisher's hub, and stay up to answer its jobs. Later it needs no arguments."""
    with working():
        result = fedpact.node(invitation, data=data or (), limit=limit, no_limit=no_limit, wait=False)
        if wait and not result.is_up:
            tell(setup_document(result, "Your node is up. It stops with Ctrl-C, and goes on when you start it again."))
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):  # that is how a node is meant to end
                result = fedpact.node()
    if result.is_up:
        document = setup_document(result, "Your node is up, in another process.")
    elif wait:
        document = Document("", ["Your node has stopped."], [])
    else:
        document = setup_document(result, "Your node is not up. Start it with `node()`.")
    answer(result, document, as_json)


@app.command()
def approve(
    job: Annotated[str, typer.Argument(metavar="JOB", help="Its name, as jobs lists it.")],
    unit_cost: own.UnitCost = None,
    fixed_cost: own.FixedCost = 0,
    leak_price: own.LeakPrice = 0,
    tier_cost: own.TierCosts = None,
    refuse: own.Refuses = None,
    capacity: own.Capacity = None,
    rows: own.Rows = None,
    data_set: Annotated[
        str | None, typer.Option(metavar="NAME", help="The one that answers, if the offer's columns do not tell.")
    ] = None,
    pick: own.PickedLine = None,
    accept: Annotated[bool, typer.Option("--accept", help="Also accept any award that this bid allows.")] = False,
    run_code: Annotated[bool, typer.Option("--run-code", help="Accept the code and weights that it pins.")] = False,
    no_noise: own.NoNoise = False,
    anyway: Anyway = False,
    step: Annotated[Step | None, typer.Option(help="Do nothing unless this step is the next.")] = None,
    as_json: Json = False,
) -> None:
    """Bid for a job of your node, or accept its award. With no costs, a bid has your policy's."""
    with working():
        result = fedpact.approve(
            job,
            unit_cost=unit_cost,
            fixed_cost=fixed_cost,
            leak_price=leak_price,
            tier_costs=own.tier_costs(tier_cost or []),
            refuses=refuse or (),
            capacity=capacity,
            rows=rows,
            data_set=data_set,
            pick=pick,
            accept=accept,
            run_code=run_code,
            no_noise=no_noise,
            anyway=anyway,
            step=step,
        )
    if result.amount is not None:
        words = [f"You have accepted the contract. It pays {money(result.amount, result.currency)}."]
    else:
        words = [f"You have bid with the data set {result.data_set}." if pick is None else "You have picked."]
        words += [f"Your appraisal has spent ε = {epsilon(result.epsilon)}."] if result.epsilon else []
        then = "your node accepts it" if accept else "read it with `jobs()`, and approve again"
        words.append(f"If a contract comes, {then}.")
    answer(result, Document("", words, [], result.notes), as_json)


@app.command()
def policy(
    file: Annotated[Path | None, typer.Argument(metavar="[FILE]", help="A policy's TOML file.")] = None,
    remove: Annotated[bool, typer.Option("--remove", help="Be asked about every job again.")] = False,
    as_json: Json = False,
) -> None:
    """Check a policy, and let your node answer by it. With no file, show the one that holds."""
    with working():
        result = fedpact.policy(file, remove=remove)
    answer(result, Document("", list(policy_words(result)), []), as_json)


@app.command()
def leave(
    hub: Annotated[str | None, typer.Argument(metavar="[HUB]", help="Its address, if you belong to several.")] = None,
    as_json: Json = False,
) -> None:
    """Leave a hub, and stop its jobs. What you have given is still paid."""
    with working():
        result = fedpact.leave(hub)
    words = "You have left. Keep your node up until the statements of its jobs have come. Your results stay."
    answer(result, setup_document(result, words), as_json)
