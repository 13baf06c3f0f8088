"""Plan, train and pay, from wherever the folder's ledger stopped."""

import json
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.numpy

from fedpact.contract import Contract
from fedpact.data.dataset import Examples
from fedpact.data.named import NAMES
from fedpact.errors import InputError
from fedpact.events import RoundEnded, Stage, advance, emit, warn
from fedpact.federation.algorithm import AlgorithmResult
from fedpact.federation.owners import Owners
from fedpact.federation.randomness import secret_for
from fedpact.formats.unfinished_runs import began_under_old_rules
from fedpact.full_disks import naming_a_full_disk
from fedpact.home import Home
from fedpact.identity.signatures import sha256
from fedpact.ledger.database import History
from fedpact.ledger.records import SaleProof
from fedpact.offers.folders import STUDY
from fedpact.planning.results import Plan
from fedpact.publisher.explained import explain_run
from fedpact.publisher.recorder import Recorder, plan_and_contract, recording
from fedpact.publisher.results import Run
from fedpact.publisher.run_folder import MODEL, history_for, scenario_for
from fedpact.publisher.saved_model import against_brought, as_saved
from fedpact.publisher.summary import summarise
from fedpact.publisher.training_run import TrainingRun, baseline_of
from fedpact.scenario import Scenario
from fedpact.scenario.job import Job
from fedpact.studies.results import StudyResult


