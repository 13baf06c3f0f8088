"""What cheats send in place of their updates."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from fedpact.algorithms.cheats import Cheating
from fedpact.algorithms.sgd.local_steps import add_noise, local_updates
from fedpact.algorithms.sgd.update import Update
from fedpact.federation.owners import Call


class WithCheats(Cheating):
    """For gradient descent."""

    FORGED = "update"

    def forged(self, owner: int, call: Call, attempt: int, share: float) -> NDArray[Any]:
        holdings, cheat, number, statistic = self.honest.holdings, self.cheats[owner], call.number, call.statistic
        assert isinstance(statistic, Update)
        query, samples, learner = call.query.to(np.array([owner])), holdings.samples[owner], statistic.learner
        rule = statistic.settings.local(holdings.noises[owner])
        store = statistic.store(holdings.examples, query).take(holdings.training[owner])
        rows, start, corrections = np.arange(len(store.labels)), statistic.start(query), statistic.corrections(query)
        if rule.noise and share < 1:
            rule = replace(rule, noise=replace(rule.noise, sigma=rule.noise.sigma * share**0.5))
        if cheat == "zeros":
            return np.zeros(learner.size, np.float32)
        if cheat == "replay":
            number, start, corrections = 1, learner.initial(), None
        elif cheat == "inflated-samples":
            rows = rows // 2
        elif cheat == "flipped-labels":
            flipped = statistic.metadata.encoder.target.flipped(store.labels.cpu().numpy())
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
        return update[0].cpu().numpy()
