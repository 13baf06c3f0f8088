"""Simulated owners who do not keep their word."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.local_steps import local_updates
from fedpact.algorithms.sgd.server import Absence, Server, Updates
from fedpact.arrays import Ints
from fedpact.federation.aggregators.base import CohortSum, Owners, SumRequest
from fedpact.federation.randomness import RandomSource
from fedpact.federation.simulation import Simulation
from fedpact.privacy.sharing import noise_share


@dataclass(frozen=True)
class WithCheats(Owners):
    """No cheat keeps a state, so a run with them resumes like any other."""

    honest: Simulation
    cheats: Mapping[int, str]
    rounds: int

    def replies(self, number: int, asked: Ints, server: Server) -> Iterator[Updates | Absence]:
        """The honest owners' updates, and then what each cheat sends."""
        cheating = np.isin(asked, list(self.cheats))
        yield from self.honest.replies(number, asked[~cheating], server)
        for owner in asked[cheating].tolist():
            if self._has_left(owner, number):
                yield Absence(owner, "it dropped out", declined=True)
            else:
                yield Updates(np.array([owner]), self._update(owner, number, server))

    def sums(self, requests: Sequence[SumRequest], server: Server) -> Iterator[CohortSum]:
        """The honest owners' part of each sum, with what each cheat puts in place of its update."""
        current = replace(self, honest=self.honest.at(server))
        return (current._sum(request, server) for request in requests)

    def _sum(self, request: SumRequest, server: Server) -> CohortSum:
        cheating = [owner for owner in request.cohort if owner in self.cheats]
        if gone := [owner for owner in cheating if self._has_left(owner, request.number)]:
            return CohortSum(None, [Absence(owner, "it dropped out", declined=True) for owner in gone])
        cheating = cheating if request.query == "update" else []
        total = self.honest.partial_sum(request, [owner for owner in request.cohort if owner not in cheating], server)
        share = noise_share(len(request.cohort), request.colluders)
        for owner in cheating:
            update = self._update(owner, request.number, server, share)[0].double().cpu()
            total += update / self.honest.rules[owner].deviation(self.honest.samples[owner])
        return CohortSum(total)

    def _has_left(self, owner: int, number: int) -> bool:
        return self.cheats[owner] == "drop-out" and number > self.rounds // 2

    def _update(self, owner: int, number: int, server: Server, share: float = 1.0) -> Tensor:
        honest, cheat = self.honest, self.cheats[owner]
        rule, store, learner = honest.rules[owner], honest.store.take(honest.rows[owner]), honest.learner
        rows, start, corrections = (
            np.arange(len(store.labels)),
            server.parameters,
            server.corrections(np.array([owner])),
        )
        if rule.noise and share < 1:
            rule = replace(rule, noise=replace(rule.noise, sigma=rule.noise.sigma * share**0.5))
        if cheat == "zeros":
            return torch.zeros_like(start)[None]
        if cheat == "replay":
            number, start, corrections = 1, learner.initial(), None
        elif cheat == "inflated-samples":
            rows = rows // 2
        elif cheat == "flipped-labels":
            labels = store.labels
            flipped = -labels if labels.is_floating_point() else (labels + 1) % learner.width
            store = replace(store, labels=1 - labels if labels.ndim > 1 else flipped)
        elif cheat == "false-appraisal":
            store = replace(store, labels=store.labels[np.random.default_rng(owner).permutation(len(rows))])
        elif cheat == "extra-noise" and rule.noise:
            rule = replace(rule, noise=replace(rule.noise, sigma=2 * rule.noise.sigma))
        source = RandomSource(honest.seed, number, owner)
        update = local_updates(learner, start, store, [rows], [source], rule, corrections, [honest.samples[owner]])
        if cheat == "pure-noise" or (cheat == "extra-noise" and not rule.noise):
            # With no tier's noise to copy, it takes the size of its own update.
            deviation = rule.deviation(honest.samples[owner]) or float(update.square().mean().sqrt())
            update *= cheat != "pure-noise"
            RandomSource.add_noise([source], update, update.new_tensor([deviation]))
        return update
