"""Plan, train and pay, from wherever the folder's ledger stopped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from fedpact.basics import Progress, silent
from fedpact.parallel import one_thread
from fedpact.running.folder import history_for
from fedpact.running.model_choice import Fitted, choose_model
from fedpact.running.recording import Recorder, plan_and_contract, recording
from fedpact.running.results import Run
from fedpact.running.summary import summarise
from fedpact.running.training_run import TrainingRun
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.training.aggregators.base import Owners

_LEAST_THREADED_WORK = 1e7  # parameters times samples. Below it, waking threads takes longer than they save.


class Runner:
    """The run that `folder` has begun, or else a new one. Making it does not touch the folder."""

    def __init__(self, scenario: Scenario, folder: Path, progress: Progress = silent) -> None:
        terms = history_for(scenario, folder).terms
        job = Job(scenario, progress, rows_apart=terms is None or terms.format > 1)
        self.job, self.folder = job, folder
        self.plan, contract = plan_and_contract(job, folder)
        with job.naming_errors():
            self.training = TrainingRun(job.task, contract)
        self.contract = self.training.contract

    def simulation(self) -> AbstractContextManager[Owners]:
        """The engine that has all owners in this process."""
        with self.job.naming_errors():
            return nullcontext(self.training.simulated_owners(self.job.scenario.cheats))

    def recording(self) -> AbstractContextManager[Recorder]:
        """The folder's ledger, with this run's terms in it."""
        return recording(self.folder, self.job.scenario, self.plan, self.contract, self.training.task.fingerprints())

    def carry_out(self, engine: AbstractContextManager[Owners], report: Callable[[Scenario, Run], None]) -> Run:
        """The `engine` reaches the owners. It is entered if rounds remain, and left once the folder is whole."""
        federation, task = self.training.federation, self.training.task
        total = self.contract.training.rounds
        with self.recording() as recorder, ExitStack() as stack:
            federation.resume(recorder.rounds, recorder.checkpoint)
            if recorder.rounds_left:
                self.job.progress("Training", len(recorder.rounds), total)
                owners = stack.enter_context(engine)
                if task.card.builtin and task.learner.size * sum(federation.sizes) < _LEAST_THREADED_WORK:
                    stack.enter_context(one_thread())
                while recorder.rounds_left:
                    recorder.add_round(*federation.record(owners, self.training.auditor))
                    self.job.progress("Training", len(recorder.rounds), total)
            choice = choose_model(self.job, Fitted(task, federation.server.model))
            settled, head = recorder.close(choice.model.task.model_file(choice.model.parameters))
            result = summarise(self.job.scenario, self.plan, self.training, choice, settled, head, self.folder)
            report(self.job.scenario, result)
            return result
