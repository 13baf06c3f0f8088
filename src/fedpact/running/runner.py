"""Plan, train and pay, from wherever the folder's ledger stopped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path

from fedpact.basics import Progress
from fedpact.models.predictor import model_file
from fedpact.planning.planner import make_plan
from fedpact.planning.results import Plan
from fedpact.running.folder import claimed, history_for
from fedpact.running.recording import close_books, open_books
from fedpact.running.results import Run
from fedpact.running.summary import summarise
from fedpact.running.training_run import TrainingRun
from fedpact.scenario import Scenario
from fedpact.scenario.job import with_data
from fedpact.settlement.ledger import History, Ledger
from fedpact.training.federation import Owners


def prepare_run(scenario: Scenario, folder: Path, progress: Progress) -> TrainingRun:
    """The run that `folder` has begun, or else a new one. The folder is not touched."""
    scenario = with_data(scenario)
    terms = history_for(scenario, folder).terms
    plan = Plan.model_validate(terms.plan) if terms else make_plan(scenario, progress)
    return TrainingRun(scenario, plan, terms.contract if terms else None, progress)


def begin(training_run: TrainingRun, folder: Path) -> History:
    return open_books(
        folder, training_run.scenario, training_run.plan, training_run.contract, training_run.task.fingerprints()
    )


def carry_out(
    training_run: TrainingRun,
    folder: Path,
    engine: AbstractContextManager[Owners],
    progress: Progress,
    report: Callable[[Scenario, Run], None],
) -> Run:
    """The `engine` reaches the owners. It is entered if rounds remain, and left once the folder is whole."""
    federation, contract, task = training_run.federation, training_run.contract, training_run.task
    with claimed(folder), ExitStack() as stack:
        history = begin(training_run, folder)
        federation.resume(history.rounds, history.checkpoint)
        if len(federation.rounds) < contract.rounds:
            progress("Training", len(federation.rounds), contract.rounds)
            owners = stack.enter_context(engine)
            while len(federation.rounds) < contract.rounds:
                Ledger(folder).add_round(*federation.play(owners, training_run.auditor))
                progress("Training", len(federation.rounds), contract.rounds)
        model = model_file(task.card, task.learner.state_dict(federation.server.parameters))
        epsilons, closed = federation.epsilons(), history.close is not None
        settled, head = close_books(folder, contract, federation.rounds, model, epsilons, closed=closed)
        result = summarise(training_run.plan, contract, federation, settled, head, folder)
        report(training_run.scenario, result)
        return result
