import os
import shutil
import signal
import subprocess
import sys

import pytest

from tests.books import books, loaded_books, send
from tests.harness import Project

RECOVERY = ("source_value_map.csv", "MAP,KIND,R,CLAIM", "MAP,KIND,R,PREMIUM")


@pytest.fixture(scope="module")
def template(tmp_path_factory):
    project = loaded_books(Project(tmp_path_factory.mktemp("books")))
    project.crisp("mark", "before")
    return project


@pytest.fixture
def loaded(template, project):
    shutil.copytree(template.root, project.root)
    return project


def release(project, *options, status=0):
    return project.crisp("rules", "release", "--yes", "--reason", "because", *options, status=status)


def signed(project, *options):
    return dict(project.rows("txn", "id signed", *options))


def stored(project):
    return project.sql("SELECT count(*) FROM sp_core_conform.txn")[0][0]


def test_an_edit_does_nothing_until_it_is_released(loaded):
    loaded.edit(*RECOVERY)
    send(loaded, "b", "02-28", "8,y,R,1,")
    loaded.load()
    assert signed(loaded)["8"] == "-1.00"
    status = loaded.crisp("status", status=3)
    assert "edits that are not in release 1: source_value_map.csv" in status.out


@pytest.mark.parametrize("mode", ["interval_close", "strict_tombstone"])
def test_a_release_restates_only_the_affected_facts_over_all_system_time(project, mode):
    loaded_books(project, mode).crisp("mark", "before")
    project.edit(*RECOVERY)
    release(project)
    assert signed(project) == {"1": "100.00", "2": "20.00", "3": "-5.00", "9": "7.00"}
    assert signed(project, "--system-at", "2025-02-01")["2"] == "10.00"
    assert signed(project, "--warehouse-at", "before") == {"1": "100.00", "2": "-20.00", "3": "-5.00", "9": "-7.00"}
    assert project.sql("SELECT DISTINCT id FROM sp_core_conform.txn WHERE release_id = 2 ORDER BY 1") == [
        ("2",),
        ("9",),
    ]
    assert project.sql("SELECT count(DISTINCT warehouse_from) FROM sp_core_conform.txn WHERE release_id = 2") == [(1,)]
    project.crisp("verify", "--rebuild")


def test_a_plan_shows_the_effect_and_changes_nothing(loaded):
    loaded.edit(*RECOVERY)
    before = stored(loaded)
    rows = loaded.json("rules", "plan")
    assert [(r["change"], r["text"]) for r in rows if r["section"] == "rules"] == [
        ("-", RECOVERY[1]),
        ("+", RECOVERY[2]),
    ]
    assert [(r["source_system"], r["restated"]) for r in rows if r["section"] == "facts"] == [("A", 1), ("B", 1)]
    assert [(r["before"], r["after"]) for r in rows if r["measure"] == "net"] == [("68.00", "122.00")]
    assert "| net | net | 68.00 | 122.00 | 54.00 |" in loaded.crisp("rules", "plan", "--format", "markdown").out
    assert stored(loaded) == before
    assert len(loaded.json("rules", "log")) == 1
    assert not (loaded.root / "warehouse/releases/2").exists()


def test_a_release_asks_first_and_records_who_and_why(loaded):
    loaded.edit(*RECOVERY)
    assert "68.00" in loaded.crisp("rules", "release", input="n\n", status=1).out
    assert signed(loaded)["2"] == "-20.00"
    loaded.crisp("rules", "release", "--reason", "R is a recovery", input="y\n")
    first, second = loaded.json("rules", "log")
    assert second["reason"] == "R is a recovery"
    assert second["released_by"]
    assert second["content_hash"] != first["content_hash"]
    assert "nothing to release" in release(loaded).out


def test_a_rollback_is_a_new_release_with_the_earlier_content(loaded):
    before = signed(loaded)
    loaded.edit(*RECOVERY)
    release(loaded)
    loaded.crisp("mark", "between")
    loaded.crisp("rules", "rollback", "--yes")
    first, _, third = loaded.json("rules", "log")
    assert (third["content_hash"], third["restores_release_id"]) == (first["content_hash"], 1)
    assert signed(loaded) == before
    assert signed(loaded, "--warehouse-at", "between")["2"] == "20.00"


