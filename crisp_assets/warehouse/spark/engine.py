"""The engine that sends a statement to Spark if it touches bulk rows, and leaves any other to DuckDB."""

import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from uuid import uuid4

import duckdb

from crisp_assets.warehouse.engine import NEEDS_CRISP, Engine
from crisp_assets.warehouse.spark.cluster import WAITING
from crisp_assets.warehouse.spark.delta import Delta
from crisp_assets.warehouse.spark.dialect import plans
from crisp_assets.warehouse.spark.dialect.kinds import Node, NotOnSpark, quoted
from crisp_assets.warehouse.spark.dialect.relations import Place, Relation, for_duckdb, names
from crisp_assets.warehouse.spark.site import ClusterSite
from crisp_assets.warehouse.spark.writes import Writer, selected
from crisp_assets.warehouse.sql import Sql, render, trusted

if TYPE_CHECKING:
    import pyarrow as pa

    from crisp_assets.warehouse.choice import Aside

_WITH_ROWS = ("SELECT", "INSERT", "UPDATE", "DELETE", "CREATE", "MERGE_INTO", "COPY")
_WRITERS = {
    "LOGICAL_CREATE_TABLE": Writer.create,
    "LOGICAL_INSERT": Writer.insert,
    "LOGICAL_UPDATE": Writer.update,
    "LOGICAL_DELETE": Writer.delete,
}


class SparkEngine(Engine):
    appends_only = True

    def __init__(self, connection: duckdb.DuckDBPyConnection, delta: Delta, folder: Path, aside: Aside | None) -> None:
        self._delta, self._cluster, self._folder, self._aside = delta, delta.cluster, folder, aside
        self._gathering = False
        super().__init__(connection)
        connection.execute(f"{plans.PARQUET_MACRO}; CREATE OR REPLACE TEMP MACRO {quoted(NEEDS_CRISP)}() AS true")

    @contextmanager
    def beside(self) -> Iterator[Engine]:
        folder = self._folder.with_name(uuid4().hex)
        try:
            with self.cursor() as cursor:
                yield SparkEngine(cursor, self._delta, folder, self._aside)
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextmanager
    def sharing(self) -> Iterator[None]:
        aside = self._aside if not self._in_transaction else None
        with WAITING.set(partial(aside, self.connection) if aside else nullcontext):
            yield

    def near_the_rows[T](self, work: Callable[[Engine], T]) -> T:
        with self._cluster.explained(), WAITING.get()():
            return self._cluster.call(work)

    def inspect[T](self, query: Sql, look: Callable[[pa.RecordBatch], T], rows: int) -> list[T]:
        with self._statement() as site:
            relation, columns = self._bulk(site, query)
            if relation is None or relation.place is Place.LEDGER:
                return super().inspect(query, look, rows)
            relation = for_duckdb(relation)
            assert relation.feed is not None
            named = relation.query(f"{c.value} AS {quoted(n)}" for c, n in zip(relation.columns, columns, strict=True))
            return self._cluster.inspected(relation.feed.query([names(relation.feed.kept)]), named, look)

    def copy(self, query: Sql, path: Path, options: Sql) -> None:
        """A file in the warehouse is written by a worker, and any other by the client."""
        with self._statement() as site:
            relation, columns = self._bulk(site, query)
            rows = query if relation is None else trusted(selected(site, relation, columns))
        if relation and relation.place is not Place.LEDGER and path.is_relative_to(self._cluster.home.warehouse):
            # Under a name of its own, since the job of a killed client may still be writing.
            site.passing.mkdir(parents=True, exist_ok=True)
            draft = site.passing / uuid4().hex
            self.near_the_rows(partial(_copy, render(t"COPY ({rows}) TO {draft} ({options})")))
            shutil.move(draft, path)
        else:
            self.connection.execute(render(t"COPY ({rows}) TO {path} ({options})")).fetchall()

    @contextmanager
    def gathering(self) -> Iterator[None]:
        before, self._gathering = self._gathering, True
        try:
            yield
        finally:
            self._gathering = before

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        with super().transaction(keep):
            yield
        if not self._in_transaction:
            self.settle()

    def settle(self) -> None:
        with self._cluster.explained():
            self._delta.settle(self.connection)

    def _drop_temps(self, keep: int) -> None:
        super()._drop_temps(keep)
        if not self._in_transaction and self._folder.exists():
            site = ClusterSite(self._delta, self.connection, self._folder, self._zone)
            used = {part.folder for parts in site.work_tables.values() for part in parts}
            for folder in set(self._folder.iterdir()) - used:
                shutil.rmtree(folder)

    def _text(self, query: Sql) -> str:
        *earlier, last = self.connection.extract_statements(render(query))
        for statement in earlier:
            self.connection.execute(self._routed(statement))
        return self._routed(last)

    def _routed(self, statement: duckdb.Statement) -> str:
        """Does the cluster's part of a statement, and returns what is left for DuckDB."""
        text = statement.query
        if statement.type.name == "MULTI":
            raise NotOnSpark("PIVOT", "Use an aggregate with FILTER for each column")
        if statement.type.name not in _WITH_ROWS:
            return text
        with self._statement() as site:
            if (plan := self._bulk_plan(site, text)) is None:
                return text
            if write := _WRITERS.get(plan["type"]):
                rows = plans.Compiler(site, plan).relation(plan["children"][0])
                return write(Writer(site, plan, self._gathering), rows)
            return selected(site, plans.Compiler(site, plan).relation(plan), self._names(text))

    @contextmanager
    def _statement(self) -> Iterator[ClusterSite]:
        site = ClusterSite(self._delta, self.connection, self._folder, self._zone)
        shutil.rmtree(site.passing, ignore_errors=True)
        self._cluster.forget_views()
        with self._cluster.explained():
            yield site

    def _bulk(self, site: ClusterSite, query: Sql) -> tuple[Relation | None, list[str]]:
        plan = self._bulk_plan(site, text := render(query))
        return (plans.Compiler(site, plan).relation(plan), self._names(text)) if plan else (None, [])

    def _bulk_plan(self, site: ClusterSite, text: str) -> Node | None:
        if (plan := plans.plan_of(self.connection, text)) is None:
            plans.refuse_unless_local(self.connection, text, site.is_bulk)
            return None
        bulk = (plans.is_parquet(n) or ((p := plans.table_of(n)) and site.is_bulk(p)) for n in plans.operators(plan))
        return plan if any(bulk) else None

    def _names(self, text: str) -> list[str]:
        return [row[0] for row in self.connection.execute(f"DESCRIBE {text}").fetchall()]


def _copy(statement: str, engine: Engine) -> None:
    engine.connection.execute("SET preserve_insertion_order = true")
    engine.connection.execute(statement).fetchall()
