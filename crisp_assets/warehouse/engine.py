"""The engine that stages hand their SQL to."""

import re
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from itertools import count, takewhile
from pathlib import Path
from types import MappingProxyType
from typing import TYPE_CHECKING, Any

import duckdb

from crisp_assets.warehouse.sql import Sql, render

if TYPE_CHECKING:
    import pyarrow as pa

SETTINGS: dict[str, Any] = {
    "autoinstall_known_extensions": False,
    # icu, json and parquet are built in. Any other extension could give a user's query functions that write.
    "autoload_known_extensions": False,
    "preserve_insertion_order": False,
    # A cached archive file would count against memory, and the operating system caches it already.
    "enable_external_file_cache": False,
}

# Those of operations.yaml, while a warehouse is open. They bind the engines that a stage starts beside it too.
LIMITS = ContextVar[Mapping[str, Any]]("limits", default=MappingProxyType({}))

# On Spark, the schema of the empty tables that stand for Conform's Delta tables, and the macro without which the
# views of them do not bind. Only crisp has it, so another DuckDB client gets these words and not an empty history.
LAKE, NEEDS_CRISP = "crisp_lake", "this history is in Delta, so read it with crisp query"

# By its words, since a commit raises it as a TransactionException, and a streamed result as an OSError.
_NO_MEMORY = re.compile(r"(could not|failed to) (allocate|pin) (block|data)")


