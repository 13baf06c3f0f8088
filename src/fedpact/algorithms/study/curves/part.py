"""The curves' releases: four looks place the pieces of time, and the others count in them."""

import math
from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from fedpact.algorithms.study.curves.estimates import curve_of
from fedpact.algorithms.study.curves.log_rank import log_rank
from fedpact.algorithms.study.curves.statistic import LOOK_WEIGHT, CurveSums, PieceCounts, survival_outcome
from fedpact.algorithms.study.part import StudySetting, Total
from fedpact.algorithms.study.tallies.locating import FOR_WHOLENESS, LOOKS, Whereabouts, are_whole, with_digits
from fedpact.algorithms.study.tallies.releases import ROUNDS_ALONE, UNFINISHED, AveragingPart
from fedpact.algorithms.study.tallies.statistic import by_slot, slot_weights
from fedpact.arrays import Floats
from fedpact.contract import StudyTerms
from fedpact.federation.statistic import Arrays
from fedpact.studies.results import CurveSummary
from fedpact.studies.summary_columns import Grouping

_LEAVER = 0.25  # what a row with no event counts for in placing the pieces
_FEWEST_PIECES, _MOST_PIECES, _EXACT_PIECES = 6, 40, 200
_NARROWEST = 0.02  # of a piece, as a part of its end


class Curves(AveragingPart):
    """They are of all rows with a time and an outcome, whatever gaps the regression's terms have."""

    STATISTICS: ClassVar = {"curves": CurveSums}

    def __init__(self, setting: StudySetting) -> None:
        super().__init__(setting)
        time = survival_outcome(setting.terms, setting.variables).time
        assert time
        self._longest = time.high if time.high > 0 else 1.0
        self._grouping = Grouping.of(setting.terms, setting.variables)

    @classmethod
    def rounds_needed(cls, terms: StudyTerms) -> int:
        return ROUNDS_ALONE * (terms.family == "hazards" and terms.formula is not None)

    def query(self) -> Arrays:
        if "ends" in self._state:
            return {"look": np.array(0), "edges": self._state["ends"]}
        at = self._whereabouts()
        edges = np.r_[at.next_edges(), at.high, self._last_stretch(at)]
        return {"look": np.array(1), "edges": np.unique(edges[edges > 0])}

    def take(self, total: Total) -> None:
        if "ends" in self._state:
            self._average(total)
            return
        edges = self.query()["edges"]
        self._keep(look=total.values / LOOK_WEIGHT, edges=edges)
        if self._looks()[-1].beyond > 4 * total.noise / LOOK_WEIGHT + 1e-6:
            self._state["longest"] = 8 * edges[-1]
        if len(self._looks()) == LOOKS:
            self._lay_out()

    def _looks(self) -> list[PieceCounts]:
        return list(map(PieceCounts.of, self._kept("look")))

    def _whereabouts(self) -> Whereabouts:
        counts = [np.append(look.events + _LEAVER * look.early, _LEAVER * look.beyond) for look in self._looks()]
        longest, edges = self._state.get("longest", self._longest), self._kept("edges")
        # A look that fell short of the longest times weighed their events as leavers.
        if whole := [place for place, one in enumerate(edges) if one[-1] >= longest]:
            edges, counts = edges[whole[0] :], counts[whole[0] :]
        total = sum(float(look.sum()) for look in counts) / max(len(counts), 1)
        return Whereabouts.of(0.0, longest, edges, counts, self._state.get("noise", 0.0) / LOOK_WEIGHT, total)

    def _last_stretch(self, at: Whereabouts) -> Floats:
        """Exact sums follow the curve to its end, where the few last rows may lie far apart."""
        first, last = at.quantiles([0.98, 1 - 1e-9]).tolist()
        return np.linspace(first, last, 20 if at.error == 0 else 0)

    def _lay_out(self) -> None:
        at, looks, noise = self._whereabouts(), self._looks(), self._state["noise"]
        everyone = float(np.mean([look.events.sum() + look.early.sum() + look.beyond for look in looks]))
        signs = float(np.mean([look.signs for look in looks])) * LOOK_WEIGHT / math.sqrt(FOR_WHOLENESS)
        is_whole = are_whole(signs, noise * math.sqrt((1 / FOR_WHOLENESS + 20) / LOOKS), everyone)
        if noise:
            # The noise on a sum of pieces stays below the sampling error of a group's events.
            events = np.mean([look.events.sum() for look in looks]) / (len(self._grouping.names) or 1)
            pieces = int(np.clip(events / self._noise_after(LOOKS) ** 2 / 2, _FEWEST_PIECES, _MOST_PIECES))
            last = 1 - np.clip(2 * (at.error or 1), 0.01, 0.15)
            ends = with_digits(at.quantiles(last * np.arange(1, pieces + 1) / pieces), 3)
            ends = ends[np.diff(ends, prepend=0) > _NARROWEST * ends]
        else:
            ends = at.quantiles(np.arange(1, _EXACT_PIECES) / _EXACT_PIECES)
            longest = float(at.quantiles(1 - 1e-9))
            ends = with_digits(np.r_[ends, np.linspace(0, longest, _EXACT_PIECES // 2 + 1), 1.001 * longest], 4)
            ends = np.arange(longest + 1) if is_whole and longest <= 2 * _EXACT_PIECES else ends
        ends = np.unique(ends.round() if is_whole else ends)
        self._state |= {"ends": ends[ends > 0] if ends.any() else np.array([at.high]), "whole": is_whole}

    def result(self) -> Mapping[str, Any]:
        names, state = [None, *self._grouping.names], self._state
        counted = "persons" if self.setting.by_person else "rows"
        if not (mean := self._mean()):
            return {"medians": [CurveSummary(group=name, note=UNFINISHED) for name in names], "counted": counted}
        sums, noises = by_slot(mean.values, mean.noise, self._grouping)
        curves = [
            curve_of(name, PieceCounts.of(own), noise, state["ends"], bool(state["whole"]))
            for name, own, noise in zip(names, sums, noises.tolist(), strict=False)
        ]
        # The test takes the groups as they were released, since their noises are then independent.
        apart = map(PieceCounts.of, by_slot(mean.values, 0.0, self._grouping)[0][1:])
        groups, noise = (
            dict(zip(self._grouping.names, apart, strict=False)),
            mean.noise / slot_weights(self._grouping)[-1],
        )
        return {
            "curves": [point for points, _ in curves for point in points],
            "medians": [summary for _, summary in curves],
            "log_rank": log_rank(groups, float(noise)) if groups else None,
            "counted": counted,
        }
