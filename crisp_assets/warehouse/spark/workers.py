"""What runs on the cluster's workers. They need the same crisp and DuckDB as the client."""

import base64
import json
import pickle
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import cache
from pathlib import Path
from uuid import uuid4

import duckdb
import pyarrow as pa

from crisp_assets import errors
from crisp_assets.errors import CrispError
from crisp_assets.warehouse.engine import SETTINGS, Engine
from crisp_assets.warehouse.spark.dialect.relations import BATCH

type Batches = Iterator[pa.RecordBatch]

# DuckDB binds the query again for each batch, so the server's small ones are put together first.
_BATCH_BYTES = 32 << 20
_REPORTED = (CrispError, duckdb.Error, OSError)
_PACKED = re.compile(r"crisp-error:([\w+/=]+):")


def evaluate(version: str, zone: str, query: str, batches: Batches) -> Batches:
    """The query's rows for each batch, which it reads as `BATCH`."""
    with _reporting(version):
        for table in _together(batches):
            with _database().cursor() as connection:
                connection.execute("SET TimeZone = ?", [zone])
                connection.register(BATCH, table)
                yield from connection.sql(query).to_arrow_reader(1 << 16)


def inspect(version: str, query: str, look: Callable[[pa.RecordBatch], object], batches: Batches) -> Batches:
    for batch in evaluate(version, "UTC", query, batches):
        with _reporting(version):
            yield _answer(look(batch))


def call(version: str, work: Callable[[Engine], object], batches: Batches) -> Batches:
    """Once for each row, of which there is one."""
    for _ in range(sum(map(len, batches))):
        with _reporting(version), (engine := Engine()).connection:
            yield _answer(work(engine))


def raised_in(message: str) -> Exception | None:
    """The error that a worker met, from the server's account of it."""
    if (found := _PACKED.search(message)) is None:
        return None
    # The account may quote a landed value, so nothing in it is trusted further than this.
    with suppress(ValueError, TypeError):
        name, *arguments = json.loads(base64.b64decode(found[1]))
        kind = OSError if name == "OSError" else getattr(errors, name, None) or getattr(duckdb, name, None)
        if isinstance(kind, type) and issubclass(kind, _REPORTED):
            return kind(*arguments)
    return None


@contextmanager
def _reporting(version: str) -> Iterator[None]:
    try:
        if version != duckdb.__version__:
            raise CrispError(f"The workers have DuckDB {duckdb.__version__} and this client has {version}. Match them.")
        yield
    except _REPORTED as error:
        known = next(kind for kind in type(error).__mro__ if kind.__name__ in {*vars(errors), *vars(duckdb), "OSError"})
        arguments: list[object] = [str(error)]
        if isinstance(error, OSError) and error.errno:
            arguments = [error.errno, error.strerror, error.filename]
        packed = base64.b64encode(json.dumps([known.__name__, *arguments], default=str).encode())
        raise RuntimeError(f"crisp-error:{packed.decode()}:") from None


def _answer(value: object) -> pa.RecordBatch:
    return pa.record_batch({"answer": [pickle.dumps(value)]})


@cache
def _database() -> duckdb.DuckDBPyConnection:
    spill = Path(tempfile.gettempdir()) / f"crisp-{uuid4().hex}"  # DuckDB makes it if it needs it
    return duckdb.connect(config=SETTINGS | {"threads": 1, "temp_directory": str(spill)})


def _together(batches: Batches) -> Iterator[pa.Table]:
    kept, size = [], 0
    for batch in filter(len, batches):
        kept.append(batch)
        if (size := size + batch.nbytes) >= _BATCH_BYTES:
            yield pa.Table.from_batches(kept)
            kept, size = [], 0
    if kept:
        yield pa.Table.from_batches(kept)
