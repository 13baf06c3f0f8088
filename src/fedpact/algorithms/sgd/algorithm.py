"""Gradient descent as an `Algorithm`. A plan reads its quotas, so PyTorch is imported only once one is made."""

import math
from collections.abc import Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any

import numpy as np

from fedpact.algorithms import private_score
from fedpact.arrays import Floats
from fedpact.contract import AuditTerms, OwnerContract, Quota, TrainingSettings, Valuation
from fedpact.data.dataset import Examples
from fedpact.data.encoder import Encoder
from fedpact.errors import FedpactError
from fedpact.federation.aggregators.local import NOT_FINITE
from fedpact.federation.algorithm import Algorithm, AlgorithmResult, Baseline, Findings, OpenRound, OwnerSetup
from fedpact.federation.owners import Owners, Replies
from fedpact.federation.rounds import Federation
from fedpact.federation.simulation import Simulation
from fedpact.federation.statistic import Arrays, Query, Statistic
from fedpact.federation.task import TaskSpec
from fedpact.ledger.records import Round
from fedpact.models.metadata import ModelMetadata
from fedpact.models.scaling import OutputScaling
from fedpact.parallel import one_thread

if TYPE_CHECKING:
    from torch import Tensor

    from fedpact.algorithms.sgd.audits.auditor import Auditor
    from fedpact.algorithms.sgd.task import LearningTask

ONE_PLAIN_OWNER: dict[str, Any] = {"participation": 1.0, "weighting": "size", "aggregation": "local", "secure": None}
"""Changes to a run's settings for a trial, in which one owner adds the noise of all."""
_LEAST_THREADED_WORK = 1e7  # parameters times samples. Below it, waking threads takes longer than they save.
_MOST_LEVEL_ROWS = 20_000
_UPDATE = Quota(statistic="update")
_LEVELS = Quota(statistic="levels", count=3, when="at the end")
_WITHOUT_PUBLIC_ROWS = (
    Quota(statistic="means", when="once"),
    Quota(statistic="spreads", when="once"),
    Quota(statistic="score", count=4, when="at the end"),
)


