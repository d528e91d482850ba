import os
import random
from functools import partial

import pytest

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import ControlTotal
from crisp_assets.silver.readers import text
from tests.silver import reading
from tests.silver.generated_reports import generate_ledger, generate_report

BODY = "policy_no,name,premium\nP1,Acme,1000.50\nP2,Bolt,(20.00)\n"
ROWS = [("P1", "Acme", "1000.50"), ("P2", "Bolt", "(20.00)")]
PAYMENTS = {"columns": {"premium": "decimal(18,2)"}, "key": ()}
FIRST_SEED = int(os.environ.get("CRISP_REPORT_SEED", 0))


@pytest.fixture
def read(tmp_path):
    return partial(reading.read, tmp_path / "policy.csv")


def list_amounts(result):
    assert result.discrepancy is None
    return [row[-1] for row in result.good]


@pytest.mark.parametrize(
    "seeds", [range(100), pytest.param(range(100, 1000), marks=pytest.mark.slow)], ids=["quick", "long"]
)
def test_no_planted_total_loads_and_no_ordinary_row_stops(read, seeds):
    for seed in seeds:
        generate = generate_report if (FIRST_SEED + seed) % 5 else generate_ledger
        report = generate(random.Random(FIRST_SEED + seed))
        result = read(report.to_csv(), columns=report.columns, key=report.key)
        replay = f"CRISP_REPORT_SEED={FIRST_SEED + seed} gives this table first:\n{report.to_csv()}"
        if report.is_wrong:
            assert "but the rows add up to" in (result.discrepancy or ""), replay
        else:
            assert (result.lines, result.held, result.discrepancy) == (report.data_lines, {}, None), replay


@pytest.mark.parametrize(
    "footer",
    [
        "Total,,980.50",
        "GRAND TOTAL:,,£980.5",
        ",Total,980.50",
        ",,980.50",
        "\nTotal (2 rows),,980.50\n\n",
        "Total,2,980.50",
        "Total,Paris,980.50",
        "Yhteensä,,980.50",
        "TRL,2,980.50",
        "TRL,980.50",
        "TRL,2",
        "Total GBP,,1000.50\nTotal USD,,-20\nGrand total,,980.50",
        "Total,,980.50\nConfidential,,",
        "Total,,980.50\nLess commission,,-98.05\nNet due,,882.45",
        "\nProduced by the finance system on Friday",
    ],
)
def test_totals_and_what_follows_the_table_are_left_out(read, footer):
    result = read(BODY + footer + "\n")
    assert (result.good, result.held, result.discrepancy) == (ROWS, {}, None)
    assert result.footer == len(footer.strip().splitlines())
    assert "left out, at line" in result.notes[0]


def test_a_totals_line_may_stop_at_its_last_figure(read):
    result = read("policy_no,premium,name\nP1,1,a\nP2,2,b\nTotal,3\n")
    assert (len(result.good), result.held, result.footer) == (2, {}, 1)


def test_totals_are_read_with_the_feeds_decimal_mark(read):
    assert read("policy_no;name;premium\nP1;a;1.000\nP2;b;0,50\nSumme;;1.000,50\n", decimal=",").footer == 1


def test_a_file_of_many_blocks_is_added_up_whole(read, monkeypatch):
    monkeypatch.setattr(text, "BLOCK_BYTES", 1024)
    result = read(BODY + "P3,c,1\n" * 500 + "Total,,1480.50\n")
    assert (len(result.good), result.held, result.footer, result.discrepancy) == (502, {}, 1, None)


@pytest.mark.parametrize("error", [0, 1])
def test_subtotals_are_found_after_many_ordinary_rows(read, error):
    rows = "".join(f"P{number},{'' if number % 7 else 'Acme'},1.10\n" for number in range(20_000))
    result = read(f"policy_no,name,premium\n{rows}Razem,,22000\n{rows}Razem,,{22000 + error}\n")
    assert len(result.good) == 40_000
    assert (result.discrepancy or "").startswith("line 40003 gives 22,001.00") == bool(error)


