"""Which engine a warehouse runs on. operations.yaml says which is wanted, and the ledger where the history is."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from typing import TYPE_CHECKING

import duckdb

from crisp_assets.errors import CrispError, UsageError
from crisp_assets.programme.operations import EngineSettings, OperationsFile
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.engine import LAKE, Engine
from crisp_assets.warehouse.files import own_folder
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.storage import conform_table, conform_tables, show_lake_table, written_table

if TYPE_CHECKING:
    from crisp_assets.warehouse.spark.engine import SparkEngine


type Aside = Callable[[duckdb.DuckDBPyConnection], AbstractContextManager[None]]


@contextmanager
def chosen_engine(
    home: Home, local: Engine, spark: EngineSettings | None, aside: Aside, migrating: bool
) -> Iterator[Engine]:
    """For writing. `aside` lets other loads have the database for a while."""
    in_lake = _in_lake(local, spark)
    if spark is None:
        yield local
        return
    if not in_lake and not migrating and ledger.release_at(local):
        raise UsageError(
            "operations.yaml names the engine spark, and this programme's history is in DuckDB. "
            "Move it with `crisp migrate`, or take `engine` out."
        )
    with _on_spark(home, local, spark, aside) as engine:
        if in_lake:
            engine.settle()
        elif not migrating:
            move_to_lake(engine)
        yield engine


def engine_to_read(home: Home, local: Engine) -> AbstractContextManager[Engine]:
    """A history that has yet to be moved can still be read."""
    spark = OperationsFile.read(home.root).spark() if ledger.is_lake(local) else None
    return _on_spark(home, local, spark, None) if _in_lake(local, spark) and spark else nullcontext(local)


def loads_at_once(home: Home) -> int:
    """DuckDB has one writer. A slip in operations.yaml is reported when the warehouse is opened."""
    with suppress(UsageError):
        if spark := OperationsFile.read(home.root).spark():
            return spark.sources_at_once
    return 1


def _in_lake(local: Engine, spark: EngineSettings | None) -> bool:
    if (in_lake := ledger.is_lake(local)) and not spark:
        raise UsageError("This programme's history is in Delta, so operations.yaml must have `engine: {kind: spark}`.")
    return in_lake


@contextmanager
def _on_spark(home: Home, local: Engine, settings: EngineSettings, aside: Aside | None) -> Iterator[SparkEngine]:
    from crisp_assets.warehouse.spark.cluster import Cluster
    from crisp_assets.warehouse.spark.delta import Delta
    from crisp_assets.warehouse.spark.engine import SparkEngine

    with own_folder(home.folder("work", "spark")) as folder, closing(Cluster(home, settings)) as cluster:
        yield SparkEngine(local.connection, Delta(cluster), folder / "rows", aside)


def move_to_lake(engine: Engine) -> dict[str, int]:
    """All of Conform or none, each row as it is. Returns each entity's number of rows."""
    moved = {}
    with engine.transaction():
        engine.run(t"""
            CREATE SCHEMA {LAKE:name};
            CREATE TABLE crisp_ledger.write (
                entity VARCHAR, location VARCHAR, columns VARCHAR, write_id BIGINT, rows BIGINT
            );
            UPDATE crisp_ledger.format SET version = version + 1
        """)
        for name in conform_tables(engine):
            old, new = conform_table(name), written_table(engine, name)
            engine.run(t"CREATE TABLE {new} AS FROM {old} LIMIT 0")
            moved[name] = engine.value(t"INSERT INTO {new} FROM {old}")
            if _digest(engine, old) != _digest(engine, new):
                raise CrispError(f"Delta does not give back the rows of {name} as they were. Nothing was moved.")
            engine.run(t"DROP TABLE {old}")
            show_lake_table(engine, name)
    return moved


def _digest(engine: Engine, table: Sql) -> object:
    return engine.rows(t"SELECT count(*), sum(hash(*COLUMNS(*))) FROM {table}")
