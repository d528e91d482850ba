"""Schedules and sensors, a tick at a time."""

import socket
import subprocess
import sys
import threading
import time
from datetime import timedelta
from itertools import count
from types import SimpleNamespace

import dagster as dg
import pytest

from crisp_assets.defs import automation, runs
from crisp_assets.defs.factory import build_definitions
from crisp_assets.defs.history import own_instance
from crisp_assets.operations.alerts import Findings, record, undelivered
from crisp_assets.operations.board import Problem
from crisp_assets.warehouse import ledger
from tests.operations.small import BAD, GOOD, checks_of, land, launch, small


@pytest.fixture
def ticks(project):
    """For a sensor, a function that evaluates it and gives the jobs and partitions that it asks for."""

    def of(name):
        definitions, cursor = build_definitions(project.root), [None]

        def tick():
            with own_instance(project.home) as instance:
                context = dg.build_sensor_context(instance, cursor[0], definitions=definitions)
                result = definitions.resolve_sensor_def(name).evaluate_tick(context)
            cursor[0] = result.cursor
            return [request.partition_key or request.job_name or name for request in result.run_requests]

        return tick

    return of


def test_a_schedule_is_in_its_sources_zone_and_the_backfill_asks_for_every_partition(project):
    settings = "schedules:\n  NORTH: 0 6 * * *\n  SOUTH: {cron: 0 7 * * 1-5, timezone: Asia/Tokyo}\nbackfill: '@weekly'"
    definitions = build_definitions(small(project, settings).root)
    context = dg.build_schedule_context(repository_def=definitions.get_repository_def())
    found = {
        s.name: (
            s.cron_schedule,
            s.execution_timezone,
            [r.partition_key for r in s.evaluate_tick(context).run_requests],
        )
        for s in definitions.schedules
        if s.default_status == dg.DefaultScheduleStatus.RUNNING
    }
    assert found == {
        "load_NORTH": ("0 6 * * *", "Europe/London", ["NORTH"]),
        "load_SOUTH": ("0 7 * * 1-5", "Asia/Tokyo", ["SOUTH"]),
        "backfill": ("@weekly", "UTC", ["NORTH", "SOUTH"]),
    }
    assert definitions.resolve_sensor_def("landed_files").default_status == dg.DefaultSensorStatus.STOPPED


def test_landed_files_are_loaded_once_they_settle_and_again_when_resent(project, ticks, monkeypatch):
    small(project, "watch_landing: [NORTH]")
    tick, clock = ticks("landed_files"), [time.time()]
    monkeypatch.setattr(time, "time", lambda: clock[0])

    def after(seconds):
        clock[0] += seconds
        return tick()

    land(project, 1, GOOD, "south")
    project.land("north/member_2025-01-01.csv.part", "id")
    assert [after(0), after(1000)] == [[], []]
    land(project, 1, "M1")
    assert after(10) == []
    land(project, 1, GOOD)
    assert [after(25), after(25), after(10), after(1000)] == [[], [], ["NORTH"], []]
    land(project, 1, BAD)
    assert [after(10), after(31)] == [[], ["NORTH"]]
    never_quiet = [land(project, day, GOOD) and after(100) for day in range(2, 10)]
    assert never_quiet == [[]] * 7 + [["NORTH"]]


def test_a_refused_file_is_tried_again_after_a_release(project, ticks, monkeypatch):
    small(project, "watch_landing: true").land("north/member_2025-01-01.csv", f"id,name,charge\n{GOOD}")
    tick, clock = ticks("landed_files"), count(time.time(), 60)
    monkeypatch.setattr(automation, "time", SimpleNamespace(time=lambda: next(clock)))
    assert [tick(), tick()] == [[], ["NORTH"]]
    project.load()
    assert [tick(), tick()] == [[], []]
    project.edit("feeds/north.yaml", "key: [id]", "key: [id]\n    aliases: {fee: charge}")
    project.crisp("rules", "release", "--yes")
    assert [tick(), tick(), tick()] == [[], ["NORTH"], []]


