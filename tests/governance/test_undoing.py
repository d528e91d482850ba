import pytest

from crisp_assets.audit.status import source_checks
from crisp_assets.errors import CrispError
from crisp_assets.warehouse.database import read_warehouse
from tests.harness import Project
from tests.silver.loading import ITEM_MODEL, amounts, csv, held, item_feed, items
from tests.silver.test_checks import customers, loaded, policies, programme

HEADER = "rule_id,runs_on,feed,table,kind,condition,on_failure"


def limit_amounts(project, *settings, runs_on="silver", on_failure="hold", **options):
    items(project, *(settings or ["extract: upsert"]), **options)
    rule = f"SMALL,{runs_on},{'f' * (runs_on != 'conform')},item,condition,amount < 100,{on_failure}"
    project.write("rules_data/integrity_check.csv", csv(rule, header=HEADER))


def load_items(project, day, *rows, header="id,amount"):
    project.land(f"f/item_2025-{day}.csv", csv(*rows, header=header))
    project.load()


def run_waive(project, action, *hold_ids, status=0):
    return project.crisp("waive", *hold_ids, f"--{action}", "--reason", "checked", status=status).text


def test_a_failed_check_and_a_waiver_show_each_id_beside_its_row(project):
    limit_amounts(project)
    load_items(project, "01-31", "z,500", "ok,1", "a,600")
    with read_warehouse(project.home) as warehouse:
        outcome = source_checks(warehouse.programme)[-1].evaluate(warehouse, "SRC")
    rows = "hold 1 at f/item_2025-01-31.csv:2 (id 'z'), hold 2 at f/item_2025-01-31.csv:4 (id 'a')"
    assert (outcome.problems, outcome.hold_ids) == ((f"SMALL holds 2 rows: amount < 100 is false; {rows}",), (1, 2))
    assert "Hold 2 of SMALL at f/item_2025-01-31.csv:4 (id 'a'): the row is discarded." in run_waive(
        project, "discard", 2
    )
    assert "(id 'z'): waived, so that the row loads." in run_waive(project, "load", 1)


@pytest.mark.parametrize("runs_on", ["silver", "conform"])
def test_an_undo_restores_the_earlier_belief_and_keeps_past_answers(tmp_path, engine, runs_on):
    project = Project(tmp_path, engine)
    limit_amounts(project, runs_on=runs_on)
    project.write("rules_data/marts/total.sql", "SELECT sum(amount) AS total FROM span.item")
    load_items(project, "01-31", "a,1")
    load_items(project, "02-28", "a,500", "b,600")
    project.crisp("mark", "before")
    run_waive(project, "load", 1, 2)
    project.crisp("mark", "waived")

    assert "(id 'a'): the row is held again." in run_waive(project, "undo", 1)
    assert project.rows("item", "id amount") == [("a", "1.00"), ("b", "600.00")]
    assert project.rows("total", "total", "--warehouse-at", "waived") == [("1100.00",)]
    assert held(project, "hold_id, state", "true") == [(1, "open"), (2, "waived")]
    for period, change in ((("before", "--to", "waived"), "1099.00"), (("waived",), "-499.00")):
        steps = project.json("diff", "total", "--from", *period)[1:-1]
        assert [(step["cause"], step["total"]) for step in steps] == [("released hold", change)]
    project.crisp("verify", "--rebuild")


@pytest.mark.parametrize("action", ["load", "discard"])
@pytest.mark.parametrize(
    ("setting", "next_day", "hold_id"), [("extract: append", "01-31", 1), ("extract: snapshot", "02-28", 3)]
)
def test_an_undo_covers_the_copies_of_its_waiver_and_no_other_row(project, action, setting, next_day, hold_id):
    limit_amounts(project, setting)
    load_items(project, "01-31", "a,500", "b,500", "c,1")
    run_waive(project, action, 1, 2)
    load_items(project, next_day, "500,a", "500,b", "2,c", header="amount,id")
    load_items(project, next_day, "c,3,", "b,500,", "a,500,", header="id,amount,extra")
    assert held(project) == []

    run_waive(project, "undo", hold_id)
    assert amounts(project) == {"c": 3} | ({"b": 500} if action == "load" else {})
    assert {id for (id,) in held(project, "id")} == {"a"}
    assert {id for (id,) in held(project, "id", "state IN ('waived', 'discarded')")} == {"b"}
    project.crisp("verify", "--rebuild")


