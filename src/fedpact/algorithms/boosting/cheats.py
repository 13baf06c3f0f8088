"""What cheats send in place of their sums."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.boosting.sums import QUIET, Sums
from fedpact.algorithms.cheats import Cheating
from fedpact.arrays import Floats
from fedpact.data.dataset import Examples
from fedpact.federation.owners import Call
from fedpact.federation.statistic import Group, Query
from fedpact.targets import Target


@dataclass(frozen=True)
class SumsWithCheats(Cheating):
    """`first_query` makes that of round 1 again, for a replay."""

    FORGED = "sums"

    first_query: Callable[[], Query]
    _kept: dict[int, tuple[Sums, Examples]] = field(default_factory=dict)
    """Each cheat's own statistic and rows. They only save time."""

    def forged(self, owner: int, call: Call, attempt: int, share: float) -> Floats:
        cheat, holdings = self.cheats[owner], self.honest.holdings
        if cheat == "zeros":
            return np.zeros(call.size)
        if owner not in self._kept:
            self._kept[owner] = Sums(call.statistic.metadata), self._rows(owner, call.statistic.metadata.encoder.target)
        (statistic, rows), noise, samples = self._kept[owner], holdings.noises[owner], holdings.samples[owner]
        query, turn = (
            (self.first_query(), (1, owner)) if cheat == "replay" else (call.query, (call.number, owner, attempt))
        )
        source = self.honest.source(*turn)
        (mean,) = statistic.means(Group(rows, [np.arange(len(rows))], [samples], [source], noise), query)
        deviation = statistic.deviation(noise, samples) * math.sqrt(share)
        if cheat in ("extra-noise", "pure-noise"):  # with no tier's noise to copy, it takes the size of its reply
            deviation = deviation * (2 if cheat == "extra-noise" else 1) or float(np.sqrt(np.square(mean).mean()))
        reply = mean * (cheat != "pure-noise") + deviation * source.normal(len(mean))
        # A replay of another length would just be refused.
        return np.append(np.resize(reply[: -QUIET - 1], call.size - QUIET - 1), reply[-QUIET - 1 :])

    def _rows(self, owner: int, target: Target) -> Examples:
        cheat, holdings = self.cheats[owner], self.honest.holdings
        rows = holdings.examples.take(holdings.training[owner])
        if cheat == "inflated-samples":
            return rows.take(np.arange(len(rows)) // 2)
        if cheat == "false-appraisal":
            return replace(rows, labels=np.random.default_rng(owner).permutation(rows.labels))
        return replace(rows, labels=_flipped(target, rows.labels)) if cheat == "flipped-labels" else rows


def _flipped(target: Target, labels: NDArray[Any]) -> NDArray[Any]:
    """`Target.flipped`, for labels as they were read."""
    if target.time_column:
        return target.flipped(labels)
    flipped = target.flipped(target.encode(labels))
    if not target.names:
        return target.expected(flipped.reshape(-1, 1))[:, 0]
    return flipped if target.one_per_row else flipped.astype(np.int64) @ (1 << np.arange(target.width))
