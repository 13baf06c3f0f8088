"""A workbook reads as its user sees it."""

import io
import re
import zipfile

import pytest
from table_files import market, workbook

import fedpact
from fedpact.tables import read_table


def test_a_workbook_reads_as_its_user_sees_it(tmp_path):
    book = workbook(old=[("X", 9), ("Y", 9)], now=[(6, 1, 40), ("B", 2), ("C", 3)], next=[("P", 1), ("Q", 1)])
    book["old"].sheet_state, book.active = "hidden", 1
    book["now"].merge_cells("C2:C3")
    book.save(saved := io.BytesIO())
    with zipfile.ZipFile(saved) as source, zipfile.ZipFile(tmp_path / "r.xlsx", "w") as stale:
        for name in source.namelist():
            stale.writestr(name, re.sub(rb'<dimension ref="[^"]*"', b'<dimension ref="A1:C2"', source.read(name)))
    owners = market(tmp_path / "r.xlsx").owners
    assert [(owner.name, owner.capacity) for owner in owners] == [("6", 40), ("B", 40), ("C", None)]
    assert [owner.name for owner in market(tmp_path / "r.xlsx", sheet="next").owners] == ["P", "Q"]


def test_a_formula_with_no_result_is_not_an_empty_cell(tmp_path):
    workbook(owners=[("A", 1, "=20*2"), ("B", 2, 5)]).save(tmp_path / "r.xlsx")
    with pytest.raises(fedpact.InputError, match="cell C2 is a formula"):
        market(tmp_path / "r.xlsx")


def formatted(path, column, number_format):
    book = workbook(owners=[(7, 0.5, 40), (1234, 2, 50)])
    for cell in book.active[column][1:]:
        cell.number_format = number_format
    book.save(path)
    return path


@pytest.mark.parametrize(
    ("column", "number_format", "words"),
    [
        ("B", "#,##0.00\\ [$€-407]", "row 2, column unit_cost is shown in €"),
        ("B", '"£"#,##0.00', "shown in £"),
        ("B", '0.00" zł"', "shown in zł"),
        ("C", "0%", "capacity is a percentage"),
    ],
)
def test_a_unit_in_a_cells_format_counts(tmp_path, column, number_format, words):
    with pytest.raises(fedpact.InputError, match=words):
        market(formatted(tmp_path / "r.xlsx", column, number_format))


@pytest.mark.parametrize("number_format", ['_("$"* #,##0.00_);_("$"* \\(#,##0.00\\)', "[$$-409]0.00", "[Red]0.0_€"])
def test_the_scenarios_own_currency_may_be_shown(tmp_path, number_format):
    assert [owner.unit_cost for owner in market(formatted(tmp_path / "r.xlsx", "B", number_format)).owners] == [0.5, 2]


def test_a_code_keeps_the_zeros_that_are_shown(tmp_path):
    assert [owner.name for owner in market(formatted(tmp_path / "r.xlsx", "A", "000")).owners] == ["007", "1234"]


def test_a_merged_cell_does_not_reach_another_private_row(tmp_path, caplog):
    book = workbook(owners=[("A", 1), ("B", None), ("C", 3)])
    book.active.merge_cells("B2:B3")
    book.save(tmp_path / "r.xlsx")
    assert read_table(tmp_path / "r.xlsx", ["name"], private=True).cells("unit_cost") == [1, "", 3]
    assert "first row alone" in caplog.text


def test_hidden_rows_and_a_stray_header_are_named_and_a_merged_number_fills_its_columns(tmp_path):
    book = workbook(owners=[("A", 30), ("B", 2, 5)])
    book.active.merge_cells("B2:C2")
    book.active.row_dimensions[3].hidden, book.active["XFD1"] = True, "stray"
    book.save(tmp_path / "r.xlsx")
    found = market(tmp_path / "r.xlsx")
    assert [(owner.unit_cost, owner.capacity) for owner in found.owners] == [(30, 30), (2, 5)]
    assert re.search("'stray' stands far.*hidden rows such as 3", " ".join(found.table_notes))
