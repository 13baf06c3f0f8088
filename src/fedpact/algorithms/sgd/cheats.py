"""Simulated owners who do not keep their word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedpact.algorithms.sgd.local_steps import add_noise, local_updates
from fedpact.algorithms.sgd.update import Update
from fedpact.arrays import Ints
from fedpact.federation.owners import Absence, Call, CohortSum, Owners, Replies, SumRequest
from fedpact.federation.simulation import Simulation


@dataclass(frozen=True)
class WithCheats(Owners):
    """No cheat keeps a state, so a run with them resumes like any other."""

    honest: Simulation
    cheats: Mapping[int, str]
    rounds: int

    def replies(self, call: Call, attempt: int, asked: Ints) -> Iterator[Replies | Absence]:
        """The honest owners' updates, and then what each cheat sends."""
        cheating = np.isin(asked, list(self.cheats))
        yield from self.honest.replies(call, attempt, asked[~cheating])
        for owner in asked[cheating].tolist():
            if self._has_left(owner, call.number):
                yield Absence(owner, "it dropped out", declined=True)
            else:
                yield Replies(np.array([owner]), self._update(owner, call))

    def sums(self, call: Call, requests: Sequence[SumRequest]) -> Iterator[CohortSum]:
        """The honest owners' part of each sum, with what each cheat puts in place of its update."""
        return (self._sum(call, request) for request in requests)

    def _sum(self, call: Call, request: SumRequest) -> CohortSum:
        cheating, holdings = [owner for owner in request.cohort if owner in self.cheats], self.honest.holdings
        if gone := [owner for owner in cheating if self._has_left(owner, call.number)]:
            return CohortSum(None, [Absence(owner, "it dropped out", declined=True) for owner in gone])
        cheating = cheating if isinstance(call.statistic, Update) else []
        total = self.honest.partial_sum(call, request, [owner for owner in request.cohort if owner not in cheating])
        share = self.honest.share(request)
        for owner in cheating:
            deviation = call.statistic.deviation(holdings.noises[owner], holdings.samples[owner])
            total += self._update(owner, call, share)[0].astype(np.float64) / deviation
        return CohortSum(total)

    def _has_left(self, owner: int, number: int) -> bool:
        return self.cheats[owner] == "drop-out" and number > self.rounds // 2

    def _update(self, owner: int, call: Call, share: float = 1.0) -> NDArray[Any]:
        holdings, cheat, number, statistic = self.honest.holdings, self.cheats[owner], call.number, call.statistic
        assert isinstance(statistic, Update)
        query, samples, learner = call.query.to(np.array([owner])), holdings.samples[owner], statistic.learner
        rule = statistic.settings.local(holdings.noises[owner])
        store = statistic.store(holdings.examples, query).take(holdings.training[owner])
        rows, start, corrections = np.arange(len(store.labels)), statistic.start(query), statistic.corrections(query)
        if rule.noise and share < 1:
            rule = replace(rule, noise=replace(rule.noise, sigma=rule.noise.sigma * share**0.5))
        if cheat == "zeros":
            return np.zeros((1, learner.size), np.float32)
        if cheat == "replay":
            number, start, corrections = 1, learner.initial(), None
        elif cheat == "inflated-samples":
            rows = rows // 2
        elif cheat == "flipped-labels":
            flipped = statistic.card.encoder.target.flipped(store.labels.cpu().numpy())
            store = replace(store, labels=torch.from_numpy(flipped).to(store.labels))
        elif cheat == "false-appraisal":
            store = replace(store, labels=store.labels[np.random.default_rng(owner).permutation(len(rows))])
        elif cheat == "extra-noise" and rule.noise:
            rule = replace(rule, noise=replace(rule.noise, sigma=2 * rule.noise.sigma))
        source = self.honest.source(number, owner)
        update = local_updates(learner, start, store, [rows], [source], rule, corrections, [samples])
        if cheat == "pure-noise" or (cheat == "extra-noise" and not rule.noise):
            # With no tier's noise to copy, it takes the size of its update.
            deviation = rule.deviation(samples) or float(update.square().mean().sqrt())
            update *= cheat != "pure-noise"
            add_noise([source], update, update.new_tensor([deviation]))
        return update.cpu().numpy()
