import socket
import subprocess
import sys
from pathlib import Path

import pytest

from tests.graph.graph import PASSES
from tests.graph.serving import BACKFILL, serving, wait_for
from tests.harness import EXAMPLE

pytestmark = [pytest.mark.slow, pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")]

CRISP = Path(sys.executable).with_name("crisp")
RUNS = "{runsOrError{... on Runs{results{id jobName status}}}}"
LAUNCH = """
mutation($run: ExecutionParams!) {launchRun(executionParams: $run) {__typename ... on LaunchRunSuccess {run {id}}}}
"""
MADE = '{assetNodeOrError(assetKey: {path: ["silver"]}) {... on AssetNode {assetMaterializations {partition}}}}'
PARTITIONS = '{assetNodeOrError(assetKey: {path: ["silver"]}) {... on AssetNode {partitionKeys}}}'


def listening(port):
    """The addresses that listen on the port, as the kernel writes them."""
    lines = (line.split() for table in Path("/proc/net").glob("tcp*") for line in table.read_text().splitlines())
    return [local.split(":")[0] for _, local, _, state, *_ in lines if state == "0A" and local.endswith(f":{port:04X}")]


def test_the_ui_serves_the_graph_and_its_runs_materialises_a_partition_and_stops_cleanly(project, tmp_path):
    project.example().deliver(1)
    project.crisp("run", status=3)
    project.deliver(2)
    (elsewhere := tmp_path / "elsewhere").mkdir()
    with serving(CRISP, project.root, elsewhere) as server:

        def runs():
            return server.graphql(RUNS)["runsOrError"]["results"]

        assert listening(server.port) == ["0100007F"]  # 127.0.0.1
        stages = {"silver", "conform", *PASSES, "load_ready", "identity", "span", "publish"}
        assert server.assets() == {*stages, "marts/gwp"}
        assert [(run["jobName"], run["status"]) for run in runs()] == [
            ("publish_marts", "SUCCESS"),
            ("load_source", "SUCCESS"),
            ("load_source", "SUCCESS"),
        ]

        job = {"repositoryLocationName": "crisp", "repositoryName": "__repository__", "jobName": "load_source"}
        tags = [{"key": "dagster/partition", "value": "PRIMARY_PAS"}]
        launched = server.graphql(LAUNCH, run={"selector": job, "executionMetadata": {"tags": tags}})["launchRun"]
        assert launched["__typename"] == "LaunchRunSuccess"
        wait_for(lambda: {"id": launched["run"]["id"], "jobName": "load_source", "status": "SUCCESS"} in runs())
        assert project.rows("gwp", "gwp") == [("59.00",)]

        assert len(server.processes()) > 2
        server.process.terminate()
        assert server.process.wait(60) == 0
        assert server.processes() == []
    assert list(elsewhere.iterdir()) == []


def test_a_running_ui_takes_up_the_assets_and_partitions_of_a_release(project, tmp_path):
    project.example().deliver(1)
    project.load()
    with serving(CRISP, project.root, tmp_path) as server:
        project.write("rules_data/marts/total.sql", "SELECT sum(gwp) AS gwp FROM gwp")
        row = next(line for line in (EXAMPLE / "rules_data/source_value_map.csv").open() if "CLAIMS_PAS" in line)
        project.edit("source_value_map.csv", row, row + row.replace("CLAIMS_PAS", "RUN_OFF"))
        project.crisp("rules", "release", "--yes")
        wait_for(lambda: "marts/total" in server.assets())
        assert "RUN_OFF" in server.graphql(PARTITIONS)["assetNodeOrError"]["partitionKeys"]

        # The daemon makes a backfill's runs, so it must know the new partition too.
        backfill = {"partitionNames": ["RUN_OFF"], "assetSelection": [{"path": ["silver"]}]}
        assert server.graphql(BACKFILL, backfill=backfill)["launchPartitionBackfill"]["backfillId"]
        wait_for(
            lambda: server.graphql(MADE)["assetNodeOrError"]["assetMaterializations"] == [{"partition": "RUN_OFF"}]
        )


def test_the_ui_moves_to_the_path_of_a_new_ui_url_and_its_servers_end_when_it_is_killed(project, tmp_path):
    with serving(CRISP, project.example().root, tmp_path) as server:
        project.write("operations.yaml", "ui_url: https://example.com/crisp")
        server.url += "/crisp"
        assert "silver" in wait_for(server.assets)
        server.process.kill()
        wait_for(lambda: not server.processes())
        assert listening(server.port) == []


def test_a_port_that_is_taken_gives_status_1_and_names_the_option(project):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        command = [CRISP, "ui", "--programme", project.example().root, "--port", str(taken.getsockname()[1])]
        ended = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert ended.returncode == 1
    assert "--port" in ended.stderr
    assert "already in use" in ended.stderr
