"""Where one statement's rows are: in the ledger, the archive, work tables or Delta."""

import glob
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import duckdb
import pyarrow.parquet as pq

from crisp_assets.warehouse.engine import LAKE
from crisp_assets.warehouse.spark import work
from crisp_assets.warehouse.spark.delta import Delta
from crisp_assets.warehouse.spark.dialect.joining import united
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, Kind, NotOnSpark, quoted
from crisp_assets.warehouse.spark.dialect.plans import ROW_ID
from crisp_assets.warehouse.spark.dialect.relations import BATCH, Place, Relation, names, nothing, source
from crisp_assets.warehouse.spark.dialect.terms import Term, column
from crisp_assets.warehouse.spark.work import Part

type TablePath = tuple[str, ...]

TASK_ROWS, _MOST_TASKS = 500_000, 64  # each task scans the whole file for its groups


@dataclass(frozen=True)
class _Stored:
    read: Callable[[], Relation]


class ClusterSite:
    def __init__(self, delta: Delta, connection: duckdb.DuckDBPyConnection, folder: Path, zone: str) -> None:
        self.delta, self.cluster, self.connection, self.zone = delta, delta.cluster, connection, zone
        self.folder, self.passing = folder, folder / "passing"  # the second lasts until the next statement

    @cached_property
    def work_tables(self) -> dict[TablePath, list[Part]]:
        tables = self.connection.execute("""
            SELECT database_name, schema_name, table_name, comment FROM duckdb_tables()
            WHERE database_name <> 'crisp' AND comment IS NOT NULL
        """).fetchall()
        return {tuple(path): work.decoded(comment, self.folder_of(path[0])) for *path, comment in tables}

    def folder_of(self, database: str) -> Path:
        """A database in a file may be opened again by a later step, and has its rows beside it."""
        if database in ("temp", "memory"):
            return self.folder
        [(path,)] = self.connection.execute(
            "SELECT path FROM duckdb_databases() WHERE database_name = ?", [database]
        ).fetchall()
        return Path(f"{path}.rows")

    def is_bulk(self, path: Sequence[str]) -> bool:
        return path[1] == LAKE if path[0] == "crisp" else tuple(path) in self.work_tables

    def table(self, path: Sequence[str], columns: dict[str, Kind]) -> Relation:
        if not self.is_bulk(path):
            return source(Place.LEDGER, table_name(path), ((quoted(name), kind) for name, kind in columns.items()))
        if path[1] == LAKE:
            return united(self, self.delta.read(self.connection, path[2], columns) or [nothing(columns.values())])
        own = list(self.columns_of(path))
        wanted = [(None if name == ROW_ID and name not in own else own.index(name), k) for name, k in columns.items()]
        parts = self.work_tables[tuple(path)]
        firsts = (sum(part.rows for part in parts[:number]) for number in range(len(parts)))
        return united(self, [p.on_spark(self.cluster, wanted, first) for p, first in zip(parts, firsts, strict=True)])

    def columns_of(self, path: Sequence[str]) -> list[str]:
        return [row[0] for row in self.connection.execute(f"DESCRIBE {table_name(path)}").fetchall()]

    def parquet(self, paths: list[str], kinds: list[Kind]) -> Relation:
        files = [Path(found) for path in paths for found in sorted(glob.glob(path))]  # noqa: PTH207
        if odd := next((kind for kind in kinds if kind.fields or kind.is_instant), None):
            raise NotOnSpark(f"read_parquet() of a file with a column of type {odd.id}")
        columns = zip(pq.read_schema(files[0]).names, kinds, strict=True)
        values = [(f"CAST(`{name.replace('`', '``')}` AS {kind.spark})", kind) for name, kind in columns]
        return source(Place.SPARK, self.cluster.parquet(files), values)

    def to_spark(self, relation: Relation) -> Relation:
        if relation.place is Place.SPARK:
            return relation
        if relation.place is Place.WORKERS:
            assert relation.feed is not None
            schema = ", ".join(f"{each.value} {each.kind.spark}" for each in relation.kept)
            rows = relation.feed.query([names(relation.feed.kept)])
            view = self.cluster.evaluated(rows, relation.as_carried(), self.zone, schema)
            return Relation(Place.SPARK, view, relation.columns, order=relation.order)
        part = self.write(relation, self.passing)
        if not part.rows:
            return replace(relation, empty=True)
        read = part.on_spark(self.cluster, list(enumerate(each.kind for each in relation.kept)))
        return replace(_named(read, relation.kept), columns=relation.columns, order=relation.order)

    def to_ledger(self, relation: Relation) -> Relation:
        return relation if relation.place is Place.LEDGER else self.write(relation, self.passing).in_duckdb(relation)

    def in_groups(self, relation: Relation, keys: Sequence[Term]) -> Relation:
        """Each task reads its share of the groups from a work file. Sail cannot pass a large group as one value."""
        part = self.write(relation, self.passing)
        rows = part.in_duckdb(relation)
        if not part.rows:
            return replace(_named(rows, list(relation.columns)), empty=False)
        tasks = min(-(-part.rows // TASK_ROWS), _MOST_TASKS) if keys else 1
        shares = source(Place.SPARK, f"range(0, {tasks}, 1, {tasks})", [("id", BIGINT)])
        mine = f"hash({names(keys)}) % {tasks} IN (FROM {BATCH})" if tasks > 1 else "true"
        rows = rows.then(f"SELECT {names(rows.columns)} FROM {rows.name} WHERE {mine}", rows.columns)
        return replace(rows, place=Place.WORKERS, feed=shares)

    def store(self, relation: Relation) -> _Stored:
        part, kept = self.write(relation, self.passing), relation.kept

        def read() -> Relation:
            if relation.place is Place.LEDGER:
                found = part.in_duckdb(relation.unordered().having(column(each.kind) for each in kept))
            else:
                found = part.on_spark(self.cluster, list(enumerate(each.kind for each in kept)))
            new = dict(zip(kept, found.columns, strict=True))
            order = tuple(replace(each, term=new[each.term]) for each in relation.order)
            return replace(found, columns=tuple(new[each] for each in relation.columns), order=order)

        return _Stored(read)

    def write(self, relation: Relation, under: Path, table: bool = False) -> Part:
        relation = self.to_spark(relation) if relation.place is Place.WORKERS else relation
        return work.write(self.cluster, self.connection, relation, under, table)


def table_name(path: Sequence[str]) -> str:
    return ".".join(map(quoted, path))


def _named(relation: Relation, columns: list[Term]) -> Relation:
    values = ", ".join(
        f"{old.value} AS {new.value}" for new, old in dict(zip(columns, relation.columns, strict=True)).items()
    )
    return relation.then(f"SELECT {values} FROM {relation.name}", columns)
