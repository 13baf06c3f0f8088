"""The one statistic of a regression. A query asks either for a first look, or for the scores at some coefficients."""

import hashlib
from collections.abc import Iterable
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.algorithms.study.regression.margins import MarginQuery
from fedpact.algorithms.study.regression.scores import ScoreQuery
from fedpact.algorithms.study.statistic import StudyStatistic
from fedpact.arrays import Floats, Ints
from fedpact.batches import batches
from fedpact.contract import StudyTerms
from fedpact.data.dataset import Examples
from fedpact.data.persons import PersonGroups
from fedpact.errors import SettingError
from fedpact.federation.statistic import Query, UnfitError
from fedpact.studies.design import MOST_COEFFICIENTS, RegressionDesign
from fedpact.studies.variables import Variables


def site_codes(names: Iterable[str]) -> Ints:
    """By these, an owner finds its place among a query's sites."""
    return np.array([int.from_bytes(hashlib.sha256(name.encode()).digest()[:7]) for name in names], dtype=np.int64)


@lru_cache(maxsize=8)
def _design(terms: StudyTerms, variables: Variables, sites: tuple[str, ...]) -> RegressionDesign:
    return RegressionDesign(terms, variables, sites)


class RegressionSums(StudyStatistic):
    """The formula is the contract's. A query can only move the coefficients, the bins and the clips."""

    def size(self, query: Query) -> int:
        return self._checked(query)[1].size

    def vectors(self, rows: Examples, query: Query) -> NDArray[Any]:
        return np.array([self.total(rows.take(slice(row, row + 1)), query, "") for row in range(len(rows))])

    def total(self, rows: Examples, query: Query, site: str) -> Floats:
        design, asked = self._checked(query)
        total, code = np.zeros(asked.size), str(site_codes([site])[0])
        groups = PersonGroups.of(np.arange(len(rows), dtype=np.uint64) if rows.persons is None else rows.persons)
        order, ends = np.argsort(groups.place, kind="stable"), np.append(0, groups.sizes.cumsum())
        pieces = len(asked.cuts) + 1 if isinstance(asked, ScoreQuery) else 1
        for part in batches(len(groups.sizes), 4 * pieces * (len(design.names) + pieces)) if len(rows) else ():
            chosen = order[ends[part.start] : ends[min(part.stop, len(groups.sizes))]]
            values, persons = design.values(rows.features[chosen]), groups.place[chosen] - part.start
            found = design.rows(values, design.site_places(code, len(chosen)))
            complete = found.complete
            if isinstance(asked, MarginQuery):
                total += asked.total(values, complete, persons)
            elif complete.any():
                persons = np.cumsum(np.diff(persons[complete], prepend=-1) > 0) - 1
                total += asked.total(design.outcome.family, found.take(complete), persons)
        return total

    def _checked(self, query: Query) -> tuple[RegressionDesign, MarginQuery | ScoreQuery]:
        sites = query.array("sites", None)[: MOST_COEFFICIENTS + 1] if self.terms.site_term else np.zeros(0)
        try:
            design = _design(self.terms, self.variables, tuple(map(str, sites.tolist())))
        except SettingError:
            raise UnfitError("its formula does not fit the columns") from None
        if "edges" in query.arrays:
            return design, MarginQuery.checked(query, design)
        return design, ScoreQuery.checked(query, design.outcome.family, len(design.names))
