"""Files as systems and people send them: each gives the right values, or stops and names the setting that does."""

import io
import json
from dataclasses import dataclass, field

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import xlsxwriter

from crisp_assets.governance.releasing import release
from tests.silver.loading import held, ledger

MONEY = "decimal(18,2)"
NAMED = {"name": "text", "amount": MONEY}
TWO_ROWS = [("P1", "Alder", "10.00"), ("P2", "Birch", "20.00")]
BODY = "id,name,amount\nP1,Alder,10.00\nP2,Birch,20.00\n"


def build_workbook(*sheets, **options):
    """A cell may be a value, or a value and its number format."""
    with xlsxwriter.Workbook(output := io.BytesIO(), options) as book:
        for rows in sheets:
            sheet = book.add_worksheet()
            for row_index, row in enumerate(rows):
                for index, cell in enumerate(row):
                    value, code = cell if isinstance(cell, tuple) else (cell, "General")
                    sheet.write(row_index, index, value, book.add_format({"num_format": code}))
    return output.getvalue()


def build_parquet(**columns):
    pq.write_table(pa.table(columns), output := io.BytesIO())
    return output.getvalue()


@dataclass
class Case:
    content: str | bytes
    types: dict[str, str]
    expected: list[tuple] | None  # None if no setting can settle it
    message: str | None = None  # by default the file stops with this
    table: dict = field(default_factory=dict)  # the settings that settle it
    feed: dict = field(default_factory=dict)
    by_default: list[tuple] = field(default_factory=list)  # the rows that load beside the stop