@pytest.mark.parametrize("last", ["Total,,980.51", "Subtotal,,5\nP3,c,1", "TRL,2,1500", "Yhteensä,,1500", ",,1500"])
def test_a_total_that_disagrees_makes_the_extract_wait_with_both_figures(read, last):
    result = read(BODY + last + "\n")
    assert result.good[:2] == ROWS
    assert 4 not in result.lines or 4 in result.held
    assert "line 4 gives" in result.discrepancy
    assert "as the total of premium, but the rows add up to 980.50" in result.discrepancy


@pytest.mark.parametrize("last", ["Итого,по всем договорам,,565", "TRAILER,CLAIMS,5,565", "999999,TOTAL,,565"])
def test_a_total_that_disagrees_may_have_a_long_label(read, last):
    rows = "".join(f"1000{number},Acme,2025-01-0{number},155\n" for number in (1, 2, 3))
    assert "gives 565.00" in read(f"policy_no,name,day,premium\n{rows}{last}\n").discrepancy


@pytest.mark.parametrize(("amount", "is_waiting"), [("0", False), ("465", True)])
def test_a_total_of_no_rows_is_no_row(read, amount, is_waiting):
    result = read(f"policy_no,name,premium\nTotal,,{amount}\n")
    assert (result.records, bool(result.discrepancy)) == ([], is_waiting)


@pytest.mark.parametrize("position", ["above", "below"])
def test_totals_of_long_groups_are_found_though_some_rows_have_gaps(read, position):
    rows = [f"P{number},Acme,2025-01-01,2" for number in range(2100)]
    rows[7:10] = ["TBA,Acme,2025-01-01,2", "P8,,2025-01-01,2", "P9,Acme,,2"]
    group = ["Razem,,,4200", *rows] if position == "above" else [*rows, "Razem,,,4200"]
    assert list_amounts(read("\n".join(["policy_no,name,day,premium", *group, *group, ""]))) == ["2"] * 4200


def test_a_named_and_dated_row_that_adds_up_is_held_and_not_left_out(read):
    rows = "P1,Alder,2025-01-03,100\nP2,Birch,2025-01-04,200\nTBA,Cedar,2025-01-09,300\nP4,Dane,2025-01-10,40\n"
    result = read(f"policy_no,name,day,premium\n{rows}")
    assert (result.lines, list(result.held)) == ([2, 3, 4, 5], [4])


def test_a_sparse_row_with_an_unusual_key_is_no_note(read):
    rows = "C1,P,Ann,1980-01-01,AB1 2CD\nC2,P,Bob,1981-01-01,AB1 3CD\nBA,C,Acme Ltd,,\n"
    result = read(f"policy_no,kind,name,born,postcode\n{rows}", columns={"policy_no": "text"})
    assert (result.lines, result.held) == ([2, 3, 4], {})


def test_a_first_column_of_integers_is_no_amount(read):
    columns = {"number": "integer", "premium": "decimal(18,2)"}
    rows = "number,day,premium\n1,2025-01-01,5\n2,2025-01-02,6\n3,,11\n4,2025-01-03,7\n"
    assert list_amounts(read(rows, columns=columns, key=())) == ["5", "6", "11", "7"]


def test_the_rows_under_a_section_heading_are_data(read):
    assert list_amounts(read(BODY + "\nClosed claims,Motor,\nCL-5,Elm,55\n"))[-1] == "55"


def test_a_disagreement_counts_the_cells_that_cannot_be_read(read):
    assert "980.50 (1 cell cannot be read)" in read(BODY + "P3,c,tba\nTotal,,1000\n").discrepancy


@pytest.mark.parametrize("last", ["Total for April,,", "Printed by PAS,,", "End", "(3 rows affected)"])
def test_a_row_that_only_looks_like_a_footer_is_held_naming_the_setting(read, last):
    result = read(BODY + last + "\n")
    assert (result.good, result.footer) == (ROWS, 0)
    assert "layout.footer_rows" in result.held[4]


@pytest.mark.parametrize("last", ["P3,Total,980.50", "Total Insurance Ltd,,7", "P3,,", "P3,,980.50", "MISC,Cole,1500"])
def test_a_real_last_row_is_kept(read, last):
    result = read(BODY + last + "\n")
    assert (result.good, result.discrepancy) == ([*ROWS, tuple(cell or None for cell in last.split(","))], None)


