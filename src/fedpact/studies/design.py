"""A formula's design matrix. A row of it depends on that row, its site's name and public terms alone."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Bools, Floats, Ints
from fedpact.contract.study import StudyTerms
from fedpact.errors import SettingError
from fedpact.studies.formula import Factor, parse_formula, term_key
from fedpact.studies.outcome import OutcomeColumn, level_among, transformed
from fedpact.studies.variables import Values, Variable, Variables

INTERCEPT = "Intercept"
MOST_COEFFICIENTS = 300
_GAP = "(gap)"


@dataclass(frozen=True)
class _Coding:
    """A factor as columns: a mark for each of its `levels`, or else its number. Either may end in a mark for gaps."""

    factor: Factor
    variable: Variable
    levels: tuple[str, ...]
    reference: int
    keeps_gaps: bool
    marks_gaps: bool
    """A number's gaps are 0, and have one mark however many functions of it there are."""

    @classmethod
    def of(cls, factor: Factor, variable: Variable, keeps_gaps: bool, marks_gaps: bool) -> "_Coding":
        levels = variable.categories or ()
        if levels and factor.transform not in ("", "category"):
            raise SettingError(f"study.formula has {factor.text}, but that column has categories. Give it alone.")
        if factor.transform == "category" and not (levels := levels or tuple(map(str, variable.whole_values or ()))):
            raise SettingError(f"study.formula has {factor.text}. List its categories in training.columns, in quotes.")
        reference = level_among(levels, factor.reference, "study.formula") if factor.reference else 0
        return cls(factor, variable, levels, reference, keeps_gaps, marks_gaps)

    def names(self, contrasts: bool) -> list[str]:
        text, prefix = self.factor.text, "T." * contrasts
        if not self.levels:
            return [text] + [f"{self.factor.column}[T.{_GAP}]"] * self.marks_gaps
        levels = [*self.levels, *[_GAP] * self.marks_gaps]
        return [f"{text}[{prefix}{name}]" for at, name in enumerate(levels) if not contrasts or at != self.reference]

    def labels(self, contrasts: bool) -> list[str]:
        """`names` for a reader, with the category that each is compared with."""
        if not self.levels:
            return [self.factor.text] + [f"{self.factor.column}: {_GAP}"] * self.marks_gaps
        start, end = f"{self.factor.column}: ", f" vs {self.levels[self.reference]}" * contrasts
        levels = [*self.levels, *[_GAP] * self.marks_gaps]
        return [f"{start}{name}{end}" for at, name in enumerate(levels) if not contrasts or at != self.reference]

    def columns(self, rows: Values, contrasts: bool) -> Floats:
        """A row that cannot be used has NaN."""
        found = rows[self.variable.name]
        if not self.levels:
            numbers, gaps = transformed(self.factor, found), np.isnan(found)
            return np.column_stack([np.where(gaps & self.keeps_gaps, 0, numbers), gaps][: 1 + self.marks_gaps])
        places = found if self.variable.categories else found - self.variable.low
        marks = places[:, None] == np.arange(len(self.levels))
        gaps = ~marks.any(axis=1, keepdims=True)
        columns = np.hstack([marks, gaps]).astype(float) if self.marks_gaps else np.where(gaps, np.nan, marks)
        return np.delete(columns, self.reference, axis=1) if contrasts else columns


@dataclass(frozen=True)
class DesignRows:
    """Some rows, ready for a regression. Only the `complete` ones may be used."""

    inputs: Floats
    outcome: Floats
    offset: Floats
    time: Floats
    """Zero, but for hazards."""

    @property
    def complete(self) -> Bools:
        """Marks the rows with no gap."""
        return np.asarray(np.isfinite(np.column_stack([self.inputs, self.outcome, self.offset, self.time])).all(axis=1))

    def take(self, rows: Bools) -> "DesignRows":
        """Those `rows` alone."""
        return (
            self
            if rows.all()
            else DesignRows(self.inputs[rows], self.outcome[rows], self.offset[rows], self.time[rows])
        )


