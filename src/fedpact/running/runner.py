"""Plan, train and pay, from wherever the folder's ledger stopped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from fedpact.basics import Progress
from fedpact.federation.materials import with_data
from fedpact.federation.rounds import Owners
from fedpact.planning.planner import make_plan
from fedpact.planning.results import Plan
from fedpact.running.books import close_books, open_books
from fedpact.running.folder import claimed, history_for
from fedpact.running.results import Run
from fedpact.running.summary import summarise
from fedpact.running.venture import Venture
from fedpact.scenario import Scenario
from fedpact.settlement.ledger import History, Ledger
from fedpact.training.predictor import model_file


def venture_for(scenario: Scenario, folder: Path, progress: Progress) -> Venture:
    """The run that `folder` has begun, or else a new one. The folder is not touched."""
    scenario = with_data(scenario)
    terms = history_for(scenario, folder).terms
    plan = Plan.model_validate(terms.plan) if terms else make_plan(scenario, progress)
    return Venture(scenario, plan, terms.contract if terms else None, progress)


def begin(venture: Venture, folder: Path) -> History:
    return open_books(folder, venture.scenario, venture.plan, venture.contract, venture.workshop.fingerprints())


def carry_out(
    venture: Venture,
    folder: Path,
    engine: AbstractContextManager[Owners],
    progress: Progress,
    report: Callable[[Scenario, Run], None],
) -> Run:
    """The `engine` reaches the owners. It is entered if rounds remain, and left once the folder is whole."""
    federation, contract, workshop = venture.federation, venture.contract, venture.workshop
    with claimed(folder), ExitStack() as stack:
        history = begin(venture, folder)
        federation.resume(history.rounds, history.checkpoint)
        if len(federation.rounds) < contract.rounds:
            progress("Training", len(federation.rounds), contract.rounds)
            owners = stack.enter_context(engine)
            while len(federation.rounds) < contract.rounds:
                Ledger(folder).add_round(*federation.play(owners, venture.inspector))
                progress("Training", len(federation.rounds), contract.rounds)
        model = model_file(workshop.card, workshop.learner.state_dict(federation.server.parameters))
        epsilons, closed = federation.epsilons(), history.close is not None
        settled, head = close_books(folder, contract, federation.rounds, model, epsilons, closed=closed)
        result = summarise(venture.plan, contract, federation, settled, head, folder)
        report(venture.scenario, result)
        return result
