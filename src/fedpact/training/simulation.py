"""All owners in one process."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.basics import Ints
from fedpact.contract import LocalTraining
from fedpact.models.learner import Learner
from fedpact.training.local import TensorExamples, local_updates
from fedpact.training.randomness import RandomSource
from fedpact.training.server import Server, Updates

_VALUES_AT_ONCE = 1_000_000  # parameters and inputs of one cohort: small enough to stay in the cache


@dataclass(frozen=True)
class Simulation:
    """Honest owners with seeded randomness. Each trains on its own `rows` of `store`."""

    learner: Learner
    store: TensorExamples
    rows: Sequence[Ints]
    rules: Sequence[LocalTraining]
    seed: int
    samples: Sequence[int]
    """Each owner's public count, which need not be the number of its rows."""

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
