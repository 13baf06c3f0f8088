"""With a person column, every choice and split is by person. Without one, a repeated ID is found."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from fedpact.data.dataset import Examples
from fedpact.data.partition import folds, partition, validation_rows
from fedpact.data.persons import NOBODY, is_roughly, persons_of, rough
from fedpact.data.reading import Reading
from fedpact.data.selection import chosen_rows, scoring_rows
from fedpact.data.user_data import load_user_data
from fedpact.errors import InputError
from fedpact.targets import standard_error

BY_PERSON = Reading(person_column="id", holdout=0.3)


def visits(persons=120):
    """`x` is the ID again, so that a row's person can be told from its features."""
    rng = np.random.default_rng(0)
    ids = rng.permutation(np.repeat(np.arange(1, persons + 1), rng.integers(1, 7, persons)))
    return pd.DataFrame({"id": ids, "x": ids + 0.5, "label": rng.choice(["no", "yes"], len(ids))})


def examples_of(table):
    return Examples(table[["x"]].to_numpy(), (table.label == "yes").to_numpy(int), None, persons_of(list(table.x)))


def ids_in(examples):
    return set(examples.features[:, 0].astype(int).tolist())


@pytest.mark.parametrize(
    "spellings",
    [
        [7.0, "7", "7.0", "7,00", "007", " 7\xa0", "+7", "７", "7.000000000000000000e+00"],
        ["1234567", "1,234,567", "1 234 567", 1234567.0],
        ["AB 12", "ab12", "Ab\u200b12"],
        ["0", 0.0, "000"],
    ],
)
def test_spellings_of_one_id_are_one_person(spellings):
    assert len(set(persons_of(spellings).tolist()) - {NOBODY}) == 1
    assert NOBODY not in persons_of(spellings)


def test_other_ids_stay_apart_and_a_gap_is_nobody():
    ids = ["7", "70", "7.5", "-7", "1-23", "12-3", "9007199254740993", "9007199254740992"]
    assert len(set(persons_of(ids).tolist())) == len(ids)
    assert set(persons_of(["", " ", "NA", "#REF!", "a\uffff"]).tolist()) == {NOBODY}


def test_removing_a_person_changes_no_other_persons_part():
    table = visits().assign(owner="A")
    table.loc[table.index[table.id == 5][0], "label"] = "rare"
    reading = Reading(person_column="id", holdout=0.3, classes=("no", "rare", "yes"))

    def parts(rows):
        data = load_user_data(rows, reading, private=True)
        owned = data.owners
        used, kept_out = owned.take(chosen_rows(owned, "A", 100, 300)), scoring_rows(owned, "A")
        found = [data.publisher, data.test, owned, used, owned.take(np.flatnonzero(kept_out))]
        assert [len(part) for part in found] == [rows.id.isin(ids_in(part)).sum() for part in found]
        assert [column.name for column in data.encoder.columns] == ["x"]
        return list(map(ids_in, found))

    whole = parts(table)
    assert all(whole)
    assert 5 in whole[0] | whole[1]
    for person in sorted(whole[2])[:8]:
        assert parts(table[table.id != person]) == [part - {person} for part in whole]


def test_rows_without_owners_are_split_by_person():
    data = load_user_data(visits(), BY_PERSON, private=False)
    parts = [ids_in(part) for part in (data.owners, data.publisher, data.test)]
    assert sum(map(len, parts)) == 120
    assert 30 < len(parts[1] | parts[2]) < 42


@pytest.mark.parametrize("concentration", [None, 0.3])
@pytest.mark.parametrize("spare", [0, 150])
def test_dealt_rows_keep_persons_whole_and_come_near_each_count(concentration, spare):
    rows = examples_of(visits())
    sizes = [50, 100, len(rows) - 150 - spare]
    parts = partition(rows.labels, sizes, np.random.default_rng(1), concentration, rows.persons)
    assert [len(part) for part in parts] == pytest.approx(sizes, abs=5)
    assert sum(len(ids_in(rows.take(part))) for part in parts) == len(ids_in(rows.take(np.concatenate(parts))))


