"""Conform in Delta tables, which are only ever appended to.

Each append has a `_write` of its own, and only those that the ledger lists are read. The ledger's transaction is
therefore what makes a load visible, for all its entities at once, and what was killed or rolled back is never seen.

An entity has a table for each set of columns that it has been written with. A table's schema could not be changed back
after a plan, and Sail drops a new column in silence.
"""

import hashlib
import json
import re
import secrets
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import duckdb

from crisp_assets.errors import CrispError, UsageError
from crisp_assets.warehouse.spark.cluster import Cluster, SparkError, address
from crisp_assets.warehouse.spark.dialect.kinds import Kind
from crisp_assets.warehouse.spark.dialect.relations import Place, Relation, source
from crisp_assets.warehouse.spark.work import Part

if TYPE_CHECKING:
    from pyspark.sql import DataFrame

_WRITES = "crisp.crisp_ledger.write"
_NO_TABLE = re.compile(r"not a Delta table|PATH_NOT_FOUND|does not exist|No commit files")


class Delta:
    def __init__(self, cluster: Cluster) -> None:
        self.cluster = cluster
        given = cluster.settings.location
        self._root = given.rstrip("/") if "://" in given else f"file://{cluster.home.root / Path(given).expanduser()}"
        if odd := re.search(r"[^\w./:@-]", self._root, re.ASCII):  # Sail would write to a folder of another name
            raise UsageError(
                f"The Delta tables cannot be kept in {self._root.removeprefix('file://')}, which has {odd[0]!r} in "
                "it. Give the engine a `location` of plain letters, digits, dots, dashes and underscores."
            )
        home = cluster.home
        if any((home.root / given).resolve().is_relative_to(p) for p in (home.warehouse / "work", home.rules_data)):
            raise UsageError(f"The engine's `location`, {given}, is in a folder that has another use. Name another.")
        self._counted: set[int] = set()  # writes that were found whole

    def read(self, connection: duckdb.DuckDBPyConnection, entity: str, columns: Mapping[str, Kind]) -> list[Relation]:
        """One for each of the entity's tables."""
        tables = connection.execute(
            f"SELECT location, columns, list(write_id), sum(rows) FROM {_WRITES} WHERE entity = ? GROUP BY ALL",
            [entity],
        ).fetchall()
        found = []
        for table, types, write_ids, rows in tables:
            if not self._counted.issuperset(write_ids):
                self._refuse_unless_whole(table, write_ids, rows)
            values = [(_from_delta(name, json.loads(types).get(name), kind), kind) for name, kind in columns.items()]
            found.append(source(Place.SPARK, self.cluster.view(self._rows(table, write_ids)), values))
        return found

    def append(
        self, connection: duckdb.DuckDBPyConnection, entity: str, columns: Mapping[str, Kind], part: Part
    ) -> None:
        """From a work file, since Sail's cluster cannot take a struct apart on the way into Delta."""
        write_id, types = secrets.randbits(62), json.dumps({n: _delta_type(k) for n, k in columns.items()})
        shape = hashlib.sha256(types.encode()).hexdigest()[:8]
        # With the schema given, a column that has no null in this write is not made NOT NULL.
        schema = ", ".join(f"p{n} {kind.spark}" for n, kind in enumerate(columns.values()))
        values = [f"{_to_delta(f'p{n}', kind)} AS `{name}`" for n, (name, kind) in enumerate(columns.items())]
        rows = self.cluster.session.read.schema(schema).parquet(address(part.folder))
        frame = rows.selectExpr(*values, f"CAST({write_id} AS BIGINT) AS _write")
        (self.cluster.home.folder("unsettled") / f"{entity}.{shape}.{write_id}").touch()
        table = _table(entity, shape)
        frame.write.format("delta").mode("append").partitionBy("_write").save(f"{self._root}/{table}")
        self._refuse_unless_whole(table, [write_id], part.rows)
        connection.execute(f"INSERT INTO {_WRITES} VALUES (?, ?, ?, ?, ?)", [entity, table, types, write_id, part.rows])

    def settle(self, connection: duckdb.DuckDBPyConnection) -> None:
        """Between transactions: takes out of Delta what the ledger never came to list, for other readers' sake."""
        for marker in list((self.cluster.home.warehouse / "unsettled").glob("*.*.*")):
            entity, shape, number = marker.name.split(".")
            table, write_id = _table(entity, shape), int(number)
            listed = connection.execute(f"FROM {_WRITES} WHERE write_id = ?", [write_id]).fetchall()
            if not listed and self._count(table, [write_id]):
                self.cluster.session.sql(f"DELETE FROM delta.`{self._root}/{table}` WHERE _write = {write_id}")
            marker.unlink()

    def _rows(self, table: str, write_ids: Sequence[int]) -> DataFrame:
        frame = self.cluster.session.read.format("delta").load(f"{self._root}/{table}")
        return frame.where(f"_write IN ({', '.join(map(str, write_ids))})")

    def _count(self, table: str, write_ids: Sequence[int]) -> int:
        try:
            with self.cluster.explained():
                return self._rows(table, write_ids).count()
        except SparkError as error:
            if not _NO_TABLE.search(str(error)):
                raise
            return 0

    def _refuse_unless_whole(self, table: str, write_ids: Sequence[int], listed: int) -> None:
        """Without this, a wrong location would read as a history with nothing in it."""
        if (found := self._count(table, write_ids)) != listed:
            raise CrispError(
                f"The Delta table {table} has {found:,} rows where the ledger lists {listed:,}. Is the engine's "
                f"`location`, {self.cluster.settings.location}, where the programme's tables are?"
            )
        self._counted.update(write_ids)


def _table(entity: str, shape: str) -> str:
    return f"sp_core_conform/{entity}/{shape}"


def _delta_type(kind: Kind) -> str:
    if kind.is_struct:
        return f"struct<{','.join(f'{name}:{_delta_type(part)}' for name, part in kind.fields)}>"
    return "timestamp" if kind.is_instant else kind.spark.lower()


def _to_delta(value: str, kind: Kind) -> str:
    return f"timestamp_micros({value})" if kind.is_instant else f"CAST({value} AS {_delta_type(kind)})"


def _from_delta(name: str, stored: str | None, kind: Kind) -> str:
    """A type can only have changed to a wider number, or while the column had no values."""
    value = "NULL"
    if stored == _delta_type(kind) or (kind.is_exact and (stored or "").startswith(("decimal", "bigint"))):
        value = f"unix_micros(`{name}`)" if kind.is_instant else f"`{name}`"
    return f"CAST({value} AS {kind.spark})"
