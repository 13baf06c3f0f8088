"""One reader: the same file gives the same numbers wherever it is read, and no private row reaches another."""

import csv
import io
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest

from fedpact.data.columns import Column
from fedpact.data.encoder import Encoder
from fedpact.data.new_rows import read_new_rows
from fedpact.data.owner_file import read_owner_file
from fedpact.data.reading import Reading
from fedpact.data.user_data import load_user_data
from fedpact.errors import InputError
from fedpact.tables import FileKeys

CITIES = ("Genève", "NA", "Oslo")
# The separator, the decimal mark, the thousands mark, the encoding, and whether that must be stated.
STYLES = {
    "plain": (",", ".", "", "utf-8", False),
    "English Excel": (",", ".", ",", "utf-8-sig", False),
    "German Excel": (";", ",", ".", "cp1252", True),
    "Unicode text": ("\t", ",", ".", "utf-16", False),
    "quoted decimal commas": (",", ",", "", "utf-8", False),
    "points between semicolons": (";", ".", "", "utf-8", False),
    "tabs and thousands": ("\t", ".", ",", "utf-8", False),
}


def made_up(count, seed):
    """Columns in the order of the inputs. Each `dose` and `pay` could be two numbers, in some style."""
    rng = np.random.default_rng(seed)
    return {
        "city": rng.integers(3, size=count),
        "day": rng.integers(18_000, 19_000, count),
        "dose": rng.integers(1001, 9999, count) / 1000,
        "pay": rng.integers(1001, 9999, count),
        "weight": np.where(np.arange(count) % 7, rng.integers(500, 999, count) / 10, np.nan),
        "label": rng.integers(1001, 9999, count) / 1000,
    }


def expected(rows):
    numbers = [rows[name] for name in ("day", "dose", "pay", "weight")]
    return np.column_stack([np.eye(3)[rows["city"]], *numbers, np.isnan(rows["weight"])])


def lines(rows, style):
    delimiter, mark, thousands, *_ = STYLES[style]
    local = str.maketrans({".": mark, ",": thousands})
    text = io.StringIO()
    writer = csv.writer(text, delimiter=delimiter)
    writer.writerows([["Our export"], [], ["Label", "Weight", "Pay", "Dose", "Day", " City "]])
    for city, day, dose, pay, weight, label in zip(*rows.values(), strict=True):
        numbers = [f"{label:.3f}", "n/a" if np.isnan(weight) else f"{weight:.1f} kg", f"{pay:,}", f"{dose:.3f}"]
        when = date(1970, 1, 1) + timedelta(int(day))
        writer.writerow([*(number.translate(local) for number in numbers), f"{when:%d.%m.%Y}", CITIES[city]])
    return text.getvalue().splitlines()


def folder_of(path, style):
    """The publisher's file and A's, the keys that they need, and A's rows."""
    encoding, is_stated = STYLES[style][3:]
    for name, rows in (("publisher", made_up(60, 0)), ("A", theirs := made_up(25, 1))):
        (path / f"{name}.csv").write_bytes("\r\n".join(lines(rows, style)).encode(encoding))
    return FileKeys("training", encoding if is_stated else None), theirs


def simulated(path, keys, private=True):
    return load_user_data(path, Reading(task="regression", file=keys), private=private)


@pytest.mark.parametrize("style", STYLES)
def test_a_simulation_a_real_owner_and_a_model_read_the_same_numbers(tmp_path, style):
    keys, rows = folder_of(tmp_path, style)
    data = simulated(tmp_path, keys)
    stored = Encoder.model_validate_json(data.encoder.model_dump_json())
    found = [data.owners, simulated(tmp_path, keys, private=False).owners]
    found += [read_owner_file(tmp_path / "A.csv", stored, "label", keys, private=p).examples for p in (True, False)]
    for examples in found:
        np.testing.assert_array_equal(examples.features, expected(rows))
        np.testing.assert_array_equal(examples.labels, rows["label"])
    np.testing.assert_array_equal(read_new_rows(tmp_path / "A.csv", stored), expected(rows))
    assert bool(stored.shown_marks) == (style not in ("plain", "English Excel"))


PIECES = [b'"', b",", b";", b"\t", b"|", b"\xfc", b"\xc3", b"\xff\xfe", b"\x81", b"\x00", b" ", b"label", b"sep=;"]
PIECES += [b"0,5", b"0.5", b"1.234", b"1,234", b"45%", b"3 lb", b"007", b"-0", b"1e999", b"01/13/2020", b"Bern", b""]


