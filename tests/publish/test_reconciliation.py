import pyarrow.parquet as pq
import pytest

from crisp_assets.errors import CrispError
from crisp_assets.publish.marts import publish_mart
from crisp_assets.publish.sources import left_out
from crisp_assets.warehouse.database import open_warehouse
from tests.books import books, loaded_books, send


def in_currencies(project):
    """The shared books, in which `book` is now the currency, and the kind N is mapped but has no sign."""
    books(project).edit("model.yaml", "amount: decimal(9,2)", 'amount: {type: "decimal(9,2)", currency: book}')
    project.edit(
        "source_value_map.csv", "CATALOGUE,KIND,,CLAIM", "CATALOGUE,KIND,,CLAIM\nCATALOGUE,KIND,,N\nMAP,KIND,N,N"
    )
    return project


def lines(project, source, status):
    rows = project.json("reconcile", "--source", source, status=status)
    return [tuple(row[name] for name in ("currency", "line", "detail", "rows", "amount")) for row in rows]


def missing(project):
    with open_warehouse(project.home) as warehouse:
        return left_out(warehouse)


def test_what_is_held_unmapped_or_unsigned_is_named_in_its_own_currency(project):
    rows = ["1,GBP,P,100,", "1,GBP,P,100,", "2,GBP,Z,20,", "3,GBP,N,3,", ",GBP,P,7,", "4,EUR,P,40,", "5,EUR,P,abc,"]
    send(in_currencies(project), "b", "01-31", *rows)
    project.load()
    assert lines(project, "B", 3) == [
        ("EUR", "landed", None, 2, "40.00"),
        ("EUR", "held", "UNREADABLE_VALUE", 1, None),
        ("EUR", "conform", None, 1, "40.00"),
        ("GBP", "landed", None, 5, "230.00"),
        ("GBP", "held", "EMPTY_KEY", 1, "7.00"),
        ("GBP", "repeated", None, 1, "100.00"),
        ("GBP", "conform", None, 3, "123.00"),
        ("GBP", "unmapped", "kind Z", 1, "20.00"),
        ("GBP", "unsigned", "signed", 1, "3.00"),
    ]
    assert missing(project) == [
        "B: 7.00 GBP in 1 txn row is held (EMPTY_KEY)",
        "B: an unknown amount in 1 txn row is held (UNREADABLE_VALUE)",
        "B: 20.00 GBP in 1 txn row is unmapped (kind Z)",
        "B: 3.00 GBP in 1 txn row is unsigned (signed)",
    ]


def test_held_rows_with_no_readable_amount_are_not_counted_as_nothing(project):
    in_currencies(project).write(
        "rules_data/integrity_check.csv", "rule_id,feed,table,kind,condition\nNOTED,b,txn,condition,note IS NULL\n"
    )
    send(project, "b", "01-31", "1,GBP,P,100,", "2,GBP,P,5,why", "3,GBP,P,,why", "4,gbp,P,6,why")
    project.load()
    assert missing(project) == [
        "B: an unknown amount in 1 txn row is held (NOTED)",
        "B: 11.00 GBP in 2 txn rows is held (NOTED)",
    ]


def test_a_row_that_every_snapshot_repeats_is_held_once_and_a_discarded_one_is_not_missed(project):
    in_currencies(project).write(
        "rules_data/integrity_check.csv", "rule_id,feed,table,kind,condition\nSMALL,a,txn,condition,amount < 500\n"
    )
    for day, amount in (("01-31", 10), ("02-28", 800), ("03-31", 900), ("04-30", 900)):
        send(project, "a", day, "1,GBP,P,1,", f"2,GBP,P,{amount},")
    project.load()
    tied = [("GBP", "landed", None, 3, "911.00"), ("GBP", "conform", None, 2, "11.00")]
    assert lines(project, "A", 3) == [tied[0], ("GBP", "held", "SMALL", 1, "900.00"), tied[1]]
    holds = [hold["hold_id"] for hold in project.json("held")]
    project.crisp("waive", *holds, "--discard", "--reason", "a test", status=None)
    assert lines(project, "A", 0) == [tied[0], ("GBP", "discarded", None, 1, "900.00"), tied[1]]
    assert missing(project) == []


