"""One round, whoever the owners are: choose them, join their updates, and record what happened."""

import hashlib
import math
import pkgutil
from collections.abc import Sequence
from typing import Any, Protocol

import numpy as np
import safetensors.torch
from torch import Tensor

from fedpact.algorithms.sgd.publisher_updates import OwnUpdates
from fedpact.algorithms.sgd.queries import Queries
from fedpact.algorithms.sgd.server import NOT_FINITE, Absence, Server, Updates
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Ints
from fedpact.contract import OwnerContract, TrainingSettings
from fedpact.data.dataset import Examples
from fedpact.data.selection import scoring_rows
from fedpact.errors import FedpactError
from fedpact.federation.aggregators import AGGREGATORS
from fedpact.federation.aggregators.base import Aggregator, Owners
from fedpact.federation.aggregators.secure import SecureAggregator
from fedpact.federation.allowance import AT_LIMIT, Allowance
from fedpact.federation.simulation import Simulation, StatisticsRows
from fedpact.ledger.records import Round

ONE_PLAIN_OWNER: dict[str, Any] = {"participation": 1.0, "weighting": "size", "aggregation": "local", "secure": None}
"""Changes to a run's settings for a trial, in which one owner adds the noise of all."""


class Observer(Protocol):
    """Sees the single updates of a round, where the aggregator shows them."""

    def begin(self, number: int, start: Tensor) -> None:
        """Round `number` starts from the model `start`."""

    def see(self, sent: Updates, corrections: Tensor | None) -> None:
        """Some usable updates, with SCAFFOLD's corrections that they were made under."""

    def findings(self, server: Server) -> dict[str, Any]:
        """Fields for the round's record, once `server` has the new model."""


class Federation:
    """The publisher's state between rounds."""

    def __init__(self, task: LearningTask, settings: TrainingSettings, owners: Sequence[OwnerContract]) -> None:
        self.task, self.settings, self.owners = task, settings, owners
        self.sizes = [owner.samples for owner in owners]
        self.local = [settings.local(owner.noise) for owner in owners]
        self.server = Server(task.learner.initial(), settings, owners, task.learner.trainable)
        self._own = OwnUpdates(task, settings, self.local[0]) if settings.warm_start else None
        self._allowance = Allowance(settings, owners)
        self.rounds = self._allowance.rounds
        self._aggregator: Aggregator = pkgutil.resolve_name(AGGREGATORS[settings.aggregation])(self._allowance)
        self._queries = None
        if isinstance(self._aggregator, SecureAggregator) and self._allowance.kept_for_score:
            self._queries = Queries(task, self.server, self._aggregator)

    def simulation(self, examples: Examples, counts: Sequence[int]) -> Simulation:
        """The owners in this process. `examples` are theirs, owner after owner, and `counts` how many each has."""
        rows, statistics = np.split(np.arange(sum(counts)), np.cumsum(counts)[:-1]), None
        if self._queries:
            kept = [
                own[scoring_rows(examples.take(own), owner.name)] for own, owner in zip(rows, self.owners, strict=True)
            ]
            rows = [np.setdiff1d(own, out) for own, out in zip(rows, kept, strict=True)]
            statistics = StatisticsRows(examples, kept, self.task.metric)
        store = self.task.encoded(examples)
        return Simulation(self.task.learner, store, rows, self.local, self.settings.seed, self.sizes, statistics)

    def is_audit_round(self, number: int) -> bool:
        """Whether the round's updates are only measured, and do not move the model."""
        return number == 1 and bool(self.settings.warm_start and self.settings.warm_start.audit_round)

    def train(self, owners: Owners, observer: Observer | None = None) -> Round:
        """The next round, as far as the new model."""
        number, server = len(self.rounds) + 1, self.server
        asked = self._choose(number)
        for_audits = self.is_audit_round(number)
        if self._own and number == 1 and not for_audits:
            server.parameters = self._own.first_model
        willing = self._allowance.willing()[asked]
        self._aggregator.begin(number, owners)
        if self._queries and number == 1:
            self._queries.settle_scaling(number, owners)

        def observe(sent: Updates) -> None:
            if observer:
                observer.see(sent, server.corrections(sent.owners))
            if not for_audits:
                server.update_controls(sent)

        if observer:
            observer.begin(number, server.parameters)
        aggregate = self._aggregator.aggregate(number, asked[willing], owners, server, observe)
        # Owners whose ε went on attempts have given all that they could, so they count towards the quorum.
        owners.check_quorum(number, int(willing.sum()) + self._allowance.exhausted(), aggregate.absent)
        if self._own and for_audits:
            server.parameters = self._own.first_model
        else:
            update = self._own.mixed(aggregate.update, number, server.parameters) if self._own else aggregate.update
            server.step(update, averaged=number - math.ceil((1 - self.settings.average) * self.settings.rounds))
        absent = [Absence(owner, AT_LIMIT, declined=True) for owner in asked[~willing].tolist()] + aggregate.absent
        none_finite = len(asked) and sum(absence.reason == NOT_FINITE for absence in absent) == len(asked)
        if none_finite or not server.parameters.isfinite().all():
            raise _diverged(number)
        found = observer.findings(server) if observer else {}
        if self._queries and number == self.settings.rounds and (score := self._queries.score(number, owners)):
            found |= {"accuracy": score[0], "accuracy_error": score[1]}
        self._adopt_scaling()
        round_ = Round(
            number=number,
            asked=asked.tolist(),
            dropped=dict(sorted((absence.owner, absence.reason) for absence in absent)),
            declined=sorted(absence.owner for absence in absent if absence.declined),
            attempts=self._aggregator.attempts,
            **found,
        )
        self._allowance.count(round_)
        return round_

    def _adopt_scaling(self) -> None:
        if self.server.encoder:
            self.task.adopt(self.server.encoder)

    def finish(self, owners: Owners, observer: Observer | None = None) -> Tensor:
        """Train all remaining rounds in memory, and return the model."""
        while len(self.rounds) < self.settings.rounds:
            self.train(owners, observer)
        return self.server.model

    def record(self, owners: Owners, observer: Observer | None = None) -> tuple[Round, bytes]:
        """Train the next round. Returns it as the ledger holds it, and the checkpoint after it."""
        round_ = self.train(owners, observer)
        accuracy = round_.accuracy if self._queries else self.task.score(self.server.model, self.task.test)
        if accuracy is not None and np.isnan(accuracy):
            raise _diverged(round_.number)
        checkpoint = safetensors.torch.save(self.server.state())
        facts = {"accuracy": accuracy, "checkpoint_sha256": hashlib.sha256(checkpoint).hexdigest()}
        self.rounds[-1] = round_.model_copy(update=facts)
        return self.rounds[-1], checkpoint

    def resume(self, rounds: Sequence[Round], checkpoint: bytes | None) -> None:
        """Take up where a ledger's `rounds` end."""
        for round_ in rounds:
            self._allowance.count(round_)
        if checkpoint:
            self.server.restore(safetensors.torch.load(checkpoint))
        self._adopt_scaling()

    def _choose(self, number: int) -> Ints:
        able = np.flatnonzero(self._allowance.may_be_asked())
        count = max(1, round(self.settings.participation * len(self.owners)))
        if count >= len(able):
            return able
        return np.sort(np.random.default_rng([self.settings.seed, number]).choice(able, count, replace=False))


def _diverged(number: int) -> FedpactError:
    return FedpactError(f"Training diverged in round {number}. Lower training.learning_rate.")
