"""Times whole `crisp` processes on generated data. Run a benchmark as `uv run python -m tests.benchmarks.<name>`."""

import os
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.graph.serving import BACKFILL, serving, wait_for

CRISP = Path(sys.executable).with_name("crisp")
MODEL = """
    entities:
      txn:
        key: [id]
        columns:
          id: text
          policy: text
          kind: {vocabulary: KIND}
          amount: decimal(18,2)
          booked: date
          note: text
          signed: {rule: FINANCIAL_SIGN, of: amount}
"""
FEED = """
    tables:
      txn:
        files: txn_*
        extract: snapshot
        key: [id]
        types: {amount: "decimal(18,2)", booked: date}
        conform:
          - entity: txn
            columns: {id: id, policy: policy, kind: kind, amount: amount, booked: booked, note: note}
"""
# Beside the common natives, K4 is on one row in 10,000, K3 on one in 1,000, K2 on one in 100 and K1 on one in 10.
NATIVES = ("K0", "K1", "K2", "K3", "K4")


def programme(project, model=MODEL, feed=FEED, feeds=("ledger",), natives=NATIVES):
    vocabulary = "CATALOGUE,KIND,,IN CATALOGUE,KIND,,OUT " + " ".join(f"MAP,KIND,{native},IN" for native in natives)
    signs = "rule_id,entity,target,kind,outcome\nIN,txn,signed,IN,1\nOUT,txn,signed,OUT,-1\n"
    sources = {name: name.upper() for name in feeds}
    project.rules(model, dict.fromkeys(feeds, feed), "Europe/London", sources, vocabulary, financial_sign_rule=signs)
    project.write(
        "rules_data/marts/net.sql", "SELECT kind, year(booked) AS year, sum(signed) AS net FROM span.txn GROUP BY ALL"
    )
    for name in feeds:
        (project.root / "landing" / name).mkdir(parents=True)
    return project


def generated(rows, first=0):
    return f"""
        SELECT printf('T%09d', i) AS id, printf('P%07d', (hash(i, 1) % 1000000)::BIGINT) AS policy,
            CASE WHEN i % 10000 = 4 THEN 'K4' WHEN i % 1000 = 3 THEN 'K3' WHEN i % 100 = 2 THEN 'K2'
                WHEN i % 10 = 1 THEN 'K1' ELSE 'K0' END AS kind,
            ((hash(i, 2) % 5000000) / 100)::DECIMAL(18,2) AS amount,
            DATE '2023-01-01' + (hash(i, 3) % 730)::INT AS booked, md5(i::VARCHAR) AS note
        FROM range({first}, {first + rows}) AS numbers(i)
    """


def timed(project, label, *arguments):
    """Prints and returns the wall time of a command."""
    return _timed(project, label, [CRISP, *arguments])


def timed_python(project, label, code):
    return _timed(project, label, [sys.executable, "-c", code])


def timed_backfill(project, label):
    """Of every source in a copy of the programme, from the launch until its last run ends."""
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(project.root, folder, dirs_exist_ok=True)
        with serving(CRISP, folder, folder, stdout=subprocess.DEVNULL) as server:
            nodes = server.graphql("{assetNodes{assetKey{path} partitionKeys}}")["assetNodes"]
            nodes = [node for node in nodes if node["partitionKeys"]]
            asked = {"partitionNames": nodes[0]["partitionKeys"], "assetSelection": [n["assetKey"] for n in nodes]}
            start = time.perf_counter()
            launched = server.graphql(BACKFILL, backfill=asked)["launchPartitionBackfill"]["backfillId"]
            runs = (
                '{runsOrError(filter: {tags: [{key: "dagster/backfill", value: "%s"}]}){... on Runs{results{status}}}}'
            )

            def ended():
                statuses = [run["status"] for run in server.graphql(runs % launched)["runsOrError"]["results"]]
                assert "FAILURE" not in statuses
                return statuses == ["SUCCESS"] * len(asked["partitionNames"])

            wait_for(ended, seconds=3600)
            print(f"{label:44} {time.perf_counter() - start:7.1f} s wall", flush=True)


def _timed(project, label, command):
    start = time.perf_counter()
    process = subprocess.Popen(command, cwd=project.root, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    wall = time.perf_counter() - start
    if status:
        sys.exit(f"{label} failed")
    cpu, memory = usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 2**20
    print(f"{label:44} {wall:7.1f} s wall {cpu:7.1f} s CPU {memory:5.2f} GiB", flush=True)
    return wall