@pytest.mark.parametrize(
    "lines",
    [
        "payee,premium|Alder,10|Birch,20|Damson,30",
        "policy,part,day,premium|P1,1,2025-01-03,100|P1,2,,100|P2,1,2025-01-03,50|P2,2,,50",
        "member,day,premium|Alder,2025-01-03,25|Birch,,25|Cedar,2025-01-04,25|Dane,,25|Elm,2025-01-05,25",
        "id,premium|0,0|1,1|2,2|3,3",
        "id,premium|a,1|b,1|c,2|d,4|e,8",
        "day,payee,premium|2025-01-01,Alder,10|2025-01-02,Birch,20|2025-01-03,Cedar,30|2025-01-04,Total Ltd,5",
        "day,payee,premium|2025-01-01,Alder,10|2025-01-02,Birch,20|,Cedar,15|,Damson,7",
        "loss,day,premium|Total,20250131,5|Total,20250131,5|Total,20250131,5",
        "ref,name,premium|a,Acme,5|b,Total,5|Elf Total,,7|d,Total,3|e,Bolt,1",
    ],
)
def test_ordinary_rows_are_data_whatever_they_add_up_to(read, lines):
    rows = [line.rpartition(",")[2] for line in lines.split("|")[1:]]
    assert list_amounts(read(lines.replace("|", "\n") + "\n", **PAYMENTS)) == rows


@pytest.mark.parametrize("block", [32, 1 << 20])
@pytest.mark.parametrize(
    "lines",
    [
        "area,ref,premium|London,a,1|London,b,2|London Total,,3|Leeds,c,4|Leeds,d,5|Leeds Total,,9|Grand Total,,12",
        "area,ref,premium|A,a,1|A Total,,1|B,b,2|B,c,4|B Total,,6|North Total,,7|C,d,5|C Total,,5",
        "ref,premium|a,1|b,2|Subtotal,3|c,4|d,5|Subtotal,9|Total,12",
        "ref,line,premium|P1,fire,1|P1,flood,2|P1,,3|P2,fire,4|P2,theft,5|P2,,9",
        "ref,name,premium|North,,|P1,a,1|P2,b,2|Razem,,3|South,,|P3,c,4|P4,d,5|Razem,,9",
        "ref,name,premium|North,,3|P1,a,1|P2,b,2|South,,9|P3,c,4|P4,d,5",
        "month,ref,premium|2025-01,a,1|2025-01,b,2|2025-01,c,4|2025-01,d,5|2025-01,Total,12",
        "month,ref,premium|2025-01,a,1|2025-01,b,2|2025-01,TOTAL,3|2025-02,c,4|2025-02,d,5|2025-02,TOTAL,9",
        "ref,name,day,premium|P1,a,1/1/25,1|P2,b,1/1/25,2|Jan-25,Total,,3|P3,c,1/2/25,4|P4,d,1/2/25,5|Feb-25,Total,,9",
        "area,class,premium|North,Car,1|North,Home,2|North,NULL,3|South,Car,4|South,Home,5|South,NULL,9|NULL,NULL,12",
        "ref,ccy,day,premium|P1,GBP,1/1/25,1|P2,USD,1/1/25,2|P3,GBP,1/1/25,4|P4,USD,1/1/25,5|Razem,GBP,,5|Razem,USD,,7",
        "ref,name,premium|1001,a,1|1002,b,2|1003,c,4|1004,d,5|9999,4,12",
    ],
)
def test_subtotals_do_not_pass_for_payments(read, monkeypatch, lines, block):
    monkeypatch.setattr(text, "BLOCK_BYTES", block)
    result = read(lines.replace("|", "\n") + "\n", **PAYMENTS)
    assert (list_amounts(result), result.held) == (["1", "2", "4", "5"], {})


