"""The steps of a run share one open database, and nothing else."""

import dagster as dg
import duckdb
import pytest

from crisp_assets.defs.factory import build_definitions
from crisp_assets.defs.resource import WarehouseResource, fixed_to
from crisp_assets.defs.runs import LOAD_JOB
from crisp_assets.warehouse.engine import Engine
from tests.operations.small import GOOD, land, small

SEEN = """SELECT current_setting('TimeZone'), current_setting('memory_limit'), current_setting('threads'),
    current_setting('preserve_insertion_order'), (SELECT count(*) FROM duckdb_tables() WHERE temporary)"""


def after(project, first):
    """What a step sees, when the step before it has done this."""

    @dg.op
    def earlier(crisp: WarehouseResource):
        with crisp.get_connection() as connection:
            connection.execute(first)

    @dg.op
    def later(crisp: WarehouseResource):
        with crisp.get_connection() as connection:
            beside = Engine().value(t"SELECT current_setting('memory_limit')")
            return [*connection.execute(SEEN).fetchone(), beside]

    @dg.job(name=LOAD_JOB, resource_defs={"crisp": fixed_to(project.home)})
    def job():
        earlier.alias("a")()
        later.alias("b")()

    result = job.execute_in_process(
        {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}, raise_on_error=False
    )
    assert [event.step_key for event in result.all_events if event.is_step_start] == ["a", "b"]
    return result.success, result.output_for_node("b")


@pytest.mark.parametrize(
    ("first", "succeeds"),
    [
        ("SET TimeZone = 'Asia/Tokyo'; CREATE TEMP TABLE left_over AS SELECT 1", True),
        ("SET preserve_insertion_order = true; SELECT error('stop')", False),
        ("CREATE TABLE more AS SELECT 1; SET debug_checkpoint_abort = 'before_header'; CHECKPOINT", False),
    ],
    ids=["session", "failure", "invalidated"],
)
def test_a_step_has_the_usual_settings_whatever_the_step_before_it_did(project, first, succeeds):
    small(project, "memory: 300 MiB\nthreads: 1").load()
    assert after(project, first) == (succeeds, ["UTC", "300.0 MiB", 1, False, 0, "300.0 MiB"])
    duckdb.connect(project.home.database, read_only=True).close()  # refused while this process still has it open


def test_a_users_asset_in_the_same_run_can_open_the_database_itself(project):
    @dg.asset(deps=[["marts", "fees"]])
    def total():
        with duckdb.connect(project.home.database, read_only=True) as connection:
            return connection.sql("SELECT sum(fee) FROM span.member").fetchall()

    land(small(project), 1, GOOD)
    project.load()
    own = dg.Definitions(assets=[total], jobs=[dg.define_asset_job("own", ["marts/fees", "total"])])
    job = dg.Definitions.merge(own, build_definitions(project.root)).resolve_job_def("own")
    assert job.execute_in_process().output_for_node("total") == [(30,)]


def test_a_step_can_hold_two_connections(project):
    @dg.asset
    def nested(crisp: WarehouseResource):
        with crisp.get_connection() as outer, crisp.get_connection() as inner:
            return [each.execute("SELECT count(*) FROM crisp_ledger.format").fetchall() for each in (outer, inner)]

    result = dg.materialize([nested], resources={"crisp": fixed_to(small(project).home)})
    assert result.output_for_node("nested") == [[(1,)], [(1,)]]
