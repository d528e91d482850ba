"""Integrity checks on Conform, which can read programme codes and signed amounts."""

from collections.abc import Iterable

from crisp_assets.conform.difference import affected
from crisp_assets.conform.pending import Pending
from crisp_assets.programme.model import Entity
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.rules import Check
from crisp_assets.programme.types import TEXT
from crisp_assets.silver import archive, holds, integrity
from crisp_assets.silver.checks import settle_check, tables_read
from crisp_assets.silver.extracts import progress_of
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.span.belief import versions
from crisp_assets.span.views import party_key
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, among, union_all
from crisp_assets.warehouse.storage import AFTER_TIME

_TIMES = ("valid_from", "valid_to", "system_from", "system_to")


def checks_of(programme: Programme, source: str) -> list[Check]:
    return [
        check for check in programme.checks if check.runs_on == "conform" and programme.adaptors(source, check.table)
    ]


def due(warehouse: Warehouse, source: str) -> list[Check]:
    """The checks whose entities were written to, by any source, since they last looked."""
    engine = warehouse.engine
    checks = checks_of(warehouse.programme, source)
    seen = dict(engine.rows(t"SELECT rule_id, load_id FROM crisp_ledger.checked WHERE source_system = {source}"))
    return [c for c in checks if ledger.last_load(engine, {c.table, *tables_read(c)}) > seen.get(c.rule_id, 0)]


def hold_failures(pending: Pending) -> bool:
    """Holds the source rows behind stamped rows that fail and were never accepted. True if any row stays held."""
    warehouse, engine, state = pending.warehouse, pending.warehouse.engine, pending.state
    tables, retried = silver_tables(warehouse, pending.source).values(), among(t"hold_id", state.retried)
    unloaded = archive.from_files(f.file_id for silver in tables for f in silver.files.values() if not f.loaded)
    loaded_event = min(progress_of(engine, "conform", silver.spec).event_id for silver in tables) if tables else 0
    any_held, freed = False, None
    for check in checks_of(warehouse.programme, pending.source):
        entity, mine = warehouse.programme.entities[check.table], t"rule_id = {check.rule_id} AND {retried}"
        # A check that only warns holds nothing, but may have holds to let go from before a release.
        idle = check.on_failure == "warn" and not (state.retried and engine.count(t"crisp_ledger.hold WHERE {mine}"))
        if idle or check.table not in state.entities:
            continue
        freed = freed or _statements_of(warehouse, tables, t"event_id > {loaded_event} OR {retried}")
        # An accepted row is not checked again, unless an undone waiver has reopened its hold.
        subject = t"""(
            SELECT * FROM {_pending_rows(pending, entity)}
            WHERE {check.on_failure != "warn"} AND ({unloaded} OR _row_id IN (FROM {freed}))
              AND (_row_id NOT IN (SELECT source_row_id FROM {versions(entity)})
                OR _row_id IN (SELECT row_id FROM crisp_ledger.hold WHERE {mine}))
        )"""
        # A retry reads the latest; so, at once, does a row whose partners arrive in the same load.
        partners_came = bool(tables_read(check) & state.entities.keys())
        tried = t"crisp_ledger.hold WHERE rule_id = {check.rule_id} AND ({retried} OR decision = 'passed')"
        latest = t"({partners_came} AND system_to IS NULL) OR _row_id IN (SELECT row_id FROM {tried})"
        then = _failing(warehouse, pending.source, check, t"(SELECT *, system_from AS _at FROM {subject})", pending)
        now = _failing(
            warehouse, pending.source, check, t"(SELECT *, {AFTER_TIME} AS _at FROM {subject} WHERE {latest})", pending
        )
        failures = engine.temp(
            "failures",
            t"""
            FROM {then}
            WHERE _row_id NOT IN (SELECT _row_id FROM {subject} WHERE {latest})
               OR _row_id IN (SELECT _row_id FROM {now})
            """,
        )
        for silver in tables:
            own = t"(FROM {failures} WHERE {archive.from_files(silver.files)})"
            any_held |= bool(settle_check(silver, check, own, mine))
    return any_held


