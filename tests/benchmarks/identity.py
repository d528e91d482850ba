"""Identity on generated parties: the first run, a day on which 1% change, and the scores against the known truth."""

import argparse
import resource
import subprocess
import sys
import tempfile
import time

from crisp_assets.conform.stages import load_at_once
from crisp_assets.governance.releasing import ensure_release
from crisp_assets.identity.membership import resolve
from crisp_assets.silver.intake import take_in
from crisp_assets.silver.judge import judge
from crisp_assets.warehouse.database import open_warehouse
from tests.harness import Project
from tests.identity import generated
from tests.identity.labelled import labelled, land, programme, scores

KINDS = {"people": (generated.people, generated.PERSON), "organisations": (generated.firms, generated.FIRM)}


def step(folder, name):
    """Runs in a process of its own, so that its memory is its own."""
    project = Project(folder)
    ensure_release(project.home)
    with open_warehouse(project.home) as warehouse:
        if name == "load":
            take_in(warehouse, "SRC")
            judge(warehouse, "SRC")
            load_at_once(warehouse, "SRC")
            return
        start, cpu = time.perf_counter(), time.process_time()
        resolve(warehouse)
        wall, cpu = time.perf_counter() - start, time.process_time() - cpu
        pairs = warehouse.engine.value(t"SELECT arg_max(pairs_compared, warehouse_time) FROM sp_core_identity.run")
    memory = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20
    print(f"{name:12} {wall:7.1f} s wall {cpu:7.1f} s CPU {memory:5.2f} GiB {pairs:12,} pairs", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--parties", type=int, default=1_000_000)
    parser.add_argument("--kind", choices=KINDS, default="people")
    parser.add_argument("--step", nargs=2, help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.step:
        return step(*options.step)
    (generate, compare), count = KINDS[options.kind], options.parties
    # Half of the day's changes are new parties, and half are corrections.
    changes = f"FROM ({generate(count + count // 200, day=2)}) WHERE id >= {count} OR id % 200 = 0"
    with tempfile.TemporaryDirectory() as folder:
        project = programme(Project(folder), compare)
        for day, (name, query) in enumerate({"first run": generate(count), "1% changed": changes}.items(), 1):
            land(project, f"SELECT * EXCLUDE (label) FROM ({query})", day)
            for part in ("load", name):
                subprocess.run([sys.executable, "-m", __spec__.name, "--step", folder, part], check=True)
        truth = generate(count + count // 200)
        print("precision {:.4f}, recall {:.4f}, F1 {:.4f}".format(*scores(labelled(project, truth))))
    return None


if __name__ == "__main__":
    main()
