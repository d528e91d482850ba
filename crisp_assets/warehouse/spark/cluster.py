"""A session on a Spark Connect server. It is opened when first needed, since many commands read only the ledger."""

import atexit
import logging
import pickle
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

import duckdb

from crisp_assets.errors import CrispError, UsageError, format_install_advice
from crisp_assets.programme.operations import LOCAL_CLUSTER, EngineSettings
from crisp_assets.programme.variables import expanded, first_unset, without_secrets
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.spark import local_cluster, workers

if TYPE_CHECKING:
    import pyarrow as pa
    from pyspark.sql import DataFrame
    from pyspark.sql.connect.session import SparkSession

_SETTINGS = {
    "spark.sql.ansi.enabled": "true",
    "spark.sql.session.timeZone": "UTC",
    "spark.sql.parquet.datetimeRebaseModeInRead": "CORRECTED",
    "spark.sql.parquet.datetimeRebaseModeInWrite": "CORRECTED",
    "spark.sql.parquet.outputTimestampType": "TIMESTAMP_MICROS",
}
_RETRIES = 4  # a server that is not there is given up on in a few seconds, where the client's default is ten minutes
_ABOUT_A_VALUE = re.compile(
    r"overflow|cast error|cannot cast|can't cast|too large to store|OUT_OF_RANGE", re.IGNORECASE
)
# These print each error, with any value that it quotes. The client disables the first, and Dagster enables it again.
_LOGGERS = ("pyspark.sql.connect.logging", "SQLQueryContextLogger", "DataFrameQueryContextLogger")
_local: dict[Path, local_cluster.LocalCluster] = {}  # it outlasts a session: a command opens the warehouse many times
_starting = threading.Lock()

# What a long job runs inside. In `Engine.sharing` it lets other sources' loads have the ledger meanwhile.
WAITING = ContextVar[Callable[[], AbstractContextManager[None]]]("waiting", default=nullcontext)


class SparkError(duckdb.Error):
    """As an engine's error, it may quote a value."""


class Cluster:
    def __init__(self, home: Home, settings: EngineSettings) -> None:
        self.home, self.settings = home, settings
        self._session: SparkSession | None = None
        self._opening = threading.Lock()
        self._numbers, self._views = count(), list[str]()
        self._spare: list[str] = []
        self.tasks: dict[Path, list[tuple[int, int]]] = {}  # by work folder, each task's first and last id

    @property
    def session(self) -> SparkSession:
        with self._opening:
            self._session = self._session or self._open()
            return self._session

    def close(self) -> None:
        if self._session:
            with suppress(Exception):  # the server may be gone, which an earlier error has said
                self._session.stop()

    def view(self, frame: DataFrame) -> str:
        """A name for it, until `forget_views`."""
        self._views.append(name := self._spare.pop() if self._spare else f"crisp_view_{next(self._numbers)}")
        frame.createOrReplaceTempView(name)
        return name

    def forget_views(self) -> None:
        self._spare += self._views
        self._views = []

    def parquet(self, paths: list[Path]) -> str:
        return self.view(self.session.read.parquet(*map(address, paths))) if paths[1:] else scan(paths[0])

    def evaluated(self, rows: str, query: str, zone: str, schema: str) -> str:
        """A view of DuckDB's `query` over each batch of Spark's `rows`."""
        evaluate = partial(workers.evaluate, duckdb.__version__, zone, query)
        return self.view(self.session.sql(rows).mapInArrow(evaluate, schema))

    def inspected[T](self, rows: str, query: str, look: Callable[[pa.RecordBatch], T]) -> list[T]:
        return _answers(self.session.sql(rows), partial(workers.inspect, duckdb.__version__, query, look))

    def call[T](self, work: Callable[[Engine], T]) -> T:
        result: T
        [result] = _answers(self.session.range(0, 1, 1, 1), partial(workers.call, duckdb.__version__, work))
        return result

    @contextmanager
    def explained(self) -> Iterator[None]:
        """Raises what a worker raised, and the server's own errors as an engine's."""
        try:
            yield
        except Exception as error:
            if not type(error).__module__.startswith(("pyspark", "grpc")):
                raise
            if cause := workers.raised_in(str(error)):
                raise cause from None
            text = without_secrets(str(error).strip(), self.settings.remote)
            if "UNAVAILABLE" in text or "RETRIES_EXCEEDED" in text:
                raise CrispError(self._silence()) from None
            kind = duckdb.ConversionException if _ABOUT_A_VALUE.search(text) else SparkError
            raise kind(f"Spark: {text}") from None

    @property
    def _server(self) -> str:
        """Without its parameters, which may hold a token."""
        return self.settings.remote.partition(";")[0]

    def _silence(self) -> str:
        if self.settings.remote == LOCAL_CLUSTER:
            ended = "Sail's local cluster has ended, perhaps for lack of memory: see warehouse/work/sail/sail.log"
            return f"{ended}. The next run finishes the work."
        return f"The Spark Connect server at {self._server} does not answer. Is it running?"

    def _open(self) -> SparkSession:
        if not find_spec("pyspark"):
            raise UsageError(f"The engine `spark` needs its client. {format_install_advice('spark')}.")
        # Under `python -c` the client takes itself to be in a doctest, and exits, unless the main module has a file.
        vars(sys.modules["__main__"]).setdefault("__file__", None)
        from pyspark.sql.connect.client.retries import DefaultPolicy
        from pyspark.sql.connect.session import SparkSession

        warnings.filterwarnings("ignore", r"\[RETRIES_EXCEEDED\]")  # the error that follows says it better
        for name in _LOGGERS:
            logging.getLogger(name).addFilter(_silent)
        try:
            session = SparkSession(self._remote())
        except ValueError:  # its message quotes the address
            form = "sc://host:port, with any parameters after a slash, as in sc://host:443/;token=${TOKEN}"
            raise UsageError(f"The engine's `remote`, {self._server}, must have the form {form}.") from None
        session.client.set_retry_policies([DefaultPolicy(max_retries=_RETRIES)])
        for name, value in _SETTINGS.items():
            session.conf.set(name, value)
        return session

    def _remote(self) -> str:
        remote = self.settings.remote
        if remote != LOCAL_CLUSTER:
            if name := first_unset(remote):
                raise UsageError(f"The engine's `remote` needs the environment variable {name}, which is not set.")
            return expanded(remote)
        root = self.home.root
        with _starting:
            if root not in _local or _local[root].process.poll() is not None:
                stop_local_cluster()
                _local[root] = local_cluster.start(self.home.folder("work", "sail"))
            return _local[root].remote


@atexit.register
def stop_local_cluster() -> None:
    while _local:
        _local.popitem()[1].close()


def _silent(_: logging.LogRecord) -> bool:
    return False


def address(path: Path) -> str:
    """A reader takes a path as a pattern, and a programme's folder may have brackets in its name."""
    return "file://" + quote(str(path))


def scan(path: Path) -> str:
    return f"parquet.`{address(path)}`"


def _answers(frame: DataFrame, work: Callable[[workers.Batches], workers.Batches]) -> list[Any]:
    return [pickle.loads(row[0]) for row in frame.mapInArrow(work, "answer BINARY").collect()]