CASES = {
    "nul for an empty string": Case(
        "id\tname\tamount\r\nP1\t\0\t.50\r\nP2\tB\0\0\t1\r\n", NAMED, [("P1", None, "0.50"), ("P2", "B", "1.00")]
    ),
    "nul among text": Case("id,name,amount\nP1,Al\0der,1\n", NAMED, None, "NUL byte"),
    "epoch milliseconds": Case(
        '{"id":"P1","at":1738231200123}\n', {"at": "timestamp"}, [("P1", "2025-01-30T10:00:00.123Z")], "`formats`",
        {"formats": {"at": "epoch_ms"}},
    ),
    "epoch days in JSON": Case(
        '{"id":"P1","due":20119}\n', {"due": "date"}, [("P1", "2025-01-31")], "epoch_days",
        {"formats": {"due": "epoch_days"}},
    ),
    "epoch days in Parquet": Case(
        build_parquet(id=["P1"], due=[20119]), {"due": "date"}, [("P1", "2025-01-31")], "epoch_days",
        {"formats": {"due": "epoch_days"}},
    ),
    "a serial number in CSV": Case(
        "id,due\nP1,45688\n", {"due": "date"}, [("P1", "2025-01-31")], "excel_serial",
        {"formats": {"due": "excel_serial"}},
    ),
    "serial numbers of 1900": Case(
        build_workbook([["id", "due"], ["P1", 45688], ["P2", "45688"]]), {"due": "date"},
        [("P1", "2025-01-31"), ("P2", "2025-01-31")],
    ),
    "serial numbers of 1904": Case(
        build_workbook([["id", "due"], ["P1", (44226, "yyyy-mm-dd")], ["P2", 44226]], date_1904=True), {"due": "date"},
        [("P1", "2025-01-31"), ("P2", "2025-01-31")],
    ),
    "Db2 and Oracle timestamps": Case(
        "id,at\nP1,2025-01-31-14.30.15.123456\nP2,31-JAN-25 02.30.15.000000000 PM\n", {"at": "timestamp"},
        [("P1", "2025-01-31T14:30:15.123456Z"), ("P2", "2025-01-31T14:30:15Z")],
    ),
    "a continued sheet": Case(
        build_workbook([["id", "name", "amount"], ["P1", "Alder", 10], ["P2", "Birch", 20]], [["P3", "Cedar", 5]]),
        NAMED, TWO_ROWS, "sheet Sheet2 has rows like those of Sheet1", {"layout": {"sheet": "Sheet1"}},
    ),
    "cp1250": Case(
        "id;name\nP1;Dvořák Pojištění\n".encode("cp1250"), {"name": "text"}, [("P1", "Dvořák Pojištění")],
        "line 2 has bytes that are not utf-8. Set the table's `layout.encoding`", {"layout": {"encoding": "cp1250"}},
    ),
    "mixed encodings": Case(
        "id,name\nP1,Müller\n".encode() + b"P2,Caf\xe9\n", {"name": "text"}, None, "line 3 has bytes"
    ),
    "HTML": Case("<html><body><table>\n<tr><td>id</td></tr></table>", NAMED, None, "the file is HTML"),
    "backslash escapes": Case(
        '"id","name"\n"P1","The \\"Bell\\" Inn"\n', {"name": "text"}, [("P1", 'The "Bell" Inn')], "`layout.escape`",
        {"layout": {"escape": "\\"}},
    ),
    "quotes as text": Case(
        'id\tname\nP1\t"Bell" Inn\n', {"name": "text"}, [("P1", '"Bell" Inn')], "`layout.quote: none`",
        {"layout": {"quote": "none"}},
    ),
    "MySQL's null": Case(
        "id,name,amount\nP1,\\N,10.00\nP2,Birch,\\N\n", NAMED, [("P1", None, "10.00"), ("P2", "Birch", None)],
        "`null_values`", {"null_values": ["\\N"], "layout": {"escape": "\\"}},
    ),
    "SSMS's null": Case(
        "id,amount,due\nP1,10.00,NULL\nP2, null ,2025-03-31\n", {"amount": MONEY, "due": "date"},
        [("P1", "10.00", None), ("P2", None, "2025-03-31")], "`null_values`", feed={"null_values": ["NULL"]},
    ),
    "zero dates": Case(
        "id,due\nP1,0000-00-00\nP2,00000000\nP3,0001-01-01\n", {"due": "date"},
        [("P1", None), ("P2", None), ("P3", None)], "`null_values`",
        {"null_values": ["0000-00-00", "00000000"]}, {"null_values": ["0001-01-01"]},
    ),
    "points that group thousands": Case(
        "id;amount\nP1;1.111,11\nP2;-3.000\nP3;12.500\n", {"amount": MONEY},
        [("P1", "1111.11"), ("P2", "-3000.00"), ("P3", "12500.00")], "set `decimal`", feed={"decimal": ","},
        by_default=[("P1", "1111.11")],
    ),
    "unlike currency signs": Case(
        "id,amount\nP1,£100.00\nP2,US$5\nP3,7\n", {"amount": MONEY}, [("P1", "100.00"), ("P2", "5.00"), ("P3", "7.00")],
        "any_currency", {"formats": {"amount": "any_currency"}}, by_default=[("P3", "7.00")],
    ),
    "unlike currency formats": Case(
        build_workbook([["id", "amount"], ["P1", (1.5, '"£"0.00')], ["P2", (2, "[$€-407]0.00")]]), {"amount": MONEY},
        [("P1", "1.50"), ("P2", "2.00")], "any_currency", {"formats": {"amount": "any_currency"}},
    ),
    "one currency in two spellings": Case(
        "id,amount\nP1,$1\nP2,USD 2\n", {"amount": MONEY}, [("P1", "1.00"), ("P2", "2.00")]
    ),
    "percentages": Case(
        "id,Share %\nP1,12.5%\nP2,15\n", {"share": "decimal(9,4)"}, [("P1", "0.1250"), ("P2", "0.1500")],
        "the nearest header is share_pct", {"formats": {"share": "percent"}},
    ),
    "percentages in a workbook": Case(
        build_workbook([["id", "Share %"], ["P1", (0.125, "0.0%")], ["P2", 15]]), {"share": "decimal(9,4)"},
        [("P1", "0.1250"), ("P2", "0.1500")], "share_pct", {"formats": {"share": "percent"}},
    ),
    "a percentage beside no amount": Case(
        "Id,Commission Amount,Commission %\nP1,150.00,15\n", {"commission": MONEY}, [("P1", "150.00")],
        "commission_amount and commission_pct", {"aliases": {"commission": "Commission Amount"}},
    ),
    "headers that differ by currency": Case(
        "id,Premium ($),Premium (£)\nP1,12.50,10.00\n", {"premium": MONEY}, [("P1", "10.00")],
        "premium_usd and premium_gbp", {"aliases": {"premium": "Premium (£)"}},
    ),
    "a header with one currency": Case("id,Premium (£)\nP1,10\n", {"premium": MONEY}, [("P1", "10.00")]),
    "repeated and empty headers": Case(
        "id,Amount,,Amount\nP1,1,x,2\n", {"amount": MONEY, "amount_2": MONEY, "column_3": "text"},
        [("P1", "1.00", "2.00", "x")],
    ),
    "a header that stops early": Case("id,name\nP1,a,x\nP2,b,y\n", {"column_3": "text"}, [("P1", "x"), ("P2", "y")]),
    "_id beside id": Case('{"_id":"64f0aa","id":"P1","amount":10}\n', {"amount": MONEY}, [("P1", "10.00")]),
    "keys kept as text": Case(
        'id,name\n="00123",="007"\n"=""00124""",x\n', {"name": "text"}, [("00123", "007"), ("00124", "x")]
    ),
    "a long number as a key": Case(
        build_workbook([["id", "amount"], [1914310000010100016, 1]]), {"amount": MONEY}, None, "over 15 digits"
    ),
    "a key that looks rounded": Case(
        "id,amount\n1E+10,1\n", {"amount": MONEY}, [("1E+10", "1.00")], "verbatim", {"formats": {"id": "verbatim"}}
    ),
    "deep JSON": Case(
        f'{{"id":"P1","name":"a","unused":{"[" * 2000}{"]" * 2000}}}\n', {"name": "text"}, None, "levels deep"
    ),
    "a subtotal": Case(BODY + "Summe,,30.00\nP3,Cedar,11.00\n", NAMED, [*TWO_ROWS, ("P3", "Cedar", "11.00")]),
    "a trailer": Case("HDR,20250131\n" + BODY + "TRL,2,30.00\n", NAMED, TWO_ROWS),
    "a second table": Case(BODY + "\nclaim,cause,paid\nC1,Fire,900.00\n", NAMED, TWO_ROWS),
    "a second table with like keys": Case(
        BODY + "\npolicy,cause,paid\nP1,Fire,900.00\n", NAMED, TWO_ROWS, "header of a second table",
        {"layout": {"ends_at_blank_row": True}},
    ),
    "sqlcmd": Case(BODY.replace("\nP1", "\n--,----,------\nP1") + "\n(2 rows affected)\n", NAMED, TWO_ROWS),
    "sqlcmd with only text": Case("id,name\n--,----\nP1,Alder\n", {"name": "text"}, [("P1", "Alder")]),
    "an SAP list": Case(
        "31.01.2025   List   1\n----------\n|id  |name  |   amount|\n|--------|\n|P1  |Alder |1.250,00-|\n----------\n",
        NAMED, [("P1", "Alder", "-1250.00")],
    ),
    "a total that disagrees": Case(
        BODY + "Total,,30.02\n", NAMED, TWO_ROWS, "gives 30.02 as the total of amount, but the rows add up to 30.00",
        {"control_totals": [{"where": "id = 'Total'", "sum": {"amount": "amount"}, "tolerance": 0.05}]},
    ),
    "a pivot table": Case(
        "id,amount\nNorth,30\nAlder,10\nBirch,20\nSouth,12\nCedar,12\nGrand Total,42\n", {"amount": MONEY},
        [("Alder", "10.00"), ("Birch", "20.00"), ("Cedar", "12.00")],
        "42.00 as the total of amount, but the rows add up to 84.00",
        {"control_totals": [{"where": "id IN ('North', 'South')"}]},
    ),
}  # fmt: skip


