"""A held row in a resend replaces nothing: the loaded belief stands until the row is settled."""

import json

import pytest

from tests.harness import Project
from tests.silver.loading import held, waive

MODEL = """
entities:
  item:
    key: [id]
    columns: {id: text, amount: "decimal(18,2)"}
"""
CHECKS = """rule_id,runs_on,feed,table,kind,condition,on_failure
POSITIVE,silver,f,item,condition,amount > 0,hold
SMALL,conform,,item,condition,amount < 1000,hold
"""
KEYED = {
    "snapshot": {"extract": "snapshot", "key": ["id"]},
    "scoped": {"extract": "snapshot", "key": ["book", "id"], "scope": ["book"]},
    "upsert": {"extract": "upsert", "key": ["id"]},
    "patch": {"extract": "patch", "key": ["id"]},
    "append": {"extract": "append", "key": ["id"]},
}
KEYLESS = {
    "keyless snapshot": {"extract": "snapshot"},
    "keyless scoped": {"extract": "snapshot", "scope": ["book"]},
    "keyless append": {"extract": "append"},
}
TABLES = KEYED | KEYLESS
# For each stage of hold, the rows of a key that raise it. The amount's third decimal place is lost in the model.
FAILING_AMOUNTS = {"check": [-1], "conform": [5000], "adaptor": [1.005], "row": ["oops"], "tie": [7, 8]}


def mark_rest_slow(values):
    first, *rest = values
    return [first, *(pytest.param(value, marks=pytest.mark.slow) for value in rest)]


def configure_table(project, kind, **settings):
    fact_key = "id" if kind in KEYED else "_row_key"
    adaptor = {"entity": "item", "columns": {"id": fact_key, "amount": "amount"}, "where": "id IS NOT NULL"}
    table = {"files": "item_*.csv", "types": {"amount": "decimal(18,3)"}, "conform": [adaptor]} | TABLES[kind]
    return project.rules(MODEL, {"f": json.dumps({"tables": {"item": table | settings}})}, integrity_check=CHECKS)


def load_rows(project, *rows, name="2025-02-28", header="book,id,amount"):
    project.land(f"f/item_{name}.csv", "\n".join([header, *(f"x,{row}" for row in rows), ""]))
    return project.load()["SRC"].counts


def get_amounts(project):
    return [amount for (amount,) in project.sql("SELECT CAST(amount AS DOUBLE) FROM span.item ORDER BY 1")]


def assert_consistent(project):
    project.crisp("verify", "--rebuild")
    lines = {row["line"] for row in project.json("reconcile", status=None)}
    assert not lines & {"unexplained", "not loaded"}


@pytest.mark.parametrize("kind", KEYED)
def test_each_stage_of_hold_keeps_its_keys_loaded_value(project, kind):
    configure_table(project, kind)
    loaded = [f"{stage},{100 + index}" for index, stage in enumerate(FAILING_AMOUNTS)]
    failing = [f"{stage},{amount}" for stage, amounts in FAILING_AMOUNTS.items() for amount in amounts]
    load_rows(project, *loaded, "corrected,200", "dropped,300")
    counts = load_rows(project, *failing, "corrected,201")
    assert (get_amounts(project), counts.held) == ([100, 101, 102, 103, 104, 201], 6)
    assert held(project, "DISTINCT id") == [(stage,) for stage in sorted(FAILING_AMOUNTS)]
    load_rows(project, *failing, "corrected,202")
    assert get_amounts(project) == [100, 101, 102, 103, 104, 202]
    assert_consistent(project)

    waive(project, "--load", "id IN ('check', 'conform')", status=None)
    waive(project, "--discard", "amount IN ('oops', '7')", status=None)
    assert get_amounts(project) == [-1, 8, 102, 103, 202, 5000]
    load_rows(project, "adaptor,1", "corrected,202", "tie,8")
    assert (get_amounts(project), held(project)) == ([1, 8, 202], [])
    assert_consistent(project)


@pytest.mark.parametrize("stage", mark_rest_slow(["conform", "check", "adaptor", "row"]))
@pytest.mark.parametrize("kind", KEYLESS)
def test_a_keyless_resend_with_a_held_row_neither_loses_nor_doubles_a_row(project, kind, stage):
    configure_table(project, kind)
    load_rows(project, "a,100", "b,200")
    load_rows(project, f"a,{FAILING_AMOUNTS[stage][0]}", "b,250")
    assert (get_amounts(project), held(project, "id")) == ([100, 200], [("a",)])
    assert_consistent(project)
    waive(project, "--discard")
    assert get_amounts(project) == [250]


