"""IDs, copies of the label, codes for gaps and wild values."""

import numpy as np
import pandas as pd
import pytest
from helpers import small

import fedpact
from fedpact.data.encoder import Encoder
from fedpact.data.new_rows import read_new_rows
from fedpact.data.owner_file import read_owner_file
from fedpact.data.reading import Reading
from fedpact.data.stated import stated_encoder
from fedpact.data.user_data import load_user_data
from fedpact.errors import InputError
from fedpact.scenario.datasets import load_dataset

N = 300


def people(count=N):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"age": rng.integers(18, 90, count), "bmi": rng.normal(27, 4, count).round(1)})
    label = (table.bmi + rng.normal(0, 3, count) > 27).astype(int)
    return table.assign(label=label, owner=np.resize(["publisher", "publisher", "test", "A"], count))


def loaded(table, **keys):
    return load_user_data(table, Reading(**keys), private=False)


def column(data, name):
    """It, and where its inputs start."""
    names = [column.name for column in data.encoder.columns]
    before = data.encoder.columns[: names.index(name)]
    return data.encoder.columns[len(before)], sum(other.width for other in before)


def with_code(values, code, every=25):
    return [code if row % every == 0 else value for row, value in enumerate(values)]


@pytest.mark.parametrize(
    ("name", "make", "is_id"),
    [
        ("x", lambda rng: np.arange(N), True),
        ("x", lambda rng: 5000 + 10 * rng.permutation(N), True),
        ("x", lambda rng: rng.choice(4 * N, N, replace=False), True),
        ("x", lambda rng: rng.integers(1, 400, N).cumsum(), True),
        ("x", lambda rng: rng.integers(10**7, 10**8, N), True),
        ("x", lambda rng: rng.integers(15_565_701, 15_815_690, N), True),
        ("x", lambda rng: rng.choice([41, 49], N) * 10**9 + rng.integers(10**6, size=N), True),
        ("HouseholdID", lambda rng: rng.lognormal(9, 1, N).round(), True),
        ("policy no", lambda rng: rng.integers(90, size=N), True),
        ("x", lambda rng: rng.lognormal(12, 0.6, N).round(), False),
        ("x", lambda rng: np.sort(rng.lognormal(12, 0.6, N).round()), False),
        ("x", lambda rng: rng.normal(5e7, 5e6, N).round(), False),
        ("x", lambda rng: rng.integers(1000, size=N), False),
        ("x", lambda rng: rng.integers(1.6e9, 1.7e9, N), False),
        ("price", lambda rng: rng.integers(10**5, 10**6, N), False),
        ("paid", lambda rng: rng.lognormal(9, 1, N).round(), False),
    ],
)
def test_an_id_is_left_out_and_a_measurement_stays(name, make, is_id):
    table = people().assign(**{name: make(np.random.default_rng(1))})
    data = loaded(table)
    assert (len(data.encoder.columns), len(data.findings)) == (3 - is_id, is_id)
    assert len(loaded(table, read_as=((name, "number"),)).encoder.columns) == 3


@pytest.mark.parametrize(
    ("task", "make"),
    [
        ("classification", lambda t: 7 - 5 * t.label),
        ("classification", lambda t: t.label.map({0: "open", 1: "lost"})),
        ("classification", lambda t: t.label ^ (t.index % 70 == 0)),
        ("classification", lambda t: t.age.where(t.label == 1)),
        ("classification", lambda t: t.label + t.age / 5000),
        ("regression", lambda t: 32 - 1.8 * t.label),
        ("regression", lambda t: np.log(t.label)),
        ("regression", lambda t: with_code(t.label + t.age / 5000, 1.0, every=70)),
    ],
)
def test_a_copy_of_the_label_is_left_out_and_named(task, make):
    table = people()
    table = table.assign(label=np.exp(table.bmi / 9 + np.sin(table.index))) if task == "regression" else table
    data = loaded(table.assign(x=make(table)), task=task)
    assert "copy of the label" in data.left_out["x"]
    assert "training.read_as.x" in data.findings[0]
    assert len(data.encoder.columns) == 2


@pytest.mark.parametrize(
    ("count", "make", "is_named"),
    [
        (40, lambda t: t.label, True),
        (N, lambda t: t.label * t.age, True),
        (N, lambda t: t.label ^ (t.index % 13 == 0), False),
    ],
)
def test_what_may_be_a_strong_predictor_stays(count, make, is_named):
    data = loaded(people(count).assign(x=make))
    assert (data.left_out, ["may give the label away" in words for words in data.findings]) == ({}, [True] * is_named)


def test_no_private_row_decides_what_is_screened():
    table = people()
    changed = table.assign(age=table.age.mask(table.owner == "A", -999), bmi=table.bmi.mask(table.owner == "A", 1e200))
    first, second = (load_user_data(rows, Reading(), private=True) for rows in (table, changed))
    assert (first.encoder, first.findings) == (second.encoder, second.findings)
    assert np.isnan(second.owners.features).all()


DAYS = [f"{day:%Y-%m-%d}" for day in pd.date_range("2020-01-01", periods=N)]