def test_a_comment_a_mart_or_a_mode_rewrites_no_fact(loaded):
    before, definition = stored(loaded), loaded.sql("DESCRIBE sp_core_conform.txn")
    loaded.edit("model.yaml", "interval_close", "strict_tombstone  # audited")
    loaded.edit("marts/net.sql", "sum(signed)", "-sum(signed)")
    loaded.write("rules_data/marts/whole.sql", "SELECT sum(net) AS net FROM net")
    release(loaded)
    assert (stored(loaded), loaded.sql("DESCRIBE sp_core_conform.txn")) == (before, definition)
    assert loaded.rows("whole", "net") == [("-68.00",)]
    assert loaded.rows("net", "net", "--warehouse-at", "before") == [("80.00",), ("-12.00",)]
    assert "no entity or mart 'whole'" in loaded.crisp("query", "whole", "--warehouse-at", "before", status=2).err
    assert (loaded.root / "warehouse/publish/whole.parquet").exists()


def test_a_new_column_is_filled_from_the_archive_and_a_removed_one_stays_readable(loaded):
    shutil.rmtree(loaded.root / "landing")
    loaded.edit("model.yaml", "book: text", "note: text")
    loaded.edit("marts/net.sql", "book", "note")
    for feed in "ab":
        loaded.edit(f"feeds/{feed}.yaml", "book: book", "note: upper(note)")
    release(loaded)
    assert loaded.rows("txn", "note", "--system-at", "2025-02-01") == [("ONE",), ("TWO",), ("THREE",), ("NINE",)]
    assert "book" not in loaded.json("query", "txn")[0]
    assert loaded.rows("txn", "book", "--warehouse-at", "before") == [("x",), ("x",), ("y",), ("y",)]
    loaded.crisp("verify", "--rebuild")


def test_a_new_entity_is_filled_and_a_removed_adaptor_is_withdrawn(loaded):
    loaded.edit("model.yaml", "entities:", "entities:\n  book: {key: [name], columns: {name: text}}")
    loaded.edit("feeds/a.yaml", "conform:", "conform:\n      - {entity: book, columns: {name: book}}")
    path = loaded.root / "rules_data/feeds/b.yaml"
    path.write_text(path.read_text().split("    conform:")[0])
    release(loaded)
    assert loaded.rows("book", "name") == [("x",), ("y",)]
    assert list(signed(loaded)) == ["1", "2", "3"]
    assert "9" in signed(loaded, "--warehouse-at", "before")
    loaded.crisp("verify", "--rebuild")


def test_a_feed_can_move_to_another_source(loaded):
    loaded.edit("source_value_map.csv", "CATALOGUE,source_system,,B\n", "")
    loaded.edit("source_value_map.csv", "b,B", "b,A")
    release(loaded)
    assert loaded.rows("txn", "source_system id") == [("A", "1"), ("A", "2"), ("A", "3"), ("A", "9")]
    loaded.crisp("verify", "--rebuild")


def test_a_widened_type_lets_held_rows_in_and_rewrites_nothing_else(loaded):
    send(loaded, "b", "02-28", "8,y,P,1.125,")
    loaded.load()
    before = stored(loaded)
    for name in ("model.yaml", "feeds/a.yaml", "feeds/b.yaml"):
        loaded.edit(name, "decimal(9,2)", "decimal(12,3)")
    loaded.edit("feeds/b.yaml", "tables:", 'decimal: "."\ntables:')
    assert [(r["rule_id"], r["cleared"]) for r in loaded.json("rules", "plan") if r["section"] == "holds"] == [
        ("UNREADABLE_VALUE", 1)
    ]
    release(loaded)
    assert (signed(loaded)["8"], stored(loaded)) == ("1.125", before + 1)
    assert signed(loaded, "--warehouse-at", "before")["1"] == "100.00"
    loaded.crisp("verify", "--rebuild")
    loaded.crisp("rules", "rollback", "--yes", "--allow-holds")
    assert signed(loaded) == signed(loaded, "--warehouse-at", "before")
    loaded.crisp("verify", "--rebuild")