def test_a_keyless_resend_that_only_adds_rows_or_repeats_a_held_one_loads(project):
    configure_table(project, "keyless append")
    load_rows(project, "a,100")
    load_rows(project, "a,100", "b,-1", "c,300")
    assert get_amounts(project) == [100, 300]
    load_rows(project, "a,150", "b,-1", "c,300")
    assert (get_amounts(project), held(project, "id")) == ([150, 300], [("b",)])


def test_a_resend_that_was_held_whole_is_checked_on_conform_when_it_takes_effect(project):
    configure_table(project, "upsert")
    load_rows(project, "a,100", "b,200")
    load_rows(project, "a,5000", ",200")
    waive(project, "--discard", status=None)
    assert (get_amounts(project), held(project, "rule_id")) == ([100], [("SMALL",)])


@pytest.mark.parametrize("kind", mark_rest_slow(["snapshot", "scoped", "upsert", "append"]))
def test_a_row_of_unknown_key_keeps_the_file_only_if_the_resend_lacks_a_key(project, kind):
    configure_table(project, kind)
    load_rows(project, "a,1", "b,2")
    load_rows(project, "a,3", "b")
    assert (get_amounts(project), held(project, "rule_id, line")) == ([1, 2], [("MALFORMED_ROW", 3)])
    load_rows(project, "a,3", "b,2", "a note")
    assert get_amounts(project) == [2, 3]
    assert_consistent(project)


@pytest.mark.parametrize("kind", ["snapshot", "scoped"])
def test_the_replaced_value_stands_rather_than_the_previous_snapshots(project, kind):
    configure_table(project, kind)
    load_rows(project, "a,100", "retired,1", name="2025-01-31")
    load_rows(project, "a,110", "b,300")
    load_rows(project, "a,-111", "b,-333", "a note")
    assert get_amounts(project) == [110, 300]
    load_rows(project, "a,-111", "b,310", name="2025-03-31")
    assert get_amounts(project) == [110, 310]
    project.crisp("retract", "F2", status=None)
    assert get_amounts(project) == [100, 310]
    assert_consistent(project)


def test_a_tie_between_two_keys_of_a_resend_keeps_the_fact_and_loads_their_others(project):
    model = f"{MODEL}  book: {{key: [book], columns: {{book: text, owner: text}}}}\n"
    adaptors = [
        {"entity": "item", "columns": {"id": "id", "amount": "amount"}},
        {"entity": "book", "columns": {"book": "book", "owner": "owner"}},
    ]
    table = {"files": "item_*.csv", "conform": adaptors} | KEYED["snapshot"]
    project.rules(model, {"f": json.dumps({"tables": {"item": table}})})
    load_rows(project, "a,1,Ann", "b,2,Ann", header="book,id,amount,owner")
    load_rows(project, "a,5,Bob", "b,2,Ann", header="book,id,amount,owner")
    assert (get_amounts(project), project.rows("book", "owner")) == ([2, 5], [("Ann",)])
    project.crisp("verify", "--rebuild")


def test_discarding_a_row_withdraws_its_identical_earlier_copy(project):
    configure_table(project, "upsert", deleted="amount = 0")
    load_rows(project, "a,100", "b,200")
    load_rows(project, "a,100", "a,0", "b,200")
    assert get_amounts(project) == [100, 200]
    waive(project, "--discard")
    assert get_amounts(project) == [200]


def test_a_hold_stays_open_while_it_keeps_a_replaced_row_believed(project):
    configure_table(project, "upsert", system_time="at")
    load_rows(project, "a,100,2025-02-20", header="book,id,amount,at")
    load_rows(project, "a,-1,2025-02-01", "a,120,2025-02-10", header="book,id,amount,at")
    assert (get_amounts(project), held(project, "line")) == ([100], [(2,)])
    waive(project, "--discard")
    assert get_amounts(project) == [120]


@pytest.mark.parametrize("kind", ["snapshot", "upsert"])
def test_a_key_that_moves_between_resent_parts_keeps_its_value(project, kind):
    configure_table(project, kind)
    project.land("f/item_2025-02-28_north.csv", "book,id,amount\nx,a,1\nx,moved,2\n")
    load_rows(project, "b,3", name="2025-02-28_south")
    project.land("f/item_2025-02-28_north.csv", "book,id,amount\nx,a,1\n")
    load_rows(project, "b,3", "moved,-2", name="2025-02-28_south")
    assert get_amounts(project) == [1, 2, 3]


