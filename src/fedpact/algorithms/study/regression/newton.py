"""Newton's method on noised sums: a few steps find the scale, and the sums of all later ones are averaged."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any

import numpy as np

from fedpact.algorithms.study.part import Total
from fedpact.algorithms.study.regression import clips
from fedpact.algorithms.study.regression.information import Information
from fedpact.algorithms.study.regression.intervals import Solution
from fedpact.algorithms.study.regression.scores import ScoreQuery, ScoreSums
from fedpact.arrays import Floats
from fedpact.contract.study import Family
from fedpact.federation.statistic import Arrays

_SHORTEST_SEARCH, _LONGEST_SEARCH = 0.2, 0.6  # shares of the rounds, with the first look


def _none() -> Floats:
    return np.zeros(0)


@dataclass
class Newton:
    """Exact sums need no averaging, and get clips so wide that nothing is clipped. Most fields are a `Start`'s."""

    family: Family
    by_person: bool
    rounds: int
    persons: float
    noise: float
    """On one round's total."""
    beta: Floats
    whitening: Floats
    cuts: Floats
    spreads: Floats
    tails: Floats
    dispersion: float
    least_clip: float = 0.0
    to_average: float = 0.0
    """The rounds that were left when the search ended, and 0 until then."""
    taken: float = 0.0
    """How many rounds the following are added up over."""
    totals: Floats = field(default_factory=_none)
    places: Floats = field(default_factory=_none)
    variances: float = 0.0
    shares: float = 0.0
    most_share: float = 0.0

    def state(self) -> Arrays:
        """All but what the study's terms give."""
        return {one.name: np.array(getattr(self, one.name), dtype=float) for one in fields(self)[3:]}

    @classmethod
    def restored(cls, family: Family, by_person: bool, rounds: int, state: Arrays) -> "Newton":
        """From what `state` gave."""
        kept: dict[str, Any] = {key: array if array.ndim else float(array) for key, array in state.items()}
        return cls(family, by_person, rounds, **kept)

    @property
    def _is_dispersed(self) -> bool:
        """Whether the scores' variance is not the information."""
        return self.by_person or self.family in ("gaussian", "poisson")

    @property
    def _mean_noise(self) -> float:
        return self.noise / math.sqrt(self.to_average or self.rounds * (1 - _SHORTEST_SEARCH))

    def query(self) -> ScoreQuery:
        """The next one."""
        size, root, place = len(self.beta), math.sqrt(self.dispersion), (self.beta, self.whitening, self.cuts)
        unit = root * math.sqrt(size)
        if not self.noise:
            # In round coordinates, no person's squared length passes the sum of all.
            whole = 100 * self.persons * size
            return ScoreQuery(*place, root * math.sqrt(whole), whole, root * math.sqrt(whole), unit, clips.EXACT_SHARES)
        facts, searching = (self.persons, self._mean_noise), not self.to_average
        shares = clips.final_shares(size, *facts, dispersed=self._is_dispersed)
        least = self.least_clip or 3 * unit
        clip = max(root * clips.affordable_clip(size, *facts, shares), least)
        spread_clip = min(clip, max(root * clips.affordable_spread_clip(size, *facts, shares), 1.25 * least))
        information_clip = clips.information_clip(size, *facts, shares, searching=searching)
        return ScoreQuery(
            *place, clip, information_clip, spread_clip, unit, clips.SEARCH_SHARES if searching else shares
        )

    def take(self, number: int, total: Total) -> None:
        """The answer to `query` in round `number`, scaled up to all owners."""
        if self.to_average:
            self._average(total)
            return
        is_settled = self._search(self.query(), total)
        if self.noise:
            ends = number >= self.rounds * (_SHORTEST_SEARCH if is_settled else _LONGEST_SEARCH)
        else:
            ends = number >= self.rounds - 1
        if ends:
            self.to_average = max(1, self.rounds - number)
            self.totals, self.places = np.zeros(len(total.values)), np.zeros(len(self.beta))

    def _search(self, asked: ScoreQuery, total: Total) -> bool:
        """Step, and make the coordinates round. Returns whether little was left to do."""
        sums = asked.sums(total.values, total.noise)
        information = Information.of(sums.information, sums.noise.information)
        self.beta = self.beta + self._step(information, sums)
        weight = float(np.clip(sums.weight, 3 * sums.noise.weight, self.persons)) or 1.0
        scales = information.values / weight
        # A direction that is not heard is stretched no further than its noise allows.
        scales[information.weak] = np.minimum(scales[information.weak], 1) if self.noise else 1
        self.whitening = information.vectors / np.sqrt(scales) @ information.vectors.T @ self.whitening
        before, size = self.dispersion, len(self.beta)
        if self._is_dispersed:
            length = max(sums.length, 2 * sums.noise.length) if self.noise else np.trace(sums.spread)
            found, most = length / information.values.sum() * self.persons / weight, 10 if self.noise else 1e3
            self.dispersion = float(np.clip(found, before / most, before * most))
        if not self.noise:
            return False
        noise, weighted = self._mean_noise / math.sqrt(0.7), self.family == "binomial"
        least = asked.unit * clips.least_clip(sums.lengths, sums.noise.lengths, size, noise, weighted=weighted)
        self.least_clip = math.sqrt(least * min(self.least_clip or least, 3 * least))
        by_noise = 2 * sums.noise.score * math.sqrt(size) / np.median(information.values)
        is_near = np.linalg.norm(information.power(-1) @ sums.score) < 0.3 * math.sqrt(self.dispersion) + by_noise
        return bool(is_near and scales[~information.weak].min(initial=1) > 0.3 and 1 / 3 < self.dispersion / before < 3)

    def _step(self, information: Information, sums: ScoreSums) -> Floats:
        return information.step(sums.score, self.whitening, None if self.family == "gaussian" else self.spreads)

    def _average(self, total: Total) -> None:
        """The coordinates and the clips now stay, so all sums are of one equation, near its solution."""
        self.taken, self.totals, self.places = self.taken + 1, self.totals + total.values, self.places + self.beta
        self.variances, self.shares = self.variances + total.noise**2, self.shares + total.share
        self.most_share = max(self.most_share, total.share)
        sums = self._mean_sums()
        self.beta = self.places / self.taken + self._step(
            Information.of(sums.information, sums.noise.information), sums
        )

    def _mean_sums(self) -> ScoreSums:
        return self.query().sums(self.totals / self.taken, math.sqrt(self.variances) / self.taken)

    def solution(self) -> Solution | None:
        """None while it still searches."""
        if not self.taken:
            return None
        moved, clip = self.beta - self.places / self.taken, self.query().score_clip / math.sqrt(self.dispersion)
        pulls = clips.lost_pull(self.tails, clip, len(self.beta), self.persons) * bool(self.noise)
        found = Solution(
            self.beta, moved, self.whitening, self._mean_sums(), self.shares / self.taken, pulls, self.spreads
        )
        # A linear equation is solved in one step, however long that is.
        return replace(found, moved=0 * moved) if self.family == "gaussian" and self.noise else found