@pytest.mark.parametrize(
    "lines",
    [
        "Alder,10|Birch,20|Cedar,11|Yhteensä,41",
        "Alder,10|Birch,20|Pohjoinen,30|Cedar,5|Damson,7|Etelä,12",
        "Pohjoinen,30|Alder,10|Birch,20|Etelä,12|Cedar,5|Damson,7|Yhteensä,42",
    ],
)
def test_totals_that_could_be_names_stop_and_name_the_setting(read, lines):
    result = read("payee,premium\n" + lines.replace("|", "\n") + "\n", **PAYMENTS)
    assert "control_totals" in (result.discrepancy or result.held[5])


def test_an_empty_list_of_control_totals_makes_every_row_data(read):
    assert list_amounts(read(BODY + "Total,,980.50\n", control_totals=[])) == ["1000.50", "(20.00)", "980.50"]


TRAILER = {"where": "policy_no = 'T9'", "count": "name", "sum": {"premium": "premium"}}


@pytest.mark.parametrize(
    ("entry", "rows", "discrepancy"),
    [
        (TRAILER, "T9,0002,980.50", None),
        (TRAILER, "T9,3,980.50", "line 4 counts 3 rows, but there are 2"),
        (TRAILER, "T9,2,980.51", "line 4 gives 980.51 as the total of premium, but the rows add up to 980.50"),
        (TRAILER | {"tolerance": "0.01"}, "T9,2,980.51", None),
        (TRAILER, "T9,2,", "line 4 has no total of premium"),
        (TRAILER, "", "no row meets the `control_totals` condition policy_no = 'T9'"),
        (TRAILER, "T9,2,980.50\nP3,c,1", "there are rows below line 4"),
        ({"where": "column_1 LIKE 'T%'", "sum": {"premium": "column_2"}}, "T9,980.50", None),
        ({"where": "name = 'memo'"}, "P9,memo,5", None),
    ],
)
def test_declared_control_totals_are_left_out_and_proved(read, entry, rows, discrepancy):
    result = read(BODY + rows + "\n", control_totals=[ControlTotal(**entry)])
    assert (result.good[:2], result.held, 4 in result.lines) == (ROWS, {}, False)
    assert discrepancy in result.discrepancy if discrepancy else result.discrepancy is None


def test_a_declared_total_may_be_that_of_its_batch(read):
    result = read(BODY + "T9,2,980.50\nP3,c,1\nT9,1,1\nT9,3,981.50\n", control_totals=[ControlTotal(**TRAILER)])
    assert list_amounts(result) == ["1000.50", "(20.00)", "1"]


def test_control_totals_that_name_no_column_refuse_the_file(read):
    with pytest.raises(RefusedFile, match="`control_totals` names kind"):
        read(BODY, control_totals=[ControlTotal(where="kind = 'T'")])


@pytest.mark.parametrize(
    "rest",
    ["\nClaims paid\nclaim,cause,paid\nC1,Fire,9", "Total,,980.50\nclaim,cause,paid\nC1,Fire,9", "\nccy,total\nGBP,9"],
)
def test_a_second_table_is_left_out(read, rest):
    result = read(BODY + rest + "\n")
    assert (result.good, result.held, result.discrepancy) == (ROWS, {}, None)


def test_a_row_of_words_among_the_rows_does_not_end_the_table(read):
    assert list_amounts(read(BODY + "MISC,Cole,TBA\nP3,c,1\n")) == ["1000.50", "(20.00)", "TBA", "1"]


def test_stated_footer_rows_are_left_out_whatever_they_hold(read):
    result = read(BODY + "Total,,1\n\n-----\n\n", layout={"footer_rows": 2})
    assert (result.good, result.held, result.footer, result.discrepancy) == (ROWS, {}, 2, None)


def test_a_detailed_row_that_equals_its_neighbour_is_data(read):
    rows = [f"x,k{index},r{index},p,2025-01-17,2025-02-01,U,{10 + index}" for index in range(20)]
    rows += [",k28,,p,2025-03-20,,U,100", "x,k11,r11,q,2025-01-01,2025-03-01,U,100"]
    columns = dict.fromkeys(("book", "id", "ref", "kind", "starts", "ends", "op"), "text") | {"paid": "decimal(18,2)"}
    result = read("\n".join([",".join(columns), *rows, ""]), columns=columns, key=())
    assert (result.lines, result.held, result.discrepancy) == (list(range(2, 24)), {}, None)