def write_rules(project, types, table=None, feed=None):
    types = {"id": "text"} | types
    conform = [{"entity": "item", "columns": {name: name for name in types}}]
    settings = {"files": "item*", "extract": "snapshot", "key": ["id"], "types": types, "conform": conform}
    model = {"entities": {"item": {"key": ["id"], "columns": types}}}
    project.rules(json.dumps(model), {"f": json.dumps((feed or {}) | {"tables": {"item": settings | (table or {})}})})


def land_file(project, content, day="01-31"):
    project.land(f"f/item_2025-{day}.dat", "").write_bytes(content.encode() if isinstance(content, str) else content)
    return project.load()


def list_stops(project):
    stopped = [note for state, note in ledger(project, "state, note") if state in ("refused", "waiting")]
    return stopped + [message for (message,) in held(project, "message")]


@pytest.mark.parametrize("name", CASES)
def test_a_file_gives_the_right_values_or_names_the_setting_that_does(project, name):
    case = CASES[name]
    columns = " ".join(["id", *case.types])
    write_rules(project, case.types)
    land_file(project, case.content)
    if case.message:
        stops = list_stops(project)
        assert stops and all(case.message in stop for stop in stops), stops
        assert project.rows("item", columns) == case.by_default
        if case.expected is None:
            return
        write_rules(project, case.types, case.table, case.feed)
        release(project.home, "the setting")
        project.load()
    assert (project.rows("item", columns), list_stops(project)) == (case.expected, [])


