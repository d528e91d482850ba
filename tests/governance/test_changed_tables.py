"""Releases that change a table's columns or an entity's key."""

import pytest

from tests.harness import Project
from tests.payments import KEYLESS, MODEL, MONEY, amounts, feed, release, send

BY_LINE = MODEL.replace("[id]", "[id, n]").replace("id: text,", "id: text, n: integer,")
LINES = feed(key="[id, n]", columns="{id: id, n: n, amount: amount}")
NOTED = MODEL.replace("id: text,", "id: text, note: text,")
NOTE = "{id: id, amount: amount, note: note}"


def planned(project, section, columns):
    rows = project.json("rules", "plan")
    return [tuple(row[column] for column in columns.split()) for row in rows if row["section"] == section]


@pytest.mark.parametrize(
    ("typo", "named"),
    [
        ({"columns": "{id: id, amount: ammount}", "types": None}, "ammount, which is missing from pay_2025-01-31.csv"),
        ({"adaptor": "where: staus = 'OK'"}, "(its nearest header is status)"),
    ],
)
def test_a_release_that_needs_a_column_which_no_file_has_is_refused(project, typo, named):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount,status a,1,OK")
    assert named in release(project, feed(**typo), status=2).err
    assert amounts(project) == ["1.00"]


def test_a_column_that_older_files_lack_comes_in_as_optional(project):
    send(project.rules(MODEL, {"f": feed(extract="upsert")}), "01-31", "id,amount a,1")
    send(project, "02-28", "id,amount,note b,2,x")
    refusal = release(project, feed(NOTE, extract="upsert"), NOTED, status=2).err
    assert "missing from 1 of 2 files, such as pay_2025-01-31.csv" in refusal
    assert "`optional`" in refusal
    release(project, feed(NOTE, extract="upsert", optional="[note]"))
    release(project, feed(NOTE, extract="upsert"))
    assert project.rows("pay", "id note") == [("a", None), ("b", "x")]


def test_an_alias_that_a_loaded_file_needs_cannot_be_dropped(project):
    send(project.rules(MODEL, {"f": feed(aliases="{amount: [amt]}")}), "01-31", "id,amt a,1")
    assert "needs the column amount" in release(project, feed(), status=2).err


def test_a_decision_cannot_bring_back_a_file_that_lacks_a_column(project):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount a,1")
    send(project, "01-31", "id,amount,note a,2,x")
    release(project, feed(NOTE), NOTED)
    assert "needs the column note" in project.crisp("retract", "F2", status=2).err
    project.crisp("retract", "F1")
    assert "needs the column note" in project.crisp("accept", "F1", status=2).err
    assert project.rows("pay", "amount note") == [("2.00", "x")]


def test_narrowing_an_entitys_key_leaves_one_answer_for_each_fact(project):
    send(project.rules(BY_LINE, {"f": LINES}), "01-31", "id,n,amount a,1,7 a,2,7")
    release(project, feed(), MODEL)
    assert project.rows("pay", "id amount") == [("a", "7.00")]
    project.crisp("verify", "--rebuild")
    project.crisp("rules", "rollback", "--yes")
    assert project.rows("pay", "id n") == [("a", 1), ("a", 2)]
    project.crisp("verify", "--rebuild")


def test_verify_finds_two_facts_that_a_narrower_key_made_one(project):
    send(project.rules(BY_LINE, {"f": LINES}), "01-31", "id,n,amount a,1,7 a,2,7")
    release(project, feed(), MODEL)
    project.sql("UPDATE sp_core_conform.pay SET system_to = NULL, warehouse_to = NULL")
    assert {"overlap", "rebuild"} <= {row["check"] for row in project.json("verify", "--rebuild", status=1)}


def test_a_rollback_that_holds_accepted_rows_says_so(project):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,n,amount a,1,1 a,2,2")
    release(project, LINES, BY_LINE)
    assert "ROWS_DISAGREE on 2" in project.crisp("rules", "rollback", "--yes", status=2).err
    assert amounts(project) == ["1.00", "2.00"]
    project.crisp("rules", "rollback", "--yes", "--allow-holds")
    assert (amounts(project), len(project.json("held"))) == ([], 2)


