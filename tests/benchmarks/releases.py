"""Plans, releases and the commands that read, against the first load of the same facts."""

import argparse
import tempfile

import duckdb

from tests.benchmarks.measure import generated, programme, timed
from tests.harness import Project


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=10_000_000)
    rows = parser.parse_args().rows
    with tempfile.TemporaryDirectory() as folder:
        project = programme(Project(folder))
        duckdb.sql(f"COPY ({generated(rows)}) TO '{project.root}/landing/ledger/txn_2025-01-31.csv'")
        first = timed(project, f"first load of {rows:,} facts", "run")
        project.crisp("mark", "loaded")
        for power in (4, 3, 2, 1):
            project.edit("source_value_map.csv", f"K{power},IN", f"K{power},OUT")
            facts = f"one map row, {rows // 10**power:,} facts"
            plan = timed(project, f"plan, {facts}", "rules", "plan")
            release = timed(project, f"release, {facts}", "rules", "release", "--yes")
            print(f"  of the first load: plan {plan / first:.2f}, release {release / first:.2f}")
        timed(project, "query of a mart", "query", "net")
        timed(project, "query of a mart at a mark", "query", "net", "--warehouse-at", "loaded")
        timed(project, "history of a fact", "history", "txn", "T000000004")
        timed(project, "explain of a fact", "explain", "txn", "T000000004")
        timed(project, "diff over four releases", "diff", "net", "--from", "loaded")
        timed(project, "verify", "verify")
        timed(project, "verify --rebuild", "verify", "--rebuild")


if __name__ == "__main__":
    main()
