"""Sources load in parallel, and a release or a decision waits for them all."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from crisp_assets.defs.runs import LOAD_JOB
from crisp_assets.warehouse.locks import Busy, sole_turn
from crisp_assets.warehouse.spark.cluster import Cluster
from tests.operations.small import GOOD, land, launch

pytestmark = pytest.mark.slow


def meet_while_archiving(monkeypatch, meanwhile=None):
    """Neither source's file is archived until the other's is on its way too."""
    both, call = threading.Barrier(2, meanwhile, timeout=120), Cluster.call

    def waiting(cluster, work):
        if getattr(work, "func", work).__name__ == "_archive":
            both.wait()
        return call(cluster, work)

    monkeypatch.setattr(Cluster, "call", waiting)


def assert_loaded(project):
    assert project.rows("fees", "source_system fees") == [("NORTH", "30.00"), ("SOUTH", "7.00")]
    assert sorted(row["file_id"] for row in project.json("query", "--sql", "FROM crisp_ledger.file")) == [1, 2]
    project.crisp("verify", "--rebuild")


@pytest.fixture
def landed(lake):
    land(lake, 1, GOOD)
    land(lake, 1, "M9,Thistlewick,7\n", "south")
    lake.crisp("rules", "release", "--yes")
    return lake


def test_a_command_loads_its_sources_together(landed, monkeypatch):
    meet_while_archiving(monkeypatch)
    threads = set()  # two that set logging up at once can deadlock
    monkeypatch.setattr("logging.config.dictConfig", lambda _: threads.add(threading.current_thread()))
    run = landed.crisp("run")
    assert threads <= {threading.current_thread()}
    assert run.err == ""
    summaries = [line for line in run.out.splitlines() if ": read" in line]
    assert [line.split(",")[0] for line in summaries] == ["NORTH: read 2", "SOUTH: read 1"]
    assert_loaded(landed)


def test_the_id_of_a_file_that_a_worker_may_still_be_writing_is_not_used_again(landed, monkeypatch):
    def lost(cluster, work, call=Cluster.call):
        if getattr(work, "func", work).__name__ == "_archive":
            raise ConnectionError
        return call(cluster, work)

    with monkeypatch.context() as patch, pytest.raises(ConnectionError):
        patch.setattr(Cluster, "call", lost)
        landed.load()
    landed.load()
    assert sorted(row["file_id"] for row in landed.json("query", "--sql", "FROM crisp_ledger.file")) == [2, 3]


def test_runs_from_the_ui_overlap_and_keep_a_release_out(landed, monkeypatch):
    def try_to_have_it():
        with pytest.raises(Busy, match="Dagster run"), sole_turn(landed.home, say=None):
            pass

    monkeypatch.setattr("logging.config.dictConfig", lambda _: None)  # the UI's runs are processes, and not threads
    assets = ["silver", "conform", "rules/feed_to_canon", "load_ready"]
    launches = [(LOAD_JOB, "NORTH"), ("__ASSET_JOB", "SOUTH", assets)]  # the second as a backfill does
    with ThreadPoolExecutor(3) as pool:
        meet_while_archiving(monkeypatch, lambda: pool.submit(try_to_have_it).result())
        assert all(run.success for run in pool.map(lambda each: launch(landed, *each), launches))
    assert_loaded(landed)
