"""A regression's rounds: a first look, some steps that find the scale, and then steps whose sums are averaged."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from fedpact.algorithms.study.part import Ask, Part, StudySetting, Total
from fedpact.algorithms.study.regression.clips import USUAL_FAR, clips_for, far_residual, shares_for
from fedpact.algorithms.study.regression.information import Information
from fedpact.algorithms.study.regression.intervals import coefficients
from fedpact.algorithms.study.regression.margins import Counts, MarginQuery
from fedpact.algorithms.study.regression.scores import Blocks, ScoreQuery, Sums
from fedpact.algorithms.study.regression.start import start_from
from fedpact.algorithms.study.regression.statistic import RegressionSums, site_codes
from fedpact.arrays import Floats
from fedpact.contract import Quota, StudyTerms
from fedpact.federation.statistic import Arrays
from fedpact.studies.design import Design
from fedpact.studies.formula import parse_formula
from fedpact.studies.results import Coefficient, Fit

ROUNDS = 20
UNFINISHED = "The study ended before its estimate was found."
_NAME = "regression"
_SEARCH = 0.3  # the share of the rounds, with the first look
_LONGEST_SEARCH = 0.6
_MOST_LOOKS = 3
_MADE_UP = 2000
_LEAST_WEIGHT = 0.75
_EXACT_SHARES = Blocks(0.3, 0.3, 0.3, 0.1, 0.0, 0.0)


class Regression(Part):
    """Exact sums take plain Newton steps, under clips so wide that nothing is clipped."""

    STATISTICS: ClassVar = {_NAME: RegressionSums}

    def __init__(self, setting: StudySetting) -> None:
        super().__init__(setting)
        self._design = design = Design(setting.terms, setting.variables, tuple(setting.sites))
        self._family, self._state = design.outcome.family, dict[str, Any]()
        self._is_unbounded = self._family in ("gaussian", "poisson")

    @classmethod
    def rounds_needed(cls, terms: StudyTerms) -> int:
        """Hazards with no terms ask for curves alone."""
        if terms.formula is None:
            return 0
        return ROUNDS * (terms.family != "hazards" or terms.site_term or bool(parse_formula(terms.formula).terms))

    @classmethod
    def quotas(cls, terms: StudyTerms, rounds: int) -> Sequence[Quota]:
        return [Quota(statistic=_NAME)]

    def state(self) -> Arrays:
        return {key: np.array(value, dtype=float) for key, value in self._state.items()}

    def restore(self, state: Arrays) -> None:
        self._state = {key: array if array.ndim else float(array) for key, array in state.items()}

    def play(self, number: int, ask: Ask) -> None:
        asked = self._scores() if "beta" in self._state else self._look()
        sites = {"sites": site_codes(self._design.sites)} if self._design.sites else {}
        if (total := ask(_NAME, {**asked.arrays(), **sites})) is None:
            return
        total = replace(total, values=total.values / total.share, noise=total.noise / total.share)
        if isinstance(asked, MarginQuery):
            self._start(number, asked, total)
        elif "taken" in self._state and total.noise:
            self._average(asked, total)
        else:
            self._search(number, asked, total)

    def _look(self) -> MarginQuery:
        first = MarginQuery.first(self._design, self.setting.most_rows)
        return replace(first, edges=self._state.get("edges", first.edges))

    def _start(self, number: int, asked: MarginQuery, total: Total) -> None:
        state, sizes = self._state, np.array(list(self.setting.sites.values()))
        if number < _MOST_LOOKS and (closer := asked.closer(total.values, total.noise)):
            state["edges"] = closer.edges
            return
        rng, counts = np.random.default_rng(self.setting.seed), asked.counts(total.values, total.noise)
        sites = rng.permutation(
            np.searchsorted(sizes.cumsum()[:-1] / sizes.sum(), (np.arange(_MADE_UP) + 0.5) / _MADE_UP)
        )
        rows = self._design.rows(asked.made_up(total.values, total.noise, _MADE_UP, rng), sites)
        state["counts"] = np.array(counts)
        if rows.complete.sum() < 2:
            return
        persons = max(counts.persons, 3 * counts.error / asked.most_rows, 1)
        rows_each = float(np.clip(counts.rows / persons, 1, asked.most_rows))
        start = start_from(self._family, rows.take(rows.complete), persons, rows_each, exact=not total.noise)
        state |= {key: getattr(start, key) for key in ("beta", "whitening", "cuts", "spreads", "dispersion")}
        far = start.longest_time if self._family == "hazards" else USUAL_FAR * math.sqrt(start.dispersion)
        state |= {"persons": persons, "far": far, "unit": math.sqrt(start.dispersion), "widening": 1.0}
        state |= {"noise": total.noise, "rounds left": self.setting.rounds - number}

    def _scores(self) -> ScoreQuery:
        state = self._state
        size, persons, root = len(state["beta"]), state["persons"], math.sqrt(state["dispersion"])
        place = state["beta"], state["whitening"], state["cuts"]
        if not state["noise"]:
            # Once the coordinates are round, no person's squared length passes the sum of all.
            whole = 100 * persons * size
            return ScoreQuery(*place, root * math.sqrt(whole), whole, state["far"] * 1e-9, root, _EXACT_SHARES)
        noise = state["noise"] / math.sqrt(max(1, state["rounds left"] if "taken" in state else self._averaged))
        kind = {"unbounded": self._is_unbounded or self.setting.by_person}
        shares = shares_for(size, persons, noise, searching=False, **kind)
        clips = clips_for(size, persons, noise, shares)
        least = clips_for(size, 0, noise, shares)
        clip = max(clips.score * root, least.score * state["widening"] * root)
        information_clip = max(clips.information, least.information * min(state["widening"], 1.5))
        if "taken" not in state:
            shares = shares_for(size, persons, noise, searching=True, unbounded=self._is_unbounded)
            information_clip = min(information_clip, max(information_clip / 3, least.information * 1.25))
        return ScoreQuery(*place, clip, information_clip, state["far"], state["unit"], shares)

    @property
    def _averaged(self) -> int:
        return max(1, round(self.setting.rounds * (1 - _SEARCH)))

    def _search(self, number: int, asked: ScoreQuery, total: Total) -> None:
        state, sums = self._state, asked.sums(total.values, total.noise)
        information = Information.of(sums.information, sums.noise.information)
        moved = self._step(information, sums)
        state["beta"] = asked.beta + moved
        state["rounds left"] = self.setting.rounds - number
        if not total.noise:
            state |= {"sum": total.values, "moved": moved, "taken at": asked.whitening, "share": total.share}
            state["clips"] = np.array([asked.score_clip, asked.information_clip])
        weight = float(np.clip(sums.weight, 3 * sums.noise.weight, state["persons"])) or 1.0
        scales = information.values / weight
        if total.noise:  # a direction that is not heard is stretched no further than the noise allows
            scales = np.where(information.weak, np.minimum(scales, 1), scales)
        else:
            scales = np.where(information.weak, 1, scales)
        state["whitening"] = information.vectors / np.sqrt(scales) @ information.vectors.T @ asked.whitening
        self._resize(asked, sums, weight, information)
        is_round = scales[~information.weak].min(initial=1) > 0.3 or information.weak.all()
        is_near = np.linalg.norm(information.power(-1) @ sums.score) < 0.3 * math.sqrt(state["dispersion"]) + 2 * (
            sums.noise.score * math.sqrt(len(scales)) / np.median(information.values)
        )
        rounds = self.setting.rounds
        if (
            total.noise
            and number >= rounds - self._averaged
            and ((is_round and is_near) or number >= _LONGEST_SEARCH * rounds)
        ):
            state |= {
                "taken": 0.0,
                "variance": 0.0,
                "share": 0.0,
                "sum": np.zeros(asked.size),
                "at": np.zeros(len(moved)),
            }

    def _step(self, information: Information, sums: Sums) -> Floats:
        spreads = None if self._family == "gaussian" else self._state["spreads"]
        return information.step(sums.score, self._state["whitening"], spreads)

    def _resize(self, asked: ScoreQuery, sums: Sums, weight: float, information: Information) -> None:
        """Take the scale of the scores, and of the residuals, from what the last sums show."""
        state = self._state
        length = np.trace(sums.spread) if not information.noise else max(sums.length, 2 * sums.noise.length)
        mean_weight = weight / state["persons"]
        found = length / information.values.sum() / mean_weight
        if self._family == "gaussian" and not information.noise:
            state["dispersion"] = max(found, state["dispersion"] * 1e-4)
        elif self._is_unbounded or self.setting.by_person:
            state["dispersion"] = float(np.clip(found, state["dispersion"] / 10, state["dispersion"] * 10))
        if not information.noise:
            return
        if self._is_unbounded:
            state["far"] = asked.unit * far_residual(sums.residuals, sums.noise.residuals)
            state["unit"] = math.sqrt(state["dispersion"]) if not self.setting.by_person else state["far"] / USUAL_FAR
        used = asked.score_clip / math.sqrt(state["dispersion"]) / clips_for(len(asked.beta), 0, 1, asked.shares).score
        state["widening"] = max(1.0, used * _LEAST_WEIGHT / mean_weight)

    def _average(self, asked: ScoreQuery, total: Total) -> None:
        """The coordinates and the clips now stay, so the sums are those of one equation, near its solution."""
        state = self._state
        for key, more in {"taken": 1, "sum": total.values, "at": asked.beta, "variance": total.noise**2}.items():
            state[key] = state[key] + more
        state["share"] += total.share
        sums = self._mean_sums(asked)
        state["moved"] = self._step(Information.of(sums.information, sums.noise.information), sums)
        state["beta"] = state["at"] / state["taken"] + state["moved"]

    def _mean_sums(self, asked: ScoreQuery) -> Sums:
        state = self._state
        return asked.sums(state["sum"] / state["taken"], math.sqrt(state["variance"]) / state["taken"])

    def result(self) -> Mapping[str, Any]:
        state, design, terms = self._state, self._design, self.setting.terms
        found = [Coefficient(term=name, reason=UNFINISHED) for name in design.names]
        if "moved" in state:
            asked = self._scores()
            if state["noise"]:
                sums, whitening, share = self._mean_sums(asked), asked.whitening, state["share"] / state["taken"]
            else:
                asked = replace(asked, score_clip=state["clips"][0], information_clip=state["clips"][1])
                sums, whitening, share = asked.sums(state["sum"], 0.0), state["taken at"], state["share"]
            linear = self._family == "gaussian"
            found = list(
                coefficients(design.names, state["beta"], state["moved"], whitening, sums, share, linear=linear)
            )
        counts = Counts(*state["counts"]) if "counts" in state else None
        persons, rows, left_out = (max(0, round(count)) for count in counts[:3]) if counts else [None] * 3
        fit = Fit(
            formula=terms.formula,
            family=self._family,
            event=design.outcome.event_name,
            persons=persons,
            rows=rows if self.setting.by_person else persons,
            left_out=left_out,
            count_error=counts and counts.error,
            pieces=len(state["cuts"]) + 1 if self._family == "hazards" and "cuts" in state else None,
        )
        return {"coefficients": found, "fit": fit}
