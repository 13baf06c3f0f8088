"""One value gives one number however it is written: in the publisher's table, in an owner's file and for a model."""

from datetime import date, datetime, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest

from fedpact.data.columns import Column
from fedpact.data.dates import needs_order, shown_order, written_date
from fedpact.data.durations import seconds_of
from fedpact.data.encoder import Encoder
from fedpact.data.new_rows import read_new_rows
from fedpact.data.owner_file import OwnerSource
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.errors import InputError
from fedpact.tables import Faults, FileKeys, category_places
from fedpact.tables.categories import usual_spellings

DAYS = [date(2021, 4, 15), date(2021, 3, 4), date(1999, 12, 31), date(2022, 1, 1)]
SPANS = [timedelta(3, 14706), timedelta(0, 3723), timedelta(0, 59, 500_000), timedelta(12)]
AMOUNTS = ["12800", "7.5", "-3", "0"]


def table_of(cells, count=None, labels=("no", "no", "yes")):
    count = count or len(cells)
    return pd.DataFrame(
        {"x": [cells[n % len(cells)] for n in range(count)], "label": [labels[n % len(labels)] for n in range(count)]}
    )


def published(cells, labels=("no", "no", "yes"), **reading):
    table = table_of(cells, 36, labels).assign(owner=["publisher"] * 24 + ["test"] * 8 + ["A"] * 4)
    return load_user_data(table, Reading(**reading), private=False)


def owned(path, encoder, **keys):
    source = OwnerSource.open(path, "label", FileKeys(**keys), private=True)
    return source.read(encoder, faults := Faults(refuses=False)), faults


def saved(table, folder):
    table.to_csv(folder / "own.csv", index=False)
    return folder / "own.csv"


def dates(*forms):
    return [day.strftime(forms[n % len(forms)]) for n, day in enumerate(DAYS)]


ALIKE = {
    "numbers for truths": (["True", "False"] * 2, ["1", "0.0", "1.0", "0"]),
    "words for truths": (["yes", "no"] * 2, ["TRUE", "n", "t", "False"]),
    "words for 0 and 1": (["1", "0"] * 2, ["True", "no", "Y", "FALSE"]),
    "truths beside a third value": (["yes", "no", "maybe", "no"], ["True", "N", "Maybe", "false"]),
    "case": (["New York", "Köln", "NY", "b2"], ["new  york", "KÖLN", "ny", "B2"]),
    "dropped zeros": (["01234", "00501", "94110", "A1"], ["1234", "501.0", "94110.0", "a1"]),
    "a gap's mark": (["None", "mild"] * 2, ["", "mild", "NA", "Mild"]),
    "named months": (dates("%Y-%m-%d"), dates("%d %b %Y", "%B %d, %Y", "%d-%b-%y", "%a, %d %b %Y 00:00:00 GMT")),
    "other dates": (dates("%d/%m/%Y"), dates("%Y/%m/%d", "%Y%m%d", "%m/%d/%Y", "%d.%m.%Y")),
    "dates as digits": ([*dates("%Y%m%d"), "20200229", "20200301"], [*dates("%Y-%m-%d"), "29 Feb 2020", "2020.3.1"]),
    "a currency's sign": (AMOUNTS, ["$12800", "USD 7.50", "-$3", "US$0"]),
    "a currency's code": ([f"€{n}" for n in AMOUNTS], ["12800 EUR", "7.5 €", "-3", "€0"]),
    "thousands of pounds": (["12800", "950", "-1200", "0"], ["£12,800", "£950", "(£1,200)", "£0"]),
    "other digits": (AMOUNTS, ["１２８００", "７．５", "-٣", "٠٫٠"]),
    "width and a stop": (["bad", "Inc.", "カナ", "C++"], ["ｂａｄ", "inc", "ｶﾅ", "c++."]),
    "typed durations": (SPANS, ["3 days 04:05:06", "01:02:03", "0 days 00:00:59.500000", "12 days"]),
    "ISO durations": (
        ["76:05:06", "1h 2m 3s", "0:59.5", "12 days, 0:00:00"],
        ["P3DT4H5M6S", "PT3723S", "PT59.5S", "P12D"],
    ),
    "whole days": (["3 days", "1 day", "0 days", "14 days"], ["3 days 00:00:00", "24:00:00", "PT0S", "2 weeks"]),
}


