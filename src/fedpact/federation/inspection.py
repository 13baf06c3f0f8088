"""What the publisher measures in a round, from updates that are already noised: evidence and contributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedpact.federation.probes import Probes
from fedpact.federation.workshop import Workshop
from fedpact.settlement.contribution import leave_one_out, shapley
from fedpact.settlement.records import Contribution, Evidence
from fedpact.training.coalitions import Coalitions
from fedpact.training.local import Rule
from fedpact.training.metrics import score
from fedpact.training.server import Server, Updates

MOST_INSPECTED = 1000  # owners


class Inspector:
    def __init__(self, workshop: Workshop, rules: Sequence[Rule], *, audits: bool) -> None:
        self._workshop, self._payments = workshop, workshop.scenario.payments
        self.probes = Probes(workshop, rules) if audits else None
        if self._payments.chosen_valuation and len(rules) > MOST_INSPECTED:
            raise workshop.scenario.problem(
                f'contribution is measured for at most {MOST_INSPECTED:,} owners. Set payments.rule = "papers", '
                "and leave payments.valuation out."
            )

    def begin(self, number: int, start: Tensor) -> None:
        self._number, self._start = number, start
        self._kept: list[Updates] = []
        self._evidence: dict[int, Evidence] = {}
        self._directions = self.probes.begin(number, start) if self.probes else 0

    def see(self, sent: Updates, corrections: Tensor | None) -> None:
        if self.probes:
            self._evidence |= self.probes.measure(sent, corrections)
        if self._payments.chosen_valuation:
            self._kept.append(sent)

    def findings(self, server: Server) -> dict[str, Any]:
        """The fields of the round's record, once `server` has the new model."""
        found: dict[str, Any] = {"contributions": self._contributions(server)} if self._kept else {}
        if self.probes:
            found |= {
                "evidence": dict(sorted(self._evidence.items())),
                "signal_directions": self._directions,
                "step": tuple(self.probes.sketch((server.parameters - self._start)[None])[0]),
                "model_norm": float(self._start.double().norm()),
            }
        return found

    def _contributions(self, server: Server) -> dict[int, Contribution]:
        workshop, payments = self._workshop, self._payments
        owners = np.concatenate([sent.owners for sent in self._kept])
        order, rows = owners.argsort(), workshop.public(payments.validation_rows)
        weights = server.weights[owners[order]]
        worth = Coalitions(
            workshop.learner,
            self._start,
            torch.cat([sent.values for sent in self._kept])[order] * (weights / weights.sum())[:, None],
            rows.features,
            lambda outputs: score(workshop.metric, outputs, rows.labels, workshop.encoder),
        )
        rng = np.random.default_rng([workshop.scenario.seed, self._number, 1])
        if payments.chosen_valuation == "shapley":
            found = shapley(worth, len(owners), payments.permutations, rng)
        else:
            found = leave_one_out(worth, len(owners))
        columns = zip(owners[order].tolist(), found.values.round(10), found.errors.round(10), strict=True)
        return {owner: Contribution(value=value, error=error) for owner, value, error in columns}
