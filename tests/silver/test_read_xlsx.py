import zipfile
from datetime import date, datetime, time

import openpyxl
import pytest
import xlsxwriter

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.readers import limits
from tests.silver.reading import read

HEADER = ["Policy No", "Name", "Premium"]
TABLE = [HEADER, ["P1", "a", 10.5], ["P2", "b", 20]]
ROWS = [("P1", "a", "10.5"), ("P2", "b", "20")]


@pytest.fixture
def save(tmp_path):
    def save(change=None, **sheets):
        book = openpyxl.Workbook()
        book.remove(book.active)
        for name, rows in sheets.items():
            sheet = book.create_sheet(name)
            for row in rows:
                sheet.append(row)
        if change:
            change(book)
        book.save(tmp_path / "policy.xlsx")
        return tmp_path / "policy.xlsx"

    return save


@pytest.mark.parametrize("total", [30.5, "=SUM(D5:D6)"])
def test_titles_margins_and_the_totals_row_are_left_out(save, total):
    rows = [[], [None, "Bordereau"], [], *([None, *row] for row in TABLE), [], [None, "Total", None, total]]
    result = read(save(April=rows))
    assert (result.good, result.held, result.lines, result.footer) == (ROWS, {}, [5, 6], 1)


@pytest.mark.parametrize(
    ("cell", "text"),
    [
        (0.1 + 0.7, "0.8"),
        (12345678901234.56, "12345678901234.56"),
        (1.005, "1.005"),
        (1e-7, "0.0000001"),
        (1e20, "100000000000000000000"),
        (123456789012, "123456789012"),
        ("007", "007"),
        ("5.0", "5.0"),
        (" ", None),
        (True, "true"),
        (date(2025, 4, 25), "2025-04-25"),
        (date(9999, 12, 31), "9999-12-31"),
        (datetime(2025, 4, 25, 10, 20, 31), "2025-04-25 10:20:31"),
        (datetime(9999, 12, 31, 23, 59, 59), "9999-12-31 23:59:59"),
        (time(10, 30), "10:30:00"),
    ],
)
def test_a_typed_cell_becomes_text_with_one_reading(save, cell, text):
    assert read(save(Data=[HEADER, ["P1", cell, 1], ["P2", 2.0, 1]])).good == [("P1", text, "1"), ("P2", "2", "1")]


def test_only_real_numbers_are_plain(save):
    result = read(save(Data=[HEADER, [1, "a", 1.234], ["P2", "b", "1.234"]]))
    assert result.plain[0] == ",@1900,policy_no,premium,"
    assert "premium" not in result.plain[1]


def test_zeros_that_the_format_shows_are_kept(save):
    def pad(book):
        book["Data"]["A2"].number_format = "00000"

    assert read(save(pad, Data=[HEADER, [123, "a", 1]])).good == [("00123", "a", "1")]


def test_a_merged_cell_speaks_for_its_rows_and_counts_once_in_a_total(save):
    def merge(book):
        book["Data"].merge_cells("B2:B3")
        book["Data"].merge_cells("C2:C3")

    result = read(save(merge, Data=[*TABLE, ["Total", None, 10.5]]))
    assert (result.good, result.footer) == ([("P1", "a", "10.5"), ("P2", "a", "10.5")], 1)
    assert result.plain == [",premium,@1900,", ",premium,@1900,^name,^premium,"]


def test_a_stored_result_is_read_but_a_writers_stand_in_zero_is_not(tmp_path):
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        sheet = book.add_worksheet()
        for index, row in enumerate(TABLE):
            sheet.write_row(index, 0, row)
        sheet.write_formula("C2", "=2+3", None, 5)
        sheet.write_formula("C3", "=2+4")
    result = read(tmp_path / "a.xlsx")
    assert (result.good[0], result.plain) == (("P1", "a", "5"), [",@1900,premium,", ",@1900,=premium,"])


def test_the_sheet_with_the_columns_is_chosen(save):
    def hide(book):
        book["Old"].sheet_state = "hidden"

    assert read(save(hide, Cover=[["Notes"]], Old=TABLE[:2], Blank=[], Data=TABLE)).good == ROWS


def test_two_fitting_sheets_need_the_setting(save):
    path = save(March=TABLE[:2], April=TABLE)
    with pytest.raises(RefusedFile, match=r"March, April.*layout\.sheet"):
        read(path)
    assert read(path, layout={"sheet": "april"}).good == ROWS
    with pytest.raises(RefusedFile, match="the sheets are March, April"):
        read(path, layout={"sheet": "May"})


def test_no_fitting_sheet_names_the_setting_and_the_nearest_header(save):
    with pytest.raises(RefusedFile, match=r"layout\.sheet.*In Data, column premium \(the nearest header is premum\)"):
        read(save(Cover=[["Notes"]], Data=[["Policy No", "Name", "Premum"]]))


@pytest.mark.parametrize("rows", [[], [HEADER]])
def test_a_sheet_without_rows_gives_none(save, rows):
    assert read(save(Data=rows)).records == []


def test_a_workbook_cut_short_is_refused(save):
    path = save(Data=TABLE)
    with pytest.raises(RefusedFile, match="cut short"):
        read(path, path.read_bytes()[:-100])


def test_a_stray_cell_far_away_is_refused_before_the_sheet_is_loaded(save):
    def stray(book):
        book["Data"]["XFD1048576"] = 1

    with pytest.raises(RefusedFile, match="row 1,048,576 and column 16,384"):
        read(save(stray, Data=TABLE))


def test_a_large_sheet_with_few_values_is_refused_before_it_is_loaded(save):
    def add_stray_cell(book):
        book["Notes"]["CM1048576"] = "x"

    path = save(add_stray_cell, Data=TABLE, Notes=[["Notes"]])
    with pytest.raises(RefusedFile, match=r"sheet Notes reaches row 1,048,576 and column 91 with few values"):
        read(path)
    result = read(path, layout={"sheet": "Data"})
    assert (result.good, result.notes) == (ROWS, ["sheets with rows that no table reads: Notes"])


def test_a_long_text_in_many_cells_is_refused_before_it_is_copied(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_TEXT_BYTES", 1 << 20)
    with xlsxwriter.Workbook(tmp_path / "a.xlsx") as book:
        book.add_worksheet().write_column(0, 0, ["x" * 32_000] * 100)
    with pytest.raises(RefusedFile, match="repeats long texts"):
        read(tmp_path / "a.xlsx")


def test_a_workbook_that_unpacks_past_the_limit_is_refused(save, monkeypatch):
    monkeypatch.setattr(limits, "WORKBOOK_BYTES", 1000)
    with pytest.raises(RefusedFile, match="unpacks to"):
        read(save(Data=TABLE))


def test_other_containers_are_refused_by_name(tmp_path):
    with zipfile.ZipFile(tmp_path / "a.zip", "w") as archive:
        archive.writestr("a.csv", "policy_no")
    with pytest.raises(RefusedFile, match="zip archive"):
        read(tmp_path / "a.zip")
    with pytest.raises(RefusedFile, match="password or is in the old xls format"):
        read(tmp_path / "a.xlsx", b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1")