def test_after_a_load_the_marts_are_published_and_rows_that_refer_to_it_are_tried_again(project, ticks):
    check = "rule_id,runs_on,table,kind,column,on_failure\nONE_NAME,conform,member,unique,name,hold\n"
    small(project).write("rules_data/integrity_check.csv", check)
    tick = ticks("after_loads")
    assert tick() == []
    land(project, 1, GOOD)
    launch(project, "load_source", "NORTH")
    assert "publish_marts" in tick()
    assert tick() == []


def test_upkeep_asks_for_the_checks_when_a_feed_falls_late_rules_drift_or_someone_decides(project, ticks, monkeypatch):
    land(small(project, "late_after: {north.member: 1 day}"), 1, BAD)
    tick = ticks("upkeep")
    assert tick() == []
    project.load()
    assert tick() == []
    later = ledger.now() + timedelta(hours=25)
    for change in (
        lambda: project.crisp("waive", 1, "--discard", "--reason", "wrong"),
        lambda: project.write("rules_data/marts/more.sql", "SELECT 1 AS one"),
        lambda: monkeypatch.setattr(ledger, "now", lambda: later),
    ):
        change()
        assert [tick(), tick()] == [["upkeep"], []]
    failed = {key for key, check in checks_of(launch(project, "check_sources")).items() if not check.passed}
    assert failed == {
        ("feeds_fresh", "NORTH"),
        ("rules_released", "NORTH"),
        ("rules_released", "SOUTH"),
        ("all_sources_pass", None),
    }


def queue_alert(project):
    record(project.home, {"NORTH": Findings({"CHECK": Problem.of("one row")})}, None, print, deadline=0)


def test_upkeep_does_not_wait_for_another_duckdb_client_and_still_sends_alerts(project, ticks, webhook):
    small(project, f"alerts: {{hook: '{webhook.url}'}}").load()
    queue_alert(project)
    project.write("rules_data/marts/more.sql", "SELECT 1 AS one")
    script = "import duckdb, sys; connection = duckdb.connect(sys.argv[1]); print(flush=True); sys.stdin.read()"
    command, tick = [sys.executable, "-c", script, project.home.database], ticks("upkeep")
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as client:
        client.stdout.readline()
        assert webhook.titles() == []
        assert tick() == []
        assert webhook.titles() == ["NORTH: CHECK failed"]
    assert tick() == ["upkeep"]


def test_upkeep_does_not_wait_for_another_process_that_is_sending_alerts(project, ticks):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        small(project, f"alerts: {{hook: 'json://127.0.0.1:{silent.getsockname()[1]}/?rto=600'}}").load()
        queue_alert(project)
        sender = threading.Thread(target=record, args=(project.home, {}, None, print))
        sender.start()
        with silent.accept()[0]:
            assert ticks("upkeep")() == []
            assert sender.is_alive()
    sender.join()


@pytest.mark.slow
def test_upkeep_gives_up_on_a_destination_that_hangs_and_serves_the_next(project, ticks, webhook, monkeypatch):
    monkeypatch.setattr(automation, "ALERT_TIMEOUT_SECONDS", 8)
    monkeypatch.setattr("crisp_assets.operations.delivery.SEND_TIMEOUT_SECONDS", 600)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hanging_url = f"json://127.0.0.1:{silent.getsockname()[1]}/?rto=600"
        small(project, f"alerts: {{hanging: '{hanging_url}', hook: '{webhook.url}'}}").load()
        queue_alert(project)
        assert ticks("upkeep")() == []
    assert webhook.titles() == ["NORTH: CHECK failed"]
    assert undelivered(project.home)[0].startswith("1 alert has not reached hanging")


def test_upkeep_fails_a_silent_run_that_has_no_process_and_leaves_one_that_has(project, ticks, monkeypatch):
    small(project).load()
    job = build_definitions(project.root, loads_only=True).resolve_job_def("publish_marts")
    with own_instance(project.home) as instance:
        dead, live = (instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED).run_id for _ in range(2))
        with runs.alive(project.home, live):
            ticks("upkeep")()
            assert not instance.get_run_by_id(dead).is_finished
            monkeypatch.setattr(runs, "SILENCE", 0)
            ticks("upkeep")()
        assert [instance.get_run_by_id(run_id).is_finished for run_id in (dead, live)] == [True, False]
