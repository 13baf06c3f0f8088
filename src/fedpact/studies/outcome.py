"""What a formula explains: a number, a count, an event, or an event with its time."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fedpact.arrays import Floats
from fedpact.contract.study import Family, StudyTerms
from fedpact.errors import SettingError
from fedpact.studies.formula import Factor, Formula
from fedpact.studies.variables import Values, Variable, Variables
from fedpact.tables import category_places, column_key
from fedpact.tables.categories import truth_of


@np.errstate(all="ignore")
def transformed(factor: Factor, numbers: Floats) -> Floats:
    """NaN where the factor's function has no value."""
    functions = {"log": np.log, "log1p": np.log1p, "sqrt": np.sqrt}
    found = functions[factor.transform](numbers) if factor.transform in functions else numbers**factor.power
    return np.where(np.isfinite(found), found, np.nan)


def level_among(names: Sequence[str], wanted: str, key: str) -> int:
    """The place of the category that the scenario's `key` names."""
    (place,) = category_places([wanted], names, gaps=False).tolist()
    if place < 0:
        raise SettingError(f"{key} names {wanted!r:.40}, which is none of {', '.join(names)[:200]}. Give one of them.")
    return int(place)


@dataclass(frozen=True)
class OutcomeColumn:
    """Where an event is wanted, a row has one if its value is `event`."""

    family: Family
    factor: Factor
    variable: Variable
    event: float | None = None
    time: Variable | None = None

    @classmethod
    def of(cls, terms: StudyTerms, formula: Formula, variables: Variables) -> "OutcomeColumn":
        """It raises `SettingError` if the columns do not fit the family."""
        family, factor, time = terms.family or "gaussian", formula.outcome, formula.time or terms.time_column
        variable = variables[factor.column]
        if column_key(factor.column) in (column_key(one.column) for one in (*formula.inputs, *formula.offsets)):
            raise SettingError(f"study.formula has {factor.column!r} on both sides. Take it off the right.")
        if formula.time and family != "hazards":
            raise SettingError('study.formula has Surv(), which is for survival. Set study.family = "hazards".')
        if family in ("gaussian", "poisson"):
            if variable.categories or factor.transform == "category":
                raise SettingError(f'{factor.column!r} has categories, and no numbers. Set study.family = "binomial".')
            if terms.event:
                raise SettingError(f"study.event is not for the family {family}. Leave it out.")
            if family == "poisson" and variable.high <= 0:
                raise SettingError(f"{factor.column!r} has no counts above 0. Change study.family.")
            return cls(family, factor, variable)
        if factor.transform not in ("", "category"):
            raise SettingError(f"study.formula has a function of the event {factor.column!r}. Give the column alone.")
        if family == "binomial":
            return cls(family, factor, variable, _event(variable, terms.event))
        if time is None or variables[time].categories or variables[time].is_date:
            raise SettingError(
                "hazards need a column with each row's length of follow-up, as a number. Name it in "
                'training.time_column, or write the formula like "Surv(days, died) ~ age".'
            )
        if column_key(time) in (column_key(one.column) for one in (factor, *formula.inputs, *formula.offsets)):
            raise SettingError(f"study.formula has {time!r} as the time, and in another place too. Take it out there.")
        return cls(family, factor, variable, _event(variable, terms.event), variables[time])

    @property
    def event_name(self) -> str | None:
        """The value that counts as the event, as it is written."""
        if self.event is None:
            return None
        return self.variable.categories[int(self.event)] if self.variable.categories else f"{self.event:g}"

    def values(self, rows: Values) -> Floats:
        """An event is 1. NaN for a gap, and for a value that the family cannot have."""
        found, variable = rows[self.variable.name], self.variable
        if self.event is None:
            found = transformed(self.factor, found)
            return np.where(found >= 0, found, np.nan) if self.family == "poisson" else found
        known = found >= 0 if variable.categories else np.isin(found, variable.whole_values or ())
        return np.where(known, found == self.event, np.nan)

    def times(self, rows: Values) -> Floats:
        """Each row's length of follow-up. NaN for a gap or a negative one."""
        assert self.time
        return np.where(rows[self.time.name] >= 0, rows[self.time.name], np.nan)


def _event(variable: Variable, stated: str | None) -> float:
    """Nothing is guessed, since the wrong one would turn every ratio over."""
    wholes = variable.whole_values
    if not (names := variable.categories or tuple(map(str, wholes or ()))):
        raise SettingError(
            f"{variable.name!r} has numbers from {variable.low:g} to {variable.high:g}, and an event needs categories "
            "or a few whole numbers. Change study.family, or the column's range."
        )
    truths = list(map(truth_of, names))
    if stated is None and not (len(names) == 2 and set(truths) == {False, True}):
        raise SettingError(
            f"{variable.name!r} has the values {', '.join(names)[:200]}. Say in study.event which is the event."
        )
    place = truths.index(True) if stated is None else level_among(names, stated, "study.event")
    return float(wholes[place] if wholes else place)