@pytest.mark.parametrize(("ours", "theirs"), ALIKE.values(), ids=ALIKE)
def test_other_spellings_give_the_same_numbers_everywhere(tmp_path, ours, theirs):
    data, path = published(ours), saved(table_of(theirs), tmp_path)
    expected = data.publisher.features[: len(ours)]
    assert len(np.unique(expected, axis=0)) == len(set(ours))
    rows, faults = owned(path, data.encoder)
    np.testing.assert_array_equal(rows.examples.features, expected)
    assert not faults.guesses | faults.misreads
    np.testing.assert_array_equal(read_new_rows(path, data.encoder), expected)


@pytest.mark.parametrize("name", [name for name in ALIKE if name not in ("a gap's mark", "other dates")])
def test_a_publisher_may_mix_spellings(name):
    ours, theirs = ALIKE[name]
    features = published([*ours, *theirs]).publisher.features
    np.testing.assert_array_equal(features[: len(ours)], features[len(ours) : 2 * len(ours)])
    assert len(np.unique(features, axis=0)) == len(set(ours))


@pytest.mark.parametrize(
    ("ours", "theirs", "places"),
    [
        (["bad", "good", "good", "Good", "bad"], ["Bad", "GOOD"], [0, 1]),
        ([0, 1, 1], ["False", "yes", "01", "1.0"], [0, 1, 1, 1]),
        ([True, False, False], ["1", "0", "N"], [1, 0, 0]),
        (["AA", "Aa", "aa"], ["aa", "AA"], [2, 0]),
    ],
)
def test_labels_have_other_spellings_too(tmp_path, ours, theirs, places):
    encoder = published([0.5, 2.5, 1.5, 7], ours).encoder
    rows, _ = owned(saved(table_of([1], len(theirs), theirs), tmp_path), encoder)
    assert (rows.examples.labels.tolist(), len(encoder.classes)) == (places, max(places) + 1)


def test_tags_have_other_spellings_too(tmp_path):
    encoder = published([0.5, 2.5, 1.5, 7], ["red;big", "red", "Red", "big", "big"], task="multilabel").encoder
    rows, _ = owned(saved(table_of([1], 2, ["BIG", "red;Red"]), tmp_path), encoder)
    assert (encoder.tags, rows.examples.labels.tolist()) == (("big", "red"), [1, 2])


def test_a_blank_label_is_no_class(tmp_path):
    encoder = published([0.5, 2.5, 1.5, 7], ["None", "mild", "mild"]).encoder
    rows, _ = owned(saved(table_of([1], 3, ["none", "", "severe"]), tmp_path), encoder)
    assert rows.examples.labels.tolist() == [0]
    assert "has no label" in rows.faults[0]
    assert rows.faults[1].endswith("none of the publisher's: 'None', 'mild'. Write one of those, or remove the row.")


@pytest.mark.parametrize(
    "texts", ["AA Aa aa", "AABb AaBb aabb", "AB Ab aB ab", "K k Q q", "T F N", "01 001 02", "0 1 2 yes", "AAA Aaa"]
)
def test_values_that_only_look_alike_stay_apart(texts):
    assert len(set(usual_spellings(texts.split() * 5).values())) == len(texts.split())


@pytest.mark.parametrize(
    ("names", "text"),
    [
        ("F M", "0"),
        ("F M", "false"),
        ("0 1 2", "yes"),
        ("N S E W", "no"),
        ("AA Aa BB", "bb"),
        ("01 001", "1"),
        ("yes no maybe", "1"),
        ("+ -", ""),
    ],
)
def test_a_spelling_that_could_mean_another_thing_is_unknown(names, text):
    assert category_places([text], names.split()).tolist() == [-1]


