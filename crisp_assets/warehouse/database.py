"""Opening the warehouse: one process at a time, in a format that this version knows."""

import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import duckdb

from crisp_assets.errors import CrispError, UpgradeRequiredError
from crisp_assets.programme.operations import OperationsFile
from crisp_assets.programme.programme import Programme
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.archive_integrity import explain_archive_errors
from crisp_assets.warehouse.choice import chosen_engine, engine_to_read
from crisp_assets.warehouse.engine import LIMITS, SETTINGS, Engine
from crisp_assets.warehouse.files import own_folder, replacing
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.locks import given_up, turn
from crisp_assets.warehouse.releases import point_to, released_programme
from crisp_assets.warehouse.sql import Sql, render

OTHER_CLIENT_PATIENCE = 600  # seconds to wait for a DuckDB client that is not crisp


@dataclass(frozen=True)
class Warehouse:
    """An open warehouse, under one release of the rules."""

    home: Home
    engine: Engine
    release_id: int
    programme: Programme


@contextmanager
def _settings(home: Home) -> Iterator[dict[str, Any]]:
    limits = OperationsFile.read(home.root).limits()
    given = {name: value for name, value in (("memory_limit", limits.memory), ("threads", limits.threads)) if value}
    with LIMITS.set(given), own_folder(home.folder("work", "spill")) as spill:
        yield SETTINGS | given | {"temp_directory": str(spill / "duckdb")}


@contextmanager
def connect(home: Home, config: Mapping[str, Any] | None = None, migrating: bool = False) -> Iterator[Engine]:
    """The programme's engine for writing. The database is made if it is missing."""
    spark = OperationsFile.read(home.root).spark()
    with turn(home, "database"), _settings(home) as settings:
        if not home.database.exists():
            if any((home.warehouse / "archive").glob("*/*/*.parquet")):
                raise CrispError(
                    f"warehouse/{home.database.name} is missing, and a new one would overwrite warehouse/archive. "
                    "Put it back or restore a backup. To start afresh, move all of warehouse/ away."
                )
            with replacing(home.database) as draft:  # DuckDB cannot open a file whose making was cut short
                duckdb.connect(draft, config=settings).close()
        # On Spark the file is attached, so that it can be put down while the cluster works.
        opener = partial(duckdb.connect, ":memory:" if spark else home.database, config=settings | dict(config or {}))
        with _patiently(opener) as connection:
            engine = Engine(connection)
            if spark:
                _attach(home, connection)
            ledger.prepare(engine)
            with chosen_engine(home, engine, spark, partial(_stepping_aside, home), migrating) as chosen:
                yield chosen


def _attach(home: Home, connection: duckdb.DuckDBPyConnection, options: Sql = t"") -> None:
    _patiently(lambda: connection.execute(render(t"ATTACH {home.database} AS crisp {options}; USE crisp")))


@contextmanager
def _stepping_aside(home: Home, connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    connection.execute("USE memory; DETACH crisp")
    try:
        with given_up(home, "database"):
            yield
    finally:
        _attach(home, connection)


@contextmanager
def open_warehouse(home: Home, any_format: bool = False) -> Iterator[Warehouse]:
    """The warehouse for writing, under the release in force. Without `any_format`, it must not need an upgrade."""
    _require_database(home)
    with connect(home) as engine, explain_archive_errors(home, engine):
        yield under_release(home, engine, any_format)


def under_release(home: Home, engine: Engine, any_format: bool = False) -> Warehouse:
    if not any_format and ledger.needs_upgrade(engine):
        raise UpgradeRequiredError
    warehouse = _warehouse(home, engine)
    point_to(home, warehouse.release_id)
    return warehouse


@contextmanager
def read_warehouse(home: Home) -> Iterator[Warehouse]:
    """The warehouse for reading. Views that a reader makes go to the `memory` database."""
    _require_database(home)
    with turn(home, "database"), _settings(home) as settings, duckdb.connect(config=settings) as connection:
        engine = Engine(connection)
        _attach(home, connection, t"(READ_ONLY)")
        ledger.check_format(engine)
        with engine_to_read(home, engine) as chosen, explain_archive_errors(home, chosen):
            yield _warehouse(home, chosen)


def _warehouse(home: Home, engine: Engine) -> Warehouse:
    release_id = ledger.release_at(engine)
    if release_id is None:
        raise CrispError(_NOTHING_LOADED)
    return Warehouse(home, engine, release_id, released_programme(home, release_id))


_NOTHING_LOADED = "This programme has no warehouse yet. Run `crisp run` first."


def _require_database(home: Home) -> None:
    if not home.database.exists():
        raise CrispError(_NOTHING_LOADED)


def is_lock_error(error: duckdb.Error) -> bool:
    """The message quotes the file's path, which may have the word `lock` in it."""
    return str(error).startswith("IO Error: Could not set lock on file")


def _patiently[T](opener: Callable[[], T]) -> T:
    """A client that is not crisp takes DuckDB's own lock, which can only be polled."""
    deadline, told = time.monotonic() + OTHER_CLIENT_PATIENCE, False
    while True:
        try:
            return opener()
        except duckdb.IOException as error:
            if not is_lock_error(error) or time.monotonic() > deadline:
                raise CrispError(f"The warehouse cannot be opened: {error}") from error
            if not told:
                print(f"Waiting for another DuckDB client to close the warehouse. {error}", file=sys.stderr)
                told = True
            time.sleep(0.25)
