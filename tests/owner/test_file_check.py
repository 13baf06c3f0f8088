"""What `check` says of a file's encoding and decimal mark."""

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


def findings(path, private=True, **keys):
    known = dictionary_of(load_user_data({"publisher": ROWS}, Reading(), private=True), "label", None)
    return check_file(path, known, None, FileKeys(**keys), private=private)[1]


@pytest.mark.parametrize(
    ("saved", "stated", "private", "words"),
    [
        ("cp1250", None, True, 'encoding = "cp1250"'),
        ("cp1250", None, False, 'encoding = "cp1250"'),
        ("cp1250", "cp1252", True, 'encoding = "cp1250"'),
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
    assert any(
        "is read as 2125" in found.message for found in findings(tmp_path / "d.csv") if found.severity == "doubt"
    )
    assert findings(tmp_path / "d.csv", decimal=",") == findings(tmp_path / "d.csv", private=False) == []


def test_with_no_noise_one_bad_row_is_an_error(tmp_path):
    (tmp_path / "d.csv").write_text(ROWS.to_csv(index=False) + "Oslo,lots,1", encoding="utf-8")
    assert [findings(tmp_path / "d.csv", private)[0].severity for private in (True, False)] == ["note", "error"]
