"""Why each fact changed in a load, from the ledger and the rows that the load wrote."""

from dataclasses import dataclass
from datetime import datetime
from typing import Any

from crisp_assets.programme.model import Entity
from crisp_assets.silver.archive import file_of
from crisp_assets.silver.table import silver_tables
from crisp_assets.span.views import party_key
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, among, inline_table
from crisp_assets.warehouse.storage import AFTER_TIME, ASSERTION, TOMBSTONE, conform_table

NEW, CORRECTION, LATE = "new business", "source correction", "late extract"
RESEND, RELEASED_HOLD = "resend or retraction", "released hold"
RULES, IDENTITY = "rule release", "identity change"
TIME = "passage of time"  # only for a mart that reads `span.as_of`
CAUSES = (NEW, CORRECTION, LATE, RESEND, RELEASED_HOLD, RULES, IDENTITY, TIME)


@dataclass(frozen=True)
class Arrival:
    extract_id: int
    time: datetime
    cause: str  # CORRECTION for an extract that came on time


def fact_causes(warehouse: Warehouse, load: dict[str, Any], entity: Entity, system_at: datetime | None) -> Sql:
    """`source_system`, `fact` and `cause` for each fact that the load wrote. `warehouse` has the load's release.

    A load can change one fact several times. Its last change, in system time, decides the answer, and so the cause.
    """
    table, load_id, when = conform_table(entity.name), load["load_id"], load["warehouse_time"]
    mine = t"source_system = {load['source_system']}"
    arrivals, retracted, let_go = _arrivals(warehouse, load, entity), *_decisions(warehouse, load)
    came = {arrival.cause for arrival in arrivals} | ({RESEND} if retracted else set())
    any_let_go = bool(warehouse.engine.count(let_go))

    def first(*causes: str) -> str:
        return next((cause for cause in causes if cause in came), RELEASED_HOLD if any_let_go else CORRECTION)

    listed = inline_table(
        {"_extract": "INTEGER", "_time": "TIMESTAMPTZ", "_cause": "VARCHAR"},
        ((arrival.extract_id, arrival.time, arrival.cause) for arrival in arrivals),
    )
    return t"""
        WITH changes AS (
            SELECT {party_key(entity)} AS _fact, system_from AS _at, true AS _asserts, false AS _withdraws,
                source_extract_id, source_row_id
            FROM {table} WHERE load_id = {load_id} AND record_kind = {ASSERTION}
            UNION ALL
            SELECT {party_key(entity)}, _at, false, _at = system_from, NULL, NULL FROM {table} JOIN (
                SELECT assertion_id, system_to AS _at FROM {table} WHERE warehouse_to = {when} AND {mine}
                UNION ALL
                SELECT supersedes_assertion_id, system_from FROM {table}
                WHERE load_id = {load_id} AND record_kind = {TOMBSTONE}
            ) USING (assertion_id)
        ),
        -- A withdrawal decides only where nothing takes the place of what was withdrawn.
        deciding AS (
            FROM changes QUALIFY row_number() OVER (
                PARTITION BY _fact ORDER BY _at > {system_at or AFTER_TIME}, _withdraws, _at DESC, _asserts DESC
            ) = 1
        ),
        caused AS (
            SELECT _fact, CASE
                WHEN source_row_id IN {let_go} THEN {RELEASED_HOLD}
                WHEN _asserts THEN coalesce(
                    (SELECT min(_cause) FROM {listed} WHERE _extract = source_extract_id),
                    {RELEASED_HOLD if any_let_go and RESEND not in came else first(RESEND, LATE, CORRECTION)})
                WHEN _withdraws THEN {first(RESEND, LATE, CORRECTION)}
                ELSE coalesce((SELECT min(_cause) FROM {listed} WHERE _time = _at), {first(CORRECTION, LATE, RESEND)})
            END AS _cause
            FROM deciding
        )
        SELECT {load["source_system"]} AS source_system, _fact AS fact, CASE
            WHEN _cause = {CORRECTION} AND _fact NOT IN (
                SELECT {party_key(entity)} FROM {table}
                WHERE {mine} AND load_id < {load_id} AND record_kind = {ASSERTION}
            ) THEN {NEW} ELSE _cause END AS cause
        FROM caused
    """


def _arrivals(warehouse: Warehouse, load: dict[str, Any], entity: Entity) -> list[Arrival]:
    """An extract is late if its table had already loaded a later one, and a resend if it replaces a loaded file."""
    earlier = t"SELECT unnest(file_ids) FROM crisp_ledger.load WHERE load_id < {load['load_id']}"
    loaded, arrivals = set(warehouse.engine.column(earlier)), []
    admitted = warehouse.engine.column(t"""
        SELECT CAST(unnest(regexp_extract_all(subject, '[0-9]+')) AS INTEGER) FROM crisp_ledger.event
        WHERE {_followed(warehouse, load)} AND kind IN ('accepted', 'admitted')
    """)
    came = sorted({*load["file_ids"], *loaded.intersection(admitted)})  # a retracted file can be put back
    for silver in silver_tables(warehouse, load["source_system"]).values():
        if not any(adaptor.entity == entity.name for adaptor in silver.spec.conform):
            continue
        before = [file for file in silver.files.values() if file.file_id in loaded]
        slots = {file.slot_id for file in before}
        latest = max((f.time(silver.zone) for f in before if f.state != "retracted"), default=None)
        for file in (silver.files[file_id] for file_id in came if file_id in silver.files):
            time = file.time(silver.zone)
            cause = RESEND if file.slot_id in slots else LATE if latest and time < latest else CORRECTION
            arrivals.append(Arrival(file.extract_id, time, cause))
    return arrivals


def _followed(warehouse: Warehouse, load: dict[str, Any]) -> Sql:
    """The event is one of those that the load followed."""
    engine, source = warehouse.engine, load["source_system"]
    earlier = t"FROM crisp_ledger.load WHERE source_system = {source} AND load_id < {load['load_id']}"
    feeds = among(t"feed", {table.feed for table in warehouse.programme.tables(source)})
    since = engine.value(t"SELECT coalesce(max(last_event_id), 0) {earlier}")
    return t"{feeds} AND event_id > {since} AND event_id <= {load['last_event_id']}"


def _decisions(warehouse: Warehouse, load: dict[str, Any]) -> tuple[bool, Sql]:
    """Whether the load followed a retraction, and the rows of earlier loads whose holds it closed or reopened."""
    engine, followed = warehouse.engine, _followed(warehouse, load)
    retracted = bool(engine.count(t"crisp_ledger.event WHERE {followed} AND kind = 'retracted'"))
    # An undo overwrites a hold's event, so the holds of a waiver are read from the event itself.
    waived = t"""
        SELECT CAST(unnest(string_split(subject, ' ')) AS BIGINT) FROM crisp_ledger.event
        WHERE {followed} AND kind LIKE 'waived%'
    """
    return (
        retracted,
        t"""(
        SELECT row_id FROM crisp_ledger.hold
        WHERE (({followed} AND decision IS NOT NULL) OR hold_id IN ({waived}))
          AND NOT {among(file_of(t"row_id"), load["file_ids"])}
    )""",
    )
