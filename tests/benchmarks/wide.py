"""Times each feature on several shapes of data: python -m tests.benchmarks.wide [ROWS…] [--shapes NAME…]

Each shape has about ROWS rows, then a second delivery in which one in a hundred changes.
"""

import argparse
import tempfile
from dataclasses import dataclass

import duckdb

from tests.benchmarks.measure import FEED, MODEL, generated, programme, timed, timed_backfill, timed_python
from tests.harness import Project

DAYS = ("2025-01-01", "2025-01-02")
API = "import crisp_assets; crisp_assets.open('.').query('net', system_at='2025-01-01')"


def changed(rows, day):
    return f"SELECT * REPLACE (amount + (hash(id) % 100 < {day})::INT AS amount) FROM ({generated(rows)})"


@dataclass
class Plain:
    """One daily snapshot of six columns."""

    project: Project
    rows: int
    key = ("T000000005",)

    def rules(self):
        programme(self.project)

    def deliver(self, day):
        self.copy(changed(self.rows, day), f"txn_{DAYS[day]}.csv")

    def copy(self, query, name, feed="ledger"):
        duckdb.sql(f"COPY ({query}) TO '{self.project.root}/landing/{feed}/{name}'")


class Strict(Plain):
    def rules(self):
        programme(self.project, MODEL.replace("key: [id]", "key: [id]\n        immutability: strict_tombstone"))


class Columns(Plain):
    """100 columns, and a tenth of the rows."""

    more = range(94)

    def rules(self):
        model = MODEL + "".join(f"          c{n}: {'integer' if n % 2 else 'text'}\n" for n in self.more)
        programme(
            self.project, model, FEED.replace("note: note", "note: note" + "".join(f", c{n}: c{n}" for n in self.more))
        )

    def deliver(self, day):
        more = ", ".join(f"hash(id, {n}) % {10 ** (1 + n % 6)} AS c{n}" for n in self.more)
        self.copy(f"SELECT *, {more} FROM ({changed(self.rows // 10, day)})", f"txn_{DAYS[day]}.csv")


class Composite(Plain):
    """A key of three columns."""

    def rules(self):
        programme(self.project, *(text.replace("[id]", "[id, policy, booked]") for text in (MODEL, FEED)))


class Checked(Plain):
    """A condition and a uniqueness check on silver, and a condition on Conform."""

    def rules(self):
        super().rules()
        self.project.write(
            "rules_data/integrity_check.csv",
            """
            rule_id,runs_on,feed,table,kind,column,condition
            NOT_HUGE,silver,ledger,txn,condition,,amount < 1000000
            ONE_NOTE,silver,ledger,txn,unique,note,
            SIGNED,conform,,txn,condition,,signed IS NOT NULL
            """,
        )


class Keyless(Plain):
    key = ("0",)

    def rules(self):
        programme(
            self.project,
            MODEL,
            FEED.replace("key: [id]", "").replace("id: id,", "id: _row_key, ").replace("note: note", "note: id"),
        )


class History(Plain):
    """One key with a tenth of ROWS versions, by a `system_time` column."""

    key = ("ONE",)

    def rules(self):
        programme(self.project, MODEL, FEED.replace("snapshot", "upsert\n        system_time: at"))

    def deliver(self, day):
        at = f"TIMESTAMPTZ '202{day}-01-01 00:00Z' + to_seconds(CAST(id[2:] AS BIGINT))"
        rows = generated(self.rows // (1000 if day else 10))
        self.copy(f"SELECT * REPLACE ('ONE' AS id), {at} AS at FROM ({rows})", f"txn_{DAYS[day]}.csv")


class Files(Plain):
    """Files of 1,000 rows, appended."""

    def rules(self):
        programme(self.project, MODEL, FEED.replace("snapshot", "append"))

    def deliver(self, day):
        count = self.rows // 1000
        for part in range(count, count + max(count // 100, 1)) if day else range(count):
            self.copy(generated(1000, first=part * 1000), f"txn_{DAYS[day]}_part{part}.csv")


class Sources(Plain):
    """30 source systems."""

    feeds = tuple(f"ledger{number}" for number in range(30))

    def rules(self):
        programme(self.project, feeds=self.feeds)

    def deliver(self, day):
        for feed in self.feeds:
            self.copy(changed(self.rows // 30, day), f"txn_{DAYS[day]}.csv", feed)


class Maps(Plain):
    """20,000 map rows, all in use."""

    def rules(self):
        programme(self.project, natives=[f"K{number}" for number in range(20_000)])

    def deliver(self, day):
        rows = changed(self.rows, day)
        self.copy(f"SELECT * REPLACE ('K' || hash(id, 1) % 20000 AS kind) FROM ({rows})", f"txn_{DAYS[day]}.csv")


SHAPES = {
    s.__name__.lower(): s for s in (Plain, Strict, Columns, Composite, Checked, Keyless, History, Files, Sources, Maps)
}


def measure(name, rows, backfill):
    with tempfile.TemporaryDirectory() as folder:
        project = Project(folder)
        shape = SHAPES[name](project, rows)

        def time(label, *arguments):
            timed(project, f"{name} {rows:,}: {label}", *arguments)

        shape.rules()
        shape.deliver(0)
        time("first load", "run")
        project.crisp("mark", "before")
        shape.deliver(1)
        if backfill:
            timed_backfill(project, f"{name} {rows:,}: next delivery by backfill")
        time("next delivery", "run")
        time("nothing new", "run")
        time("query", "query", "net", "--system-at", DAYS[0])
        timed_python(project, f"{name} {rows:,}: query from Python", API)
        if name != "keyless":
            time("history", "history", "txn", *shape.key)
        time("diff", "diff", "net", "--from", "before")
        project.edit("source_value_map.csv", "MAP,KIND,K3,IN", "MAP,KIND,K3,OUT")
        time("release", "rules", "release", "--yes", "--reason", "benchmark")
        time("verify", "verify")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", type=int, nargs="*", default=[10_000, 100_000, 1_000_000])
    parser.add_argument("--shapes", nargs="+", choices=SHAPES, default=SHAPES)
    parser.add_argument("--backfill", action=argparse.BooleanOptionalAction, default=True)
    arguments = parser.parse_args()
    for name in arguments.shapes:
        for rows in arguments.rows:
            measure(name, rows, arguments.backfill)