def _statements_of(warehouse: Warehouse, tables: Iterable[SilverTable], which: Sql) -> Sql:
    """The ids of these holds' rows, and of the rows that were held with them."""
    parts = [t"SELECT row_id AS _row_id FROM crisp_ledger.hold WHERE {which}"]
    for silver in tables:
        if rows := holds.rows_with_holds(silver, t"({which})"):
            keys = warehouse.engine.temp("keys", t"SELECT _key, _extract_time FROM {rows}")
            times = warehouse.engine.column(t"SELECT DISTINCT _extract_time FROM {keys}")
            beside = silver.rows(file for file in silver.archived() if file.time(silver.zone) in times)
            found = t"SELECT _row_id FROM {beside} SEMI JOIN {keys} USING (_key, _extract_time)"
            parts.append(t"FROM {warehouse.engine.temp('beside', found)}")
            # One hold can have kept out the whole of a resend.
            replacing = (f for f in silver.archived() if f.slot_id != f.file_id and f.time(silver.zone) in times)
            parts.append(t"SELECT _row_id FROM {silver.rows(replacing)}")
    return warehouse.engine.temp("freed", union_all(parts))


def report(warehouse: Warehouse, source: str, checks: list[Check]) -> None:
    """Lists the accepted rows that fail now."""
    engine = warehouse.engine
    feeds = among(t"feed", {table.feed for table in warehouse.programme.tables(source)})
    for check in checks:
        rows = _rows(warehouse, source, warehouse.programme.entities[check.table], None)
        subject = t"(SELECT *, {AFTER_TIME} AS _at FROM {rows} WHERE system_to IS NULL AND source_system = {source})"
        waived = t"SELECT row_id FROM crisp_ledger.hold WHERE rule_id = {check.rule_id} AND decision = 'load'"
        engine.run(t"""
            DELETE FROM crisp_ledger.finding WHERE rule_id = {check.rule_id} AND {feeds};
            INSERT INTO crisp_ledger.finding
            SELECT {check.rule_id}, feed, table_name, _row_id, min(message), min(compared)
            FROM {_failing(warehouse, source, check, subject, None)}
            JOIN crisp_ledger.file ON file_id = {archive.file_of(t"_row_id")}
            WHERE _row_id NOT IN ({waived}) GROUP BY feed, table_name, _row_id;
            DELETE FROM crisp_ledger.checked WHERE source_system = {source} AND rule_id = {check.rule_id};
            INSERT INTO crisp_ledger.checked VALUES ({source}, {check.rule_id}, {ledger.next_id(engine, "load") - 1})
        """)


def _failing(warehouse: Warehouse, source: str, check: Check, subject: Sql, pending: Pending | None) -> Sql:
    entities = warehouse.programme.entities
    warehouse.engine.use_zone(warehouse.programme.model.timezone)
    own = entities[check.table].stored | {"source_system": TEXT}
    if check.kind == "sql":
        present = {
            n: t"(FROM {_rows(warehouse, source, entities[n], pending)} WHERE system_to IS NULL)"
            for n in tables_read(check)
        }
        return integrity.failing_sql(warehouse.engine, check, subject, present, own)
    other = entities[check.other_table or check.table]
    # A reference may cross sources. Other comparisons are within one, between rows whose periods meet.
    rows, by_period = _rows(warehouse, source, other, pending), check.kind != "references"
    others = other.stored | {"source_system": TEXT}
    return integrity.failing(warehouse.engine, check, subject, rows, own, others, by_period)


def _rows(warehouse: Warehouse, source: str, entity: Entity, pending: Pending | None) -> Sql:
    """The entity's versions, as they will be once the pending load is accepted."""
    stored = t"SELECT {_columns(entity)}, source_row_id AS _row_id FROM {versions(entity)}"
    if pending is None or entity.name not in pending.state.entities:
        return t"({stored})"
    return t"({stored} WHERE NOT {affected(pending, entity)} UNION ALL FROM {_pending_rows(pending, entity)})"


def _pending_rows(pending: Pending, entity: Entity) -> Sql:
    return t"(SELECT {_columns(entity)}, _row_id FROM {pending.stamped(entity)})"


def _columns(entity: Entity) -> Sql:
    return t"""{[*entity.stored, "source_system", *_TIMES]:name}, {party_key(entity)} AS _identity,
        system_from AS _since, system_to AS _until"""
