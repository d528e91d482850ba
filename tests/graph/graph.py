"""The example's graph, materialised a few assets at a time as an operator might."""

import shutil

import dagster as dg
import duckdb

from crisp_assets.defs.factory import build_definitions
from crisp_assets.defs.runs import LOAD_JOB
from tests.harness import Project

SOURCE = "PRIMARY_PAS"
PASSES = [
    f"rules/{name}"
    for name in ("feed_to_canon", "source_value_map", "financial_sign", "lifecycle", "measure_eligibility")
]


def materialise(project, *assets, source=SOURCE):
    job = build_definitions(project.root, loads_only=True).resolve_job_def(LOAD_JOB)
    return job.execute_in_process(
        asset_selection=[dg.AssetKey.from_user_string(asset) for asset in assets],
        partition_key=source,
        raise_on_error=False,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
    )


def failure(result):
    (event,) = result.get_step_failure_events()
    return event.step_failure_data.user_failure_data.description


def copy_of(project, folder):
    return Project(shutil.copytree(project.root, folder / "copy"))


def on_pending(project, query):
    """`{entity/part}` stands for that table of the pending load."""
    with duckdb.connect(project.home.warehouse / "work" / f"{SOURCE}.pending") as pending:
        return pending.execute(query.replace("{", f'"{SOURCE}/').replace("}", '"')).fetchall()


def accepted(project):
    """How many loads and rows the history has."""
    tables = project.sql("SELECT table_name FROM duckdb_tables() WHERE schema_name = 'sp_core_conform'")
    counts = " + ".join(f"(SELECT count(*) FROM sp_core_conform.{table})" for (table,) in tables)
    return project.sql(f"SELECT (SELECT count(*) FROM crisp_ledger.load), {counts}")[0]