def test_rows_that_tie_before_and_after_a_release_are_not_newly_held(project):
    send(project.rules(MODEL, {"f": feed()}), "01-31", "id,amount,note a,1,x a,2,x")
    release(project, feed(NOTE), NOTED.replace("[id]", "[id, note]"))
    assert len(project.json("held")) == 2


def test_the_plan_says_that_an_entitys_facts_go_and_come_back_with_it(project):
    model = MODEL + "  other:\n    key: [id]\n    columns: {id: text}\n"
    both = feed().replace("}}]", "}}, {entity: other, columns: {id: id}}]")
    send(project.rules(model, {"f": both}), "01-31", "id,amount a,1 b,2")
    project.rules(MODEL, {"f": feed()})
    assert planned(project, "facts", "entity restated added withdrawn") == [("other", 0, 0, 2)]
    release(project)
    project.rules(model, {"f": both})
    assert planned(project, "facts", "entity restated added withdrawn") == [("other", 0, 2, 0)]


def test_correcting_snapshot_to_append_keeps_the_rows_that_files_repeat(project):
    send(project.rules(MODEL, {"f": feed(**KEYLESS)}), "01-31", "amount 10 1")
    send(project, "02-28", "amount 10 2 10")
    release(project, feed(extract="append", **KEYLESS))
    assert amounts(project) == ["1.00", "10.00", "10.00", "10.00", "2.00"]
    send(project, "01-31", "amount 1")
    assert amounts(project) == ["1.00", "10.00", "10.00", "2.00"]
    project.crisp("verify", "--rebuild")


def test_a_check_counts_the_rows_that_files_repeat_once_they_are_appended(project):
    totals = f"  total: {{files: total*, extract: upsert, key: [id], types: {{amount: {MONEY}}}}}\n"
    check = (
        "rule_id,feed,table,kind,column,other_table,other_column,join_on\nSUM,f,total,sums_to,amount,pay,amount,id\n"
    )
    send(project.rules(MODEL, {"f": feed(**KEYLESS) + totals}, integrity_check=check), "01-31", "id,amount a,10")
    send(project, "02-28", "id,amount a,10")
    release(project, feed(extract="append", **KEYLESS) + totals)
    project.land("f/total_2025-03-31.csv", "id,amount\na,20\n")
    project.load()
    assert project.json("held") == []


EXTRACTS = {
    "snapshot": feed(),
    "scoped": feed(scope="[id]"),
    "upsert": feed(extract="upsert"),
    "patch": feed(extract="patch"),
    "append": feed(extract="append"),
    "append by row": feed("{id: _row_key, amount: amount}", extract="append"),
    "append by file": feed("{id: id || _file, amount: amount}", extract="append"),
}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("first", "then"), [pair for name in list(EXTRACTS)[1:] for pair in (("snapshot", name), (name, "snapshot"))]
)
def test_a_changed_extract_answers_like_a_fresh_warehouse(tmp_path, first, then):
    def answers(name, text):
        project = Project(tmp_path / name).rules(MODEL, {"f": text})
        for day, rows in (("01-31", "a,1 b,2 c,3"), ("02-28", "a,1 b,5"), ("03-31", "a,1 b,5 c,3 d,4")):
            send(project, day, f"id,amount {rows}")
        release(project, EXTRACTS[then])
        send(project, "02-15", "id,amount a,7 b,2")
        send(project, "01-31", "id,amount b,2 c,3")
        project.crisp("retract", "pay_2025-02-28.csv")
        days = ("01-31", "02-15", "02-28", "03-31")
        return [project.rows("pay", "id amount system_from", "--system-at", f"2025-{day}") for day in days]

    assert answers("released", EXTRACTS[first]) == answers("fresh", EXTRACTS[then])
