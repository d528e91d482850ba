import pytest

from tests import payments
from tests.books import books, send
from tests.harness import Project


@pytest.fixture(scope="module")
def example(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("example")).example()
    project.deliver(1)
    project.load()
    project.crisp("mark", "d1")
    project.deliver(2)
    project.load()
    project.crisp("mark", "d2")
    project.edit("source_value_map.csv", "PRIMARY_PAS,PAID,PREMIUM", "PRIMARY_PAS,PAID,CLAIM_PAYMENT")
    project.crisp("rules", "release", "--yes")
    return project


def values(project, *arguments):
    return {row["column"]: row for row in project.json("explain", *arguments)}


def pick(row, names):
    return tuple(row[name] for name in names.split())


def test_each_value_has_its_line_native_rule_and_release(example):
    now = values(example, "money_movement", "T3")
    assert pick(now["amount"], "file line source_text") == ("pas_uk/ledger_2025-03-31.csv", 3, "40.00")
    assert pick(now["movement_type"], "value native rule_file rule_line release_id") == (
        "CLAIM_PAYMENT",
        "PAID",
        "source_value_map.csv",
        26,
        2,
    )
    assert pick(now["signed_amount"], "value native rule_id") == ("-40.00", "40.00", "SIGN_CLAIM_PAYMENT")
    assert now["in_gwp"]["rule_id"] == "GWP_OTHERWISE"


def test_an_earlier_as_of_is_explained_by_the_rules_and_file_of_its_time(example):
    then = values(example, "money_movement", "T3", "--warehouse-at", "d2")
    assert pick(then["signed_amount"], "value rule_id release_id") == ("40.00", "SIGN_PREMIUM", 1)
    first = values(example, "money_movement", "T1", "--source", "PRIMARY_PAS", "--system-at", "2025-02-01")
    assert pick(first["amount"], "value file line") == ("100.00", "pas_uk/ledger_2025-01-31.csv", 2)


def test_a_split_row_shows_its_original(example):
    premium = values(example, "cover_month", "P1", "2025-02-01", "--warehouse-at", "d1")["premium"]
    assert pick(premium, "value source_text line") == ("31.11", "100.00", 2)
    assert "part 2 of inception=01/01/2025, expiry=31/03/2025, premium=100.00" in premium["split"]


def test_the_adaptor_that_gave_the_fact_is_the_one_shown(example):
    assert values(example, "party_role", "P1", "B1", "PRODUCING_BROKER")["party_id"]["expression"] == "broker_no"
    assert "from customer_no [C1]" in example.crisp("explain", "party_role", "P1", "C1").out


def test_a_repeated_row_names_the_extract_that_states_it_and_an_unknown_says_why(project):
    books(project)
    send(project, "a", "01-31", "1,x,Z,1,")
    send(project, "a", "03-31", "1,x,Z,1,")
    project.load()
    send(project, "a", "02-28", "1,x,P,2,")
    project.load()
    found = values(project, "txn", "1")
    assert pick(found["kind"], "extract file rule") == (
        "E2 txn_2025-03-31.csv",
        "a/txn_2025-01-31.csv",
        "unknown: no map row",
    )
    assert found["signed"]["rule"].startswith("unknown")
    assert "No txn has that key" in project.crisp("explain", "txn", "2").out


def test_explain_names_the_patch_that_cut_a_period(project):
    patches = payments.feed(extract="patch", adaptor="valid_from: starts, valid_to: ends", deleted="amount IS NULL")
    project.rules(payments.MODEL, {"f": patches}, zone="Asia/Tokyo")
    payments.send(project, "01-31", "id,amount,starts,ends a,1,2025-01-01,2026-01-01")
    payments.send(project, "02-28", "id,amount,starts,ends a,2,2025-03-01,2025-04-01 a,,2025-12-01,")
    before, patch, after = (values(project, "pay", "a", "--valid-at", f"2025-0{month}-15") for month in (2, 3, 4))
    cut = "moved by a patch at f/pay_2025-02-28.csv:2"
    assert [(found["valid_from"]["rule"], found["valid_to"]["rule"]) for found in (before, patch, after)] == [
        (None, cut),
        (None, None),
        (cut, "moved by a patch"),
    ]
    said = project.crisp("explain", "pay", "a", "--valid-at", "2025-02-15").out
    assert "stated    2025-01-30T15:00:00Z by E1 pay_2025-01-31.csv\n  believed  from 2025-02-27T15:00:00Z" in said


def test_a_row_that_outlasts_its_rival_was_stated_before_it_was_believed(project):
    project.rules(payments.MODEL, {"f": payments.feed(extract="upsert", key="[line]", deleted="amount IS NULL")})
    for day, row in (("01-31", "1,a,1"), ("02-28", "2,a,2"), ("03-31", "2,a,")):
        payments.send(project, day, f"line,id,amount {row}")
    assert pick(values(project, "pay", "a")["amount"], "value stated_at system_from") == (
        "1.00",
        "2025-01-31T00:00:00Z",
        "2025-03-31T00:00:00Z",
    )


def test_a_row_that_nothing_cut_has_its_own_times(example):
    for fact in (("cover_month", "P1"), ("policy", "P1"), ("money_movement", "T1")):
        said = example.crisp("explain", *fact).out
        assert "stated" in said
        assert "moved by" not in said
        assert "believed" not in said
