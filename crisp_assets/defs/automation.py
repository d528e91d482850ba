"""Schedules and sensors. A sensor only looks and asks for runs, and never waits for the warehouse."""

import json
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress

import dagster as dg
import duckdb
from dagster._core.definitions.unresolved_asset_job_definition import UnresolvedAssetJobDefinition

from crisp_assets.audit.freshness import late_feeds
from crisp_assets.defs.history import is_own, prune
from crisp_assets.defs.runs import (
    CHECK_JOB,
    LOAD_JOB,
    PARTITION_TAG,
    PUBLISH_JOB,
    STAGES,
    fail_killed_runs,
    record_crash,
)
from crisp_assets.governance.decisions import referring_sources
from crisp_assets.operations.alerts import record
from crisp_assets.operations.board import fingerprint
from crisp_assets.operations.delivery import deliver_alerts
from crisp_assets.operations.validation import zones_of
from crisp_assets.programme.operations import Operations
from crisp_assets.programme.programme import Programme
from crisp_assets.silver import landing
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse, is_lock_error, read_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import Busy, sole_turn, turn
from crisp_assets.warehouse.releases import drift, pointed_release

type Jobs = dict[str, dg.JobDefinition | UnresolvedAssetJobDefinition]

LONGEST_UNREST = 600  # seconds: a source whose files never stop coming is loaded all the same
# Dagster abandons a sensor's tick after 60 seconds. One tick of `crashed_runs` handles up to five runs.
ALERT_TIMEOUT_SECONDS, PRUNE_TIMEOUT_SECONDS, CRASH_ALERT_TIMEOUT_SECONDS = 30, 5, 6
RETRY_TAG = "crisp/retry_of"
_ON, _OFF = dg.DefaultSensorStatus.RUNNING, dg.DefaultSensorStatus.STOPPED


def schedules(programme: Programme, operations: Operations, jobs: Jobs) -> Iterator[dg.ScheduleDefinition]:
    def schedule(name: str, cron: str, zone: str, sources: Sequence[str]) -> dg.ScheduleDefinition:
        return dg.ScheduleDefinition(
            name,
            job=jobs[LOAD_JOB],
            cron_schedule=cron,
            execution_timezone=zone,
            execution_fn=lambda _: (dg.RunRequest(run_key=source, partition_key=source) for source in sources),
            default_status=dg.DefaultScheduleStatus.RUNNING,
            description=f"Loads {', '.join(sources)}.",
        )

    for source, when in operations.schedules.items():
        if source in programme.sources:
            zone = when.timezone or zones_of(programme, source)[0]
            yield schedule(f"load_{source.replace('-', '_')}", when.cron, zone, [source])
    if every := operations.backfill:
        yield schedule("backfill", every.cron, every.timezone or programme.model.timezone, programme.sources)