def test_keys_that_a_spreadsheet_rounded_are_held_and_retire_nothing(project):
    write_rules(project, {"amount": MONEY})
    land_file(project, "id,amount\n400123456789012,10\n400987654321098,20\nP3,5\n")
    land_file(project, "id,amount\n4.00123E+14,10\n4.00988e14,20\nP3,6\n", "02-28")
    assert project.rows("item", "id amount") == [
        ("400123456789012", "10.00"),
        ("400987654321098", "20.00"),
        ("P3", "6.00"),
    ]
    assert held(project, "line") == [(2,), (3,)]


@pytest.mark.parametrize("key", ["P1\u200b", "\ufeffP1", "P\u00ad1", "P1\u00a0", "\tP1", "P1\t", "\u202aP1\u202c"])
def test_invisible_characters_make_no_other_key(project, key):
    write_rules(project, {"amount": MONEY}, {"extract": "upsert"})
    land_file(project, "id,amount\nP1,10\n")
    land_file(project, f"id,amount\n{key},20\n", "02-28")
    assert project.rows("item", "id amount") == [("P1", "20.00")]


def test_a_new_currency_is_held_beside_rows_that_an_earlier_snapshot_had(project):
    write_rules(project, {"amount": MONEY})
    land_file(project, "id,amount\nP1,£1\n")
    land_file(project, "id,amount\nP1,£1\nP2,€2\n", "02-28")
    assert (project.rows("item", "id"), held(project, "line")) == ([("P1",)], [(3,)])


def test_a_cell_that_is_shown_as_a_percentage_is_no_money(project):
    write_rules(project, {"amount": MONEY, "ccy": "text"})
    project.edit("model.yaml", f'"{MONEY}"', json.dumps({"type": MONEY, "currency": "ccy"}))
    land_file(project, build_workbook([["id", "amount", "ccy"], ["P1", (0.15, "0%"), "GBP"], ["P2", 250, "GBP"]]))
    assert (project.rows("item", "id"), held(project, "line")) == ([("P2",)], [(2,)])


def test_control_totals_refuse_a_file_that_they_cannot_check(project):
    write_rules(project, NAMED, {"control_totals": [{"where": "id = 'TRL'", "count": "name"}]})
    land_file(project, '{"id":"TRL","name":"5","amount":9}\n')
    assert "goes with CSV and xlsx" in list_stops(project)[0]


def test_a_system_time_may_have_a_format(project):
    write_rules(project, {"amount": MONEY}, {"extract": "upsert", "system_time": "ts", "formats": {"ts": "epoch_ms"}})
    land_file(project, '{"id":"P1","amount":10.00,"ts":1738231200000}\n')
    assert project.rows("item", "system_from") == [("2025-01-30T10:00:00Z",)]


def test_staggered_totals_are_not_payments(project):
    table = {
        "extract": "append",
        "key": [],
        "conform": [{"entity": "item", "columns": {"id": "_row_key", "paid": "paid", "fees": "fees"}}],
    }
    write_rules(project, {"paid": MONEY, "fees": MONEY}, table)
    rows = "C1,Alder,100,10,2025-01-03\nC2,Birch,250,0,2025-01-09\nC3,Cedar,50,5,2025-01-20\n"
    totals = ",TOTAL PAID,400.00,,\n,TOTAL OF ALL FEES,,15.00,\n,TOTAL PAID AND FEES,415.00,,\n"
    counts = land_file(project, "id,Payee,Paid,Fees,Paid On\n" + rows + totals)["SRC"].counts
    assert project.sql("SELECT sum(paid), sum(fees) FROM span.item") == [(400, 15)]
    assert (counts.read, counts.loaded, counts.filtered, list_stops(project)) == (6, 3, 3, [])


def test_an_extract_whose_total_disagrees_waits_until_it_is_accepted_or_resent(project):
    write_rules(project, NAMED)
    project.land("f/item_2025-01-31.csv", BODY + "Total,,35.00\n")
    assert "35.00 as the total of amount, but the rows add up to 30.00" in project.crisp("run", status=3).out
    project.crisp("accept", "E1", "--reason", "the total is out of date")
    assert project.rows("item", "id name amount") == TWO_ROWS
    write_rules(project, NAMED, {"layout": {"delimiter": ","}})
    release(project.home, "the file is read again")
    project.load()
    assert list_stops(project) == []


def test_a_sheet_that_no_table_reads_is_named(project):
    write_rules(project, NAMED)
    content = build_workbook([["id", "name", "amount"], ["P1", "Alder", 10]], [["claim", "paid"], ["C1", 900]], [])
    project.land("f/item_2025-01-31.xlsx", "").write_bytes(content)
    assert "sheets with rows that no table reads: Sheet2\n" in project.crisp("run").out
