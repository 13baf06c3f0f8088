"""The columns that a study describes, and the groups that it splits them by."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fedpact.arrays import Ints
from fedpact.contract.study import StudyTerms
from fedpact.errors import SettingError
from fedpact.studies.variables import MOST_LEVELS, Variable, Variables


def described(terms: StudyTerms, variables: Variables) -> list[Variable]:
    """Once each. It raises `SettingError` for a name that is no column."""
    return list(dict.fromkeys(variables[name] for name in terms.describe))


@dataclass(frozen=True)
class Grouping:
    """It has no `names` if the study has no `by`."""

    variable: Variable | None = None
    names: tuple[str, ...] = ()

    @classmethod
    def of(cls, terms: StudyTerms, variables: Variables) -> "Grouping":
        """It raises `SettingError` for a column that makes no groups."""
        if terms.by is None:
            return cls()
        variable = variables[terms.by]
        names = variable.categories or tuple(map(str, variable.whole_values or ()))
        if not names or variable.is_date:
            raise SettingError(
                f"study.by names {variable.name!r}, which has neither categories nor a range of at most {MOST_LEVELS} "
                "whole numbers. Give a column that has, or state its categories in training.columns."
            )
        return cls(variable, names)

    def places(self, features: NDArray[Any]) -> Ints:
        """Of each row's group. A row that is in none gets the place after the last."""
        assert self.variable
        found = self.variable.values(features) - (0 if self.variable.categories else self.variable.low)
        return np.where(np.isin(found, np.arange(len(self.names))), found, len(self.names)).astype(np.int64)