def test_folds_and_validation_rows_keep_persons_whole():
    rows = examples_of(visits(4000))
    parts = folds(rows.labels, 5, np.random.default_rng(0), rows.persons)
    assert sorted(np.concatenate(parts)) == list(range(len(rows)))
    assert [len(ids_in(rows.take(part))) for part in parts] == [800] * 5
    kept_out = validation_rows(rows)
    assert 2000 <= len(kept_out) < 2006
    assert not ids_in(rows.take(kept_out)) & ids_in(rows.without(kept_out))


def test_copies_of_a_persons_row_do_not_narrow_an_interval():
    values = np.random.default_rng(0).normal(size=20)
    copies, persons = values.repeat(9), np.arange(20, dtype=np.uint64).repeat(9)
    assert standard_error(lambda used: copies[used].mean(), 180, persons) == pytest.approx(values.std(ddof=1) / 20**0.5)


def test_only_an_owners_row_needs_a_person():
    table = visits()
    public = table.drop(columns="id")
    assert load_user_data({"A": table, "publisher": public}, BY_PERSON, private=True).test.person_count > 120
    with pytest.raises(InputError, match="A has no column 'id'"):
        load_user_data({"A": public, "publisher": table}, BY_PERSON, private=True)
    with pytest.raises(InputError, match="names no person"):
        load_user_data({"A": table.replace({"id": {3: None}}), "publisher": public}, BY_PERSON, private=True)


def test_arrays_have_persons_only_in_a_file_that_names_them(tmp_path):
    table = visits()
    arrays = table[["x"]].to_numpy(), table.label.to_numpy(str)
    np.savez(tmp_path / "d.npz", features=arrays[0], label=arrays[1], id=table.id)
    data = load_user_data(tmp_path / "d.npz", BY_PERSON, private=False)
    assert (data.owners.person_count, data.notes) == (len(ids_in(data.owners)), ())
    with pytest.raises(InputError, match=r"person column 'id'.*\.npz"):
        load_user_data(arrays, BY_PERSON, private=False)


RNG, EACH_THRICE = np.random.default_rng(0), np.arange(200).repeat(3)


@pytest.mark.parametrize(
    ("name", "values", "stops"),
    [
        ("id", EACH_THRICE, True),
        ("Patient ID", EACH_THRICE % 12, True),
        ("customerNo", EACH_THRICE, True),
        ("household_id", EACH_THRICE, True),
        ("subject", EACH_THRICE, True),
        ("ref", [f"P{number:05}" for number in EACH_THRICE], True),
        ("contact", [f"a{number}@example.org" for number in EACH_THRICE], True),
        ("mrn", np.arange(600).clip(min=49), True),
        ("id", np.arange(600), False),
        ("id", np.arange(600) % 300, False),  # each of the two owners numbers its own rows
        ("id", np.arange(600).clip(min=1), False),
        ("age", RNG.integers(18, 90, 600), False),
        ("postcode", [f"D-{10000 + number}" for number in EACH_THRICE], False),
        ("product_id", EACH_THRICE, False),
        ("paid", EACH_THRICE, False),
        ("subject", RNG.choice([*"abcdefghijkl"], 600), False),
        ("diagnosis", [f"E{100 + number}" for number in EACH_THRICE], False),
        ("customer", RNG.choice(["new", "old"], 600), False),
    ],
)
def test_a_repeated_id_is_told_from_an_ordinary_column(name, values, stops):
    table = pd.DataFrame({name: values, "x": np.arange(600) / 7, "label": [0, 1] * 300})
    data = load_user_data(table.assign(owner=np.repeat(["A", "B"], 300)), Reading(holdout=0.3), private=True)
    assert bool(data.repeated_ids) == stops


@given(st.integers(1, 10**9))
def test_a_rough_count_is_near_enough_and_has_two_digits_at_most(count):
    assert is_roughly(count, rough(count))
    assert len(str(rough(count)).rstrip("0")) <= 2
