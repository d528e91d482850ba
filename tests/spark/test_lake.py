"""The history in Delta: what becomes visible, and what moves there."""

import shutil
import subprocess
import sys
from pathlib import Path

import duckdb
import pyarrow.parquet as pq
import pytest

from crisp_assets.conform import gate, pending, stages
from crisp_assets.conform import load as trusted_load
from crisp_assets.silver import archiving
from crisp_assets.silver.intake import take_in
from crisp_assets.warehouse.database import open_warehouse
from tests.harness import Project
from tests.operations.small import BAD, GOOD, identified, land, small

pytestmark = pytest.mark.slow


def in_delta(project):
    """The fees that any reader of the Delta tables finds."""
    with open_warehouse(project.home) as warehouse:
        read = warehouse.engine._cluster.session.read.format("delta")
        tables = project.root.parent.rglob("sp_core_conform/member/*")
        rows = [row for table in tables for row in read.load(str(table)).where("fee IS NOT NULL").collect()]
    return sorted(int(row.fee) for row in rows)


def test_the_local_cluster_reads_and_validates_the_rows_and_the_client_does_neither(tmp_path, monkeypatch):
    project = small(Project(tmp_path / "programme", "engine: {kind: spark, remote: local-cluster}\n"))
    monkeypatch.setattr(archiving, "_write_new", None)
    monkeypatch.setattr(gate.pa.DataFrameSchema, "validate", None)
    land(project, 1, GOOD)
    project.crisp("run")
    assert in_delta(project) == [10, 20]
    assert pq.read_table(project.home.warehouse / "publish/fees.parquet")["fees"].to_pylist() == [30]
    code = "import crisp_assets; print(crisp_assets.open().query('fees').fees[0])"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=project.root, text=True) == "30.00\n"
    assert list(project.home.warehouse.glob("work/spark/*")) == []
    with duckdb.connect(project.home.database) as other:
        assert other.sql("FROM crisp_lake.member").fetchall() == []
        with pytest.raises(duckdb.CatalogException, match="read it with crisp query"):
            other.sql("FROM span.member")


def test_an_error_on_a_worker_is_reported_as_on_duckdb_and_shows_no_personal_value(lake):
    lake.write("rules_data/marts/odd.sql", "SELECT CAST(name AS INTEGER) AS n FROM span.member")
    land(lake, 1, GOOD)
    land(lake, 1, GOOD, "south").write_text("id,title\nM1,x\n")
    crisp = Path(sys.executable).with_name("crisp")
    run = subprocess.run([crisp, "run", "--quiet"], cwd=lake.root, capture_output=True, text=True, check=False)
    assert "south/member_2025-01-01.csv" in run.stdout
    assert [file["state"] for file in lake.json("extracts") if file["feed"] == "south"] == ["refused"]
    error, *others = run.stderr.splitlines()
    assert not others, run.stderr
    assert "marts/odd.sql fails on the data (ConversionException, whose message may quote personal data" in error


def test_pandera_stops_a_damaged_load(lake):
    land(lake, 1, GOOD)
    lake.crisp("rules", "release", "--yes")
    with open_warehouse(lake.home) as warehouse:
        take_in(warehouse, "NORTH")
        stages.conform(warehouse, "NORTH")
        stages.run_pass(warehouse, "NORTH", "feed_to_canon")
        with pending.resumed(warehouse, "NORTH") as load:
            warehouse.engine.run(t"UPDATE {load.table('member', 'rows')} SET system_from = NULL WHERE fee = 20")
        assert stages.load_ready(warehouse, "NORTH").violations == ["member: system_from fails 'not_nullable'"]
    assert lake.rows("member", "fee") == []