@pytest.mark.parametrize("is_public", [True, False])
@pytest.mark.parametrize(
    ("values", "code"),
    [
        *((people().age, code) for code in (-999, -99, 999, 9999, -2147483648)),
        (people().bmi, 999.9),
        (people().age * 1000, -999),
        (people().age % 5 + 1, 99),
        *((DAYS, code) for code in ("9999-12-31", "1900-01-01", "1970-01-01", "0000-00-00")),
    ],
)
def test_a_code_is_read_as_a_blank_is_by_an_owner_and_a_model(tmp_path, values, code, is_public):
    coded, blank = (people().assign(x=with_code(values, gap)) for gap in (code, None))
    data = loaded(coded if is_public else people().assign(x=values))
    assert column(data, "x")[0].marks_missing == is_public
    assert [str(code) in words for words in data.findings] == [True] * (is_public and code != "0000-00-00")
    stored = Encoder.model_validate_json(data.encoder.model_dump_json())
    coded.to_csv(path := tmp_path / "rows.csv", index=False)
    np.testing.assert_array_equal(read_new_rows(path, stored), expected := read_new_rows(blank, stored))
    np.testing.assert_array_equal(read_owner_file(path, stored, "label", private=True).examples.features, expected)


@pytest.mark.parametrize(
    "make",
    [
        lambda rng: rng.integers(80, 100, N),
        lambda rng: rng.choice([49, 99, 199, 499, 750, 820, 999], N),
        lambda rng: rng.integers(-1, 30, N),
        lambda rng: with_code(rng.choice([*[0] * 30, 2174, 5178, 15024, 20051], N), 99999),
        lambda rng: rng.lognormal(5, 1.5, N).round(),
    ],
)
def test_true_values_are_no_codes_and_a_long_tail_is_not_wild(make):
    data = loaded(people().assign(x=make(np.random.default_rng(2))))
    assert not np.isnan(data.publisher.features).any()
    assert data.encoder.scale[2] == pytest.approx(data.publisher.features[:, 2].std())


def test_an_unusual_code_in_many_rows_is_found():
    data = loaded(people().assign(bmi=lambda t: with_code(t.bmi, -123456, every=5)))
    assert column(data, "bmi")[0].gaps.codes == (-123456,)
    assert data.encoder.scale[1] == pytest.approx(4, abs=0.6)


def test_stated_codes_are_gaps_and_an_empty_list_keeps_a_value():
    table = people().assign(age=lambda t: with_code(t.age, -999), bmi=lambda t: with_code(t.bmi, "Refused", 3))
    table["x"] = with_code(people().bmi, 0)
    stated = {"training.dataset": table, "training.missing": {"Age": [], "bmi": ["refused"], "x": [0]}}
    data = load_dataset(small(stated))
    ours = table[table.owner == "publisher"]
    gaps = np.isnan(data.publisher.features).sum(axis=0)
    assert gaps.tolist() == [0, (ours.bmi == "Refused").sum(), 0, (ours.x == 0).sum(), 0]
    everywhere = load_dataset(small(stated | {"training.missing": ["refused", 0]}))
    assert np.isnan(everywhere.publisher.features).sum(axis=0)[::2].tolist() == [(ours.age < 0).sum(), *gaps[1::2]]
    for missing, words in (({"weight": [0]}, "the data lacks"), ([[1]], "Give a list")):
        with pytest.raises(fedpact.InputError, match=words):
            load_dataset(small(stated | {"training.missing": missing}))


@pytest.mark.parametrize("far", [[1234.5], [-5e4, 3e7, 8e12, 2e9], [1e200, -2e200, 1.7e308]])
@pytest.mark.parametrize("keys", [{}, {"missing_by_column": (("bmi", ()),)}])
def test_a_few_wild_values_leave_a_columns_scale_alone(far, keys):
    table = people()
    table.loc[4 * np.arange(len(far)), "bmi"] = far
    data = loaded(table, **keys)
    assert (data.encoder.centre[1], data.encoder.scale[1]) == pytest.approx((27, 4), abs=0.6)
    assert np.isfinite(data.encoder.inputs(data.publisher.features)).all()
    assert "bmi" in data.findings[0]


@pytest.mark.parametrize(("label", "words"), [(-999, "code for a gap"), (31_000_000, "outweigh")])
def test_a_public_label_that_is_a_code_or_wild_is_refused(label, words):
    table = people().assign(label=lambda t: with_code(t.bmi + t.age % 7, label, every=200))
    with pytest.raises(InputError, match=rf"{words}.*training.missing.label = \[\]"):
        loaded(table, task="regression")
    assert label in loaded(table, task="regression", missing_by_column=(("label", ()),)).publisher.labels


def test_stated_columns_mark_gaps_and_know_codes(tmp_path):
    encoder = stated_encoder({"age": [0, 90], "label": [0, 50]}, Reading(task="regression"))
    (path := tmp_path / "rows.csv").write_text("age,label\n45,1\n,2\n-999,3\n99,4\n50,-999\n")
    rows = read_owner_file(path, encoder, "label", private=True)
    assert encoder.inputs(rows.examples.features) == pytest.approx(np.array([[0, 0], [0, 1], [0, 1], [1.2, 0]]))
    assert "row 6 has the label -999" in rows.faults[0]


def test_gaps_that_only_owners_have_are_named_and_can_be_marked(caplog):
    table = people().assign(age=lambda t: t.age.mask((t.owner == "A") & (t.label == 1)))
    assert loaded(table).encoder.shape == (2,)
    assert "training.mark_gaps" in caplog.text
    data = loaded(table, mark_gaps=True)
    np.testing.assert_array_equal(data.owners.features[:, 1], data.owners.labels)