@pytest.mark.parametrize(("kind", "rule"), [("upsert", "DELETED_AND_PRESENT"), ("patch", "PATCHES_DISAGREE")])
def test_a_resent_part_that_contradicts_another_part_keeps_that_parts_row(project, kind, rule):
    configure_table(project, kind, deleted="amount = 0")
    project.land("f/item_2025-02-28_north.csv", "book,id,amount\nx,a,1\n")
    load_rows(project, "b,3", name="2025-02-28_south")
    load_rows(project, "b,3", "a,0", name="2025-02-28_south")
    assert (get_amounts(project), held(project)) == ([1, 3], [(rule, "item_2025-02-28_south.csv", 3)])


@pytest.mark.parametrize("kind", mark_rest_slow(KEYED))
def test_accepting_a_keyed_revision_corrects_its_keys_and_keeps_the_rest(project, kind):
    configure_table(project, kind)
    load_rows(project, "a,90", "b,200", "c,300", name="2025-01-31")
    load_rows(project, "a,100", "b,200", "c,300", "d,400")
    load_rows(project, "a,150", "b,200", "c,-1", name="2025-02-28_v2")
    assert get_amounts(project) == [100, 200, 300, 400]
    project.crisp("accept", "F3", status=None)
    assert (get_amounts(project), held(project, "id")) == ([150, 200, 300, 400], [("c",)])
    assert_consistent(project)
    project.crisp("retract", "F3", status=None)
    assert get_amounts(project) == [100, 200, 300, 400]


@pytest.mark.parametrize("kind", KEYLESS)
@pytest.mark.parametrize("suffix", mark_rest_slow(["_v2", " corrected (1)"]))
def test_a_keyless_revision_waits_and_replaces_the_original_once_accepted(project, kind, suffix):
    configure_table(project, kind)
    load_rows(project, "a,100")
    load_rows(project, "a,150", name=f"2025-02-28{suffix}")
    assert get_amounts(project) == [100]
    project.crisp("accept", "F2")
    assert project.load()["SRC"].load_id is None
    assert get_amounts(project) == [150]
    assert_consistent(project)
    project.crisp("retract", "F2")
    assert get_amounts(project) == [100]


@pytest.mark.parametrize(
    ("decision", "expected"), [(("retract", "F1"), [5, 150, 200]), (("accept", "F3"), [5, 100, 150, 200, 200])]
)
def test_a_keyless_file_that_repeats_half_of_another_waits_under_any_name(project, decision, expected):
    configure_table(project, "keyless append")
    load_rows(project, "a,100", "b,200")
    load_rows(project, "z,5", name="2025-02-28_south")
    load_rows(project, "a,150", "b,200", name="2025-02-28_neu")
    assert get_amounts(project) == [5, 100, 200]
    project.crisp(*decision)
    assert get_amounts(project) == expected


def test_a_resend_waits_if_an_accepted_correction_would_hide_it(project):
    configure_table(project, "upsert")
    load_rows(project, "a,100")
    load_rows(project, "a,150", name="2025-02-28_v2")
    project.crisp("accept", "F2")
    load_rows(project, "a,170")
    assert "crisp retract F2" in project.json("extracts")[-1]["note"]
    project.crisp("retract", "F2")
    assert get_amounts(project) == [170]


def test_an_undated_revision_that_repeats_a_row_waits(project):
    configure_table(project, "keyless append", time_from="arrival")
    load_rows(project, "a,100", "b,200", name="paid")
    load_rows(project, "a,150", "b,200", name="paid_v2")
    assert get_amounts(project) == [100, 200]


def test_a_revision_that_arrives_with_its_original_waits_too(project):
    configure_table(project, "keyless append")
    project.land("f/item_2025-02-28.csv", "book,id,amount\nx,a,100\n")
    load_rows(project, "a,150", name="2025-02-28_v2")
    assert get_amounts(project) == []
    project.crisp("accept", "F2")
    assert get_amounts(project) == [150]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["snapshot", "append"])
def test_the_fallbacks_run_on_spark(tmp_path, spark, kind):
    project = configure_table(Project(tmp_path, spark), kind)
    load_rows(project, "a,100", "b,200", "c,300")
    load_rows(project, "a,-1", "b,7", "b,8", "c,301")
    assert project.rows("item", "amount") == [("100.00",), ("200.00",), ("301.00",)]
    load_rows(project, "a,1", "b")
    assert project.rows("item", "amount") == [("100.00",), ("200.00",), ("301.00",)]
