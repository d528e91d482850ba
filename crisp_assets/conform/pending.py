"""A pending load: rows outside the history, in a work database of their source, and how far they have got."""

import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

from crisp_assets.programme.model import Entity
from crisp_assets.rules.passes import Stamps
from crisp_assets.silver.extracts import Progress
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql

# The memory of a load, for each thread. A thread that writes holds a group of 122,880 rows of every column.
_THREAD_BYTES, _COLUMN_BYTES = 192 << 20, 8 << 20


@dataclass
class State:
    release_id: int
    last_load_id: int  # of its source, when it was derived
    progress: dict[str, Progress] = field(default_factory=dict)  # by table label: what the rows were derived from
    entities: dict[str, bool] = field(default_factory=dict)  # those with pending rows; true if all facts are there
    retried: list[int] = field(default_factory=list)  # holds that are set aside, to be tried again
    restamped: list[str] = field(default_factory=list)  # entities that have a `restamped` table
    passes_done: list[str] = field(default_factory=list)

    def encoded(self) -> str:
        progress = {label: [p.event_id, p.encoded()] for label, p in self.progress.items()}
        return json.dumps(vars(self) | {"progress": progress})

    @classmethod
    def decoded(cls, text: str) -> State:
        fields = json.loads(text)
        return cls(**fields | {"progress": {label: Progress.decoded(*p) for label, p in fields["progress"].items()}})


@dataclass
class Pending:
    """For each entity it has these tables:

    `rows`    all that should be stored about the affected facts, over all system time
    `facts`   the affected facts, unless all are
    `several` the hashes of the facts that may have more than one derived row
    `ties`    rows that disagree about a fact with nothing to choose between them
    `stamps`  what the passes have stamped

    In a release it may also have `restamped`: those of its `facts` whose rows were copied from the history.
    """

    warehouse: Warehouse
    source: str
    database: str  # `temp` for a load that lives and ends in one transaction
    state: State

    def table(self, entity: str, part: str) -> Sql:
        return t"{self.database:name}.main.{f'{self.source}/{entity}/{part}':name}"

    def create(self, entity: str, part: str, query: Sql) -> Sql:
        kind = t"TEMP TABLE" if self.database == "temp" else t"TABLE"
        self.warehouse.engine.run(t"CREATE OR REPLACE {kind} {self.table(entity, part)} AS {query}")
        return self.table(entity, part)

    def entities(self) -> list[Entity]:
        return [self.warehouse.programme.entities[name] for name in self.state.entities]

    def rows(self, entity: Entity) -> Sql:
        """The pending rows, with their number and where they came from."""
        adaptors = self.warehouse.programme.adaptors(self.source, entity.name)
        feeds, tables = [t.feed for t, _ in adaptors], [t.name for t, _ in adaptors]
        splits = [adaptor.split for _, adaptor in adaptors]
        named = (("_feed", feeds), ("_table", tables), ("_split_rule", splits))
        origin = [t"{_pick(values)} AS {name:name}" for name, values in named]
        return t"(SELECT *, rowid AS _number, {origin} FROM {self.table(entity.name, 'rows')})"

    def stamps(self, entity: Entity) -> Stamps:
        return Stamps(self.warehouse, entity, self.table(entity.name, "stamps"))

    def stamped(self, entity: Entity) -> Sql:
        return self.stamps(entity).stamped(self.rows(entity))

    def save(self) -> None:
        self.create("", "state", t"SELECT {self.state.encoded()} AS state")


def _pick(values: list[str] | list[str | None]) -> Sql:
    return t"CAST({t'[{values}][_adaptor + 1]' if len(set(values)) > 1 else next(iter(values), None)} AS VARCHAR)"


def work_file(warehouse: Warehouse, source: str) -> Path:
    return warehouse.home.folder("work") / f"{source}.pending"


def discard(warehouse: Warehouse, source: str) -> None:
    path = work_file(warehouse, source)
    path.unlink(missing_ok=True)
    path.with_name(f"{path.name}.wal").unlink(missing_ok=True)
    shutil.rmtree(path.with_name(f"{path.name}.rows"), ignore_errors=True)  # on Spark


@contextmanager
def _attached(warehouse: Warehouse, source: str) -> Iterator[None]:
    # Nothing here outlives a crash, since a pending load can always be derived again.
    warehouse.engine.run(t"ATTACH {work_file(warehouse, source)} AS work (TYPE duckdb, RECOVERY_MODE 'no_wal_writes')")
    widths = [len(table.columns) for table in warehouse.programme.tables(source)]
    widths += [len(entity.stored) for entity in warehouse.programme.entities.values()]
    try:
        with warehouse.engine.frugal(_THREAD_BYTES + _COLUMN_BYTES * max(widths, default=0)):
            yield
    finally:
        warehouse.engine.run(t"DETACH work")


@contextmanager
def started(warehouse: Warehouse, source: str) -> Iterator[Pending]:
    discard(warehouse, source)
    # Compressing rows that are read back at once doubles the cost of writing them.
    warehouse.engine.run(t"SET force_compression = 'uncompressed'")
    try:
        with _attached(warehouse, source):
            yield Pending(warehouse, source, "work", State(warehouse.release_id, 0))
    finally:
        warehouse.engine.run(t"RESET force_compression")


@contextmanager
def resumed(warehouse: Warehouse, source: str) -> Iterator[Pending | None]:
    """The source's pending load, or None if it has none."""
    if not work_file(warehouse, source).exists():
        yield None
        return
    with _attached(warehouse, source):
        pending = Pending(warehouse, source, "work", State(0, 0))
        saved = warehouse.engine.count(
            t"duckdb_tables() WHERE database_name = 'work' AND table_name = {f'{source}//state'}"
        )
        if saved:
            pending.state = State.decoded(warehouse.engine.value(t"SELECT state FROM {pending.table('', 'state')}"))
        yield pending if saved else None
