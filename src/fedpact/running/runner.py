"""Plan, train and pay, from wherever the folder's ledger stopped."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from importlib.metadata import version
from pathlib import Path

from fedpact.basics import Progress, write_whole
from fedpact.federation.materials import with_data
from fedpact.federation.rounds import Owners
from fedpact.planning.planner import make_plan
from fedpact.planning.results import Plan
from fedpact.running import folder as files
from fedpact.running.results import Run
from fedpact.running.summary import summarise
from fedpact.running.venture import Venture
from fedpact.scenario import Scenario
from fedpact.settlement.ledger import History, Ledger
from fedpact.settlement.payouts import payouts_csv, settle, settle_workers
from fedpact.settlement.records import Terms
from fedpact.settlement.statements import file_name, statements
from fedpact.training.predictor import model_file

Engine = Callable[[Venture], AbstractContextManager[Owners]]
"""Checks its input when it is called, and reaches the owners while it is entered."""


def simulation(venture: Venture) -> AbstractContextManager[Owners]:
    return nullcontext(venture.simulated_owners())


def venture_for(scenario: Scenario, folder: Path, progress: Progress) -> Venture:
    """The run that `folder` has begun, or else a new one."""
    scenario = with_data(scenario)
    terms = files.history_for(scenario, folder).terms
    plan = Plan.model_validate(terms.plan) if terms else make_plan(scenario, progress)
    return Venture(scenario, plan, terms.contract if terms else None, progress)


def carry_out(venture: Venture, folder: Path, engine: Engine, progress: Progress, report: Callable[[Run], None]) -> Run:
    # Everything that can be wrong with the input is found before the folder is touched.
    reaching, federation, rounds = engine(venture), venture.federation, venture.contract.rounds
    with files.claimed(folder):
        ledger, history = Ledger(folder), begin(venture, folder)
        federation.resume(history.rounds, history.checkpoint)
        if len(federation.rounds) < rounds:
            with reaching as owners:
                while len(federation.rounds) < rounds:
                    ledger.add_round(*federation.play(owners, venture.inspector))
                    progress("Training", len(federation.rounds), rounds)
        result = _close(venture, folder, closed=history.close is not None)
        report(result)
        return result


def begin(venture: Venture, folder: Path) -> History:
    """Write the terms into a claimed folder, unless they are there."""
    scenario, fingerprints = venture.scenario, venture.workshop.fingerprints()
    history = files.history_for(scenario, folder)
    if history.terms is None:
        Ledger(folder).open(
            Terms(
                contract=venture.contract,
                scenario=scenario.model_dump(mode="json"),
                plan=venture.plan.model_dump(mode="json"),
                fingerprints=fingerprints,
                versions={name: version(name) for name in ("fedpact", "torch", "numpy", "dp-accounting")},
            )
        )
    elif history.terms.fingerprints != fingerprints:
        changed = "model" if history.terms.fingerprints["model"] != fingerprints["model"] else "data"
        raise scenario.problem(f"the {changed} has changed since the run in {folder} began. Use another folder.")
    plan = history.terms.plan if history.terms else venture.plan.model_dump(mode="json")
    write_whole(folder / files.PLAN, json.dumps(plan, indent=2, ensure_ascii=False).encode())
    return history


def _close(venture: Venture, folder: Path, *, closed: bool) -> Run:
    contract, federation, workshop, ledger = venture.contract, venture.federation, venture.workshop, Ledger(folder)
    settled = settle(contract, federation.rounds)
    model = model_file(workshop.card, workshop.learner.state_dict(federation.server.parameters))
    if not closed:
        ledger.close(settled.payouts, settle_workers(contract), model)
    head = ledger.head()
    if not (folder / files.MODEL).exists():  # a later release might write the same weights as other bytes
        write_whole(folder / files.MODEL, model)
    write_whole(folder / files.PAYOUTS, payouts_csv(contract, settled.payouts))
    for place, statement in enumerate(statements(contract, settled, federation.epsilons(), head)):
        path = folder / files.STATEMENTS / file_name(place, statement.name)
        write_whole(path, statement.model_dump_json(indent=2).encode())
    return summarise(venture.plan, contract, federation, settled, head, folder)
