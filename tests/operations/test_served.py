"""The real webserver and daemon, and a browser."""

import os
import shutil
import signal
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import dagster as dg
import pytest
from playwright.sync_api import expect, sync_playwright

from crisp_assets.defs.history import own_instance, prune
from crisp_assets.warehouse.instance import dagster_home
from tests.graph.serving import serving, wait_for
from tests.operations.faults import published
from tests.operations.small import BAD, GOOD, land, small

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

CRISP = Path(sys.executable).with_name("crisp")
RUNS = "{runsOrError{... on Runs{results{id jobName status tags{key value}}}}}"
CHECKS = """{assetNodeOrError(assetKey: {path: ["silver"]}) {... on AssetNode {assetChecksOrError {... on AssetChecks {
    checks {name partitionStatuses {... on AssetCheckDefaultPartitionStatuses {failedPartitions}}}
}}}}}"""


def runs(server, job, status="SUCCESS"):
    return [
        {"id": run["id"], **{tag["key"]: tag["value"] for tag in run["tags"]}}
        for run in server.graphql(RUNS)["runsOrError"]["results"]
        if (run["jobName"], run["status"]) == (job, status)
    ]


def test_a_landed_bad_row_gives_a_sensors_run_a_failed_check_and_an_alert(project, tmp_path, webhook, mailbox):
    alerts = f"alerts:\n  hook: {webhook.url}\n  mail: {mailbox.url}\n"
    small(project, f"watch_landing: true\nsettle: 1 second\n{alerts}")
    with serving(CRISP, project.root, tmp_path) as server:
        # A slip in the file stops neither the load nor its alert.
        project.write("operations.yaml", "alerts: [")
        land(project, 1, BAD)
        (run,) = wait_for(lambda: runs(server, "load_source"))
        assert (run["dagster/sensor_name"], run["dagster/partition"]) == ("landed_files", "NORTH")
        checks = server.graphql(CHECKS)["assetNodeOrError"]["assetChecksOrError"]["checks"]
        failed = {check["name"]: check["partitionStatuses"]["failedPartitions"] for check in checks}
        assert {name: sources for name, sources in failed.items() if sources} == {"FEE_POSITIVE": ["NORTH"]}
        assert webhook.titles() == ["NORTH: FEE_POSITIVE failed"]
        assert webhook.received[0]["message"].endswith(f"{server.url}/runs/{run['id']}")

        with mailbox.up():  # it was down, and the daemon tries again
            wait_for(lambda: mailbox.received and runs(server, "publish_marts"))
        assert published(project)[Path("fees.parquet")] == [("NORTH", 10)]
        assert len(webhook.received) == len(mailbox.received) == 1

        second = subprocess.run(
            [CRISP, "ui", "--programme", project.root, "--port", str(server.port)],
            capture_output=True,
            text=True,
            timeout=120,
        )
        assert f"already served by process {server.process.pid} (crisp ui)" in second.stderr


def test_a_scheduled_run_that_is_killed_alerts_and_is_tried_again(project, tmp_path, webhook):
    land(small(project, f"schedules: {{NORTH: '* * * * *'}}\nalerts: {{hook: '{webhook.url}'}}"), 1, GOOD)
    holder = project.home.warehouse / "locks" / "run.holder"
    with serving(CRISP, project.root, tmp_path) as server:
        wait_for(lambda: holder.exists() and "Dagster run" in holder.read_text(), step=0.02)
        pid = int(holder.read_text().split()[1])
        assert pid in server.processes()
        os.kill(pid, signal.SIGKILL)
        project.write("operations.yaml", f"alerts: {{hook: '{webhook.url}'}}")
        wait_for(lambda: len(webhook.received) == 2)
        assert webhook.titles() == ["NORTH: run failed", "NORTH: recovered"]
        assert runs(server, "load_source", "FAILURE")[0]["dagster/schedule_name"] == "load_NORTH"
    assert project.rows("fees", "fees") == [("30.00",)]


def test_a_backfill_of_every_partition_is_launched_from_the_browser(project, tmp_path):
    land(small(project), 1, BAD)
    land(project, 1, GOOD, "south")
    with serving(CRISP, project.root, tmp_path) as server, sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        page.route(lambda url: not url.startswith(server.url), lambda route: route.abort())
        page.set_default_timeout(120_000)
        page.goto(f"{server.url}/locations/crisp/jobs/load_source?token={server.token}")
        page.get_by_role("button", name="Materialize all").click()
        dialog = page.get_by_role("dialog")
        dialog.get_by_role("button", name="All", exact=True).click()
        dialog.get_by_role("button", name="Launch backfill").click()
        expect(dialog).to_be_hidden(timeout=120_000)
        page.close()
        wait_for(lambda: len(runs(server, "load_source")) == 2)
        done = runs(server, "load_source")
        assert {run["dagster/partition"] for run in done} == {"NORTH", "SOUTH"}
        assert len({run["dagster/backfill"] for run in done}) == 1
    assert sorted(project.rows("fees", "source_system fees")) == [("NORTH", "10.00"), ("SOUTH", "30.00")]


@pytest.mark.skipif("CRISP_TEST_POSTGRES_URL" not in os.environ, reason="needs CRISP_TEST_POSTGRES_URL")
def test_dagsters_storage_on_postgresql_as_the_runbook_has_it(project, tmp_path, monkeypatch):
    runbook = (Path(__file__).parents[2] / "docs/runbook.md").read_text()
    storage = next(block for block in runbook.split("```") if "postgres_url" in block).removeprefix("yaml")
    monkeypatch.setenv("DAGSTER_POSTGRES_URL", os.environ["CRISP_TEST_POSTGRES_URL"].replace(":", "+psycopg2:", 1))
    land(small(project, "watch_landing: [SOUTH]\nsettle: 1 second\nui_url: https://example.com/crisp"), 1, BAD)
    with (dagster_home(project.home) / "dagster.yaml").open("a") as settings:
        settings.write(storage)
    with own_instance(project.home) as instance:
        instance.wipe()
        instance.wipe_all_schedules()
    project.crisp("run", "--source", "NORTH", status=3)
    land(project, 1, GOOD, "south")
    with serving(CRISP, project.root, tmp_path, "/crisp") as server:
        wait_for(lambda: len(runs(server, "load_source")) == 2 and len(runs(server, "publish_marts")) == 2)
    with own_instance(project.home) as instance:
        prune(instance, timedelta())
        assert instance.get_runs_count() == 3
        assert instance.get_materialized_partitions(dg.AssetKey("publish")) == {"NORTH", "SOUTH"}
    assert list(project.root.rglob("*.db")) == []
