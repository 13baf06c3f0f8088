"""Plan, train and pay, from wherever the folder's ledger stopped."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from pathlib import Path

from fedpact.contract import Contract
from fedpact.errors import InputError
from fedpact.events import Stage, advance
from fedpact.federation.aggregators.base import Owners
from fedpact.ledger.records import SaleProof
from fedpact.parallel import one_thread
from fedpact.planning.results import Plan
from fedpact.publisher.model_choice import Fitted, choose_model
from fedpact.publisher.recorder import Recorder, plan_and_contract, recording
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import history_for
from fedpact.publisher.summary import summarise
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job

_LEAST_THREADED_WORK = 1e7  # parameters times samples. Below it, waking threads takes longer than they save.


class Runner:
    """The run that `folder` has begun, or else a new one. Making it does not touch the folder.

    A new run that is `awarded` takes that plan, and not the one that the scenario would give.
    """

    def __init__(
        self,
        scenario: Scenario,
        folder: Path,
        awarded: tuple[Plan, Contract, SaleProof] | None = None,
    ) -> None:
        terms = history_for(scenario, folder).terms
        job = Job(scenario, rows_apart=terms is None or terms.format > 1)
        self.job, self.folder = job, folder
        self.proof = terms.proof if terms else None
        if awarded:
            self.plan, contract, self.proof = awarded
        else:
            self.plan, contract = plan_and_contract(job, folder)
        with job.naming_errors():
            self.training = TrainingRun(job.task, contract)
        self.contract, self.card = self.training.contract, self.training.task.card

    def simulation(self) -> AbstractContextManager[Owners]:
        """The engine that has all owners in this process."""
        if self.proof:
            raise InputError(f"{self.folder} holds contracts with real owners. Train it with `fedpact serve`.")
        with self.job.naming_errors():
            return nullcontext(self.training.simulated_owners(self.job.scenario.cheats))

    def recording(self) -> AbstractContextManager[Recorder]:
        """The folder's ledger, with this run's terms in it."""
        return recording(
            self.folder, self.job.scenario, self.plan, self.contract, self.training.task.fingerprints(), self.proof
        )

    def carry_out(
        self,
        engine: AbstractContextManager[Owners],
        report: Callable[[Scenario, Run], None],
        *,
        simulated: bool = False,
    ) -> Run:
        """The `engine` reaches the owners. It is entered if rounds remain, and left once the folder is whole."""
        federation, task = self.training.federation, self.training.task
        total = self.contract.training.rounds
        with self.recording() as recorder, ExitStack() as stack:
            federation.resume(recorder.rounds, recorder.checkpoint)
            if recorder.rounds_left:
                advance(Stage.TRAINING, len(recorder.rounds), total)
                owners = stack.enter_context(engine)
                if task.card.builtin and task.learner.size * sum(federation.sizes) < _LEAST_THREADED_WORK:
                    stack.enter_context(one_thread())
                while recorder.rounds_left:
                    round_, checkpoint = federation.record(owners, self.training.auditor)
                    recorded = {owner for earlier in recorder.rounds for owner in earlier.acceptances}
                    new = {owner: signed for owner, signed in owners.acceptances().items() if owner not in recorded}
                    recorder.add_round(round_.model_copy(update={"acceptances": new}), checkpoint)
                    advance(Stage.TRAINING, len(recorder.rounds), total)
            choice = choose_model(self.job, Fitted(task, federation.server.model))
            settled, head = recorder.close(choice.model.task.model_file(choice.model.parameters))
            result = summarise(self.job.scenario, self.plan, self.training, choice, settled, head, self.folder)
            result = result.model_copy(update={"simulated": simulated})
            report(self.job.scenario, result)
            return result
