"""A saved model holds new rows against those that it was trained on."""

from functools import cache

import numpy as np
import pandas as pd
import pytest
from helpers import small
from sklearn.datasets import load_breast_cancer

import fedpact
from fedpact.data.comparison import number_differences
from fedpact.data.dictionary import DictionaryEntry, input_entries
from fedpact.data.new_rows import check_new_arrays, read_new_rows
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data


def patients(count, seed):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "rate": rng.gamma(5, 2.5, count).round(2),
            "weight": rng.normal(75, 13, count).round(1),
            "fever": rng.normal(37, 0.6, count).round(1),
            "cost": rng.lognormal(6, 1.5, count).round(),
            "change": rng.normal(0, 1, count).round(4),
            "year": rng.integers(2019, 2023, count),
            "ward": rng.choice(["east", "west", "north"], count),
            "smokes": rng.random(count) < 0.3,
            "label": rng.integers(0, 2, count),
        }
    )


@cache
def trained():
    data = load_user_data({"publisher": patients(500, 0)}, Reading(), private=True)
    return data.encoder, tuple(input_entries(data))


@pytest.fixture(params=["with entries", "with its scaling alone"])
def read(request):
    encoder, entries = trained()
    return lambda rows, **keys: read_new_rows(rows, encoder, entries * (request.param == "with entries"), **keys)


@pytest.mark.parametrize(
    ("count", "change", "words"),
    [
        (200, {"rate": lambda rows: rows.rate / 100}, "rate: .*multiply yours by 100"),
        (1, {"rate": 0.12}, "rate: .*Check the unit"),
        (2, {"weight": lambda rows: rows.weight * 1000}, "weight: .*Check the unit"),
        (1, {"weight": 750}, "weight: .*Check the unit"),
        (40, {"weight": lambda rows: rows.weight * 2.2}, "weight: .*Check the unit"),
        (1, {"fever": 98.6}, "fever: .*Check the unit"),
        (200, {"rate": lambda rows: rows.rate.where(rows.index % 5 > 0, rows.rate / 100)}, "rate: .* of 200 rows"),
        (3, {"ward": "Station A"}, "ward: 3 of 3 rows"),
        (1, {"ward": 2}, "ward: 1 of 1 rows"),
        (1, {"smokes": "perhaps"}, "smokes: 1 of 1 rows"),
        (20, {"cost": None}, "cost: only 0 of 20"),
        (20, {"ward": None}, "ward: 20 of 20"),
    ],
)
def test_rows_that_are_clearly_unlike_the_old_are_refused(read, caplog, count, change, words):
    rows = patients(count, 1).assign(**change)
    with pytest.raises(fedpact.InputError, match=f"(?s){words}.*anyway=True"):
        read(rows)
    assert len(read(rows, anyway=True)) == count
    assert next(iter(change)) in caplog.text


def test_swapped_columns_are_named(read):
    with pytest.raises(fedpact.InputError, match="rate and weight seem to be swapped"):
        read(patients(50, 1).rename(columns={"rate": "weight", "weight": "rate"}))
    with pytest.raises(fedpact.InputError, match="smokes and ward seem to be swapped"):
        read(patients(1, 1).rename(columns={"smokes": "ward", "ward": "smokes"}))


def test_ordinary_batches_are_answered(read, caplog):
    rows = patients(400, 2)
    for start, size in enumerate([1, 2, 3, 5, 12] * 6):
        read(rows[12 * start : 12 * start + size])
    read(rows)
    assert not caplog.text
    for batch in (
        rows.nsmallest(40, "cost"),
        rows.nlargest(20, "cost"),
        rows.assign(year=2024),
        rows[:1].assign(cost=None),
    ):
        read(batch)
    read(rows[:1].assign(ward="south"))
    assert "'south'" in caplog.text


@pytest.mark.slow
def test_no_single_row_of_a_real_table_is_refused():
    table = load_breast_cancer(as_frame=True).frame.rename(columns={"target": "label"})
    data = load_user_data({"publisher": table[::4]}, Reading(), private=True)
    entries = tuple(input_entries(data))
    for row in {*table.idxmin(), *table.idxmax()}:
        for known in (entries, ()):
            read_new_rows(table[row : row + 1], data.encoder, known)


def test_pixels_on_another_scale_are_refused():
    images = np.random.default_rng(0).integers(0, 256, (40, 4, 4))
    entries = tuple(input_entries(load_user_data({"publisher": (images, np.arange(40) % 2)}, Reading(), private=True)))
    check_new_arrays(images[:1], entries, anyway=False)
    with pytest.raises(fedpact.InputError, match="multiply yours"):
        check_new_arrays(images[:1] / 255, entries, anyway=False)


@pytest.mark.slow
def test_a_saved_model_carries_what_it_needs(tmp_path):
    rows = patients(1600, 0)
    model = fedpact.load_model(fedpact.run(small({"training.dataset": rows}), tmp_path).folder)
    cents = rows.assign(cost=rows.cost / 100)  # too skewed for a mean and a deviation to tell
    with pytest.raises(fedpact.InputError, match=r"cost: .*multiply yours by 100"):
        model.predict(cents)
    assert len(model.predict(cents, anyway=True)) == len(model.probabilities(cents, anyway=True)) == 1600


def test_new_rows_show_their_own_order_of_day_and_month():
    days = pd.date_range("2021-01-01", periods=40, freq="9D")
    rows = pd.DataFrame({"day": days.strftime("%Y-%m-%d"), "label": [0, 1] * 20})
    encoder = load_user_data({"publisher": rows}, Reading(), private=True).encoder
    for form in ("%m/%d/%Y", "%d/%m/%Y"):
        found = read_new_rows(rows.assign(day=days.strftime(form)), encoder)
        assert found[:, 0].tolist() == (days - pd.Timestamp(0)).days.tolist()


@pytest.mark.parametrize("ones", [0, 3])
def test_a_count_that_is_seldom_above_zero_is_in_no_other_unit(ones):
    entry = DictionaryEntry.of_numbers("claims", np.repeat([0.0, 1.0], [300 - ones, ones]))
    new = np.append(np.zeros(3000), [1] * 15 + [2, 3, 4, 5, 7])
    assert "clear" not in [found.weight for found in number_differences(entry, new)]
