"""The one factory for a programme's `Definitions`."""

import warnings
from pathlib import Path
from typing import TYPE_CHECKING

import dagster as dg
from dagster._utils.schedules import is_valid_cron_string

from crisp_assets.defs.assets import source_assets
from crisp_assets.defs.marts import mart_asset
from crisp_assets.defs.resource import fixed_to
from crisp_assets.defs.runs import LOAD_JOB, PUBLISH_JOB
from crisp_assets.operations.validation import checked_operations
from crisp_assets.programme.operations import Operations, read_operations
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.releases import programme_in_force

if TYPE_CHECKING:
    from crisp_assets.defs.automation import Jobs


def build_definitions(folder: str | Path | None = None, *, loads_only: bool = False) -> dg.Definitions:
    """A programme's assets, checks, jobs, schedules and sensors, to serve alone or to merge into a Dagster project.

    They are built from the files of the release in force, so that loading them never opens the database.
    `loads_only` leaves out all that only the UI and the daemon use.
    """
    home = Home.find(folder)
    programme = programme_in_force(home)
    warnings.filterwarnings("ignore", category=dg.PreviewWarning)  # partitioned checks; pyproject.toml pins the version
    warnings.filterwarnings("ignore", "Parameter `owners`", dg.BetaWarning)  # Dagster's own use of it
    columns = {}
    if not loads_only:
        from crisp_assets.defs.columns import described_columns

        columns = described_columns(programme)
    stages = source_assets(programme, dg.StaticPartitionsDefinition(programme.sources), columns)
    marts = [mart_asset(mart, metadata=columns.get(f"marts/{name}")) for name, mart in programme.marts.items()]
    listed = [(LOAD_JOB, stages, "Takes one source from its landed files to Publish.")]
    listed += [(PUBLISH_JOB, marts, "Writes the marts whose inputs changed.")] if marts else []
    jobs: Jobs = {
        # A process for each step would cost seconds, and DuckDB has one writer anyway.
        name: dg.define_asset_job(name, assets, description=about, executor_def=dg.in_process_executor)
        for name, assets, about in listed
    }
    schedules, sensors = [], []
    if not loads_only:
        from crisp_assets.defs import automation
        from crisp_assets.defs.jobs import operator_jobs

        operations = read_operations(home.root)
        jobs |= {job.name: job for job in operator_jobs()}
        schedules = list(automation.schedules(programme, operations, jobs))
        sensors = automation.sensors(home, programme, operations, jobs)
    return dg.Definitions(
        assets=[*stages, *marts],
        jobs=list(jobs.values()),
        schedules=schedules,
        sensors=sensors,
        resources={"crisp": fixed_to(home)},
    )


def valid_operations(home: Home, destinations: bool = False) -> Operations:
    return checked_operations(home, programme_in_force(home), is_valid_cron_string, destinations)
