"""The programme's own Dagster instance: making it, and keeping its history within bounds."""

import math
import shutil
import time
from datetime import timedelta
from pathlib import Path

import dagster as dg
import yaml
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import SqlEventLogStorage, SqliteEventLogStorage
from dagster._core.storage.event_log.schema import AssetCheckExecutionsTable

from crisp_assets.defs.event_log import KeptOpenEventLog
from crisp_assets.defs.runs import PARTITION_TAG
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.instance import dagster_home
from crisp_assets.warehouse.locks import turn

AT_ONCE = 100  # runs deleted by one call, so that a backlog holds nothing up
_ENDED = [dg.DagsterRunStatus.SUCCESS, dg.DagsterRunStatus.FAILURE, dg.DagsterRunStatus.CANCELED]


def own_instance(home: Home) -> dg.DagsterInstance:
    """Dagster cannot open SQLite files whose making was cut short, so those are made again."""
    with turn(home, "instance", say=lambda _: None):
        folder = dagster_home(home)
        # A marker for each directory: one whose storage is in PostgreSQL never exists, and the other must be kept.
        markers = []
        for directory in (folder / "history", folder / "schedules"):
            if (marker := directory.with_suffix(".incomplete")).exists() or not directory.exists():
                marker.touch()
                markers.append(marker)
                shutil.rmtree(directory, ignore_errors=True)
        # Dagster looks for its settings by a pattern, so in a folder with brackets it would go by its defaults.
        settings = yaml.safe_load((folder / "dagster.yaml").read_bytes()) or {}
        overrides = settings | _quicker(folder, settings)
        instance = dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(folder), overrides=overrides))
        if markers:
            instance.get_runs_count()  # the storage is made at its first use
            instance.all_asset_keys()
            instance.all_instigator_state()
        for marker in markers:
            marker.unlink()
        return instance


def _quicker(folder: Path, settings: dict[str, object]) -> dict[str, object]:
    """Unless the operator has chosen a storage."""
    if any(key.endswith("storage") for key in settings):
        return {}
    config = {"base_dir": str(folder / "history" / "runs")}
    return {"event_log_storage": {"module": KeptOpenEventLog.__module__, "class": "KeptOpenEventLog", "config": config}}


def is_own(home: Home, instance: dg.DagsterInstance) -> bool:
    return Path(instance.root_directory).resolve() == (home.warehouse / "dagster").resolve()


def prune(instance: dg.DagsterInstance, keep: timedelta, deadline: float = math.inf) -> None:
    """Delete runs older than `keep`, until `deadline` on the monotonic clock.

    Each job's last success in each partition stays, since the UI shows it as the asset's state.
    """
    storage, deleted = instance.event_log_storage, 0
    for run in reversed(instance.get_runs(dg.RunsFilter(statuses=_ENDED, created_before=ledger.now() - keep))):
        tags = {PARTITION_TAG: run.tags[PARTITION_TAG]} if PARTITION_TAG in run.tags else None
        alike = dg.RunsFilter(job_name=run.job_name, statuses=[dg.DagsterRunStatus.SUCCESS], tags=tags)
        if instance.get_run_ids(alike, limit=1) == [run.run_id]:
            continue
        instance.delete_run(run.run_id)
        # Dagster leaves a deleted run's check results, and its emptied file.
        if isinstance(storage, SqlEventLogStorage):
            with storage.index_connection() as connection:
                connection.execute(
                    AssetCheckExecutionsTable.delete().where(AssetCheckExecutionsTable.c.run_id == run.run_id)
                )
        if isinstance(storage, SqliteEventLogStorage):
            for suffix in ("", "-wal", "-shm"):
                Path(storage.path_for_shard(run.run_id) + suffix).unlink(missing_ok=True)
        shutil.rmtree(Path(instance.storage_directory()) / run.run_id, ignore_errors=True)
        if (deleted := deleted + 1) == AT_ONCE or time.monotonic() > deadline:
            return