def sensors(home: Home, programme: Programme, operations: Operations, jobs: Jobs) -> list[dg.SensorDefinition]:
    named = operations.watch_landing
    watched = [source for source in programme.sources if isinstance(named, bool) or source in named]
    settle = operations.settle.length.total_seconds()

    @dg.sensor(job=jobs[LOAD_JOB], minimum_interval_seconds=10, default_status=_ON if named else _OFF)
    def landed_files(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Loads a source once its files in landing/ have changed, and then stayed as they are for `settle`."""
        before, after, requests, now = json.loads(context.cursor or "{}"), {}, [], time.time()
        for source in watched:
            files = _landed(home, programme, source)
            asked, seen, changed_at, waiting_since = before.get(source, ("", "", now, now))
            changed_at = changed_at if files == seen else now
            if files == asked or not files:
                asked, waiting_since = files, None
            elif (waiting_since := waiting_since or now) < now - max(
                LONGEST_UNREST, 4 * settle
            ) or changed_at <= now - settle:
                if not _queued(context.instance, LOAD_JOB, source):
                    requests.append(dg.RunRequest(partition_key=source))
                asked, waiting_since = files, None
            after[source] = asked, files, changed_at, waiting_since
        return dg.SensorResult(requests, cursor=json.dumps(after))

    following = [jobs[name] for name in (LOAD_JOB, PUBLISH_JOB) if name in jobs]

    @dg.sensor(jobs=following, minimum_interval_seconds=15, default_status=_ON)
    def after_loads(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """After a load, tries again the rows that refer to it, and publishes the marts."""
        instance, requests = context.instance, []
        last = instance.get_latest_materialization_event(dg.AssetKey("publish"))
        if not last or context.cursor == last.run_id:
            return dg.SensorResult(skip_reason="No source has been loaded since the last time.")
        if any(check.runs_on == "conform" for check in programme.checks):
            with _looking(home) as warehouse:
                if not warehouse:
                    return dg.SensorResult(skip_reason="The warehouse is in use.")
                load_id = ledger.next_id(warehouse.engine, "load")
                requests += [
                    dg.RunRequest(f"{source} {warehouse.release_id} {load_id}", job_name=LOAD_JOB, partition_key=source)
                    for source in referring_sources(warehouse)
                    if source in programme.sources and not _queued(instance, LOAD_JOB, source)
                ]
        published = instance.get_run_records(dg.RunsFilter(job_name=PUBLISH_JOB), limit=1)
        begun = published[0].start_time or 0 if published else 0
        if programme.marts and begun < last.timestamp and not _queued(instance, PUBLISH_JOB):
            requests.append(dg.RunRequest(job_name=PUBLISH_JOB))
        return dg.SensorResult(requests, cursor=last.run_id)

    @dg.sensor(job=jobs[CHECK_JOB], minimum_interval_seconds=30, default_status=_ON)
    def upkeep(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Has the checks evaluated when a feed falls late, rules are edited or released, or someone decides.

        It also fails killed runs, sends the alerts that are waiting, and deletes runs older than `keep_runs`.
        """
        if not pointed_release(home):
            return dg.SensorResult(skip_reason="Nothing has run yet.")
        own, warn = is_own(home, context.instance), context.log.warning
        deadline = time.monotonic() + ALERT_TIMEOUT_SECONDS
        fail_killed_runs(home, context.instance, warn, own_instance=own, has_turn=False, deadline=deadline)
        with _looking(home) as warehouse:
            state = _state(warehouse) if warehouse else None
        if state:
            record(home, {}, None, warn, deadline=deadline)
        elif operations.alerts:  # a running command composes its own alerts when it ends
            deliver_alerts(home, operations.alerts, warn, deadline)
        if own:
            prune(context.instance, operations.keep_runs.length, time.monotonic() + PRUNE_TIMEOUT_SECONDS)
        if state in (None, context.cursor or _UNTOUCHED) or _queued(context.instance, CHECK_JOB):
            return dg.SensorResult(skip_reason="Nothing has changed." if state else "The warehouse is in use.")
        return dg.SensorResult([dg.RunRequest()], cursor=state)

    @dg.run_failure_sensor(request_job=jobs[LOAD_JOB], minimum_interval_seconds=30, default_status=_ON)
    def crashed_runs(context: dg.RunFailureSensorContext) -> dg.RunRequest | None:
        """Alerts of a run that was killed or never started, and tries a load once more."""
        run = context.dagster_run
        ours = run.job_name in jobs or any(key.to_user_string() in STAGES for key in run.asset_selection or ())
        if not ours or context.get_step_failure_events():
            return None
        deadline = time.monotonic() + CRASH_ALERT_TIMEOUT_SECONDS
        latest = record_crash(home, context.instance, run, context.log.warning, deadline)
        source = run.tags.get(PARTITION_TAG)
        automatic = run.tags.keys() & {"dagster/sensor_name", "dagster/schedule_name"}
        if latest and automatic and source in programme.sources and RETRY_TAG not in run.tags:
            return dg.RunRequest(run.run_id, partition_key=source, tags={RETRY_TAG: run.run_id})
        return None

    return [landed_files, after_loads, upkeep, crashed_runs]


def _landed(home: Home, programme: Programme, source: str) -> str:
    """Empty if the source has no files. It changes with any of them, and with a release, which may let one in."""
    signatures = []
    for feed in (feed for name, feed in programme.feeds.items() if programme.source_of[name] == source):
        for item in (item for items in landing.scan(home.landing, feed).tables.values() for item in items):
            with suppress(FileNotFoundError):
                signatures.append(ascii((feed.name, item.name, landing.signature(item.path))))
    return fingerprint([*signatures, str(pointed_release(home) or 1)]) if signatures else ""


def _queued(instance: dg.DagsterInstance, job: str, source: str | None = None) -> bool:
    """Such a run has yet to start, so it will see whatever another would. One of some assets only does not count."""
    tags = {PARTITION_TAG: source} if source else None
    runs = instance.get_runs(dg.RunsFilter(job_name=job, statuses=[dg.DagsterRunStatus.QUEUED], tags=tags))
    return any(run.tags.keys() & {"dagster/sensor_name", "dagster/schedule_name"} for run in runs)


@contextmanager
def _looking(home: Home) -> Iterator[Warehouse | None]:
    with ExitStack() as stack:
        try:
            stack.enter_context(sole_turn(home, say=None))
            stack.enter_context(turn(home, "database", say=None))
        except Busy:
            yield None
        else:
            yield None if _is_locked_by_client(home) else stack.enter_context(read_warehouse(home))


def _is_locked_by_client(home: Home) -> bool:
    """Return whether another DuckDB client has the file open for writing. `read_warehouse` would wait for it."""
    try:
        duckdb.connect(home.database, read_only=True).close()
    except duckdb.Error as error:  # `read_warehouse` reports any other error
        return is_lock_error(error)
    return False


_UNTOUCHED = json.dumps([1, 0, False, []])


def _state(warehouse: Warehouse) -> str:
    """What can change a check's result with no load."""
    decided = t"crisp_ledger.event WHERE kind IN ('accepted', 'retracted') OR kind LIKE 'waived%'"
    late = [late.name for source in warehouse.programme.sources for late in late_feeds(warehouse, source)]
    edited = bool(drift(warehouse.home, warehouse.release_id))
    return json.dumps([warehouse.release_id, warehouse.engine.count(decided), edited, late])
