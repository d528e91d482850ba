"""Times both engines on a daily snapshot: python -m tests.benchmarks.spark [ROWS…] [--shape NAME]

Spark is `remote: local-cluster`, so the client and the cluster share the machine. Each one's peak memory is read from
/proc while it runs.
"""

import argparse
import re
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path

from tests.benchmarks.measure import CRISP
from tests.benchmarks.wide import DAYS, SHAPES
from tests.harness import Project

ENGINES = {"duckdb": "", "spark": "engine: {kind: spark, remote: local-cluster}\n"}


def peak(pid):
    return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())[1]) / 2**20


def timed(project, label, *arguments):
    start, client, cluster = time.perf_counter(), 0, 0
    with tempfile.TemporaryFile() as out:
        process = subprocess.Popen([CRISP, *arguments], cwd=project.root, stdout=out)
        while process.poll() is None:
            with suppress(OSError, TypeError):  # it has just ended
                client = peak(process.pid)
                for children in Path(f"/proc/{process.pid}/task").glob("*/children"):
                    cluster = max([cluster, *map(peak, children.read_text().split())])
            time.sleep(0.05)
        assert not process.returncode, f"{label} failed"
        seconds = time.perf_counter() - start
        print(f"{label:40} {seconds:7.1f} s, client {client:5.2f} GiB, cluster {cluster:5.2f} GiB", flush=True)
        out.seek(0)
        return out.read()


def measure(engine, name, rows):
    """Returns the mart, as it is and as it was believed on the first day."""
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder, ENGINES[engine])
        shape, label = SHAPES[name](project, rows), f"{engine} {name} {rows:,}"
        shape.rules()
        shape.deliver(0)
        timed(project, f"{label}: first load", "run")
        shape.deliver(1)
        timed(project, f"{label}: next delivery", "run")
        timed(project, f"{label}: nothing new", "run")
        kept = (path for part in ("archive", "lake") for path in (project.home.warehouse / part).rglob("*"))
        size = sum(path.stat().st_size for path in (project.home.database, *kept))
        print(f"{f'{label}: disk':40} {size / 2**30:7.2f} GiB", flush=True)
        return [timed(project, f"{label}: query", "query", "net", "--system-at", day) for day in DAYS]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[1_000_000, 10_000_000])
    parser.add_argument("--shape", choices=SHAPES, default="plain")
    arguments = parser.parse_args()
    for rows in arguments.rows:
        spark, duckdb = (measure(engine, arguments.shape, rows) for engine in ("spark", "duckdb"))
        assert spark == duckdb, "the engines' answers differ"
