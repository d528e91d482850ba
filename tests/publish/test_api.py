import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import openpyxl
import pandas as pd
import pytest

import crisp_assets
from tests.books import loaded_books
from tests.harness import Project


@pytest.fixture(scope="module")
def books(tmp_path_factory):
    return loaded_books(Project(tmp_path_factory.mktemp("api")))


@pytest.mark.parametrize(
    "time", ["2025-02-01", date(2025, 2, 1), datetime(2025, 2, 1, tzinfo=UTC), pd.Timestamp("2025-02-01")]
)
def test_a_mart_is_a_frame_at_any_spelling_of_a_time(books, time):
    frame = crisp_assets.open(books.root).query("net", system_at=time)
    assert frame.to_dict("list") == {"book": ["x", "y"], "net": [Decimal(90), Decimal(-12)], "n": [2, 2]}


def test_no_number_passes_through_a_float(books):
    sql = "SELECT 12345678901234567890.01 AS exact, unnest([9007199254740993, NULL]) AS whole, system_at FROM as_of"
    frame = crisp_assets.open(str(books.root)).query(sql=sql)
    assert frame.exact.sum() == Decimal("24691357802469135780.02")
    assert frame.whole.tolist() == [9007199254740993, pd.NA]
    assert frame.system_at[0].isoformat() == "2025-02-28T00:00:00+00:00"


@pytest.mark.parametrize(
    ("arguments", "error"),
    [
        ({"name": "nte"}, "Did you mean 'net'"),
        ({"name": "net", "warehouse_at": "2999-01-01"}, "in the future"),
        ({"name": "net", "warehouse_at": "close"}, "neither a mark"),
        ({"name": "net", "where": "bok = 1"}, "bok"),
        ({}, "Give the name"),
    ],
)
def test_wrong_usage_raises_an_error_that_names_it(books, arguments, error):
    with pytest.raises(crisp_assets.CrispError, match=error):
        crisp_assets.open(books.root).query(**arguments)


def test_another_process_can_write_after_a_query_or_a_failed_one(books):
    reader = crisp_assets.open(books.root)
    frame = reader.query("txn")
    with pytest.raises(crisp_assets.CrispError) as kept:
        reader.query(sql="SELECT nothing")
    command = [
        sys.executable,
        "-c",
        "from crisp_assets.cli import main; main()",
        "--programme",
        books.root,
        "mark",
        "m",
    ]
    assert subprocess.run(command, capture_output=True, text=True, timeout=120, check=True).stderr == ""
    assert (len(frame), "nothing" in str(kept.value)) == (4, True)


def test_a_sheet_has_real_numbers_and_dates_and_text_that_stays_text(books, tmp_path):
    sql = "SELECT -1234567890123.45, 12345678901234.56, DATE '2025-03-31', DATE '1850-01-01', '=1+1', '007', NULL"
    books.crisp("query", "--sql", sql, "--output", tmp_path / "out.xlsx")
    cells = openpyxl.load_workbook(tmp_path / "out.xlsx").active[2][:6]
    values = [-1234567890123.45, "12345678901234.56", datetime(2025, 3, 31), "1850-01-01", "=1+1", "007"]
    assert [(cell.value, cell.data_type) for cell in cells] == list(zip(values, "nsdsss", strict=True))
    assert cells[0].number_format == "#,##0.00"


def test_text_too_long_for_a_cell_is_refused_and_not_cut(books, tmp_path):
    sql = "SELECT repeat('x', 40000) AS note"
    assert (
        "Row 1 of note is too long" in books.crisp("query", "--sql", sql, "--output", tmp_path / "o.xlsx", status=2).err
    )
