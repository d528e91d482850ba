"""Rows that come again, in another table, a resend or the next snapshot."""

import pytest

from tests.silver.loading import ITEM_MODEL, amounts, csv, held, item_feed, items, ledger, waive

SMALL = "rule_id,feed,table,kind,condition,on_failure\nSMALL,f,item,condition,{},{}\n"


def every_amount(project):
    return sorted(amounts(project).values())


@pytest.mark.parametrize("extract", ["append", "snapshot"])
def test_equal_keyless_rows_of_two_feeds_are_two_facts(project, extract):
    project.rules(ITEM_MODEL, dict.fromkeys("fg", item_feed(f"extract: {extract}", key=None)))
    for feed in "fg":
        project.land(f"{feed}/item_2025-01-31.csv", "amount\n10\n")
    project.load()
    assert every_amount(project) == [10, 10]


@pytest.mark.parametrize("extract", ["append", "snapshot"])
def test_a_held_keyless_row_keeps_out_no_equal_row(project, extract):
    items(project, f"extract: {extract}", key=None)
    project.write("rules_data/integrity_check.csv", SMALL.format("note <> 'bad'", "hold"))
    project.land("f/item_2025-01-31.csv", csv("good,1", header="note,amount"))
    project.load()
    project.land("f/item_2025-02-28.csv", csv("good,1", "bad,5", "good,5", header="note,amount"))
    project.load()
    assert every_amount(project) == ([1, 1, 5] if extract == "append" else [1, 5])
    assert held(project, "line") == [(3,)]
    waive(project, "--load")
    assert every_amount(project)[-2:] == [5, 5]


def test_a_new_check_rewrites_no_keyless_fact(project):
    items(project, "extract: append", key=None)
    project.land("f/item_2025-01-31.csv", "amount,note\n1,x\n1,y\n")
    project.load()
    before = project.json("query", "item")
    project.write("rules_data/integrity_check.csv", SMALL.format("note <> 'z'", "warn"))
    project.crisp("rules", "release", "--yes", "--reason", "a check")
    assert (len(before), project.json("query", "item")) == (2, before)


@pytest.mark.parametrize(("how", "loaded"), [("--load", {"a": 1, "b": 500}), ("--discard", {"a": 1})])
@pytest.mark.parametrize(
    ("settings", "again"),
    [
        (["scope: [book]"], "book,id,amount\nx,a,1\nx,b,500\n"),
        ([], "book,id,amount,extra\nx,a,1,\nx,b,500,\n"),
        ([], 'id;book;amount\n"b";x;500.00\na;x;1\n'),
    ],
    ids=["scoped", "a new column", "another layout"],
)
def test_a_waiver_covers_the_same_row_in_the_next_snapshot(project, settings, again, how, loaded):
    items(project, "extract: snapshot", *settings, key="book, id")
    project.write("rules_data/integrity_check.csv", SMALL.format("amount < 100", "hold"))
    project.land("f/item_2025-01-31.csv", "book,id,amount\nx,a,1\nx,b,500\n")
    project.load()
    waive(project, how)
    project.land("f/item_2025-02-28.csv", again)
    project.load()
    assert (held(project), amounts(project)) == ([], loaded)
    project.land("f/item_2025-03-31.csv", again.replace("500", "600"))
    project.load()
    assert (held(project, "rule_id"), amounts(project)) == ([("SMALL",)], loaded)


def test_a_resend_that_mends_only_some_rows_loads(project):
    items(project, "extract: append")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,oops", "c,oops", "d,4"))
    project.load()
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2", "c,oops"))
    project.load()
    assert (amounts(project), held(project, "line")) == ({"a": 1, "b": 2}, [(4,)])


@pytest.mark.parametrize("extract", ["append", "snapshot", "upsert"])
def test_a_correction_under_a_new_name_waits_until_the_first_file_is_retracted(project, extract):
    items(project, f"extract: {extract}")
    project.land("f/item_2025-01-31.csv", csv("a,1", "b,2"))
    project.load()
    project.land("f/item_2025-01-31_more.csv", csv("c,3"))
    project.land("f/item_2025-01-31_v2.csv", csv("a,5", "b,2"))
    project.load()
    assert (amounts(project)["a"], ledger(project, "state")[-1]) == (1, ("waiting",))
    project.crisp("retract", "F1", status=None)
    assert amounts(project) == {"a": 5, "b": 2, "c": 3}
