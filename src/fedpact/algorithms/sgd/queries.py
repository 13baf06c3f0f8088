"""The publisher's side of the private sums that stand in for rows of its own."""

import math

import numpy as np

from fedpact.algorithms.sgd import statistics
from fedpact.algorithms.sgd.server import Server
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.arrays import Floats
from fedpact.contract.settings import SCORE_QUERIES
from fedpact.federation.aggregators.base import Owners, Query
from fedpact.federation.aggregators.secure import SecureAggregator, Total


class Queries:
    """Each is put to all owners, within a round of the run."""

    def __init__(self, task: LearningTask, server: Server, aggregator: SecureAggregator) -> None:
        self._task, self._server, self._aggregator = task, server, aggregator

    def settle_scaling(self, number: int, owners: Owners) -> None:
        """Give the server an encoder that is centred and scaled by the owners' rows."""
        server = self._server
        server.encoder = self._task.data.encoder
        # Without an answer, the stated ranges have to do.
        if means := self._mean(number, owners, "means"):
            server.encoder = statistics.centred(server.encoder, *means)
        if means and (spreads := self._mean(number, owners, "spreads")):
            server.encoder = statistics.scaled(server.encoder, *spreads)

    def score(self, number: int, owners: Owners) -> tuple[float, float] | None:
        """The model's score on the rows that owners kept out of training, and its standard error."""
        server, answers = self._server, []
        latest, server.parameters = server.parameters, server.model
        for _ in range(SCORE_QUERIES):
            if total := self._total(number, owners, "score"):
                answers.append(total)
        server.parameters = latest
        if not answers:
            return None
        weight = sum(total.weight for total in answers)
        cells = sum(total.values.numpy() for total in answers) / weight
        error = math.sqrt(sum(total.variance for total in answers)) / weight
        samples = sum(owner.samples for owner in self._aggregator.allowance.owners)
        noise = self._aggregator.allowance.owners[0].noise
        rate = (noise.mechanism.sample_rate if noise else None) or 1.0
        # Each answer has a new sample of the same rows.
        record = (1 + (1 / rate - 1) / len(answers)) / samples
        return statistics.score_of(self._task.metric, np.asarray(cells), error, record)

    def _mean(self, number: int, owners: Owners, query: Query) -> tuple[Floats, float] | None:
        if (total := self._total(number, owners, query)) is None:
            return None
        return total.values.numpy() / total.weight, math.sqrt(total.variance) / total.weight

    def _total(self, number: int, owners: Owners, query: Query) -> Total | None:
        assert self._server.encoder
        size = statistics.query_size(query, self._server.encoder, self._task.metric)
        everyone = np.arange(len(self._aggregator.allowance.owners))
        return self._aggregator.total(number, everyone, owners, self._server, query, size)
