"""What `check` proposes for a file, and what it says of the labels."""

import numpy as np
import pandas as pd
import pytest

from fedpact.data.dictionary import dictionary_of
from fedpact.data.label_trends import trends_of
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.owner.file_check import check_file
from fedpact.tables import FileKeys

DAYS = pd.date_range("2021-03-01", periods=40)
ROWS = pd.DataFrame(
    {"pay": np.arange(40) % 7 * 310 + 1200, "day": DAYS.strftime("%Y-%m-%d"), "label": ["no", "yes"] * 20}
)


def known(rows, **reading):
    data = load_user_data({"publisher": rows}, Reading(**reading), private=True)
    return dictionary_of(data, "label", None), trends_of(data)


def checked(path, ours=ROWS, **keys):
    """The file's features once all is confirmed, and each finding's severity, setting and value."""
    rows, found = check_file(path, known(ours)[0], None, FileKeys(**keys), private=True, as_proposed=True)
    return rows.examples.features.tolist(), [(each.severity, each.setting, each.value) for each in found]


@pytest.fixture
def path(tmp_path):
    return tmp_path / "d.csv"


RIGHT = np.column_stack([(DAYS - pd.Timestamp(0)).days, ROWS.pay]).tolist()


@pytest.mark.parametrize(("form", "order"), [("%d/%m/%Y", "day"), ("%m/%d/%Y", "month"), ("%d %b %Y", None)])
def test_the_order_of_dates_is_proposed_where_one_could_be_two(path, form, order):
    ROWS.assign(day=DAYS.strftime(form)).to_csv(path, index=False)
    assert checked(path) == (RIGHT, [("doubt", "date_order", order)] * bool(order))
    assert checked(path, date_order=order) == (RIGHT, [])


def test_an_order_other_than_the_publishers_is_not_used_before_it_is_confirmed(path):
    ours = ROWS.assign(day=DAYS.strftime("%d/%m/%Y"))
    ours.to_csv(path, index=False)
    assert checked(path, ours) == (RIGHT, [])
    ROWS.assign(day=DAYS.strftime("%m/%d/%Y")).to_csv(path, index=False)
    assert checked(path, ours) == (RIGHT, [("doubt", "date_order", "month")])
    rows, found = check_file(path, known(ours)[0], None, private=True)
    assert rows.examples.features[0, 0] == (pd.Timestamp("2021-01-03") - pd.Timestamp(0)).days
    assert "is read as 3 January 2021" in found[0].message


@pytest.mark.parametrize(
    ("last", "severity"), [([], "doubt"), (["13/03/2021"], "note"), (["13/03/2021", "03/13/2021"] * 2, "doubt")]
)
def test_no_order_is_proposed_that_no_row_or_a_single_one_shows_or_that_others_contradict(path, last, severity):
    days = [*DAYS[:12].strftime("%d/%m/%Y"), *last]
    ROWS[: len(days)].assign(day=days).to_csv(path, index=False)
    assert checked(path)[1][0] == (severity, "date_order", None)


@pytest.mark.parametrize(("group", "separator", "mark"), [(".", ";", ","), (",", ";", "."), (".", ",", ",")])
def test_the_publishers_range_tells_a_thousands_mark(path, group, separator, mark):
    ROWS.assign(pay=[f"{pay:,}".replace(",", group) for pay in ROWS.pay]).to_csv(path, index=False, sep=separator)
    assert checked(path) == (RIGHT, [("doubt", "decimal", mark)])
    assert checked(path, decimal=mark) == (RIGHT, [])
    assert checked(path, decimal=group) == (RIGHT, [("doubt", "decimal", mark)])


def test_a_columns_range_counts_before_the_mark_of_another_column(path):
    ours = ROWS.assign(rate=[1.25, 2.75] * 20)
    ours.assign(pay=[f"{pay / 1000:.3f}" for pay in ROWS.pay]).to_csv(path, index=False)
    features, found = checked(path, ours)
    assert ([row[1:] for row in features], found) == (
        ours[["pay", "rate"]].values.tolist(),
        [("doubt", "decimal", ",")],
    )


def test_the_sheet_with_the_columns_is_proposed(tmp_path):
    with pd.ExcelWriter(tmp_path / "d.xlsx") as writer:
        ROWS.groupby("label").pay.mean().to_excel(writer, sheet_name="Summary")
        ROWS.to_excel(writer, sheet_name="Loans", index=False)
    features, found = checked(tmp_path / "d.xlsx")
    assert (features, found[0]) == (RIGHT, ("doubt", "sheet", "Loans"))


@pytest.mark.parametrize(
    ("encoding", "word"), [("cp1252", "Größe"), ("cp1251", "Возраст"), ("cp932", "年齢"), ("mac-roman", "durée")]
)
def test_a_header_tells_the_encoding(path, encoding, word):
    (ours := ROWS.rename(columns={"pay": word})).to_csv(path, index=False, encoding=encoding)
    assert checked(path, ours) == (RIGHT, [("doubt", "encoding", encoding)])


@pytest.mark.parametrize(
    ("encoding", "note"), [("cp1252", "Müller zahlt spät"), ("cp1251", "Клиент обещал заплатить в конце месяца")]
)
def test_letters_tell_the_encoding_where_no_name_does(path, encoding, note):
    ROWS.assign(note=note).to_csv(path, index=False, encoding=encoding)
    assert checked(path) == (RIGHT, [("note", "encoding", encoding)])


def made_up(seed, cuts=(0,), slope=2):
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(200, 2)).round(2)
    y = slope * (x[:, 0] - x[:, 1]) + rng.normal(size=200)
    return pd.DataFrame({"a": x[:, 0], "b": x[:, 1], "label": np.digitize(y, cuts) if cuts else y.round(2)})


def label_findings(path, rows, dictionary, trends):
    rows.to_csv(path, index=False)
    found = check_file(path, dictionary, None, private=True, trends=trends)[1]
    return [(each.severity, each.message) for each in found if each.kind == "labels"]


@pytest.mark.parametrize("cuts", [(0,), (-2, 0, 2), ()], ids=["two classes", "grades", "a number"])
def test_labels_that_are_reversed_or_all_alike_are_doubts(path, cuts):
    offer, rows = known(made_up(0, cuts), task="classification" if cuts else "regression"), made_up(1, cuts)
    assert label_findings(path, rows, *offer) == label_findings(path, made_up(2, cuts, slope=0), *offer) == []
    for labels, words in ((len(cuts) - rows.label, "seem reversed"), (1, "all 200 usable rows have the")):
        ((severity, message),) = label_findings(path, rows.assign(label=labels), *offer)
        assert (severity, words in message) == ("doubt", True)


def test_a_rare_class_may_be_absent_and_tells_of_reversed_labels_where_no_input_does(path):
    offer, rows = known(made_up(0, (1.8,), slope=0)), made_up(1, (1.8,), slope=0)
    assert [severity for severity, _ in label_findings(path, rows[:30].assign(label=0), *offer)] == ["note"]
    ((severity, message),) = label_findings(path, rows.assign(label=1 - rows.label), *offer)
    assert (severity, "may be reversed" in message) == ("note", True)


def test_no_advice_names_a_key_of_the_publishers(path):
    ROWS.assign(label="maybe", pay="1.234", day="03/04/2021").to_csv(path, index=False, sep=";")
    words = " ".join(found.message for found in check_file(path, known(ROWS)[0], None, private=True)[1])
    assert ("'maybe'" in words, "training." in words) == (True, False)
