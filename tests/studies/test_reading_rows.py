"""How a study's columns are read: as stated, or as the publisher's rows show, and never by an owner's."""

import numpy as np
import pandas as pd
import pytest
from clinics import COLUMNS, patients, study_of
from hypothesis import given
from hypothesis import strategies as st

import fedpact
from fedpact.data.dictionary import dictionary_of
from fedpact.data.reading import Reading
from fedpact.data.study_rows import load_study
from fedpact.owner.file_check import check_file
from fedpact.planning.contract import contract_of
from fedpact.publisher.training_run import TrainingRun
from fedpact.scenario.job import Job
from fedpact.studies.variables import Variables

NAMES = ["died", "age", "sex"]


def loaded(tables, names=NAMES, stated=COLUMNS, grouping=(), **reading):
    return load_study(tables, names, grouping, stated, Reading(**reading))


def values_in(data, name, part="owners"):
    return Variables(data.encoder)[name].values(getattr(data, part).features)


def public(values, **options):
    return Variables(loaded({"publisher": pd.DataFrame({"x": values})}, ["x"], {}, **options).encoder)["x"]


def test_only_named_columns_are_read_and_a_row_with_no_outcome_is_kept():
    table = patients(6, 0).assign(days="never", label=None, died=[1, None, 0, 0, 1, 0])
    data = loaded({"A": table})
    assert [column.name for column in data.encoder.columns] == ["age", "died", "sex"]
    np.testing.assert_array_equal(values_in(data, "died"), [1, np.nan, 0, 0, 1, 0])
    np.testing.assert_array_equal(values_in(data, "age"), table.age)
    assert not data.owners.labels.any()


def test_no_owners_row_is_made_public():
    with pytest.raises(fedpact.InputError, match=r"state the range or the categories of died, sex\."):
        loaded({"A": patients(50, 0)}, stated={"age": [0, 100]})


def test_stated_columns_stand_beside_public_rows_of_which_none_is_kept_for_a_test():
    tables = {"publisher": patients(40, 0), "test": patients(10, 1), "A": patients(30, 2).assign(age=500, sex="x")}
    data = loaded(tables, stated={"sex": ["m", "f"]})
    assert (len(data.publisher), len(data.test), len(data.owners)) == (50, 0, 30)
    age, died, sex = (Variables(data.encoder)[name] for name in ("age", "died", "sex"))
    assert ((age.low, age.high), died.whole_values, sex.categories) == ((20, 100), range(2), ("m", "f"))
    assert [entry.usual for entry in dictionary_of(data, "label", None).entries] == [(20, 100), (0, 1), None]


@given(st.lists(st.integers(-(10**6), 10**6), min_size=2, max_size=20, unique=True), st.sampled_from([7, 1000]))
def test_a_range_holds_all_public_numbers_and_ends_at_none_of_them(wholes, divisor):
    values = np.array([*wholes, 0.5]) / divisor
    found = public(values, screen=False)
    assert found.low < values.min() or found.low == 0 == values.min()
    assert values.max() < found.high and found.high - found.low <= 2 * np.ptp(values) * (1 + 1e-9)


def test_whole_numbers_keep_their_ends_if_they_are_few_or_serve_as_categories():
    assert public([0, 0, 0]).whole_values == range(2)
    assert public([1, 4, 2]).whole_values == range(1, 5)
    assert public([3, 17, 8], grouping=["x"]).whole_values == range(3, 18)
    assert public([3, 17, 8]).whole_values == range(2, 19)


def test_a_code_for_a_gap_is_no_part_of_a_range():
    table = patients(60, 0)
    table.loc[:4, "age"] = -999
    data = loaded({"publisher": table}, stated={})
    assert Variables(data.encoder)["age"].low == 20 and np.isnan(values_in(data, "age", "publisher")).sum() == 5
    assert "-999" in data.findings[0]


def test_a_rare_category_and_none_are_categories_and_a_blank_is_a_gap():
    table = pd.DataFrame({"x": ["None", "None", "drug", "drug", "knife", "", "NA"], "other": 1})
    data = loaded({"publisher": table}, ["x"], {})
    assert data.encoder.columns[0].categories == ("None", "drug", "knife")
    np.testing.assert_array_equal(values_in(data, "x", "publisher"), [0, 0, 1, 1, 2, np.nan, np.nan])


@pytest.mark.parametrize("values", [["a"] * 5, [7.5] * 5, [f"it hurts since day {day}" for day in range(9)]])
def test_what_public_rows_cannot_tell_must_be_stated(values):
    with pytest.raises(fedpact.InputError, match="State its range or its categories"):
        public(values)


def test_whoever_simulates_is_told_of_values_with_no_place_and_the_plan_keeps_none():
    odd = patients(30, 0)
    odd.loc[:2, ["sex", "died"]] = "woman", 2
    plan = fedpact.plan(study_of({"A": odd, "B": patients(30, 1)}))
    assert [words[:36] for words in plan.warnings] == [
        "A, died: 3 of 30 rows lie outside th",
        "A, sex: 3 of 30 rows have a value su",
    ]
    assert "woman" not in plan.model_dump_json(exclude={"warnings"})
    assert [column.name for column in plan.columns] == ["age", "died", "sex"]
    assert plan.columns[0].detail == "20 to 100; as stated"


def test_an_owner_is_told_of_each_row_that_is_left_out_or_counts_as_a_gap(tmp_path):
    table = patients(40, 0).astype(object).assign(days="never")
    table.loc[0, "age"], table.loc[1, "died"], table.loc[2:9, "sex"], table.loc[10:25, "sex"] = "old", "", "w", ""
    table.to_csv(tmp_path / "rows.csv", index=False)
    rows, findings = check_file(tmp_path / "rows.csv", dictionary_of(loaded(None), "label", None), 40, private=True)
    assert len(rows.examples) == 39
    assert [(one.kind, one.severity) for one in findings] == [("unknown-categories", "doubt"), ("bad-rows", "note")]
    assert "8 of 40 rows" in findings[0].message and "row 2, column age: 'old'" in findings[1].message


@pytest.mark.parametrize("count", [93, 100, 108])
def test_all_rows_that_are_agreed_on_are_used_though_their_count_is_secret(count):
    scenario = study_of({"A": patients(count, 0), "B": patients(50, 1)}, changes={"market.owners.B.agreed_samples": 20})
    job = Job(scenario)
    whole, part = TrainingRun(job.task, contract_of(job, fedpact.plan(scenario))).owners_rows()
    assert len(whole) == count and 10 < len(part) < 30


def test_what_is_declared_does_not_tell_whether_one_person_is_in():
    declared = [
        Job(study_of({"A": patients(count, 0)}, changes={"market.owners.A.agreed_samples": 93})).declared_rows
        for count in (92, 93, 94)
    ]
    assert declared == [{"A": 93}] * 3
