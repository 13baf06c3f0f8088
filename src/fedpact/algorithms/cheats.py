"""Simulated owners who do not keep their word, whatever the algorithm."""

from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.federation.owners import Absence, Call, CohortSum, Owners, Replies, SumRequest
from fedpact.federation.simulation import Simulation


@dataclass(frozen=True)
class Cheating(Owners):
    """No cheat keeps a state, so a run with them resumes like any other."""

    FORGED: ClassVar[str]
    """The statistic that they cheat on. They answer all others honestly."""

    honest: Simulation
    cheats: Mapping[int, str]
    rounds: int

    @abstractmethod
    def forged(self, owner: int, call: Call, attempt: int, share: float) -> NDArray[Any]:
        """What a cheat sends, where it owes `share` of its noise's variance."""

    def replies(self, call: Call, attempt: int, asked: Ints) -> Iterator[Replies | Absence]:
        """The honest owners' replies, and then what each cheat sends."""
        gone, forging = self._gone(call, asked.tolist()), self._forging(call, asked.tolist())
        yield from self.honest.replies(call, attempt, asked[~np.isin(asked, [*gone, *forging])])
        yield from gone.values()
        for owner in forging:
            if owner not in gone:
                yield Replies(np.array([owner]), self.forged(owner, call, attempt, 1.0)[None])

    def sums(self, call: Call, requests: Sequence[SumRequest]) -> Iterator[CohortSum]:
        """The honest owners' part of each sum, with what each cheat puts in place of its reply."""
        return (self._sum(call, request) for request in requests)

    def _sum(self, call: Call, request: SumRequest) -> CohortSum:
        if gone := self._gone(call, request.cohort):
            return CohortSum(None, list(gone.values()))
        forging, holdings = self._forging(call, request.cohort), self.honest.holdings
        total = self.honest.partial_sum(call, request, [owner for owner in request.cohort if owner not in forging])
        for owner in forging:
            deviation = call.statistic.deviation(holdings.noises[owner], holdings.samples[owner])
            total += (
                self.forged(owner, call, request.attempt, self.honest.share(request)).astype(np.float64) / deviation
            )
        return CohortSum(total)

    def _forging(self, call: Call, asked: Sequence[int]) -> list[int]:
        return [owner for owner in asked if owner in self.cheats and call.query.statistic == self.FORGED]

    def _gone(self, call: Call, asked: Sequence[int]) -> dict[int, Absence]:
        leaving = [owner for owner in asked if self.cheats.get(owner) == "drop-out" and call.number > self.rounds // 2]
        return {owner: Absence(owner, "it dropped out", declined=True) for owner in leaving}