@pytest.mark.slow
@pytest.mark.parametrize("style", ["plain", "German Excel", "points between semicolons"])
def test_changing_one_private_row_changes_no_other(tmp_path, style):
    keys, _ = folder_of(tmp_path, style)
    path, delimiter, rng = tmp_path / "A.csv", STYLES[style][0].encode(), np.random.default_rng(0)
    before, clean = simulated(tmp_path, keys), path.read_bytes().split(b"\r\n")
    whole = np.column_stack([before.owners.features, before.owners.labels])
    outcomes = set()
    for trial in range(30):
        row = int(rng.integers(len(whole)))
        cells = clean[row + 3].split(delimiter)
        cells[rng.integers(len(cells))] = b"".join(PIECES[n] for n in rng.integers(len(PIECES), size=1 + trial % 3))
        line = PIECES[trial % len(PIECES)] if trial % 5 == 0 else delimiter.join(cells)
        path.write_bytes(b"\r\n".join([*clean[: row + 3], line, *clean[row + 4 :]]))

        if any(cell.startswith(b'"') for cell in line.split(delimiter)) and line.count(b'"') % 2:
            with pytest.raises(InputError, match=f"line {row + 4} has a quote that is not closed"):
                read_owner_file(path, before.encoder, "label", keys, private=True)
            continue
        found = read_owner_file(path, before.encoder, "label", keys, private=True)
        others = [place != f"{path}, row {row + 4}" for place in found.places]
        read = np.column_stack([found.examples.features, found.examples.labels])
        np.testing.assert_array_equal(read[others], np.delete(whole, row, axis=0))
        outcomes.add(bool(found.faults))
        if not found.faults and trial % 2:
            try:
                after = simulated(tmp_path, keys)
            except InputError:  # a simulation may refuse, but never reads otherwise
                continue
            assert after.encoder == before.encoder
            assert after.owners.fingerprint() == found.examples.fingerprint()
    assert outcomes == {True, False}


def test_a_private_row_that_looks_like_a_header_does_not_choose_the_separator(tmp_path):
    keys, _ = folder_of(tmp_path, "points between semicolons")
    with (tmp_path / "A.csv").open("a") as file:
        file.write("\nlabel,city")
    with pytest.raises(InputError, match="row 29, column label"):
        simulated(tmp_path, keys)


def test_a_simulation_refuses_the_numbers_that_a_real_owner_would_misread(tmp_path):
    keys, rows = folder_of(tmp_path, "plain")
    (tmp_path / "A.csv").write_text("\n".join(lines(rows, "quoted decimal commas")), encoding="utf-8")
    with pytest.raises(InputError, match=r"row 4, column label could mean two.*decimal mark ','.*training\.decimal"):
        simulated(tmp_path, keys)
    np.testing.assert_array_equal(simulated(tmp_path, keys, private=False).owners.features, expected(rows))


def test_public_rows_may_show_the_encoding_of_their_file(tmp_path):
    table = pd.DataFrame(
        {"city": ["Genève", "Oslo"] * 20, "label": range(40), "owner": ["publisher"] * 20 + ["A"] * 20}
    )
    table.to_csv(tmp_path / "d.csv", index=False, encoding="cp1252")
    assert simulated(tmp_path / "d.csv", FileKeys()).owners.features[:2].tolist() == [[1, 0], [0, 1]]


def test_only_bytes_in_a_column_that_is_read_cost_an_owner_a_row(tmp_path):
    encoder = Encoder(shape=(2,), columns=[Column(name="city", categories=["Genève", "\ufffd"])], classes=["0", "1"])
    path = tmp_path / "d.csv"
    path.write_bytes(b"name,city,label\nZo\xeb,Gen\xc3\xa8ve,1\nAl,Gen\xe8ve,0\nBo,\xef\xbf\xbd,0")
    found = read_owner_file(path, encoder, "label", private=True)
    assert found.examples.features.tolist() == [[1, 0], [0, 1]]
    assert found.faults == [f"{path}, row 3, column city is not text in utf-8. Save the file as UTF-8."]
    with pytest.raises(InputError, match="could change another"):
        read_owner_file(path, encoder, "label", FileKeys(encoding="ISO-2022-JP"), private=True)


def test_a_model_of_release_0_1_knows_its_categories_of_bytes():
    encoder = Encoder(shape=(2,), columns=[Column(name="kind", categories=["b'a'", "b'b'"])])
    assert read_new_rows(pd.DataFrame({"kind": [b"b", b"a"]}), encoder).tolist() == [[0, 1], [1, 0]]
