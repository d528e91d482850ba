"""Dagster's SQLite event log, for a process that writes whole runs."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage
from dagster._core.storage.sqlite import SQLITE_BUSY_TIMEOUT_SECONDS

OPEN_FILES = 4


class KeptOpenEventLog(SqliteEventLogStorage):
    """Its parent opens the files and compiles the SQL afresh for each event, which takes half of a small run."""

    def __init__(self, *arguments: Any, **named: Any) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}  # the last used comes last
        super().__init__(*arguments, **named)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> Self:
        return cls(inst_data=inst_data, **config_value)

    @contextmanager
    def _connect(self, shard: str) -> Iterator[sqlalchemy.Connection]:
        with self._db_lock:
            known = self._engines.pop(shard, None)
            engine = self._engines[shard] = known or self._engine(shard)
            if len(self._engines) > OPEN_FILES:
                self._engines.pop(next(iter(self._engines))).dispose()
            if shard not in self._initialized_dbs:
                self._initdb(engine)
                self._initialized_dbs.add(shard)
            with engine.begin() as connection:
                yield connection

    def _engine(self, shard: str) -> sqlalchemy.Engine:
        engine = sqlalchemy.create_engine(
            self.conn_string_for_shard(shard), connect_args={"timeout": SQLITE_BUSY_TIMEOUT_SECONDS}
        )
        # No wait for the disk after each event. A power cut may lose the last events, and cannot damage the file.
        pragmas = "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL"
        sqlalchemy.event.listen(engine, "connect", lambda connection, _: connection.executescript(pragmas))
        return engine

    def dispose(self) -> None:
        while self._engines:
            self._engines.popitem()[1].dispose()
        super().dispose()