def test_a_type_that_cannot_hold_the_stored_values_is_refused(loaded):
    loaded.edit("model.yaml", "book: text", "book: integer")
    assert "Add a column of the new type under a new name" in release(loaded, status=2).err
    assert len(loaded.json("rules", "log")) == 1


def test_rules_that_would_hold_accepted_rows_are_refused_unless_allowed(loaded):
    loaded.edit("feeds/b.yaml", "types: {", "types: {note: date, ")
    refusal = release(loaded, status=2).err
    assert "b/txn_2025-01-31.csv:2" in refusal
    assert "--allow-holds" in refusal
    assert "9" in signed(loaded)
    release(loaded, "--allow-holds")
    assert "9" not in signed(loaded)


def test_a_new_check_reports_accepted_rows_and_a_removed_one_lets_go(loaded):
    header = "rule_id,runs_on,feed,table,kind,condition,on_failure\n"
    loaded.write("rules_data/integrity_check.csv", header + "SMALL,silver,b,txn,condition,amount < 5,hold\n")
    release(loaded)
    send(loaded, "b", "02-28", "8,y,P,50,")
    loaded.load()
    assert [(r["state"], r["row"]["id"]) for r in loaded.json("held", "--all")] == [("open", "8"), ("reported", "9")]
    assert list(signed(loaded)) == ["1", "2", "3", "9"]
    loaded.crisp("rules", "rollback", "--yes")
    assert list(signed(loaded)) == ["1", "2", "3", "8", "9"]
    assert [r["state"] for r in loaded.json("held", "--all")] == ["passed"]


def test_a_changed_zone_or_key_is_derived_again(loaded):
    loaded.edit("source_value_map.csv", "UTC", "Asia/Tokyo")
    loaded.edit("model.yaml", "key: [id]", "key: [book, id]")
    release(loaded)
    assert loaded.rows("txn", "id system_from")[0] == ("1", "2025-01-30T15:00:00Z")
    assert len(signed(loaded)) == 4
    loaded.crisp("verify", "--rebuild")


def test_a_disabled_pass_leaves_its_column_null(loaded):
    loaded.edit("apply_order.csv", "FINANCIAL_SIGN,true", "FINANCIAL_SIGN,false")
    release(loaded)
    assert set(signed(loaded).values()) == {None}


def test_a_killed_release_leaves_every_source_as_it_was(loaded):
    loaded.edit(*RECOVERY)
    killed_after_the_first_source = """
import os, signal, sys
from crisp_assets.cli import main
from crisp_assets.governance import releasing
load = releasing.load_at_once
releasing.load_at_once = lambda *arguments: (load(*arguments), os.kill(os.getpid(), signal.SIGKILL))
main(["rules", "release", "--yes"])
"""
    ran = subprocess.run(
        [sys.executable, "-c", killed_after_the_first_source], env=os.environ | {"CRISP_PROGRAMME": str(loaded.root)}
    )
    assert ran.returncode == -signal.SIGKILL
    assert signed(loaded) == signed(loaded, "--warehouse-at", "before")
    assert len(loaded.json("rules", "log")) == 1
    release(loaded)
    assert (signed(loaded)["2"], signed(loaded)["9"]) == ("20.00", "7.00")
    loaded.crisp("verify", "--rebuild")


def test_check_needs_no_warehouse_and_reports_all_that_does_not_bind(project):
    books(project).crisp("rules", "check")
    project.edit("feeds/a.yaml", "book: book", "book: no_such_function(book)")
    project.edit("marts/net.sql", "sum(signed)", "sum(signd)")
    project.write("rules_data/marts/other.sql", "-- measures: totl\nSELECT sum(amount) AS total FROM span.txn")
    project.write(
        "rules_data/integrity_check.csv", "rule_id,feed,table,kind,condition\nODD,a,txn,condition,book + 1 > 0\n"
    )
    problems = project.crisp("rules", "check", status=2).err.splitlines()[1:]
    assert [line.split(": ")[0] for line in problems] == [
        "feeds/a.yaml:8",
        "integrity_check.csv:2",
        "marts/net.sql:1",
        "marts/other.sql:1",
    ]
    assert "Did you mean 'total'?" in problems[-1]
    assert not (project.root / "warehouse").exists()
