from datetime import datetime
from decimal import Decimal

import pytest

from crisp_assets.programme.formats import cells

SIGNS = "financial_sign_rule.csv"
CLEAN = (
    "rule_id,entity,target,policy_id,outcome\n"
    "IN,money_movement,signed_amount,Café,1\n"
    "OUT,money_movement,signed_amount,B,-1\n"
)
SAVED = {
    "bom and crlf": CLEAN.replace("\n", "\r\n").encode("utf-8-sig"),
    "old mac": CLEAN.replace("\n", "\r"),
    "tabs": CLEAN.replace(",", "\t"),
    "semicolons": CLEAN.replace(",", ";").replace("-1", "-1,0"),
    "sep line": "sep=;\n" + CLEAN.replace(",", ";"),
    "signs": CLEAN.replace(",1\n", ",+1\n").replace("-1", "-1.00"),
    "padded": CLEAN.replace(",", " , "),
    "blank rows and columns": CLEAN.replace("\n", ",,\n,,,,,,\n\n"),
    "title": "Signs, as agreed\n\n" + CLEAN,
    "comment": CLEAN + "# more to come\n",
    "headers": CLEAN.replace("rule_id,entity,target,policy_id", "Rule ID,ENTITY,Target,PolicyId"),
    "order": "\n".join(",".join(reversed(line.split(","))) for line in CLEAN.splitlines()),
    "notes": CLEAN.replace("outcome", "outcome,Note").replace(",1\n", ',1,"money in,\nalways"\n'),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(rules, form):
    decisions = rules.write(SIGNS, SAVED[form]).load().decisions
    assert [(d.rule_id, d.conditions, d.outcome) for d in decisions if d.file == SIGNS] == [
        ("IN", {"policy_id": "café"}, "1"),
        ("OUT", {"policy_id": "b"}, "-1"),
    ]


def test_lines_are_counted_past_titles_and_cells_of_several_lines(rules):
    assert rules.write(SIGNS, "Signs\n" + SAVED["notes"].replace("-1", "2")).problem().startswith(f"{SIGNS}:5: outcome")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (CLEAN.replace("Café", '"Café'), "2: a quote is out of place"),
        (CLEAN.replace(",1\n", ",1,5\n"), "2: '5' is under no header"),
        (CLEAN.replace("Café", "#NAME?"), "2: policy_id: #NAME? is a spreadsheet's error"),
        (CLEAN.replace("Café", "1.23457E+11"), "2: policy_id: '1.23457E+11' is a long code that Excel shortened"),
        (CLEAN.replace("outcome", "outcom"), "1: the column outcome is missing. Is 'outcom' meant for it?"),
        (CLEAN.replace("outcome", "outcome,Outcome"), "1: the column outcome is given twice"),
        (CLEAN.replace("policy_id", "polcy_id"), "1: 'polcy_id' is not a column of money_movement. Did you mean 'poli"),
        (CLEAN.partition("\n")[2], "1: no header row was found"),
        ("X,money_movement,signed_amount,C,1\n" + CLEAN, "1: this row is above the header on line 2"),
    ],
)
def test_a_damaged_file_loses_no_row_in_silence(rules, content, expected):
    assert rules.write(SIGNS, content).problem().startswith(f"{SIGNS}:{expected}")


def test_a_misspelt_header_is_one_problem(rules):
    assert rules.edit("source_value_map.csv", "native_value", "native_vaule").problem() == (
        "source_value_map.csv:1: 'native_vaule' is not a column of this file. Did you mean 'native_value'?"
    )


@pytest.mark.parametrize(
    "cell",
    ["2025-01-31", "20250131", "2025/1/31", "31/01/2025", "1/31/2025", "31.01.2025", "31-Jan-25", "1/31/25", "45688",
     "31 January 2025", "Jan 31, 2025", "31/01/2025 00:00", "1/31/2025 12:00:00 AM"],
)  # fmt: skip
def test_a_date_with_one_reading_is_read(cell):
    assert cells.moment(cell) == datetime(2025, 1, 31)


@pytest.mark.parametrize(
    ("cell", "reason"),
    [
        ("03/04/2025", "two readings. Write 2025-03-04 or 2025-04-03"),
        ("25-01-15", "two readings"),
        ("12/31/99", "clear year"),
        ("31/02/2025", "clear year"),
        ("Jan-25", "clear year"),
    ],
)
def test_any_other_date_is_refused(cell, reason):
    with pytest.raises(ValueError, match=reason):
        cells.moment(cell)


@pytest.mark.parametrize("cell", ["-1234.5", "-1234,50", "(1,234.50)", "1.234,50-", "-1 234,5", "-1.2345E+03"])
def test_a_number_with_one_reading_is_read(cell):
    assert cells.number(cell) == Decimal("-1234.5")


def test_a_number_with_two_readings_is_refused():
    with pytest.raises(ValueError, match=r"Write 1234 or 1\.234"):
        cells.number("1,234")
