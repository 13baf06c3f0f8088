"""One more row changes neither how the others are read, nor what is proposed for them."""

import numpy as np
import openpyxl
import pytest

from fedpact.arrays import row_products
from fedpact.data.columns import Column
from fedpact.data.dictionary import Dictionary, DictionaryEntry
from fedpact.data.encoder import Encoder
from fedpact.data.owner_file import read_owner_file
from fedpact.errors import InputError
from fedpact.owner.file_check import check_file
from fedpact.tables import FileKeys


def encoder_of(*columns, classes=("a", "b")):
    width = sum(column.width for column in columns)
    scaling = {"shape": (width,), "centre": (0,) * width, "scale": (1,) * width}
    return Encoder(columns=columns, classes=classes, class_shares=(0.5, 0.5), **scaling)


def findings(path, column, keys=None, **entry):
    entries = [DictionaryEntry(name=column.name, categories=column.categories, **entry)]
    dictionary = Dictionary(encoder=encoder_of(column), label_column="y", decimal=None, entries=entries)
    return check_file(path, dictionary, None, keys or FileKeys(), private=True)[1]


def test_a_total_takes_no_row_whose_class_is_called_none(tmp_path):
    rows = "".join(f"Firm {n},{50 + n},{60 + n},None\n" for n in range(20))
    (tmp_path / "a.csv").write_text(f"firm,a,b,y\n{rows}Total,1,1,Mild\n")
    encoder = encoder_of(Column(name="a"), Column(name="b"), classes=("None", "Mild"))
    assert (read_owner_file(tmp_path / "a.csv", encoder, "y", private=True).examples.labels == 0).sum() == 20


def test_a_workbooks_number_does_not_make_texts_into_durations(tmp_path):
    counts, encoder = [], encoder_of(Column(name="stay", duration="h:mm:ss"))
    for more in ([], [[3, "a"]]):
        book = openpyxl.Workbook()
        for row in [["stay", "y"], *[["2 days", "a"]] * 30, *[["3", "b"]] * 5, *more]:
            book.active.append(row)
        book.save(tmp_path / "a.xlsx")
        counts.append(len(read_owner_file(tmp_path / "a.xlsx", encoder, "y", private=True).examples))
    assert counts[1] == counts[0] + 1


def test_one_number_in_the_usual_range_proposes_no_decimal_mark(tmp_path):
    proposed = []
    for count in (1, 2):
        (tmp_path / "a.csv").write_text("a,y\n" + "1.100,a\n1.101,b\n" * 20 + "7.500,a\n" * count)
        found = findings(tmp_path / "a.csv", Column(name="a"), usual=(7000, 8000))
        proposed.append([finding.value for finding in found if finding.value])
    assert proposed == [[], [","]]


def test_one_bad_byte_under_a_stated_encoding_stops_nothing(tmp_path):
    (tmp_path / "a.csv").write_bytes(("a,y\n" + "東京,a\n大阪,b\n" * 50).encode("cp932") + b"\x93\x8c\x8b,a\n")
    found = findings(tmp_path / "a.csv", Column(name="a", categories=("東京", "大阪")), FileKeys(encoding="cp932"))
    assert {finding.severity for finding in found} == {"note"}


def test_one_date_at_the_start_of_the_calendar_stops_nothing(tmp_path):
    (tmp_path / "a.csv").write_text("a,y\n" + "2020-01-01,a\n2020-01-02,b\n" * 20 + "01/02/0001 00:00+99,a\n")
    found = findings(tmp_path / "a.csv", Column(name="a", date="iso"), kind="date")
    assert {finding.severity for finding in found} == {"note"}


def test_two_stray_quotes_far_apart_refuse_the_file(tmp_path):
    rows = "1\tok\ta\n2\tok\tb\n" * 10
    (tmp_path / "a.tsv").write_text(f'a\tnote\ty\n{rows}1\t"big\ta\n{rows}1\t5 ft 2"\ta\n')
    with pytest.raises(InputError, match="line 22 has a quote that is not closed until line 43"):
        read_owner_file(tmp_path / "a.tsv", encoder_of(Column(name="a")), "y", private=True)


@pytest.mark.parametrize(("inputs", "outputs"), [(40, 2), (9000, 1)])
def test_a_rows_products_do_not_depend_on_the_rows_beside_it(inputs, outputs):
    rng = np.random.default_rng(0)
    rows, matrix = (
        rng.normal(size=(601, inputs)).astype(np.float32),
        rng.normal(size=(outputs, inputs)).astype(np.float32),
    )
    whole = row_products(rows, matrix)
    assert whole == pytest.approx(rows @ matrix.T, abs=1e-2)
    for part in (slice(600), slice(1, None), *(slice(row, row + 1) for row in range(20))):
        assert np.array_equal(row_products(rows[part], matrix), whole[part])