@pytest.mark.parametrize(
    ("ours", "cell", "words"),
    [
        (AMOUNTS, "yes", "not a finite number"),
        (AMOUNTS, "12 LBS", "not a finite number"),
        (AMOUNTS, "50¢", "not a finite number"),
        (["$5", "$6"], "CAD 5", r"is not in \$"),
        (dates("%Y-%m-%d"), "03/04/2021", "could be 3 April 2021 or 4 March 2021"),
        (dates("%Y-%m-%d"), "15/04/21", "could be 15 April 2021 or 21 April 2015"),
        (dates("%d/%m/%Y"), "15/04/55", "no century"),
        (dates("%Y-%m-%d"), "31 Apr 2021", "not a date"),
        (SPANS, "1:30", "or minutes and seconds"),
        (SPANS, "3600", "no duration"),
        (SPANS, "P1M", "no duration"),
    ],
)
def test_a_cell_that_is_not_clear_is_a_bad_row(tmp_path, ours, cell, words):
    encoder = published(ours).encoder
    rows, _ = owned(saved(table_of([cell, ours[0]]), tmp_path), encoder)
    assert len(rows.examples) == 1
    assert pd.Series(rows.faults).str.contains(words).tolist() == [True]


def test_two_currencies_are_named_and_no_private_row_is_lost_for_another(tmp_path):
    encoder, path = published(AMOUNTS).encoder, saved(table_of(["$5", "6", "€7", "$8", "€9"]), tmp_path)
    rows, faults = owned(path, encoder)
    assert rows.examples.features[:, 0].tolist() == [5, 6, 7, 8, 9]
    assert "column x has amounts in €, where others are in $" in faults.misreads["x"]
    with pytest.raises(InputError, match="one currency"):
        read_new_rows(path, encoder)


def test_a_currency_in_a_workbooks_format_counts(tmp_path):
    book = openpyxl.Workbook()
    book.active.append(("x", "label"))
    book.active.append((5, "no"))
    book.active["A2"].number_format = '"£"0.00'
    book.save(tmp_path / "d.xlsx")
    assert read_new_rows(tmp_path / "d.xlsx", published(["£5", "£6"]).encoder).tolist() == [[5]]
    with pytest.raises(InputError, match="in £, where others are in €"):
        read_new_rows(tmp_path / "d.xlsx", published(["€5", "€6"]).encoder)


def test_a_unit_that_the_columns_name_has_may_stand_in_its_cells():
    encoder = Encoder(shape=(1,), columns=[Column(name="weight_kg", unit="")])
    assert read_new_rows(pd.DataFrame({"weight_kg": ["73.5 kg", "80KG"]}), encoder).tolist() == [[73.5], [80]]
    with pytest.raises(InputError, match="'lb' stands beside it"):
        read_new_rows(pd.DataFrame({"weight_kg": ["73.5 kg", "160 lb"]}), encoder)


def test_a_word_before_one_number_is_named_and_makes_no_categories():
    with pytest.raises(InputError, match=r"row 2, column x: 'about 17\.5'"):
        published(["about 17.5", *(f"{n}.25" for n in range(30))])


def test_f_alone_is_not_taken_for_false_in_silence(tmp_path):
    assert "female" in owned(saved(table_of(["F", "F", "M"]), tmp_path), published([0, 1]).encoder)[1].guesses["x"]


