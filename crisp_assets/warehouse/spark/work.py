"""Work files: the Parquet through which rows pass between the client and the cluster, and the bulk work tables.

A work table is an empty one in DuckDB, whose comment lists the folders that have its rows. A folder never changes, so
a rollback of the comment is a rollback of the table.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from uuid import uuid4

import duckdb
import pyarrow.parquet as pq

from crisp_assets.warehouse.files import literal_path
from crisp_assets.warehouse.spark.cluster import WAITING, Cluster, address, scan
from crisp_assets.warehouse.spark.dialect.kinds import Kind
from crisp_assets.warehouse.spark.dialect.relations import Place, Relation, from_carried, nothing, source
from crisp_assets.warehouse.sql import render

_TASK_BITS = 33  # of `monotonically_increasing_id`, below the number of the task


@dataclass(frozen=True)
class Part:
    """Rows in a folder, as Spark carries them. Their columns are `p0`, `p1` and so on, and perhaps `id`."""

    folder: Path
    rows: int

    @property
    def files(self) -> list[Path]:
        return _files(self.folder)

    def on_spark(self, cluster: Cluster, columns: Sequence[tuple[int | None, Kind]], first_id: int = 0) -> Relation:
        """The columns in these places. None is the row's number, counted from `first_id`."""
        if not self.rows:
            return nothing(kind for _, kind in columns)
        values = [
            (f"CAST({self._number(cluster, first_id) if n is None else f'p{n}'} AS {kind.spark})", kind)
            for n, kind in columns
        ]
        return source(Place.SPARK, scan(self.folder), values)

    def in_duckdb(self, relation: Relation) -> Relation:
        """The relation that was written here, for DuckDB to read."""
        if not self.rows:
            return nothing(each.kind for each in relation.columns)
        named = ", ".join(f"p{n} AS {each.value}" for n, each in enumerate(relation.kept))
        files = render(t"parquet_scan([{map(literal_path, self.files)}], hive_partitioning = false)")
        return from_carried(relation, Place.LEDGER, f"(SELECT {named} FROM {files})")

    def _number(self, cluster: Cluster, first: int) -> str:
        """Each task numbered its own rows, far from the others'. This closes the gaps."""
        task = f"shiftright(id, {_TASK_BITS})"
        if self.folder not in cluster.tasks:
            ranges = cluster.session.sql(f"SELECT min(id), max(id) FROM {scan(self.folder)} GROUP BY {task}")
            cluster.tasks[self.folder] = sorted((low, high) for low, high in ranges.collect())
        shifts = []
        for low, high in cluster.tasks[self.folder]:
            shifts.append(f"WHEN {low >> _TASK_BITS} THEN CAST('{first - low}' AS BIGINT)")
            first += high - low + 1
        return f"id + CASE {task} {' '.join(shifts)} END"


def write(
    cluster: Cluster, connection: duckdb.DuckDBPyConnection, relation: Relation, under: Path, table: bool
) -> Part:
    """Writes the relation's `kept` columns, or for a `table` its own columns with a number for each row."""
    folder = under / uuid4().hex
    values = [f"{each.value} AS p{n}" for n, each in enumerate(relation.columns if table else relation.kept)]
    if relation.empty:
        return Part(folder, 0)
    if relation.place is Place.SPARK:
        query = relation.query([*values, *["monotonically_increasing_id() AS id"] * table])
        with WAITING.get()():
            cluster.session.sql(query).write.option("compression", "lz4_raw").parquet(address(folder))
        return Part(folder, sum(pq.read_metadata(path).num_rows for path in _files(folder)))
    folder.mkdir(parents=True)
    query = f"SELECT {', '.join([*values, *['row_number() OVER () AS id'] * table])} FROM ({relation.as_carried()})"
    [(rows,)] = connection.execute(f"COPY ({query}) TO {render(t'{folder / "rows.parquet"}')}").fetchall()
    return Part(folder, rows)


def _files(folder: Path) -> list[Path]:
    return sorted(folder.glob("*.parquet"))


def encoded(parts: Sequence[Part]) -> str:
    return json.dumps([[part.folder.name, part.rows] for part in parts])


def decoded(comment: str, under: Path) -> list[Part]:
    return [Part(under / name, rows) for name, rows in json.loads(comment)]
