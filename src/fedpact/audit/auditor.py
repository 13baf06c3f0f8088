"""What the publisher measures in a round, from updates that are already noised: evidence and contributions."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedpact.audit.coalitions import Coalitions
from fedpact.audit.evidence import EvidenceMeter
from fedpact.models.metrics import score
from fedpact.settlement.contribution import leave_one_out, shapley
from fedpact.settlement.records import Contribution, Evidence
from fedpact.training.local import LocalTraining
from fedpact.training.server import Server, Updates
from fedpact.training.task import LearningTask

MOST_INSPECTED = 1000  # owners


class Auditor:
    def __init__(self, task: LearningTask, rules: Sequence[LocalTraining], *, audits: bool) -> None:
        self._task, self._payments = task, task.scenario.payments
        self.probes = EvidenceMeter(task, rules) if audits else None
        if self._payments.chosen_valuation and len(rules) > MOST_INSPECTED:
            raise task.scenario.problem(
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
        task, payments = self._task, self._payments
        owners = np.concatenate([sent.owners for sent in self._kept])
        order, rows = owners.argsort(), task.public(payments.validation_rows)
        weights = server.weights[owners[order]]
        worth = Coalitions(
            task.learner,
            self._start,
            torch.cat([sent.values for sent in self._kept])[order] * (weights / weights.sum())[:, None],
            rows.features,
            lambda outputs: score(task.metric, outputs, rows.labels, task.encoder),
        )
        rng = np.random.default_rng([task.scenario.seed, self._number, 1])
        if payments.chosen_valuation == "shapley":
            found = shapley(worth, len(owners), payments.permutations, rng)
        else:
            found = leave_one_out(worth, len(owners))
        columns = zip(owners[order].tolist(), found.values.round(10), found.errors.round(10), strict=True)
        return {owner: Contribution(value=value, error=error) for owner, value, error in columns}
