"""The folder of the programme's own Dagster instance."""

from pathlib import Path

from crisp_assets.warehouse.choice import loads_at_once
from crisp_assets.warehouse.files import replacing
from crisp_assets.warehouse.home import Home

_SETTINGS = """\
telemetry:
  enabled: false
nux:
  enabled: false
# DuckDB has one writer, so there runs from the UI take turns. On Spark, make this the engine's sources_at_once.
concurrency:
  runs:
    max_concurrent_runs: %d
run_queue:
  dequeue_interval_seconds: 1
# The assets write to the event log, and nothing to standard output.
compute_logs:
  module: dagster._core.storage.noop_compute_log_manager
  class: NoOpComputeLogManager
# Fails a run that never starts.
run_monitoring:
  enabled: true
# Runs are kept for `keep_runs` in operations.yaml.
retention:
  schedule:
    purge_after_days: 90
  sensor:
    purge_after_days: {skipped: 1, failure: 30, success: 90, started: 30}
"""


def dagster_home(home: Home) -> Path:
    """Its settings are written once, and are the operator's to edit after that."""
    folder = home.folder("dagster")
    if not (folder / "dagster.yaml").exists():
        with replacing(folder / "dagster.yaml") as draft:
            draft.write_text(_SETTINGS % loads_at_once(home))
    return folder


def url_file(home: Home) -> Path:
    return home.warehouse / "dagster" / "url"


def served_url(home: Home) -> str:
    """Where `crisp ui` last listened."""
    return url_file(home).read_text() if url_file(home).exists() else "http://127.0.0.1:3000"
