"""Asking an entity, a mart or any SQL at an as-of."""

from dataclasses import replace
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from crisp_assets.errors import UsageError
from crisp_assets.programme.problems import advice
from crisp_assets.publish.marts import create_marts
from crisp_assets.publish.parsing import has_order_by, validate_condition, validate_query
from crisp_assets.silver.views import follow_move
from crisp_assets.span.views import AsOf, History, create_span
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.clock import check_system_time, resolve_warehouse_time
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.releases import released_programme
from crisp_assets.warehouse.sql import Sql

_SCHEMAS = ("crisp_ledger", "sp_core_conform", "sp_core_conform_rule", "sp_core_identity", "silver")


def parse_time(text: str, zone: str) -> datetime | None:
    """An ISO date or date-time, in this zone unless it states an offset."""
    try:
        time = datetime.fromisoformat(text.strip())
        return (time if time.tzinfo else time.replace(tzinfo=ZoneInfo(zone))).astimezone(UTC)
    except ValueError, OverflowError:
        return None


def resolve_as_of(warehouse: Warehouse, valid_at: str | None, system_at: str | None, warehouse_at: str | None) -> AsOf:
    """Valid and system times are in the zone of the release then in force, so a past query keeps its meaning."""
    known_at = warehouse_time(warehouse, warehouse_at) if warehouse_at is not None else None
    programme = released_programme(warehouse.home, ledger.release_at(warehouse.engine, known_at) or 1)
    zone = programme.model.timezone

    def instant(option: str, text: str | None) -> datetime | None:
        time = parse_time(text, zone) if text is not None else None
        if text is not None and time is None:
            raise UsageError(f"{option} {text!r} is not a date or time. Write it as 2025-01-31 or 2025-01-31T18:00.")
        return time

    as_of = AsOf(instant("--valid-at", valid_at), instant("--system-at", system_at), known_at)
    if as_of.system_at:
        check_system_time(warehouse.engine, programme.tables(), as_of.system_at)
    return as_of


def warehouse_time(warehouse: Warehouse, text: str) -> datetime:
    """A mark, or a time that has passed: an answer at any later time could still change."""
    engine = warehouse.engine
    time = ledger.mark_time(engine, text) or parse_time(text, warehouse.programme.model.timezone)
    if time is None:
        marks = engine.column(t"SELECT name FROM crisp_ledger.mark ORDER BY warehouse_time")
        known = f"The marks are: {', '.join(marks[-20:])}." if marks else "There are no marks yet."
        raise UsageError(f"'{text}' is neither a mark nor a time such as 2025-01-31T18:00. {known}")
    if time > ledger.present_time(engine):
        raise UsageError(f"The warehouse time {text} is in the future, where the answer could still change.")
    return resolve_warehouse_time(engine, time)


def as_it_was(warehouse: Warehouse, as_of: AsOf) -> Warehouse:
    """Sets a reader's session to the as-of, with the model and marts of the release then in force."""
    release_id = ledger.release_at(warehouse.engine, as_of.warehouse_at) or 1
    _search(warehouse, "memory.main")
    follow_move(warehouse)
    if release_id != warehouse.release_id:
        warehouse = under_release(warehouse, release_id)
    else:
        _read_from(warehouse, "crisp")
    as_of.apply(warehouse.engine)
    return warehouse


def under_release(warehouse: Warehouse, release_id: int, history: History | None = None) -> Warehouse:
    """Makes a release's Span and marts in memory, where they hide those of the release in force."""
    warehouse = replace(warehouse, release_id=release_id, programme=released_programme(warehouse.home, release_id))
    _search(warehouse, "memory.main")
    create_span(warehouse.engine, warehouse.programme, "memory", history)
    create_marts(warehouse.engine, warehouse.programme, "memory")
    _read_from(warehouse, "memory")
    return warehouse


def _read_from(warehouse: Warehouse, database: str) -> None:
    _search(warehouse, f"{database}.span", f"{database}.publish")
    warehouse.engine.use_zone(warehouse.programme.model.timezone)


def _search(warehouse: Warehouse, *first: str) -> None:
    moved = warehouse.engine.column(
        t"SELECT 'memory.silver' FROM duckdb_schemas() WHERE database_name = 'memory' AND schema_name = 'silver'"
    )
    warehouse.engine.run(t"SET search_path = {','.join([*first, *moved, *(f'crisp.{name}' for name in _SCHEMAS)])}")


def asked(warehouse: Warehouse, name: str | None, sql: str | None, where: str | None) -> Sql:
    if (name is None) == (sql is None):
        raise UsageError("Give the name of an entity or mart, or a query as --sql, but not both.")
    if sql is None:
        return named_query(warehouse, name or "", where)
    return t"SELECT * FROM {validate_query(sql)} {filtered(where)}"


def named_query(warehouse: Warehouse, name: str, where: str | None) -> Sql:
    programme = warehouse.programme
    if entity := programme.entities.get(name):
        order = t"ORDER BY source_system, {entity.key_columns:name}, valid_from NULLS FIRST"
        return t"SELECT * FROM span.{name:name} {filtered(where)} {order}"
    if mart := programme.marts.get(name):
        order = t"" if has_order_by(mart.sql) else t"ORDER BY ALL"
        return t"SELECT * FROM publish.{name:name} {filtered(where)} {order}"
    names = [*programme.entities, *programme.marts]
    raise UsageError(f"Release {warehouse.release_id} has no entity or mart '{name}'{advice(name, names)}")


def filtered(where: str | None) -> Sql:
    return t"WHERE {validate_condition(where)}" if where else t""
