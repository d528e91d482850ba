import shutil
from decimal import Decimal

import pytest

from tests import payments
from tests.books import loaded_books, send
from tests.harness import Project


@pytest.fixture(scope="module")
def moved(tmp_path_factory):
    """Each cause moves book y by its own amount, and one load has four of them."""
    project = loaded_books(Project(tmp_path_factory.mktemp("books")))
    project.write(
        "rules_data/integrity_check.csv", "rule_id,feed,table,kind,condition\nBIG,b,txn,condition,amount < 5000\n"
    )
    project.write("rules_data/marts/top.sql", "-- keys:\n-- measures: top\nSELECT max(signed) AS top FROM span.txn")
    project.crisp("rules", "release", "--yes")
    send(project, "b", "03-31", "6,y,P,6000,held", "5,y,P,1,")
    send(project, "b", "03-15", "4,y,P,30000,wrong")
    project.load()
    project.crisp("mark", "close")
    send(project, "b", "04-30", "7,y,P,1,new", "9,y,R,27,corrected")
    send(project, "b", "02-15", "8,y,P,300,late")
    send(project, "b", "03-31", "6,y,P,6000,held", "5,y,P,401,resent")
    project.load()
    project.crisp("mark", "loaded")
    (hold,) = [row["hold_id"] for row in project.json("held") if row["row"]["id"] == "6"]
    project.crisp("waive", hold, "--load", "--reason", "checked")
    project.edit("source_value_map.csv", "MAP,KIND,R,CLAIM", "MAP,KIND,R,PREMIUM")
    project.crisp("rules", "release", "--yes")
    return project


def steps(project, *options, measure="net"):
    return [(row["cause"], row[measure]) for row in project.json("diff", *options)]


def test_each_cause_has_its_own_step(moved):
    assert steps(moved, "net", "--from", "close", "--where", "book = 'y'") == [
        ("opening", "-11.00"),
        ("new business", "1.00"),
        ("source correction", "-20.00"),
        ("late extract", "300.00"),
        ("resend or retraction", "400.00"),
        ("released hold", "6000.00"),
        ("rule release", "54.00"),
        ("closing", "6724.00"),
    ]


@pytest.mark.parametrize(("mart", "measure"), [("net", "net"), ("net", "n"), ("top", "top")])
@pytest.mark.parametrize("start", ["2020-01-01", "close", "loaded"])
def test_the_causes_add_up_for_any_mart(moved, mart, measure, start):
    *before, (last, closing) = steps(moved, mart, "--from", start, "--total", measure=measure)
    now = sum(Decimal(value) for (value,) in moved.rows(mart, measure))
    assert (last, Decimal(closing), sum(Decimal(value) for _, value in before)) == ("closing", now, now)


def test_only_keys_that_moved_are_listed(moved):
    assert {row["book"] for row in moved.json("diff", "net", "--from", "close", "--to", "loaded")} == {"y"}
    assert moved.json("diff", "net", "--from", "close", "--to", "close") == []


def test_the_facts_behind_a_cause_are_listed(moved):
    def facts(*options):
        return [(row["source_system"], row["key"]) for row in moved.json("diff", "net", "--from", "close", *options)]

    assert facts("--facts", "late extract") == [("B", "8")]
    assert facts("--facts", "rule") == [("A", "2"), ("B", "9")]
    assert facts("--facts", "rule", "--where", "book = 'x'") == [("A", "2")]


def test_a_retraction_and_a_retirement_have_their_causes(moved, project):
    shutil.copytree(moved.root, project.root)
    project.crisp("mark", "m")
    project.crisp("retract", "txn_2025-02-15.csv")
    send(project, "a", "03-31", "1,x,P,100,one", "2,x,R,20,two")
    project.load()
    assert steps(project, "net", "--from", "m")[1:-1] == [
        ("source correction", "5.00"),
        ("resend or retraction", "-300.00"),
    ]