class Engine:
    """DuckDB. `spark.engine` has the other, which takes the same SQL."""

    appends_only = False  # it cannot stamp a close on a stored row

    def __init__(self, connection: duckdb.DuckDBPyConnection | None = None) -> None:
        self.connection = connection or duckdb.connect(config=SETTINGS | dict(LIMITS.get()))
        self._numbers = count(1)
        self._temps: list[Sql] = []
        self._bounds: list[int] = []  # the limits on memory that `frugal` has yet to try
        self._known_types: dict[str, str] = {}
        self._in_transaction = False
        self._zone = "UTC"
        self.run(t"SET TimeZone = 'UTC'; SET enable_progress_bar = false; SET python_enable_replacements = false")

    def run(self, query: Sql) -> None:
        self.connection.execute(self._text(query))

    def rows(self, query: Sql) -> list[tuple[Any, ...]]:
        return self.connection.execute(self._text(query)).fetchall()

    def records(self, query: Sql) -> list[dict[str, Any]]:
        rows = self.rows(query)
        names = [column[0] for column in self.connection.description]
        return [dict(zip(names, row, strict=True)) for row in rows]

    def column(self, query: Sql) -> list[Any]:
        return [row[0] for row in self.rows(query)]

    def value(self, query: Sql) -> Any:
        """The first value of the first row, or None. For a statement that writes, the number of rows written."""
        return next(iter(self.column(query)), None)

    def count(self, relation: Sql) -> int:
        return int(self.value(t"SELECT count(*) FROM {relation}"))

    def types(self, query: Sql) -> dict[str, str]:
        return {row[0]: row[1] for row in self.connection.execute(render(t"DESCRIBE {query}")).fetchall()}

    def type_of(self, query: Sql) -> str:
        """Of the one column of a query that reads no table, so that the answer never changes."""
        if (text := render(query)) not in self._known_types:
            [self._known_types[text]] = self.types(query).values()
        return self._known_types[text]

    def batches(self, query: Sql, rows: int = 250_000) -> pa.RecordBatchReader:
        """A streamed result. No other statement may run until it has been read."""
        return self.connection.sql(self._text(query)).to_arrow_reader(rows)

    def inspect[T](self, query: Sql, look: Callable[[pa.RecordBatch], T], rows: int) -> list[T]:
        """What `look` makes of each batch. Like the work of `near_the_rows`, it may be pickled and run elsewhere."""
        return [look(batch) for batch in self.batches(query, rows)]

    def near_the_rows[T](self, work: Callable[[Engine], T]) -> T:
        """For work on whole files. The engine that it is given can read Parquet, and need not have the warehouse."""
        return work(self)

    def copy(self, query: Sql, path: Path, options: Sql) -> None:
        self.run(t"COPY ({query}) TO {path} ({options})")

    @contextmanager
    def gathering(self) -> Iterator[None]:
        """Meanwhile, temporary tables are kept on this machine."""
        yield

    @contextmanager
    def sharing(self) -> Iterator[None]:
        """For work on one source alone that gives out no ids. While it waits for a cluster, other loads may go on."""
        yield

    def cursor(self) -> duckdb.DuckDBPyConnection:
        """Another connection to the warehouse."""
        cursor = self.connection.cursor()
        cursor.execute("USE crisp; SET TimeZone = 'UTC'")
        return cursor

    @contextmanager
    def beside(self) -> Iterator[Engine]:
        """An engine like this one, with temporary tables and settings of its own."""
        with self.cursor() as cursor:
            yield Engine(cursor)

    def _text(self, query: Sql) -> str:
        return render(query)

    def insert(self, table: Sql, values: Mapping[str, object]) -> None:
        self.run(t"INSERT INTO {table} ({list(values):name}) VALUES ({list(values.values())})")

    def temp(self, name: str, query: Sql) -> Sql:
        """Keeps a query's result until the end of the enclosing `scratch`."""
        table = t"temp.main.{f'_{name}_{next(self._numbers)}':name}"
        self.run(t"CREATE TEMP TABLE {table} AS {query}")
        self._temps.append(table)
        return table

    @contextmanager
    def scratch(self) -> Iterator[None]:
        before = len(self._temps)
        yield
        self._drop_temps(before)

    def _drop_temps(self, keep: int) -> None:
        while len(self._temps) > keep:
            self.run(t"DROP TABLE IF EXISTS {self._temps.pop()}")

    @contextmanager
    def transaction(self, keep: bool = True) -> Iterator[None]:
        """All or nothing. Inside another transaction, it is part of that one."""
        if self._in_transaction:
            yield
            return
        self.connection.begin()
        self._in_transaction = True
        try:
            yield
        except BaseException:
            self.connection.rollback()
            raise
        else:
            self.connection.execute("COMMIT" if keep else "ROLLBACK")
        finally:
            self._in_transaction = False

    @contextmanager
    def frugal(self, bytes_per_thread: int) -> Iterator[None]:
        """For work that can spill. Left to itself, the engine would keep in memory every row that it has written."""
        if "memory_limit" in LIMITS.get():
            yield
            return
        threads, usual = self.rows(t"""
            SELECT current_setting('threads'), parse_formatted_bytes(current_setting('memory_limit'))
        """)[0]
        doubled = (bytes_per_thread * max(threads, 2) << step for step in count())
        self._bounds = [*takewhile(lambda bound: bound < usual, doubled), usual]
        self._bind_memory()
        try:
            yield
        finally:
            self._bounds = []
            self.run(t"RESET memory_limit")

    def in_enough_memory[T](self, work: Callable[[], T]) -> T:
        """Work that needs more than `frugal` allows is begun again with twice as much, up to the engine's own limit."""
        before = len(self._temps)
        while True:
            try:
                return work()
            except (duckdb.Error, OSError) as error:
                if not self._bounds or not _NO_MEMORY.search(str(error)):
                    raise
            self._bind_memory()
            self._drop_temps(before)

    def _bind_memory(self) -> None:
        self.run(t"SET memory_limit = {f'{self._bounds.pop(0)}B'}")

    def use_zone(self, zone: str) -> None:
        """Sets the zone in which SQL turns instants into dates."""
        if zone != self._zone:
            self.run(t"SET TimeZone = {zone}")
            self._zone = zone


def is_number(engine_type: str) -> bool:
    scalar = not engine_type.endswith("]")
    return scalar and (
        engine_type.startswith(("DECIMAL", "DOUBLE", "FLOAT")) or engine_type.endswith(("INT", "INTEGER"))
    )
