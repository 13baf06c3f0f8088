"""The columns that a study's terms name. No other is read."""

from fedpact.contract.study import StudyTerms
from fedpact.data.encoder import Encoder
from fedpact.errors import SettingError
from fedpact.studies.design import RegressionDesign
from fedpact.studies.formula import parse_formula
from fedpact.studies.summary_columns import Grouping
from fedpact.studies.variables import Variables
from fedpact.tables import column_key


def named_columns(terms: StudyTerms) -> list[str]:
    """Each once, as it is first spelled."""
    names = [*(parse_formula(terms.formula).columns if terms.formula is not None else ()), *terms.describe]
    first: dict[str, str] = {}
    for name in filter(None, [*names, terms.by, terms.time_column]):
        first.setdefault(column_key(name), name)
    return list(first.values())


def grouping_columns(terms: StudyTerms) -> list[str]:
    """Those whose whole numbers serve as categories."""
    if terms.formula is None:
        return list(filter(None, [terms.by]))
    formula = parse_formula(terms.formula)
    event = formula.outcome.column if terms.family in ("binomial", "hazards") else None
    return list(filter(None, [terms.by, event, *(f.column for f in formula.inputs if f.transform == "category")]))


def check_columns(terms: StudyTerms, encoder: Encoder) -> None:
    """Raise `SettingError` unless these terms can be answered from just the columns that `encoder` reads."""
    variables = Variables(encoder)
    named = {variables[name].name for name in named_columns(terms)}
    if not named or encoder.has_label or len(named) < len(encoder.columns or ()):
        raise SettingError("the study would read other columns than it names. Name each one that is read.")
    Grouping.of(terms, variables)
    if (terms.formula is None) != (terms.family is None):
        raise SettingError("the study has just one of a formula and a family. Give both.")
    if terms.formula is not None:
        RegressionDesign(terms, variables)