def test_an_undo_leaves_an_equal_keyless_row_waived(project):
    limit_amounts(project, "extract: append", key=None)
    load_items(project, "01-31", "500", "500", header="amount")
    run_waive(project, "load", 1, 2)
    load_items(project, "01-31", "1", "500", "500", header="amount")
    run_waive(project, "undo", 4)
    assert held(project, "hold_id, state", "true") == [(1, "waived"), (2, "withdrawn"), (3, "waived"), (4, "open")]
    assert sorted(amounts(project).values()) == [1, 500]


@pytest.mark.parametrize("runs_on", ["silver", "conform"])
def test_after_discarding_the_wrong_duplicate_the_other_can_be_discarded(project, runs_on):
    programme(project, runs_on, ["UNIQUE"])
    policies(project, "01-31", "right,,,10,r1", "wrong,,,20,r1", "x,,,1,r2", "y,,,2,r2")
    project.load()
    run_waive(project, "discard", 1, 3)
    assert loaded(project) == {"wrong": 20, "y": 2}
    run_waive(project, "undo", 1)
    assert (loaded(project), held(project, "hold_id")) == ({"y": 2}, [(1,), (2,)])
    run_waive(project, "discard", 2)
    assert loaded(project) == {"right": 10, "y": 2}


def test_an_undo_reopens_the_rival_of_a_discarded_delete(project):
    items(project, "extract: upsert", "deleted: amount IS NULL")
    load_items(project, "01-31", "a,1", "a,", "b,2", "b,")
    run_waive(project, "discard", 1, 4)
    run_waive(project, "undo", 1)
    assert (amounts(project), held(project, "hold_id")) == ({"b": 2}, [(1,), (2,)])
    run_waive(project, "discard", 2)
    assert amounts(project) == {"a": 1, "b": 2}


@pytest.mark.parametrize("action", ["load", "discard"])
def test_an_undo_restores_a_tie(project, action):
    items(project, "extract: upsert")
    load_items(project, "01-31", "a,1", "a,2")
    run_waive(project, action, 1)
    assert len(amounts(project)) == 1
    run_waive(project, "undo", 1)
    assert (amounts(project), held(project, "hold_id")) == ({}, [(1,), (2,)])


@pytest.mark.parametrize("runs_on", ["silver", "conform"])
def test_an_undo_withdraws_the_row_of_a_stop_check(project, runs_on):
    limit_amounts(project, runs_on=runs_on, on_failure="stop")
    with pytest.raises(CrispError, match="SMALL stopped"):
        load_items(project, "01-31", "a,500", "b,1")
    run_waive(project, "load", 1)
    run_waive(project, "undo", 1)
    load_items(project, "02-28", "c,2")
    assert (amounts(project), held(project, "id")) == ({"b": 1, "c": 2}, [("a",)])


def test_a_reopened_hold_passes_if_its_partner_has_arrived(project):
    programme(project, "silver", ["REFERS"])
    policies(project, "01-31", "P1,C1,,10,", "P2,C2,,20,")
    project.load()
    run_waive(project, "discard", 1, 2)
    customers(project, "02-28", "C1,Leeds")
    project.load()
    assert "(id 'P1'): undone; the row now passes" in run_waive(project, "undo", 1, 2)
    assert (loaded(project), held(project, "id")) == ({"P1": 10}, [("P2",)])


def test_a_reopened_hold_is_judged_by_the_rules_in_force(project):
    feed = item_feed("extract: upsert")
    check = csv("SMALL,silver,f,item,condition,amount < 100,hold", header=HEADER)
    project.rules(ITEM_MODEL, {"f": feed.replace("amount: amount}", "amount: amount / 2}")}, integrity_check=check)
    load_items(project, "01-31", "big,500", "odd,0.01")
    run_waive(project, "discard", 1, 2)
    project.rules(ITEM_MODEL, {"f": feed}, integrity_check=HEADER)
    project.crisp("rules", "release", "--yes")
    run_waive(project, "undo", 1, 2)
    assert (amounts(project), held(project)) == ({"big": 500, "odd": 0.01}, [])


def test_only_a_waiver_can_be_undone(project):
    limit_amounts(project)
    load_items(project, "01-31", "a,500")
    assert "no waiver to undo: it is open" in run_waive(project, "undo", 1, status=2)
    assert "There is no hold 9" in run_waive(project, "undo", 9, status=2)
    assert "Give one of" in run_waive(project, "undo", 1, "--load", status=2)
    run_waive(project, "discard", 1)
    assert "first use --undo" in run_waive(project, "load", 1, status=2)
