"""The commands of an owner who stays in a federation."""

import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

import fedpact
from fedpact.cli import owner_options as own
from fedpact.cli.console import Anyway, Json, answer, tell, working
from fedpact.node.peers import HubMembers
from fedpact.node.policy import KeptPolicy
from fedpact.node.settings import NodeSetup
from fedpact.report.document import Block, Command, Document, ReportSection, ReportTable
from fedpact.report.formatting import epsilon, money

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
            tell(_setup_document(result, "Your node is up. It stops with Ctrl-C, and goes on when you start it again."))
            signal.signal(signal.SIGTERM, signal.default_int_handler)
            with suppress(KeyboardInterrupt):  # that is how a node is meant to end
                result = fedpact.node()
    if result.is_up:
        document = _setup_document(result, "Your node is up, in another process.")
    elif wait:
        document = Document("", ["Your node has stopped."], [])
    else:
        document = _setup_document(result, "Your node is not up. Start it with `node()`.")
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
    answer(result, Document("", list(_policy_words(result)), []), as_json)


@app.command()
def leave(
    hub: Annotated[str | None, typer.Argument(metavar="[HUB]", help="Its address, if you belong to several.")] = None,
    as_json: Json = False,
) -> None:
    """Leave a hub, and stop its jobs. What you have given is still paid."""
    with working():
        result = fedpact.leave(hub)
    words = "You have left. Keep your node up until the statements of its jobs have come. Your results stay."
    answer(result, _setup_document(result, words), as_json)


def _setup_document(setup: NodeSetup, state: str) -> Document:
    words = [state, f"Your fingerprint, for the other parties to confirm: {setup.fingerprint}"]
    if any(hub.is_member for hub in setup.hubs):
        words.append("Your policy answers the jobs that it covers." if setup.has_policy else "Each job waits for you.")
    hubs = [[hub.address, hub.name + " (no more)" * (not hub.is_member), hub.publisher] for hub in setup.hubs]
    sets = [[name, "none" if limit is None else f"{limit:g}"] for name, limit in setup.limits.items()]
    tables = [
        ReportTable(["Hub", "You are", "The publisher's fingerprint"], hubs, 3),
        ReportTable(["Data set", "Its account's lifetime limit"], sets),
    ]
    return Document("", words, [ReportSection("Your node", tables)])


def _policy_words(kept: KeptPolicy) -> Iterator[str]:
    if (rules := kept.policy) is None:
        yield "You have no policy, so each job waits for you."
        return
    yield "Your node bids for a job and accepts it by itself, if it keeps to all of this."
    for title in ("publishers", "purposes", "columns", "algorithms"):
        listed = getattr(rules, title)
        yield f"{title.capitalize()}: {'any' if listed is None else ', '.join(map(repr, listed)) or 'none'}."
    yield f"It spends at most ε = {rules.max_epsilon:g}, and {rules.max_epsilon_a_year:g} with all jobs of 365 days."
    prices = rules.prices
    yield (
        f"In {prices.currency}, you ask {prices.unit_cost:,g} for a row, {prices.fixed_cost:,g} for taking part and "
        f"{prices.leak_price:,g} for each unit of ε. The last rises as your account fills."
    )
    fate = "waits for you" if rules.otherwise == "ask" else "is declined"
    yield f"Any other job {fate}, as does one with new code or weights, or with no noise."
    yield f"A bid leaves after {rules.answer_after_seconds:g} seconds. The copy that counts is {kept.file}."


def members_document(members: HubMembers) -> Document:
    """Each hub's members and their code."""
    sections = []
    for hub in members.hubs:
        rows = [[peer.name, peer.fingerprint, "yes" if peer.confirmed else "no"] for peer in hub.peers]
        code: list[Block] = ["The code of this list:", Command(hub.code)] if hub.code else []
        table = ReportTable(["Owner", "Fingerprint", "Confirmed"], rows, 3)
        sections.append(ReportSection(f"The hub at {hub.address}", [*code, table]))
    if all(peer.confirmed for hub in members.hubs for peer in hub.peers):
        return Document("", ["All of your peers are confirmed."], sections)
    words = [
        "A peer that you have not confirmed may be the publisher, so you add its noise too. Have each read out its "
        "code, by a route that does not pass the publisher. Then give `code=` what you hear, and `confirm=` its name."
    ]
    return Document("", words, sections)