class Runner:
    """The run that `folder` has begun, or else a new one. Making it does not touch the folder.

    A new run that is `awarded` takes that plan, and not the one that the scenario would give. One that is opened
    `to_close` it need not be fit to train on.
    """

    def __init__(
        self,
        scenario: Scenario,
        folder: Path,
        awarded: tuple[Plan, Contract, SaleProof] | None = None,
        *,
        to_close: bool = False,
    ) -> None:
        self.job = job = Job(scenario_for(scenario, folder))
        history = history_for(job.scenario, folder)
        if not to_close:
            _refuse_old_rules(history, folder)
        self.folder, self.proof = folder, history.terms.proof if history.terms else None
        if awarded:
            self.plan, contract, self.proof = awarded
        else:
            self.plan, contract = plan_and_contract(job, folder)
        with job.naming_errors():
            self.training = TrainingRun(job.task, contract)
        self.contract, self.metadata = self.training.contract, self.training.algorithm.metadata

    def simulation(self) -> AbstractContextManager[Owners]:
        """The engine that has all owners in this process."""
        if self.proof:
            raise InputError(f"{self.folder} holds contracts with real owners. Train it with `serve()`.")
        if self.job.scenario.adds_noise and not (self.contract.nonce or self.contract.repeatable):
            warn("An earlier release began this run with seeded noise, so the ε in its statements is no guarantee.")
        with self.job.naming_errors():
            return nullcontext(self.training.simulated_owners(self.job.scenario.cheats, self._secret()))

    def _secret(self) -> bytes | None:
        if not self.contract.nonce:
            return None
        rows = json.dumps(self.training.algorithm.fingerprints(), sort_keys=True)
        return secret_for(Home.current().simulation_secret(), self.contract.nonce.encode(), rows.encode())

    def owners_rows(self) -> list[Examples]:
        """What each owner of a simulation answers from."""
        with self.job.naming_errors():
            return self.training.owners_rows()

    def recording(self) -> AbstractContextManager[Recorder]:
        """The folder's ledger, with this run's terms in it."""
        fingerprints = self.training.algorithm.fingerprints()
        if earlier := self.job.earlier_run:
            fingerprints |= {"earlier model": earlier.sha256}
        return recording(self.folder, self.job.scenario, self.plan, self.contract, fingerprints, self.proof)

    def carry_out(
        self,
        engine: AbstractContextManager[Owners],
        report: Callable[[Scenario, Run], None],
        *,
        simulated: bool = False,
    ) -> Run:
        """The `engine` reaches the owners. It is entered if rounds remain, and left once the folder is whole."""
        federation = self.training.federation
        full_disk = naming_a_full_disk(self.folder, "The same command then resumes.")
        with full_disk, self.recording() as recorder, ExitStack() as stack:
            federation.resume(recorder.rounds, recorder.checkpoint)
            if recorder.rounds_left:
                self._advance(len(recorder.rounds))
                owners = stack.enter_context(engine)
                stack.enter_context(self.training.algorithm.working())
                while recorder.rounds_left:
                    self._add_round(recorder, owners)
            outcome = self.training.algorithm.result(federation.rounds, baseline_of(self.job))
            settled, head = recorder.close(_result_file(outcome), outcome.other_models)
            outcome = _with_saved_study(outcome, recorder)
            own = None if isinstance(self.job.scenario.baseline, float) else outcome.alone
            outcome = against_brought(self.job, as_saved(self.job, outcome, self.folder), self.folder / MODEL)
            result = summarise(self.job.scenario, self.plan, recorder, outcome, settled, head)
            result = result.model_copy(update={"simulated": simulated, "own": own})
            if outcome.model_file:
                explain_run(self.job, self.contract, self.folder, simulated=simulated)
            report(self.job.scenario, result)
            return result

    def close(self, describe: Callable[[Scenario, Run], None]) -> None:
        """Save the result of the rounds so far, and pay. `describe` writes the model card, or a study's report."""
        with self.recording() as recorder:
            self.training.federation.resume(recorder.rounds, recorder.checkpoint)
            outcome = self.training.algorithm.result(recorder.rounds, baseline_of(self.job))
            settled, head = recorder.close(_result_file(outcome), outcome.other_models)
            simulated = self.proof is None
            if outcome.model_file:
                explain_run(self.job, self.contract, self.folder, simulated=simulated)
            if outcome.model_file or outcome.study:
                result = summarise(self.job.scenario, self.plan, recorder, outcome, settled, head)
                describe(self.job.scenario, result.model_copy(update={"simulated": simulated}))

    def _add_round(self, recorder: Recorder, owners: Owners) -> None:
        round_, checkpoint = self.training.federation.record(owners)
        recorded = {owner for earlier in recorder.rounds for owner in earlier.acceptances}
        new = {owner: signed for owner, signed in owners.acceptances().items() if owner not in recorded}
        recorder.add_round(round_.model_copy(update={"acceptances": new}), checkpoint)
        absent = {self.contract.owners[owner].name: reason for owner, reason in round_.dropped.items()}
        emit(RoundEnded(round_.number, round_.accuracy, absent))
        self._advance(round_.number)

    def _advance(self, done: int) -> None:
        settings = self.contract.training
        advance(Stage.STUDY if settings.study else Stage.TRAINING, done, settings.rounds)


def _result_file(outcome: AlgorithmResult) -> bytes:
    """The study, the model, or else the estimates that are known, so that the ledger's close has their hash."""
    if outcome.study:
        return outcome.study.model_dump_json(indent=2).encode()
    known = {name: np.array(value, np.float64) for name, value in outcome.estimates.items() if value is not None}
    return outcome.model_file or safetensors.numpy.save(known)


def _with_saved_study(outcome: AlgorithmResult, recorder: Recorder) -> AlgorithmResult:
    """A closed study keeps the result that its ledger vouches for, though another release might work out another."""
    path, close = recorder.folder / STUDY, recorder.closed_with
    if not (outcome.study and close and path.is_file() and sha256(saved := path.read_bytes()) == close.model_sha256):
        return outcome
    return replace(outcome, study=StudyResult.model_validate_json(saved))


def _refuse_old_rules(history: History, folder: Path) -> None:
    terms = history.terms
    if terms and not history.close and began_under_old_rules(terms.format, terms.scenario, NAMES):
        raise InputError(
            f"The run in {folder} began under fedpact 0.1, whose choice of rows no ε covers, so it is not trained on. "
            "Pay for it with `close()`, and run the scenario in a new folder."
        )