def test_a_merge_of_parties_is_an_identity_change_and_a_new_party_is_new_business(project):
    project.example().deliver(1)
    project.write("rules_data/marts/parties.sql", "SELECT count(DISTINCT identity_id) AS parties FROM span.party")
    project.land("claims_feed/company_2025-01-31.csv", "id,company,reg,country\n77,A,1,UK\n")
    project.load()
    project.crisp("mark", "m")
    project.land(
        "claims_feed/company_2025-02-28.csv", "id,company,reg,country\n77,A,00123456,UK\n78,B,2,UK\n79,C,3,UK\n"
    )
    project.load()
    assert steps(project, "parties", "--from", "m", measure="parties") == [
        ("opening", 4),
        ("new business", 2),
        ("identity change", -1),
        ("closing", 5),
    ]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (["nett", "--from", "close"], "Did you mean 'net'?"),
        (["net", "--from", "loaded", "--to", "close"], "--from is after --to"),
        (["net", "--from", "closed"], "neither a mark nor a time"),
        (["net", "--from", "close", "--to", "2999-01-01"], "in the future"),
        (["net", "--from", "close", "--where", "bok = 1"], "bok"),
        (["net", "--from", "close", "--facts", "luck"], "--facts takes one of"),
    ],
)
def test_wrong_usage_is_named(moved, options, message):
    assert message in moved.crisp("diff", *options, status=2).err


def paid(project, sql, rows):
    payments.mart(project.rules(payments.MODEL, {"f": payments.feed()}), sql)
    payments.send(project, "01-31", f"id,amount {rows}")
    project.crisp("mark", "then")


def waterfall(project):
    return [tuple(row.values()) for row in project.json("diff", "m", "--from", "then")]


def test_diff_opens_at_the_figure_that_was_reported(project):
    paid(project, "SELECT sum(amount) AS total FROM span.pay", "a,1.40")
    payments.mart(project, "SELECT round(sum(amount)) AS total FROM span.pay")
    payments.release(project)
    assert waterfall(project) == [("opening", "1.40"), ("rule release", "-0.40"), ("closing", "1.00")]


def test_a_key_keeps_the_value_that_it_had_under_another_type(project):
    paid(project, "SELECT id, count(*) AS n FROM span.pay GROUP BY 1", "a,1")
    payments.mart(project, "SELECT length(id) AS id, count(*) AS n FROM span.pay GROUP BY 1")
    payments.release(project)
    assert [row for row in waterfall(project) if row[1] == "rule release"] == [
        ("1", "rule release", 1),
        ("a", "rule release", -1),
    ]


def test_diff_of_a_mart_with_a_key_named_cause(project):
    paid(project, "SELECT id AS cause, sum(amount) AS total FROM span.pay GROUP BY 1", "fire,1 flood,5 theft,7")
    payments.send(project, "02-28", "id,amount fire,3 flood,4 theft,7")
    found = project.json("diff", "m", "--from", "then")
    assert [(row["cause_"], row["cause"], row["total"]) for row in found] == [
        ("fire", "opening", "1.00"),
        ("fire", "source correction", "2.00"),
        ("fire", "closing", "3.00"),
        ("flood", "opening", "5.00"),
        ("flood", "source correction", "-1.00"),
        ("flood", "closing", "4.00"),
    ]
    assert project.json("diff", "m", "--from", "then", "--where", "cause = 'fire'") == found[:3]


def test_undoing_a_retraction_is_not_called_a_source_correction(project):
    paid(project, "SELECT sum(amount) AS total FROM span.pay", "a,1 b,2")
    payments.send(project, "02-28", "id,amount a,10 c,300")
    project.crisp("retract", "F2")
    project.crisp("mark", "out")
    project.crisp("accept", "F2")
    assert steps(project, "m", "--from", "out", measure="total") == [
        ("opening", "3.00"),
        ("resend or retraction", "307.00"),
        ("closing", "310.00"),
    ]
