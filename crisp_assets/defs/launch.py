"""Running the jobs in this process, on the programme's own instance, so that the runs show in the UI."""

import logging
import signal
import socket
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from multiprocessing.pool import ThreadPool
from typing import Any

import dagster as dg

from crisp_assets.conform.stages import needs_another_run
from crisp_assets.defs.factory import build_definitions
from crisp_assets.defs.history import own_instance, prune
from crisp_assets.defs.resource import IN_COMMAND
from crisp_assets.defs.runs import (
    ALL_SOURCES,
    COMMAND_TAG,
    LOAD_JOB,
    PUBLISH_JOB,
    fail_killed_runs,
    failure_of,
    plain_text,
)
from crisp_assets.errors import CrispError
from crisp_assets.programme.operations import read_operations
from crisp_assets.warehouse.choice import loads_at_once
from crisp_assets.warehouse.database import open_warehouse
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.releases import programme_in_force

_QUIET: dict[str, Any] = {"loggers": {"console": {}}}


@dataclass
class Report:
    """What one run did."""

    source: str | None  # None for the marts
    metadata: dict[str, dict[str, Any]] = field(default_factory=dict)  # by asset
    failed_checks: dict[str, tuple[str, dict[str, Any]]] = field(default_factory=dict)  # description and metadata
    errors: list[str] = field(default_factory=list)


def run_jobs(
    home: Home, sources: Sequence[str], say: Callable[[str], None], warn: Callable[[str], None]
) -> Iterator[Report]:
    """A run for each source, then one for the marts. A source that fails does not stop the others."""
    definitions = dg.Definitions.merge(
        build_definitions(home.root, loads_only=True), dg.Definitions(loggers={"console": _progress(say)})
    )
    programme = programme_in_force(home)
    with own_instance(home) as instance:
        fail_killed_runs(home, instance, warn, own_instance=True, has_turn=True)

        @_stoppable()
        def execute(job: dg.JobDefinition, source: str | None, instance: dg.DagsterInstance = instance) -> Report:
            with IN_COMMAND.set(True):
                result = job.execute_in_process(
                    instance=instance,
                    partition_key=source,
                    raise_on_error=False,
                    run_config=_QUIET,
                    tags={COMMAND_TAG: "run"},
                )
            return _report(source, result)

        handlers = instance.get_yaml_python_handlers()

        def in_thread(source: str) -> Report:
            with own_instance(home) as own:
                # Each run would set logging up again to find them, which deadlocks with a run that is logging.
                vars(own)["get_yaml_python_handlers"] = lambda: handlers
                return execute(load, source, own)

        load, at_once = definitions.resolve_job_def(LOAD_JOB), min(loads_at_once(home), len(sources))
        failed = set()
        for report in _together(in_thread, sources, at_once) if at_once > 1 else (execute(load, s) for s in sources):
            yield report
            failed |= {report.source} if report.errors else set()
        if any(check.runs_on == "conform" for check in programme.checks):
            # A row that refers to another source's may have been held only because its own source ran first.
            for source in (source for source in sources if source not in failed):
                with open_warehouse(home) as warehouse:
                    again = needs_another_run(warehouse, source)
                if again:
                    yield execute(load, source)
        if programme.marts:
            yield execute(definitions.resolve_job_def(PUBLISH_JOB), None)
        prune(instance, read_operations(home.root).keep_runs.length)


def _together(work: Callable[[str], Report], sources: Sequence[str], threads: int) -> Iterator[Report]:
    """In the sources' order. This pool's threads end with the process, so Ctrl-C does not wait for their loads."""
    with ThreadPool(threads) as pool:
        yield from pool.imap(work, sources)


@contextmanager
def _stoppable() -> Iterator[None]:
    """Dagster takes Ctrl-C and SIGTERM for itself. It fails one step, or between steps forgets them."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    heard, wakeup = socket.socketpair()
    with heard, wakeup:
        heard.setblocking(False)
        wakeup.setblocking(False)
        usual_fd, usual_handler = signal.set_wakeup_fd(wakeup.fileno()), signal.getsignal(signal.SIGTERM)
        try:
            yield
        finally:
            signal.set_wakeup_fd(usual_fd)
            signal.signal(signal.SIGTERM, usual_handler)
            with suppress(BlockingIOError):
                if {signal.SIGINT, signal.SIGTERM} & set(heard.recv(4096)):
                    raise CrispError("Interrupted. Nothing is half applied, and the next run finishes the work.")


def _progress(say: Callable[[str], None]) -> dg.LoggerDefinition:
    """The console gets what the assets log, and Dagster's own events go only to its event log."""

    class Progress(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            meta = getattr(record, "dagster_meta", {})
            if record.levelno == logging.INFO and not meta.get("dagster_event"):
                say(meta.get("orig_message", record.getMessage()))

    @dg.logger
    def console(_: dg.InitLoggerContext) -> logging.Logger:
        logger = logging.Logger("crisp")
        logger.addHandler(Progress())
        return logger

    return console


def _report(source: str | None, result: dg.ExecuteInProcessResult) -> Report:
    report = Report(source)
    for event in result.get_asset_materialization_events():
        made = event.step_materialization_data.materialization
        report.metadata[made.asset_key.to_user_string()] = {name: entry.value for name, entry in made.metadata.items()}
    for check in result.get_asset_check_evaluations():
        if not check.passed and check.check_name != ALL_SOURCES:
            report.failed_checks[check.check_name] = (
                plain_text(check),
                {n: e.value for n, e in check.metadata.items()},
            )
    report.errors += map(failure_of, result.get_step_failure_events())
    if not result.success and not report.errors:
        report.errors.append(f"run {result.run_id} failed: see it in `crisp ui`")
    return report