class GradientDescent(Algorithm):
    """FedAvg, FedProx and SCAFFOLD. `task` is the `spec` with its model built, if that is at hand."""

    is_gradient_descent = True

    def __init__(
        self,
        spec: TaskSpec,
        settings: TrainingSettings,
        owners: Sequence[OwnerContract],
        task: "LearningTask | None" = None,
    ) -> None:
        from fedpact.algorithms.sgd.publisher_updates import PublisherUpdates
        from fedpact.algorithms.sgd.server import Server
        from fedpact.algorithms.sgd.task import LearningTask

        super().__init__(spec, settings, owners)
        self.task = task = task or LearningTask(spec)
        self.server = Server(task.learner.initial(), settings, owners, task.learner.trainable)
        rule = settings.local(owners[0].noise)
        self._publisher = PublisherUpdates(task, settings, rule) if settings.warm_start else None
        self._auditor: Auditor | None = None
        self._lacks_rows = bool(settings.secure and settings.secure.private_statistics)
        self._scaling: Encoder | None = None
        """What owners encode their rows with, once private sums have settled that."""
        self._curve: Floats | None = None
        """What corrects a number's mean, after the last round."""
        self._number = 0

    @classmethod
    def quotas(cls, settings: TrainingSettings) -> Sequence[Quota]:
        lacks_rows = settings.secure and settings.secure.private_statistics
        return (_UPDATE, *(_WITHOUT_PUBLIC_ROWS if lacks_rows else ()), *[_LEVELS] * settings.correct_mean)

    @classmethod
    def trained(
        cls, task: "LearningTask", settings: TrainingSettings, owners: Sequence[OwnerContract], examples: Examples
    ) -> "Tensor":
        """The model of a whole run in memory, in which each owner has just its samples of `examples`, in turn."""
        algorithm = cls(task.spec, settings.model_copy(update={"correct_mean": False}), owners, task)
        federation = Federation(algorithm)
        federation.finish(federation.simulation(examples.as_rows(), [owner.samples for owner in owners]))
        return algorithm.server.model

    @property
    def metadata(self) -> ModelMetadata:
        return self.task.metadata

    def statistics(self) -> Mapping[str, Statistic]:
        from fedpact.algorithms.sgd.statistics import statistics_of

        return statistics_of(self.task.first_metadata, self.settings, self.task.learner)

    @classmethod
    def owners_statistics(
        cls, metadata: ModelMetadata, settings: TrainingSettings, setup: OwnerSetup
    ) -> Mapping[str, Statistic]:
        from fedpact.algorithms.sgd.statistics import owners_learner, statistics_of

        return statistics_of(metadata, settings, owners_learner(metadata, setup))

    def fingerprints(self) -> dict[str, str]:
        return self.task.fingerprints()

    def watch(self, valuation: Valuation | None, *, audits: bool) -> AuditTerms | None:
        from fedpact.algorithms.sgd.audits.auditor import Auditor

        self._auditor = Auditor(self.task, self.settings, self.owners, valuation, audits=audits)
        return self._auditor.meter.terms() if self._auditor.meter else None

    def with_cheats(self, honest: Simulation, cheats: Mapping[int, str]) -> Owners:
        from fedpact.algorithms.sgd.cheats import WithCheats

        return WithCheats(honest, cheats, self.settings.rounds)

    def working(self) -> AbstractContextManager[object]:
        work = self.task.learner.size * sum(owner.samples for owner in self.owners)
        return one_thread() if self.task.first_metadata.builtin and work < _LEAST_THREADED_WORK else nullcontext()

    def play(self, round_: OpenRound) -> Findings:
        from fedpact.algorithms.sgd import private_scaling

        number = self._number = round_.number
        server, settings, auditor = self.server, self.settings, self._auditor
        only_measured = settings.is_audit_round(number)
        if self._publisher and number == 1 and not only_measured:
            server.parameters = self._publisher.first_model
        if self._lacks_rows and number == 1:
            stated = self.spec.dataset.encoder
            settled = private_scaling.settled(stated, round_, counted=bool(settings.person_column))
            self._adopt(private_scaling.in_proportion(settled, stated) if self.spec.power else settled)

        def see(replies: Replies) -> None:
            updates = server.updates_of(replies)
            if auditor:
                auditor.see(updates, server.corrections(updates.owners))
            if not only_measured:
                server.update_controls(updates)

        if auditor:
            auditor.begin(number, server.parameters)
        answer = round_.ask(self._query("update", server.parameters), see)
        if self._publisher and only_measured:
            server.parameters = self._publisher.first_model
        else:
            update = server.joined(answer)
            update = self._publisher.mixed(update, number, server.parameters) if self._publisher else update
            server.step(update, averaged=number - math.ceil((1 - settings.average) * settings.rounds))
        none_finite = answer.mean is None and {absence.reason for absence in answer.absent} == {NOT_FINITE}
        if none_finite or not server.parameters.isfinite().all():
            raise self._diverged()
        found = auditor.findings(server) if auditor else {}
        if settings.correct_mean and number == settings.rounds:
            self._curve = self._asked_curve(round_)
        if self._lacks_rows and number == settings.rounds:
            query = self._query("score", server.model)
            found |= private_score.asked_score(round_, query, self.task.first_metadata, settings, self.owners)
        return found

    def _asked_curve(self, round_: OpenRound) -> Floats:
        from fedpact.algorithms.sgd.levels import asked_curve

        task, model = self.task, self.server.model
        public = np.zeros(0), np.zeros(0)
        if len(task.data.publisher):
            rows = task.encoded(task.data.publisher.take(slice(_MOST_LEVEL_ROWS)))
            public = task.learner.outputs(model, rows.features)[:, 0].cpu().numpy(), rows.labels.cpu().numpy()
        query, count = self._query("levels", model), self.settings.quota("levels").count
        return asked_curve(
            round_, query, count, self.owners, public, task.output_limits, logarithmic=bool(self.spec.power)
        )

    def _output_scaling(self) -> OutputScaling | None:
        return self.task.scaling(self.server.model) if self._curve is None else OutputScaling.along(self._curve)

    def _query(self, statistic: str, parameters: "Tensor") -> Query:
        from fedpact.algorithms.scaling import scaling_arrays

        arrays = {"parameters": parameters.cpu().numpy(), **(scaling_arrays(self._scaling) if self._scaling else {})}
        arrays |= {} if self._curve is None else {"curve": self._curve}
        is_corrected = statistic == "update" and self.settings.algorithm == "scaffold"
        return Query(statistic, arrays, self.server.correction_arrays if is_corrected else None)

    def _adopt(self, encoder: Encoder) -> None:
        self._scaling = encoder
        self.task.adopt(encoder)

    def _diverged(self) -> FedpactError:
        return FedpactError(f"Training diverged in round {self._number}. Lower training.learning_rate.")

    def test_score(self) -> float | None:
        if not len(self.task.data.test):
            return None
        if np.isnan(score := self.task.score(self.server.model, self.task.test, self._output_scaling())):
            raise self._diverged()
        return score

    def state(self) -> Arrays:
        state = {name: value.cpu().numpy() for name, value in self.server.state().items()}
        if self._scaling:
            state["encoder"] = np.frombuffer(self._scaling.model_dump_json().encode(), np.uint8)
        return state if self._curve is None else state | {"curve": self._curve}

    def restore(self, state: Arrays) -> None:
        self.server.restore({name: array for name, array in state.items() if name not in ("encoder", "curve")})
        self._curve = state.get("curve")
        if "encoder" in state:
            self._adopt(Encoder.model_validate_json(state["encoder"].tobytes()))

    def result(self, rounds: Sequence[Round], baseline: Baseline) -> AlgorithmResult:
        from fedpact.algorithms.sgd.diagnosis import Diagnosis
        from fedpact.algorithms.sgd.fitted import FittedNetwork
        from fedpact.algorithms.sgd.model_choice import ModelChoice
        from fedpact.models.network_predictor import model_file

        joint = FittedNetwork(self.task, self.server.model, self._output_scaling())
        if not len(self.task.data.test):
            return private_score.outcome(self.metadata, model_file(*joint.contents()), rounds[-1], baseline)
        choice = ModelChoice(joint, baseline, self.settings.warm_start)

        def trial(owner: OwnerContract, rows: Examples) -> "Tensor":
            return self.trained(self.task, self.settings.model_copy(update=ONE_PLAIN_OWNER), [owner], rows)

        notes = Diagnosis(choice, self.settings, self.owners, rounds, trial).notes()
        return choice.outcome(rounds[-1].accuracy, notes)
