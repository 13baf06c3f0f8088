"""A study's regression: a first look at the formula's columns, and then Newton's method."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, replace
from typing import Any, ClassVar

import numpy as np

from fedpact.algorithms.study.part import Ask, Part, StudySetting, Total
from fedpact.algorithms.study.regression.intervals import coefficients
from fedpact.algorithms.study.regression.margins import Counts, MarginQuery
from fedpact.algorithms.study.regression.newton import Newton
from fedpact.algorithms.study.regression.start import start_from
from fedpact.algorithms.study.regression.statistic import RegressionSums, site_codes
from fedpact.contract import Quota, StudyTerms
from fedpact.federation.statistic import Arrays
from fedpact.studies.design import RegressionDesign
from fedpact.studies.formula import parse_formula
from fedpact.studies.results import Coefficient, Fit

ROUNDS = 20
UNFINISHED = "The study ended before its estimate was found."
NO_ROWS = "No row has all that the formula needs. Check the columns' names and categories."
_NAME = "regression"
_MOST_LOOKS = 3
_MADE_UP = 2000


class Regression(Part):
    """A round in which owners are missing is scaled up to all of them, and widens the intervals."""

    STATISTICS: ClassVar = {_NAME: RegressionSums}

    def __init__(self, setting: StudySetting) -> None:
        super().__init__(setting)
        self._design = RegressionDesign(setting.terms, setting.variables, tuple(setting.sites))
        self._look = MarginQuery.first(self._design, setting.most_rows)
        self._facts = self._design.outcome.family, setting.by_person, setting.rounds
        self._counts: Counts | None = None
        self._newton: Newton | None = None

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
        state = {"edges": self._look.edges, "counts": np.array(self._counts or (), dtype=float)}
        return state | dict(self._newton.state() if self._newton else {})

    def restore(self, state: Arrays) -> None:
        rest = dict(state)
        self._look, counts = replace(self._look, edges=rest.pop("edges")), rest.pop("counts").tolist()
        self._counts = Counts(*counts) if counts else None
        self._newton = Newton.restored(*self._facts, rest) if rest else None

    def play(self, number: int, ask: Ask) -> None:
        sites = {"sites": site_codes(self._design.sites)} if self._design.sites else {}
        if (total := ask(_NAME, {**(self._newton.query() if self._newton else self._look).arrays(), **sites})) is None:
            return
        total = replace(total, values=total.values / total.share, noise=total.noise / total.share)
        if self._newton:
            self._newton.take(number, total)
        elif number < _MOST_LOOKS and (closer := self._look.closer(total.values, total.noise)):
            self._look = closer
        else:
            self._start(total)

    def _start(self, total: Total) -> None:
        look, rng = self._look, np.random.default_rng(self.setting.seed)
        self._counts = counts = look.counts(total.values, total.noise)
        shares = np.cumsum(list(self.setting.sites.values())) / sum(self.setting.sites.values())
        sites = np.searchsorted(shares[:-1], (rng.permutation(_MADE_UP) + 0.5) / _MADE_UP)
        rows = self._design.rows(look.made_up(total.values, total.noise, _MADE_UP, rng), sites)
        persons = max(counts.persons, 3 * counts.error / look.most_rows)
        if persons >= 0.5 and rows.complete.sum() > 1:
            rows_each = float(np.clip(counts.rows / persons, 1, look.most_rows))
            start = start_from(self._facts[0], rows.take(rows.complete), persons, rows_each, total.noise)
            self._newton = Newton(*self._facts, persons, total.noise * total.share, **asdict(start))

    def result(self) -> Mapping[str, Any]:
        design, newton, counts = self._design, self._newton, self._counts
        if newton and (solution := newton.solution()):
            found = list(coefficients(design.names, solution))
        else:
            found = [
                Coefficient(term=name, reason=NO_ROWS if counts and not newton else UNFINISHED) for name in design.names
            ]
        if counts and newton and newton.most_share:  # an owner who never answered is not counted
            counts = Counts(*(count * newton.most_share for count in counts))
        persons, rows, left_out = (max(0, round(count)) for count in counts[:3]) if counts else [None] * 3
        fit = Fit(
            formula=self.setting.terms.formula,
            family=design.outcome.family,
            event=design.outcome.event_name,
            persons=persons,
            rows=rows if self.setting.by_person else persons,
            left_out=left_out,
            count_error=counts.error if counts else None,
            pieces=len(newton.cuts) + 1 if newton and design.outcome.time else None,
        )
        labelled = [one.model_copy(update={"label": label}) for one, label in zip(found, design.labels, strict=True)]
        return {"coefficients": labelled, "fit": fit}
