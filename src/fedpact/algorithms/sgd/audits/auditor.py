"""What the publisher measures in a round, from updates that are already noised: evidence and contributions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from fedpact.algorithms.sgd.audits.coalitions import Coalitions
from fedpact.algorithms.sgd.audits.evidence import EvidenceMeter
from fedpact.algorithms.sgd.server import Server, Updates
from fedpact.algorithms.sgd.task import LearningTask
from fedpact.algorithms.shapley import contributions, refuse_too_many
from fedpact.contract import OwnerContract, TrainingSettings, Valuation
from fedpact.ledger.records import Contribution, Evidence


class Auditor:
    """Sees the single updates of a run. It gathers evidence with `audits`, and contributions with a `valuation`."""

    def __init__(
        self,
        task: LearningTask,
        settings: TrainingSettings,
        owners: Sequence[OwnerContract],
        valuation: Valuation | None,
        *,
        audits: bool,
    ) -> None:
        self._task, self._settings, self._valuation = task, settings, valuation
        self.meter = EvidenceMeter(task, settings, owners) if audits else None
        refuse_too_many(valuation, len(owners))

    def begin(self, number: int, start: Tensor) -> None:
        """Forget the last round."""
        self._number, self._start = number, start
        self._kept: list[Updates] = []
        self._evidence: dict[int, Evidence] = {}
        self._directions = self.meter.begin(number, start) if self.meter else 0

    def see(self, sent: Updates, corrections: Tensor | None) -> None:
        """Measure some updates, and keep them if contributions are wanted."""
        if self.meter:
            self._evidence |= self.meter.measure(sent, corrections)
        secure = self._settings.secure
        all_are_seen = not secure or self._number in secure.open_rounds  # one owner alone would get the credit of all
        if self._valuation and all_are_seen:
            self._kept.append(sent)

    def findings(self, server: Server) -> dict[str, Any]:
        """The fields of the round's record, once `server` has the new model."""
        found: dict[str, Any] = {}
        if self._valuation and self._kept:
            found["contributions"] = self._contributions(server, self._valuation)
        if self.meter:
            found |= {
                "evidence": dict(sorted(self._evidence.items())),
                "signal_directions": self._directions,
                "step": self.meter.sketch((server.parameters - self._start)[None])[0],
                "model_norm": float(self._start.double().norm()),
            }
        return found

    def _contributions(self, server: Server, valuation: Valuation) -> dict[int, Contribution]:
        task = self._task
        owners = np.concatenate([sent.owners for sent in self._kept])
        order, rows = owners.argsort(), task.public(valuation.validation_rows)
        if self._settings.is_audit_round(self._number):  # the untrained model has seen none of the publisher's rows
            rows = task.encoded(task.data.publisher.take(slice(valuation.validation_rows)))
        weights = server.weights[owners[order]]
        settings = self._settings
        # An update moves the model by this multiple of itself, once momentum has run its course.
        effect = settings.server_learning_rate / (1 - settings.momentum) if settings.server_optimizer == "sgd" else 1.0
        effect *= 1 - settings.warm_start.share if settings.warm_start else 1
        worth = Coalitions(
            task.learner,
            self._start,
            torch.cat([sent.values for sent in self._kept])[order] * (effect * weights / weights.sum())[:, None],
            rows.features,
            partial(task.encoder.target.score, task.metric, encoded=rows.labels.cpu().numpy()),
        )
        return contributions(worth, owners[order].tolist(), valuation, settings.seed, self._number)
