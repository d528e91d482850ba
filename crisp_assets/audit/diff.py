"""Why a mart moved between two warehouse times.

The mart is evaluated after each event between them, and within a load after each cause's facts. Each difference goes
to one cause, so the causes add up to the whole move whatever the mart computes.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

import duckdb

from crisp_assets.audit.causes import CAUSES, IDENTITY, RULES, TIME, fact_causes
from crisp_assets.errors import UsageError, users_query
from crisp_assets.programme.model import Entity
from crisp_assets.programme.problems import advice
from crisp_assets.publish.marts import axes_behind, entities_behind
from crisp_assets.publish.measures import Grain, infer_grain
from crisp_assets.publish.query import filtered, under_release
from crisp_assets.span.belief import believed
from crisp_assets.span.views import AsOf, History, instant, party_key, set_instant
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import is_number
from crisp_assets.warehouse.sql import Sql, inline_table, joined, of, trusted
from crisp_assets.warehouse.storage import AFTER_TIME

OPENING, CLOSING = "opening", "closing"
_WAITING = t"memory.main._waiting"


class _PartlyLoaded(History):
    """The history at a load's time, except that the facts in `_waiting` are still as they were before it."""

    def facts(self, entity: Entity, system_at: Sql, warehouse_at: Sql) -> Sql:
        waiting = t"""(SELECT source_system AS _source, fact AS _fact FROM {_WAITING} WHERE entity = {entity.name})
            ON _source = source_system AND _fact = {party_key(entity)}"""
        return t"""(
            SELECT * FROM {believed(entity, system_at, warehouse_at)} ANTI JOIN {waiting}
            UNION ALL SELECT * FROM {believed(entity, system_at, instant("before"))} SEMI JOIN {waiting}
        )"""

    def members(self, warehouse_at: Sql) -> Sql:
        """A party's first id comes just after its load, and belongs with that load's cause."""
        return t"""(
            FROM {super().members(warehouse_at)} UNION ALL (
                FROM sp_core_identity.membership
                QUALIFY warehouse_from = min(warehouse_from) OVER (PARTITION BY entity, source_system, party_key)
                    AND warehouse_from > {warehouse_at} AND warehouse_from <= {instant("first_ids_until")}
            )
        )"""

    def clock(self, warehouse_at: Sql) -> Sql:
        """It stands still until the last step, so that a load is not blamed for the days that came with it."""
        return instant("clock")


@dataclass(frozen=True)
class Event:
    time: datetime
    before: datetime
    cause: str | None  # None for a load, whose facts each have their own
    loads: list[dict[str, Any]]


