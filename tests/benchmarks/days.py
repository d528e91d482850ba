"""Daily snapshots in which 1% of rows change: python -m tests.benchmarks.days [ROWS] [DAYS]

It shows what a long history adds to a day's run, to the disk and to a query.
"""

import sys
import tempfile
import time
from datetime import date, timedelta

import duckdb

from tests.benchmarks.measure import MODEL, generated, programme, timed
from tests.harness import Project

START, WAITING = date(2024, 1, 1), 30
AGGREGATE = "SELECT kind, year(booked), sum(signed) FROM {} GROUP BY ALL"


def load(project, rows, days):
    """Returns the size of the files."""
    source, size, seconds = duckdb.connect(), 0, {}
    source.execute(f"CREATE TABLE txn AS {generated(rows)}")
    alone = {1, 2, days}
    for day in range(1, days + 1):
        source.execute(f"UPDATE txn SET amount = amount + 1 WHERE hash(id, {day}) % 100 = 0")
        path = project.root / f"landing/ledger/txn_{START + timedelta(day - 1)}.csv"
        source.execute(f"COPY txn TO '{path}'")
        size += path.stat().st_size
        waiting = list(path.parent.iterdir())
        if {day, day + 1} & alone or len(waiting) == WAITING:
            seconds[day] = timed(project, f"to day {day}, {len(waiting)} waiting", "run")
            for file in waiting:
                file.unlink()
    print(f"day {days} against day 2: {seconds[days] / seconds[2]:.2f}")
    if WAITING + 2 in seconds:
        print(f"{WAITING} waiting extracts against {WAITING} runs: {seconds[WAITING + 2] / seconds[2] / WAITING:.2f}")
    return size


def query(project, days):
    with duckdb.connect(project.home.database) as database:

        def best(relation):
            times = []
            for _ in range(5):
                start = time.perf_counter()
                database.execute(AGGREGATE.format(relation)).fetchall()
                times.append(time.perf_counter() - start)
            return min(times)

        database.execute("CREATE TABLE plain AS FROM span.txn; CHECKPOINT")
        plain, middle = best("plain"), START + timedelta(days // 2)
        (known,) = database.execute("SELECT CAST(median(warehouse_time) AS TEXT) FROM crisp_ledger.load").fetchall()[0]
        for label, as_of in {
            "now": "",
            "at a system time": f"system_at := '{middle}'",
            "on all three axes": f"valid_at := '{middle}', system_at := '{middle}', warehouse_at := '{known}'",
        }.items():
            print(
                f"aggregate {label}, against a plain table's {plain:.3f} s: {best(f'span.txn_at({as_of})') / plain:.2f}"
            )


def main(rows=1_000_000, days=100):
    for mode in ("interval_close", "strict_tombstone"):
        print(mode)
        with tempfile.TemporaryDirectory() as folder:
            project = programme(Project(folder), f"    immutability: {mode}{MODEL}")
            size = load(project, rows, days)
            kept = sum(path.stat().st_size for path in project.home.warehouse.rglob("*") if path.is_file())
            print(f"warehouse/ against the files' {size / 2**30:.1f} GiB: {kept / size:.3f}")
            query(project, days)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
