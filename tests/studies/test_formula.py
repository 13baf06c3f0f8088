"""A formula is data. Its design matrix is the one that patsy makes."""

import numpy as np
import pandas as pd
import patsy
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedpact.contract import StudyTerms
from fedpact.data.reading import Reading
from fedpact.data.stated import stated_encoder
from fedpact.errors import SettingError
from fedpact.studies.design import RegressionDesign
from fedpact.studies.formula import parse_formula
from fedpact.studies.variables import Variables

COLUMNS = {"y": [0, 9], "age": [1, 99], "dose": [1, 5], "stage": [1, 3], "sex": ["f", "m"], "ward": ["a", "b", "c"]}
COLUMNS |= {"died": ["yes", "no"], "state": ["alive", "dead"], "status": [1, 2], "body mass": [9, 60], "label": [0, 1]}
VARIABLES = Variables(stated_encoder(COLUMNS, Reading(task="regression")))
RNG = np.random.default_rng(0)
TABLE = pd.DataFrame(
    {n: RNG.choice(v if isinstance(v[0], str) else range(v[0], v[1] + 1), 30) for n, v in COLUMNS.items()}
)


def designed(formula, table=TABLE, family="gaussian", sites=(), **terms):
    design = RegressionDesign(StudyTerms(formula=formula, family=family, **terms), VARIABLES, sites)
    values = {}
    for variable in design.variables:
        cells, names = table[variable.name.replace("_", " ")], variable.categories
        values[variable.name] = (cells.map(dict(map(reversed, enumerate(names)))) if names else cells).to_numpy(float)
    return design, design.rows(values, np.arange(len(table)) % max(1, len(sites)))


@pytest.mark.parametrize(
    "inputs",
    [
        "1",
        "age + sex + ward",
        "sex * ward",
        "age * ward + dose",
        "age:ward",
        "sex + sex:ward",
        "(age + sex) * dose - age:dose",
        "0 + ward + sex",
        "ward - 1 + age",
        "C(stage) * sex * age",
        "np.log(dose) + I(age ** 2) + age + np.sqrt(age)",
    ],
)
def test_the_matrix_and_its_names_are_patsys(inputs):
    design, rows = designed(f"y ~ {inputs}")
    theirs = patsy.dmatrix(inputs, TABLE, return_type="dataframe")
    ours = pd.DataFrame(rows.inputs, columns=design.names)
    pd.testing.assert_frame_equal(ours, theirs, check_like=True)
    assert len(design.labels) == len(design.names)


def test_references_offsets_sites_and_odd_names():
    formula = "log(y) ~ C(ward, 'B') + `body mass` + offset(log(dose))"
    design, rows = designed(formula, sites=["x", "z"], site_term=True)
    assert design.names == ["Intercept", "C(ward)[T.a]", "C(ward)[T.c]", "body mass", "site[T.z]"]
    assert design.labels[1::3] == ["ward: a vs b", "site: z vs x"]
    assert rows.offset == pytest.approx(np.log(TABLE.dose))
    assert (rows.complete == (TABLE.y > 0)).all()


def test_gaps_are_left_out_or_become_a_category():
    table = TABLE.assign(age=TABLE.age.mask(TABLE.index < 3), sex=TABLE.sex.mask(TABLE.index == 5))
    table.loc[9, "y"] = np.nan
    assert np.flatnonzero(~designed("y ~ age + sex", table)[1].complete).tolist() == [0, 1, 2, 5, 9]
    design, rows = designed("y ~ age + I(age**2) + sex", table, gaps="category")
    assert design.names == ["Intercept", "age", "age[T.(gap)]", "I(age ** 2)", "sex[T.m]", "sex[T.(gap)]"]
    assert np.flatnonzero(~rows.complete).tolist() == [9]
    assert rows.inputs[:, [2, 5]].sum(axis=0).tolist() == [3, 1]


@pytest.mark.parametrize(
    ("column", "stated", "event"), [("died", None, "yes"), ("state", "Dead", "dead"), ("status", "2", 2)]
)
def test_the_event_is_the_true_or_the_stated_value(column, stated, event):
    assert (designed(f"{column} ~ age", family="binomial", event=stated)[1].outcome == (TABLE[column] == event)).all()


@pytest.mark.parametrize(
    ("formula", "family", "said"),
    [
        ("state ~ age", "binomial", "study.event"),
        ("status ~ age", "binomial", "study.event"),
        ("sex ~ age", "gaussian", "binomial"),
        ("died ~ age", "hazards", "time_column"),
        ("Surv(age, died) ~ sex", "binomial", "hazards"),
        ("y ~ agee", "gaussian", "Did you mean 'age'"),
        ("y ~ y + age", "gaussian", "both sides"),
        ("y ~ 0", "gaussian", "nothing to estimate"),
        ("y ~ log(sex)", "gaussian", "categories"),
        ("y ~ age^2", "gaussian", r"I\(age\*\*2\)"),
        ("y ~ body mass", "gaussian", "backticks"),
        ("y ~ __import__('os').system('true')", "gaussian", "function '__import__'"),
        ("y ~ I(open('x'))", "gaussian", "power"),
        ("y age", "gaussian", "~ is wanted"),
        ("y ~ C(age) * C(`body mass`)", "gaussian", "limit is 300"),
        ("y ~ " + "(" * 500, "gaussian", "name is wanted"),
        ("y ~ " + "*".join(f"x{n}" for n in range(99)), "gaussian", "more than 200"),
    ],
)
def test_a_bad_formula_gets_its_cause(formula, family, said):
    with pytest.raises(SettingError, match=said):
        designed(formula, family=family)


@given(st.lists(st.sampled_from([*"~+-*:(),`'01", "**", "y", " age", " C", " I", " offset", "Surv"]), max_size=12))
def test_any_text_is_a_formula_or_is_refused(tokens):
    try:
        assert parse_formula("y ~" + "".join(tokens)).outcome.column == "y"
    except SettingError as error:
        assert str(error).startswith("study.formula")
