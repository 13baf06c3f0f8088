"""A round that asks at the untrained model, and only measures the owners.

The publisher's own model remembers its rows' labels, and honest sums undo some of that. So on those rows, a true step
from that model looks harmful. The untrained model has seen no row, and an owner's labels show most there.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fedpact.algorithms.boosting.booster import Asked, Booster
from fedpact.algorithms.boosting.sums import Sums
from fedpact.algorithms.claims import ClaimMeter, claim_rows
from fedpact.algorithms.shapley import Worth
from fedpact.arrays import Bools, Floats, Ints
from fedpact.batches import batches
from fedpact.contract import Appraisal, Valuation
from fedpact.data.dataset import Dataset
from fedpact.federation.randomness import RandomSource
from fedpact.federation.statistic import Group, Query


@dataclass(frozen=True, eq=False)
class TrialRound:
    """What an untrained `booster` has `asked`. The `statistic` is the trial's own."""

    data: Dataset
    statistic: Sums
    booster: Booster
    asked: Asked

    def move(self, reply: Floats, deviation: float, valuation: Valuation) -> Floats:
        """The step that one reply would lead to, on the publisher's rows.

        Its level is left out. An owner with more or fewer positive labels does no harm by that, as the saved model's
        level is adapted.
        """
        scores = self.booster.step_for(self.asked, reply, deviation).guide_scores[:, : valuation.validation_rows]
        return scores - scores.mean(axis=1, keepdims=True)

    def worth(self, moves: Floats, factor: float) -> Worth:
        """`factor` times the part of the untrained model's loss that the sum of a coalition's `moves` removes."""
        guide, rows = self.booster.guide, moves.shape[2]
        link, start, truths = guide.start.link, guide.scores[:, :rows], guide.truths[:, :rows]
        untrained = float(link.losses(start, truths).mean()) or 1.0

        def removed(members: Bools) -> Floats:
            scores = start[:, None] + np.einsum("cp,por->ocr", members.astype(np.float64), moves, optimize=True)
            losses = link.losses(scores.reshape(len(start), -1), np.tile(truths, len(members)))
            return factor * (1 - losses.reshape(len(members), rows).mean(axis=1) / untrained)

        return lambda members: np.concatenate([removed(members[part]) for part in batches(len(members), start.size)])

    def agreement(
        self, reply: Floats, claim: Appraisal, deviation: float, samples: float
    ) -> tuple[float, float] | None:
        """As `ClaimMeter.agreement`."""
        return self._claims.agreement(reply, claim, deviation, samples) if self._claims else None

    @cached_property
    def _claims(self) -> ClaimMeter | None:
        if (rows := claim_rows(self.data)) is None:
            return None
        query = Query("sums", self.asked.question.arrays())

        def reply(inputs: Ints, labels: Ints) -> Floats:
            relabelled = rows.labels.copy()
            relabelled[inputs] = rows.labels[labels]
            group = Group(replace(rows, labels=relabelled), [inputs], [len(inputs)], [RandomSource(0)], None)
            return np.asarray(self.statistic.means(group, query)[0])

        return ClaimMeter(self.data, rows, reply)