class Diff:
    def __init__(self, warehouse: Warehouse, mart: str, as_of: AsOf, start: datetime, end: datetime | None) -> None:
        self.engine, self.mart, self.as_of = warehouse.engine, mart, as_of
        self.start, self.end = start, end or ledger.present_time(warehouse.engine)
        if self.end < start:
            raise UsageError("--from is after --to.")
        self.engine.run(t"""
            CREATE OR REPLACE TABLE {_WAITING} (entity VARCHAR, source_system VARCHAR, fact VARCHAR, cause VARCHAR)
        """)
        self.warehouse, self.release_id = warehouse, 0
        self.types: dict[str, set[str]] = defaultdict(set)  # each column's, under all the releases
        for time in (start, *(event.time for event in self._events() if event.cause == RULES)):
            self._move_to(time)
            if mart in self.warehouse.programme.marts:  # the last release that has the mart decides the grain
                for name, kind in self.engine.types(t"FROM publish.{mart:name}").items():
                    self.types[name].add(kind)
                self.grain: Grain = infer_grain(self.warehouse, mart)
        if not hasattr(self, "grain"):
            raise UsageError(f"There is no mart '{mart}'{advice(mart, self.warehouse.programme.marts)}")
        if not self.grain.measures:
            raise UsageError(f"marts/{mart}.sql has no measures. Declare them in its top comment: -- measures: a, b")

    def waterfall(self, where: str | None, total: bool) -> Sql:
        """For each key that moved: its opening figures, a row for each cause, and its closing figures."""
        return self.by(self.grain.per if total else self.grain.keys, where, every_key=total)

    def by(self, keys: list[str], where: str | None = None, every_key: bool = True) -> Sql:
        """The waterfall, added up to these keys. Where that merges rows, nonadditive measures are omitted."""
        measures, sums = self.grain.get_summable(keys), self._sums(keys)
        if not measures:
            raise UsageError(
                f"marts/{self.mart}.sql has no additive measure, so it has no total of "
                f"{', '.join(self.grain.measures)}. Omit --total, or declare the measures that can be summed in its "
                "top comment: -- measures: a, b"
            )
        set_instant(self.engine, "clock", self.start)
        set_instant(self.engine, "first_ids_until", None)
        state = self._evaluate(self.start, keys, where)
        moves = self.engine.temp("moves", t"SELECT {OPENING} AS _cause, * FROM {state}")
        set_instant(self.engine, "first_ids_until", self.end)
        negated = [t"-{m:name} AS {m:name}" for m in measures]
        # A figure also moves when it becomes unknown, or known again.
        moved = joined(" OR ", (t"sum({m:name}) <> 0 OR count(*) - count({m:name}) = 1" for m in measures))
        group = [t"{key:name}" for key in keys]
        for cause, time in self._steps():
            before, state = state, self._evaluate(time, keys, where)
            self.engine.run(t"""
                INSERT INTO {moves}
                SELECT {cause}, {[*group, *sums]}
                FROM (FROM {state} UNION ALL SELECT * REPLACE ({negated}) FROM {before})
                GROUP BY ALL HAVING {moved};
                DROP TABLE {before}
            """)
        order = [OPENING, *CAUSES, CLOSING]
        ends = [t"unnest([{OPENING}, {CLOSING}]) AS _cause", *(t"0 AS {m:name}" for m in measures)]
        # The waterfall's own column keeps its name, and one of the mart's gives way.
        shown = [t"{n:name} AS {f'{n}_' if n.lower() == 'cause' else n:name}" for n in (*keys, *measures)]
        shown.insert(len(keys), t"_cause AS cause")
        return t"""
            WITH by_cause AS (
                SELECT {[*group, t"_cause", *sums]}
                FROM (
                    FROM {moves} UNION ALL SELECT {CLOSING}, * FROM {state}
                    -- A key that came or went still opens and closes, at nothing.
                    UNION ALL BY NAME SELECT {[*group, *ends]} FROM {moves}
                ) GROUP BY ALL
            )
            SELECT {shown} FROM by_cause
            QUALIFY {every_key} OR count(*) OVER ({t"PARTITION BY {of('by_cause', keys)}" if keys else t""}) > 2
            ORDER BY {[*(t"by_cause.{key:name}" for key in keys), t"list_position([{order}], _cause)"]}
        """

    def facts(self, cause: str, where: str | None) -> Sql:
        """The facts that changed for this cause, in the entities that the mart reads."""
        columns = {"entity": "VARCHAR", "source_system": "VARCHAR", "key": "VARCHAR", "cause": "VARCHAR"}
        columns |= {"load_id": "INTEGER", "warehouse_time": "TIMESTAMPTZ"}
        found = self.engine.temp("facts", t"FROM {inline_table(columns, [])}")
        self._move_to(self.start)
        for event in self._events():
            self._move_to(event.time)
            for entity in self._entities():
                changed = [
                    t"SELECT source_system, fact, {event.cause or t'cause'} AS cause, {load['load_id']} AS load_id"
                    t" FROM ({fact_causes(self.warehouse, load, entity, self.as_of.system_at)})"
                    for load in event.loads
                    if entity.name in load["entities"]
                ]
                if event.cause == IDENTITY:
                    changed.append(t"""
                        SELECT source_system, party_key AS fact, {IDENTITY} AS cause, NULL AS load_id
                        FROM sp_core_identity.membership WHERE entity = {entity.name} AND warehouse_to = {event.time}
                    """)
                for query in changed:
                    self.engine.run(t"""
                        INSERT INTO {found} SELECT {entity.name}, *, {event.time} FROM ({query})
                        WHERE cause = {cause} AND {self._narrowed(entity, event, where)}
                    """)
        return t"FROM {found} ORDER BY ALL"

    def _narrowed(self, entity: Entity, event: Event, where: str | None) -> Sql:
        """The fact met the condition before or after the event. An entity without those columns is not narrowed."""
        if not where:
            return t"true"
        sides = [t"FROM {believed(entity, AFTER_TIME, t'{time}')}" for time in (event.before, event.time)]
        meeting = t"SELECT (source_system, {party_key(entity)}) FROM ({joined(' UNION ALL ', sides)}) {filtered(where)}"
        try:
            self.engine.types(meeting)
        except duckdb.BinderException:
            return t"true"
        return t"(source_system, fact) IN ({meeting})"

    def _events(self) -> list[Event]:
        between = t"warehouse_time > {self.start} AND warehouse_time <= {self.end}"
        loads = self.engine.records(t"FROM crisp_ledger.load WHERE {between} ORDER BY load_id")
        causes: dict[datetime, str | None] = {load["warehouse_time"]: None for load in loads}
        for cause, table in ((IDENTITY, t"sp_core_identity.run"), (RULES, t"crisp_ledger.release")):
            causes |= dict.fromkeys(self.engine.column(t"SELECT warehouse_time FROM {table} WHERE {between}"), cause)
        times = sorted(causes)
        return [
            Event(time, before, causes[time], [load for load in loads if load["warehouse_time"] == time])
            for before, time in zip([self.start, *times], times, strict=False)
        ]

    def _steps(self) -> Iterator[tuple[str, datetime]]:
        """Sets up each state in turn, and gives the cause that led to it."""
        for event in self._events():
            self._move_to(event.time)
            entities = self._entities()
            if event.cause:
                if event.cause == RULES or any(e.name in self.warehouse.programme.identity for e in entities):
                    yield event.cause, event.time
                continue
            set_instant(self.engine, "before", event.before)
            for load in event.loads:
                for entity in (entity for entity in entities if entity.name in load["entities"]):
                    causes = fact_causes(self.warehouse, load, entity, self.as_of.system_at)
                    self.engine.run(t"INSERT INTO {_WAITING} SELECT {entity.name}, * FROM ({causes})")
            present = set(self.engine.column(t"SELECT DISTINCT cause FROM {_WAITING}"))
            for cause in (cause for cause in CAUSES if cause in present):
                self.engine.run(t"DELETE FROM {_WAITING} WHERE cause = {cause}")
                yield cause, event.time
        programme = self.warehouse.programme
        if self.mart in programme.marts and axes_behind(programme, programme.marts[self.mart]):
            set_instant(self.engine, "clock", self.end)
            yield TIME, self.end

    def _entities(self) -> list[Entity]:
        programme = self.warehouse.programme
        names = entities_behind(programme, programme.marts[self.mart]) if self.mart in programme.marts else set()
        return [programme.entities[name] for name in sorted(names)]

    def _move_to(self, time: datetime) -> None:
        release_id = ledger.release_at(self.engine, time) or 1
        if release_id != self.release_id:
            self.warehouse, self.release_id = under_release(self.warehouse, release_id, _PartlyLoaded()), release_id
        replace(self.as_of, warehouse_at=time).apply(self.engine)

    def _evaluate(self, time: datetime, keys: list[str], where: str | None) -> Sql:
        """The mart's measures by key. A column that the mart lacked under that release is a null key, or nothing."""
        self._move_to(time)
        wanted = {key: _common_type(self.types[key]) for key in self.grain.keys}
        wanted |= {m: _common_type(set(filter(is_number, self.types[m]))) for m in self.grain.measures}
        rows = inline_table(wanted, [])
        if self.mart in self.warehouse.programme.marts:
            had = self.engine.types(t"FROM publish.{self.mart:name}")
            values = {n: t"{n:name}" if n in had else t"0" if n in self.grain.measures else t"NULL" for n in wanted}
            cells = [t"TRY_CAST({values[n]} AS {trusted(kind)}) AS {n:name}" for n, kind in wanted.items()]
            rows = t"(SELECT {cells} FROM publish.{self.mart:name})"
        columns = [*(t"{key:name}" for key in keys), *self._sums(keys)]
        what = f"marts/{self.mart}.sql of release {self.release_id}{', or --where,' if where else ''}"
        with users_query(what, f"It has no figure at {time.astimezone(UTC).isoformat()}: diff before or after that."):
            return self.engine.temp("state", t"SELECT {columns} FROM {rows} {filtered(where)} GROUP BY ALL")

    def _sums(self, keys: list[str]) -> list[Sql]:
        return [t"{self.grain.total(measure)} AS {measure:name}" for measure in self.grain.get_summable(keys)]


def _common_type(kinds: set[str]) -> str:
    """One that holds the values of them all. Where the engine chooses, it may round decimals to make room."""
    if len(kinds) == 1:
        return min(kinds)
    if not all(map(is_number, kinds)):
        return "VARCHAR"
    if kinds & {"DOUBLE", "FLOAT"}:
        return "DOUBLE"
    scales = [int(kind.rstrip(")").split(",")[1]) for kind in kinds if kind.startswith("DECIMAL")]
    return f"DECIMAL(38,{max(scales)})" if scales else "HUGEINT"
