"""Resends, retractions, a switch of mode, and the warehouse's own clock."""

from datetime import timedelta

from crisp_assets.warehouse import ledger
from tests.history.cases import MODEL, feed, versions

SNAPSHOT = feed("extract: snapshot, key: id")


def test_retracting_a_resend_and_then_its_extract_undoes_each_and_keeps_the_past(project):
    project.rules(MODEL, {"f": SNAPSHOT})
    project.land("f/t_2025-01-01.csv", "id,value\nk,A\n")
    project.land("f/t_2025-02-01.csv", "id,value\nk,B\n")
    project.load()
    project.land("f/t_2025-02-01.csv", "id,value\nk,C\n")
    project.load()
    project.crisp("mark", "resent")

    def states():
        return [(row["extract_id"], row["file_id"], row["state"]) for row in project.json("extracts")]

    assert versions(project, "k") == [("A", "01-01", "02-01"), ("C", "02-01", None)]
    assert states() == [("E1", "F1", "loaded"), ("E2", "F2", "replaced"), ("E2", "F3", "loaded")]
    project.crisp("retract", "F3")
    assert versions(project, "k") == [("A", "01-01", "02-01"), ("B", "02-01", None)]
    project.crisp("retract", "E2", "--reason", "test data")
    assert project.load()["SRC"].load_id is None  # though the file is still in landing/
    assert versions(project, "k") == [("A", "01-01", None)]
    assert states() == [("E1", "F1", "loaded"), ("E2", "F2", "retracted"), ("E2", "F3", "retracted")]
    assert project.rows("fact", "value", "--warehouse-at", "resent") == [("C",)]


def test_equal_payments_are_two_and_a_resend_replaces_only_its_own_file(project):
    project.rules(MODEL, {"f": feed("extract: append", columns="{id: _row_key, value: value}")})
    project.land("f/t_2025-01-01.csv", "value\n10\n10\n")
    project.land("f/t_2025-02-01.csv", "value\n10\n20\n")
    project.land("f/t_2025-03-01.csv", "value\n30\n")
    project.load()
    assert sorted(project.rows("fact", "value")) == [("10",), ("10",), ("10",), ("20",), ("30",)]
    project.land("f/t_2025-02-01.csv", "value\n25\n10\n")
    project.land("f/t_2025-03-01.csv", "value\n")
    counts = project.load()["SRC"].counts
    assert sorted(project.rows("fact", "value")) == [("10",), ("10",), ("10",), ("25",)]
    assert (counts.new, counts.corrected, counts.retired) == (1, 0, 2)


def test_switching_mode_rewrites_nothing_and_later_closes_are_tombstones(project):
    project.rules(f"immutability: interval_close{MODEL}", {"f": SNAPSHOT})
    project.land("f/t_2025-01-01.csv", "id,value\nk,A\n")
    project.land("f/t_2025-02-01.csv", "id,value\nk,B\n")
    project.load()

    def table():
        return project.sql("DESCRIBE sp_core_conform.fact"), project.sql("FROM sp_core_conform.fact ORDER BY ALL")

    before = table()
    project.edit("model.yaml", "interval_close", "strict_tombstone")
    project.crisp("rules", "release", "--yes", "--reason", "audit")
    assert table() == before
    project.land("f/t_2025-03-01.csv", "id,value\nk,C\n")
    project.load()
    assert table()[1][:2] == before[1]
    assert versions(project, "k") == [("A", "01-01", "02-01"), ("B", "02-01", "03-01"), ("C", "03-01", None)]


def test_a_clock_that_steps_back_does_not_reorder_loads(project, monkeypatch):
    project.rules(MODEL, {"f": SNAPSHOT})
    project.land("f/t_2025-01-01.csv", "id,value\nk,A\n")
    first = project.load()["SRC"].warehouse_time
    project.crisp("mark", "first")
    monkeypatch.setattr(ledger, "now", lambda: first - timedelta(hours=1))
    project.land("f/t_2025-02-01.csv", "id,value\nk,B\n")
    assert project.load()["SRC"].warehouse_time > first
    assert project.rows("fact", "value") == [("B",)]
    assert project.rows("fact", "value", "--warehouse-at", "first") == [("A",)]


def test_a_warehouse_of_a_newer_format_is_refused(project):
    project.rules(MODEL, {"f": SNAPSHOT}).load()
    project.sql("UPDATE crisp_ledger.format SET version = version + 2")
    assert "upgrade crisp" in project.crisp("query", "fact", status=1).err


def test_the_latest_system_time_forgets_a_retracted_extract(project):
    project.rules(MODEL, {"f": SNAPSHOT})
    for name, value in (("2025-01-31", 1), ("2026-01-31", 2)):
        project.land(f"f/t_{name}.csv", f"id,value\na,{value}\n")
        project.load()
    project.crisp("retract", "F2")
    assert project.json("query", "--sql", "SELECT system_at FROM span.as_of") == [{"system_at": "2025-01-31T00:00:00Z"}]


def test_a_past_query_keeps_its_answer_when_the_models_zone_changes(project):
    project.rules(f"timezone: UTC\n{MODEL}", {"f": SNAPSHOT})
    project.land("f/t_2025-01-31.csv", "id,value\na,1\n")
    project.load()
    project.crisp("mark", "then")
    project.edit("model.yaml", "UTC", "Europe/Berlin")
    project.crisp("rules", "release", "--yes", "--reason", "moved")
    assert project.rows("fact", "id", "--system-at", "2025-01-31", "--warehouse-at", "then") == [("a",)]
    assert project.rows("fact", "id", "--system-at", "2025-01-31") == []


def test_a_run_without_the_database_leaves_the_archive_alone(project):
    project.rules(MODEL, {"f": SNAPSHOT})
    project.land("f/t_2025-01-31.csv", "id,value\na,1\n")
    project.load()
    project.home.database.unlink()
    assert "would overwrite warehouse/archive" in project.crisp("run", status=1).err
    assert not project.home.database.exists()