class RegressionDesign:
    """Categories are coded as R and statsmodels code them, and coefficients are named as statsmodels names them.

    `sites` are the names of all who bring rows. The first is the reference of a term for the site.
    """

    def __init__(self, terms: StudyTerms, variables: Variables, sites: Sequence[str] = ()) -> None:
        self.formula = formula = parse_formula(terms.formula or "")
        self.outcome = outcome = OutcomeColumn.of(terms, formula, variables)
        self.sites = tuple(sites) if terms.site_term else ()
        self.has_intercept = formula.intercept and outcome.family != "hazards"
        names = [*formula.columns, *([outcome.time.name] if outcome.time else [])]
        self.variables = list(dict.fromkeys(variables[name] for name in names))
        self.discrete = {variables[factor.column] for factor in formula.inputs if factor.transform == "category"}
        self.discrete |= set() if outcome.event is None else {outcome.variable}
        self._offsets = [(factor, variables[factor.column]) for factor in formula.offsets]
        if any(variable.categories or factor.transform == "category" for factor, variable in self._offsets):
            raise SettingError("study.formula has an offset of categories. Give a column of numbers.")
        self._blocks = self._coded(variables, terms.gaps == "category")
        count = sum(math.prod(len(coding.names(full)) for coding, full in block) for block in self._blocks)
        if count + len(self.sites) > MOST_COEFFICIENTS:
            raise SettingError(
                f"study.formula has {count + len(self.sites):,} coefficients, and the limit is {MOST_COEFFICIENTS}. "
                "Leave out terms with many categories."
            )
        self.names, self.labels = [INTERCEPT] * self.has_intercept, [INTERCEPT] * self.has_intercept
        for block in self._blocks:
            self.names += map(":".join, product(*(coding.names(contrasts) for coding, contrasts in block)))
            self.labels += map(" × ".join, product(*(coding.labels(contrasts) for coding, contrasts in block)))
        self.names += [f"site[T.{name}]" for name in self.sites[1:]]
        self.labels += [f"site: {name} vs {self.sites[0]}" for name in self.sites[1:]]
        if not (formula.terms or formula.intercept or outcome.family == "hazards"):
            raise SettingError("study.formula has no term and no intercept, so there is nothing to estimate. Add one.")

    def _coded(self, variables: Variables, keeps_gaps: bool) -> list[list[tuple[_Coding, bool]]]:
        """A factor leaves out its reference where the term without that factor is in the model already."""
        present = {frozenset[Any]()} if self.formula.intercept or self.outcome.family == "hazards" else set()
        blocks, marked = [], set[str]()
        for term in self.formula.terms:
            block = []
            for factor in term:
                variable = variables[factor.column]
                is_number = not variable.categories and factor.transform != "category"
                marks = keeps_gaps and not (is_number and len(term) == 1 and variable.name in marked)
                margin = term_key(term) - {factor.key}
                block.append((_Coding.of(factor, variable, keeps_gaps, marks), margin in present))
                marked |= {variable.name} if len(term) == 1 else set()
                present |= set() if is_number else {margin}
            blocks.append(block)
            present.add(term_key(term))
        return blocks

    def values(self, features: NDArray[Any]) -> Values:
        """Those of its variables."""
        return {variable.name: variable.values(features) for variable in self.variables}

    def site_places(self, site: str, count: int) -> Ints:
        """For so many rows of one `site`."""
        return np.full(count, self.sites.index(site) if site in self.sites else 0)

    @np.errstate(all="ignore")
    def rows(self, values: Values, sites: Ints) -> DesignRows:
        """`sites` has the place of each row's."""
        count = len(sites)
        columns = [np.ones((count, int(self.has_intercept)))]
        for block in self._blocks:
            crossed = np.ones((count, 1))
            for coding, contrasts in block:
                more = coding.columns(values, contrasts)
                crossed = (crossed[:, :, None] * more[:, None, :]).reshape(count, crossed.shape[1] * more.shape[1])
            columns.append(crossed)
        columns.append((sites[:, None] == np.arange(1, len(self.sites))).astype(float))
        offset = sum((transformed(factor, values[one.name]) for factor, one in self._offsets), np.zeros(count))
        time = self.outcome.times(values) if self.outcome.time else np.zeros(count)
        return DesignRows(np.hstack(columns), self.outcome.values(values), offset, time)