def test_rows_that_the_ledger_never_listed_are_not_read_and_leave_delta(lake, monkeypatch):
    land(lake, 1, GOOD)
    lake.load()
    land(lake, 2, "M1,Quillfeather,11\nM2,Marrowbone,20\n")
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(trusted_load, "_record", lambda *_: 1 / 0)
        lake.load()
    assert len(list(lake.root.parent.glob("lake/*/member/*/_write=*"))) == 3
    assert lake.rows("member", "fee") == [("10.00",), ("20.00",)]
    assert in_delta(lake) == [10, 20]
    lake.load()
    assert lake.rows("member", "fee") == [("11.00",), ("20.00",)]


def test_a_plan_leaves_nothing_and_a_release_can_add_and_widen_columns(lake):
    lake.edit("feeds/north.yaml", "name: name", "name: \"'same'\"")
    land(lake, 1, GOOD)
    lake.load()
    lake.crisp("mark", "before")
    lake.edit("model.yaml", "fee: decimal(18,2)", "fee: decimal(20,4)\n      seen: timestamp")
    lake.edit("feeds/north.yaml", "fee: fee}", "fee: fee * 1.0001, seen: _extract_time}")
    lake.crisp("rules", "plan")
    assert in_delta(lake) == [10, 20]
    lake.crisp("rules", "release", "--yes")
    assert lake.rows("member", "fee seen") == [("10.0010", "2025-01-01T00:00:00Z"), ("20.0020", "2025-01-01T00:00:00Z")]
    assert lake.rows("member", "name fee", "--warehouse-at", "before") == [("same", "10.00"), ("same", "20.00")]
    lake.crisp("verify", "--rebuild")


def test_verify_finds_a_row_that_was_edited_in_delta(lake):
    land(lake, 1, GOOD)
    lake.load()
    [table] = lake.root.parent.glob("lake/*/member/*")
    with open_warehouse(lake.home) as warehouse:
        warehouse.engine._cluster.session.sql(f"UPDATE delta.`{table}` SET name = 'other' WHERE member_id = 'M1'")
    assert "its rows were edited" in lake.crisp("verify", status=1).text


def test_a_wrong_location_is_an_error_and_not_an_empty_history(lake, tmp_path):
    land(lake, 1, GOOD)
    lake.load()
    shutil.move(tmp_path / "lake", tmp_path / "elsewhere")
    assert "has 0 rows where the ledger lists 2" in lake.crisp("query", "member", status=1).err
    lake.write("operations.yaml", lake.engine.replace("/lake}", "/elsewhere}"))
    assert lake.rows("fees", "fees") == [("30.00",)]
    assert "Nor are the Delta tables" in lake.crisp("backup", tmp_path / "copy").out
    lake.write("operations.yaml", "")
    assert "history is in Delta" in lake.crisp("query", "member", status=2).err


def test_a_migrated_programme_gives_every_earlier_answer_and_goes_on_loading(project, spark):
    def answers():
        asked = [("member", *at) for at in ([], ["--warehouse-at", "first"], ["--system-at", "2025-01-02"])]
        asked += [("fees",), ("--sql", "FROM sp_core_conform.member ORDER BY assertion_id")]
        return [project.json("query", *each) for each in asked], project.json("held", "--all")

    land(identified(project), 1, GOOD)
    land(project, 1, GOOD, "south")
    project.load()
    project.crisp("mark", "first")
    land(project, 5, "M1,Quillfeather,15\nM2,Marrowbone,-1\n")
    project.load()
    before = answers()

    project.write("operations.yaml", spark)
    assert "member: 5 rows" in project.crisp("migrate").out
    assert in_delta(project) == [10, 10, 15, 20, 20]
    assert answers() == before
    assert "in Delta already" in project.crisp("migrate", status=2).err

    land(project, 3, BAD.replace("10", "12"))
    project.load()
    assert project.rows("fees", "fees", "--system-at", "2025-01-04") == [("32.00",), ("30.00",)]
    assert project.json("query", "member", "--warehouse-at", "first") == before[0][1]
    project.crisp("verify", "--rebuild")