def test_an_amount_that_conform_does_not_have_as_it_landed_is_found(project):
    loaded_books(project)
    assert lines(project, "B", 0) == [(None, "landed", None, 1, "7.00"), (None, "conform", None, 1, "7.00")]
    project.sql("UPDATE sp_core_conform.txn SET amount = 8 WHERE id = '9'")
    assert lines(project, "B", 3)[1:3] == [
        (None, "not loaded", None, 1, "7.00"),
        (None, "unexplained", None, 1, "8.00"),
    ]


@pytest.mark.parametrize("declared", [True, False])
def test_a_refused_file_and_a_broken_line_are_money_left_out(project, declared):
    books(project)
    if not declared:
        project.edit("model.yaml", "signed: {rule: FINANCIAL_SIGN, of: amount}", "signed: {type: text}")
        (project.home.rules_data / "financial_sign_rule.csv").unlink()
        (project.home.rules_data / "marts/net.sql").unlink()
    send(project, "b", "01-31", "1,x,P,1,", "2,x,P,1,234.00,", "3,x,P,3,")
    project.load()
    assert missing(project) == ["B: an unknown amount in 1 txn row is held (MALFORMED_ROW)"]
    project.land("b/txn_2025-02-28.csv", "id,book\n1,x\n")
    project.load()
    assert "B: b/txn_2025-02-28.csv is refused, and feeds txn" in missing(project)


@pytest.mark.slow
def test_the_marts_check_fails_until_the_money_is_in(project):
    send(in_currencies(project), "a", "01-31", "1,GBP,P,100,", "2,GBP,Z,20,")
    assert "A: 20.00 GBP in 1 txn row is unmapped (kind Z)" in project.crisp("run", status=3).out
    send(project, "a", "02-28", "1,GBP,P,100,", "2,GBP,P,20,")
    assert "leave this money out" not in project.crisp("run").out
    published = pq.read_table(project.home.warehouse / "publish/sources/A.parquet").to_pylist()
    assert [(row["line"], row["amount"]) for row in published] == [("conform", 120)]


def test_an_extract_that_a_rule_stopped_is_money_left_out(project):
    rule = "rule_id,feed,table,kind,condition,on_failure\nSMALL,a,txn,condition,amount < 500,stop\n"
    in_currencies(project).write("rules_data/integrity_check.csv", rule)
    send(project, "a", "01-31", "1,GBP,P,1,", "2,GBP,P,800,")
    with pytest.raises(CrispError, match="SMALL stopped"):
        project.load()
    assert missing(project) == [
        "A: 800.00 GBP in 1 txn row is held (SMALL)",
        "A: a/txn_2025-01-31.csv is not loaded, and feeds txn",
    ]
    assert ("GBP", "not loaded", None, 1, "1.00") in lines(project, "A", 3)


def test_a_mart_is_rebuilt_only_when_its_entities_or_the_instants_that_it_reads_change(project):
    books(project).edit("model.yaml", "entities:", "entities:\n  idle: {key: id, columns: {id: text}}")
    for name, sql in {
        "by_valid": "SELECT id, valid_at FROM span.idle, span.as_of",
        "by_system": "SELECT system_at FROM span.as_of",
        "whole": "FROM span.as_of",
        "through": "FROM by_system",
    }.items():
        project.write(f"rules_data/marts/{name}.sql", sql)

    def rebuilt():
        project.load()
        with open_warehouse(project.home) as warehouse:
            return {name for name in warehouse.programme.marts if publish_mart(warehouse, name)[2]}

    send(project, "b", "02-28", "1,x,P,1,")
    assert len(rebuilt()) == 5
    assert rebuilt() == set()
    send(project, "b", "01-31", "2,x,P,1,")
    assert rebuilt() == {"net", "whole"}
    send(project, "b", "03-31", "3,x,P,1,")
    assert rebuilt() == {"net", "whole", "by_system", "through"}


@pytest.mark.slow
def test_a_source_runs_again_only_if_a_later_source_changed_what_its_checks_find(project):
    rule = "rule_id,runs_on,table,kind,other_table,join_on,on_failure\nPARENT,conform,txn,references,txn,book=id,warn\n"
    books(project).write("rules_data/integrity_check.csv", rule)
    send(project, "a", "01-31", "1,9,P,1,")
    send(project, "b", "01-31", "9,9,P,1,")
    assert project.crisp("run").out.count("A: read") == 2
    send(project, "b", "02-28", "8,9,P,1,")
    assert project.crisp("run").out.count("A: read") == 1
