"""All owners in one process."""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.local_steps import TensorExamples, clipped_updates, local_updates
from fedpact.algorithms.sgd.server import Server, Updates
from fedpact.algorithms.sgd.statistics import answer_query
from fedpact.arrays import Ints
from fedpact.contract import LocalTraining
from fedpact.data.dataset import Examples
from fedpact.federation.aggregators.base import CohortSum, Owners, SumRequest
from fedpact.federation.randomness import RandomSource
from fedpact.models.learner import Learner
from fedpact.privacy.sharing import noise_share

_NOISE_STREAM = 2**31 + 1  # of random numbers, apart from every owner's and the publisher's
_VALUES_AT_ONCE = 1_000_000  # parameters and inputs of one cohort: small enough to stay in the cache


@dataclass(frozen=True)
class StatisticsRows:
    """What owners need beside their store where scaling and the score come from private sums."""

    examples: Examples
    scoring: Sequence[Ints]
    """Each owner's rows that it keeps out of training."""
    metric: str


@dataclass(frozen=True)
class Simulation(Owners):
    """Honest owners with seeded randomness. Each trains on its own `rows` of `store`."""

    learner: Learner
    store: TensorExamples
    rows: Sequence[Ints]
    rules: Sequence[LocalTraining]
    seed: int
    samples: Sequence[int]
    """Each owner's public count, which need not be the number of its rows."""
    statistics: StatisticsRows | None = None

    def at(self, server: Server) -> "Simulation":
        """These owners, with their rows encoded as `server` now says."""
        if not (self.statistics and server.encoder):
            return self
        return replace(
            self, store=TensorExamples.of(self.statistics.examples, server.encoder, str(server.parameters.device))
        )

    def sums(self, requests: Sequence[SumRequest], server: Server) -> Iterator[CohortSum]:
        """Masks cancel, so they are left out."""
        current = self.at(server)
        return (CohortSum(current.partial_sum(request, request.cohort, server)) for request in requests)

    def partial_sum(self, request: SumRequest, members: Sequence[int], server: Server) -> Tensor:
        """What some `members` of the cohort add to its sum. Their shares of noise are drawn as one."""
        total = torch.zeros(1, request.size, dtype=torch.float64)
        for rule, owners in self._cohorts(np.array(members, dtype=np.int64)):
            sources = [RandomSource(self.seed, request.number, owner, request.attempt) for owner in owners.tolist()]
            if request.query == "update":
                rows, samples = [self.rows[owner] for owner in owners], [self.samples[owner] for owner in owners]
                updates = clipped_updates(self.learner, server.parameters, self.store, rows, sources, rule, samples)
                total += total.new_tensor([1 / rule.deviation(count) for count in samples]) @ updates.double().cpu()
            else:
                total += sum(
                    self._answer(request, *pair, server) for pair in zip(owners.tolist(), sources, strict=True)
                )
        variance = len(members) * noise_share(len(request.cohort), request.colluders)
        source = RandomSource(self.seed, request.number, _NOISE_STREAM, request.attempt)
        RandomSource.add_noise([source], total, torch.tensor([math.sqrt(variance)]))
        return total[0]

    def _answer(self, request: SumRequest, owner: int, source: RandomSource, server: Server) -> Tensor:
        facts, noise = self.statistics, self.rules[owner].noise
        assert facts
        assert noise
        assert server.encoder
        rows = facts.scoring[owner] if request.query == "score" else np.append(self.rows[owner], facts.scoring[owner])
        model = self.learner, server.parameters, facts.metric
        return answer_query(request.query, self.store.take(rows), server.encoder, model, noise, source)

    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates]:
        """Round `number`'s updates, a cohort at a time, so that memory does not grow with the owners."""
        for rule, owners in self._cohorts(asked):
            rows = [self.rows[owner] for owner in owners]
            sources = [RandomSource(self.seed, number, owner) for owner in owners.tolist()]
            samples = [self.samples[owner] for owner in owners]
            corrections = server.corrections(owners)
            yield Updates(
                owners,
                local_updates(self.learner, server.parameters, self.store, rows, sources, rule, corrections, samples),
            )

    def _cohorts(self, asked: Ints) -> Iterator[tuple[LocalTraining, Ints]]:
        """Owners with one rule and similar sizes, so that little of a batch is padding."""
        groups = defaultdict(list)
        for owner in sorted(asked.tolist(), key=lambda owner: -self.samples[owner]):
            groups[self.rules[owner]].append(owner)
        for rule, owners in groups.items():
            start = 0
            while start < len(owners):
                inputs = rule.batch(self.samples[owners[start]]) * self.store.features.shape[1:].numel()
                size = min(self.learner.owners_at_once, max(1, int(_VALUES_AT_ONCE // (self.learner.size + inputs))))
                yield rule, np.array(owners[start : start + size])
                start += size
