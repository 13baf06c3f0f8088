"""What `check` says of a file's encoding, decimal mark, persons and size."""

import numpy as np
import pandas as pd
import pytest

from fedpact.data.dictionary import dictionary_of
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.owner.file_check import check_file
from fedpact.tables import FileKeys

ROWS = pd.DataFrame(
    {"city": ["Łódź", "Oslo", "Oslo", "Oslo", "Oslo"] * 8, "x": [1.5, 2.125] * 20, "label": [0, 1] * 20}
)
KNOWN = dictionary_of(load_user_data({"publisher": ROWS}, Reading(), private=True), "label", None)


def findings(path, private=True, **keys):
    return check_file(path, KNOWN, None, FileKeys(**keys), private=private)[1]


@pytest.mark.parametrize(
    ("saved", "stated", "private", "words"),
    [
        ("cp1250", None, True, "`encoding=` cp1250"),
        ("cp1250", None, False, "`encoding=` cp1250"),
        ("cp1250", "cp1252", True, "`encoding=` cp1250"),
        ("utf-8", "cp1250", True, "is text in UTF-8"),
    ],
)
def test_another_encoding_is_a_doubt_that_names_the_mend(tmp_path, saved, stated, private, words):
    ROWS.to_csv(tmp_path / "d.csv", index=False, encoding=saved)
    first = findings(tmp_path / "d.csv", private, encoding=stated)[0]
    assert (first.severity, words in first.message, "8 of 40 rows" in first.message) == ("doubt", True, True)
    assert findings(tmp_path / "d.csv", private, encoding=saved) == []


def test_a_decimal_mark_that_training_would_mistake_is_a_doubt(tmp_path):
    ROWS.to_csv(tmp_path / "d.csv", index=False, decimal=",")
    for private in (True, False):
        found = findings(tmp_path / "d.csv", private)[0]
        assert (found.severity, "is read as 2125" in found.message, found.value) == ("doubt", True, ",")
        assert findings(tmp_path / "d.csv", private, decimal=",") == []


def test_with_no_noise_one_bad_row_is_an_error(tmp_path):
    (tmp_path / "d.csv").write_text(ROWS.to_csv(index=False) + "Oslo,lots,1", encoding="utf-8")
    assert [findings(tmp_path / "d.csv", private)[0].severity for private in (True, False)] == ["note", "error"]


def visits(tmp_path, rows=537, each=3):
    table = ROWS.iloc[np.arange(rows) % len(ROWS)].assign(patient_id=[str(row // each) for row in range(rows)])
    table.to_csv(tmp_path / "d.csv", index=False)
    return tmp_path / "d.csv"


def test_a_repeated_id_is_a_doubt_that_each_of_its_mends_clears(tmp_path):
    path = visits(tmp_path)
    (found,) = check_file(path, KNOWN, 500, private=True)[1]
    assert (found.severity, found.kind, found.column) == ("doubt", "persons", "patient_id")
    assert "`person_column=` patient_id" in found.message
    assert "`ignore_columns=` patient_id" in found.message
    assert check_file(path, KNOWN, 500, private=True, ignore_columns=["Patient ID"])[1] == []
    rows, found = check_file(path, KNOWN, 500, private=True, person_column="patient_id", rows_per_person=3)
    assert (found, rows.examples.person_count) == ([], 179)


def test_a_missing_person_column_is_an_error_and_a_row_of_nobody_is_left_out(tmp_path):
    path = visits(tmp_path)
    rows, (found,) = check_file(path, KNOWN, 500, private=True, person_column="patient")
    assert (rows, found.severity, "Did you mean 'patient_id'?" in found.message) == (None, "error", True)
    path.write_text(path.read_text() + "Oslo,1.5,0,\nOslo,1.5,0,n/a\n")
    rows, (found,) = check_file(path, KNOWN, 500, private=True, person_column="patient_id", rows_per_person=3)
    assert (len(rows.examples), found.kind, "row 539 names no person" in found.message) == (537, "bad-rows", True)


def test_an_owner_who_counts_persons_under_a_contract_for_rows_is_led_to_declare_those(tmp_path):
    path = visits(tmp_path)
    (found,) = check_file(path, KNOWN, 500, private=True, person_column="patient_id")[1]
    assert (found.severity, "`rows=` 200," in found.message) == ("doubt", True)
    assert check_file(path, KNOWN, 200, private=True, person_column="patient_id")[1] == []


@pytest.mark.parametrize(
    ("declared", "severity"), [(450, None), (500, None), (600, None), (537, "note"), (300, "note"), (900, "doubt")]
)
def test_an_owner_is_led_to_a_rough_number_of_rows(tmp_path, declared, severity):
    found = check_file(visits(tmp_path, each=1), KNOWN, declared, private=True)[1]
    assert [(f.severity, "`rows=` 500" in f.message) for f in found] == [(severity, True)] * bool(severity)


@pytest.mark.parametrize(("persons", "severity"), [(1, "note"), (70, "doubt")])
@pytest.mark.parametrize("row", [b"Oslo,1.5,", b"Z\xfcrich,1.5,0"], ids=["no label", "another encoding"])
def test_the_bad_rows_of_one_person_stop_nothing(tmp_path, row, persons, severity):
    path = visits(tmp_path)
    path.write_bytes(path.read_bytes() + b"".join(row + b",%d\n" % (900 + n % persons) for n in range(70)))
    found = check_file(path, KNOWN, 500, private=True, person_column="patient_id", rows_per_person=3)[1]
    assert {finding.severity for finding in found} == {severity}