@pytest.mark.parametrize(
    ("form", "cells", "order", "read", "doubt"),
    [
        ("%Y-%m-%d", ["03/04/2021", "04/15/2021"], "month", date(2021, 3, 4), None),
        ("%m/%d/%Y", ["03/04/21", "15/04/21"], "day", date(2021, 4, 3), None),
        ("%m/%d/%Y", ["03-04-2021", "04-15-2021"], None, date(2021, 3, 4), None),
        ("%m/%d/%Y", ["03.04.2021", "15.04.2021"], None, date(2021, 4, 3), None),
        ("%m/%d/%Y", ["03/04/2021", "05/04/2021"], None, date(2021, 3, 4), "guesses"),
        ("%m/%d/%Y", ["03/04/2021", "15/04/2021"], None, date(2021, 3, 4), "misreads"),
        ("%Y-%m-%d", ["03/04/2021", "15/04/2021"], "month", date(2021, 3, 4), "misreads"),
    ],
)
def test_no_other_row_decides_a_date_with_two_readings(tmp_path, form, cells, order, read, doubt):
    rows, faults = owned(saved(table_of(cells), tmp_path), published(dates(form)).encoder, date_order=order)
    assert rows.examples.features[0, 0] == (read - date(1970, 1, 1)).days
    assert [kind for kind in ("guesses", "misreads") if getattr(faults, kind)] == [doubt] * bool(doubt)


@pytest.mark.parametrize("cells", [["03/04/2021", "05/06/2021"], ["03/04/2021", "15/04/2021", "04/16/2021"]])
def test_a_publishers_dates_must_show_one_order(cells):
    assert (needs_order(cells), shown_order(cells)) == (True, None)
    with pytest.raises(InputError, match="the day or the month could come first"):
        published(cells)


@pytest.mark.parametrize(
    "text",
    [
        "April 15th, 2021 at 1:30 pm",
        "2021/4/15 15:30 +02:00",
        "15APR2021:13:30:00",
        "2021年4月15日 13:30",
        "15. April 2021, 13:30",
        "15 avr. 2021 13:30",
        "15 de abril de 2021 13:30",
        "2021. 4. 15. 13:30",
    ],
)
def test_a_time_of_day_is_a_fraction(text):
    assert written_date(text).only == (datetime(2021, 4, 15, 13, 30) - datetime(1970, 1, 1)) / timedelta(1)


@pytest.mark.parametrize(
    "text", ["1.2.10", "2021.04", "2021.5", "Apr-21", "10-20", "2021", "Room 12, 2021", "May", "SEP-0001"]
)
def test_what_is_no_date(text):
    assert written_date(text) is None


@pytest.mark.parametrize("span", [*SPANS, timedelta(hours=-1), timedelta(-3, 5, 7), timedelta(0)])
def test_a_duration_is_the_same_as_python_and_pandas_write_it(span):
    texts = str(span), str(pd.Timedelta(span)), pd.Timedelta(span).isoformat()
    assert [seconds_of(text) for text in texts] == [span.total_seconds()] * 3


def test_durations_of_parquet_and_excel_are_days(tmp_path):
    encoder, book = published(SPANS).encoder, openpyxl.Workbook()
    table_of(SPANS).to_parquet(tmp_path / "d.parquet")
    for row in [("x", "label"), *((span, "no") for span in SPANS)]:
        book.active.append(row)
    book.active["A3"].number_format = "h:mm:ss"
    book.save(tmp_path / "d.xlsx")
    for name in ("d.parquet", "d.xlsx"):
        assert read_new_rows(tmp_path / name, encoder)[:, 0].tolist() == [span / timedelta(1) for span in SPANS]


def test_the_plain_days_that_pandas_saves_in_a_workbook_are_read_and_named(tmp_path):
    table_of(SPANS).to_excel(tmp_path / "d.xlsx", index=False)
    rows, faults = owned(tmp_path / "d.xlsx", published(SPANS).encoder)
    assert rows.examples.features[:, 0] == pytest.approx([span / timedelta(1) for span in SPANS])
    assert "read as days" in faults.guesses["x"]


def test_many_times_of_day_are_numbers_and_a_few_ratios_are_not():
    assert published([f"{hour}:30" for hour in range(24)]).publisher.features[5, 0] == 5.5 / 24
    assert published(["1:20", "1:40"]).encoder.columns[0].categories == ("1:20", "1:40")
