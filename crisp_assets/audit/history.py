"""Every version of one fact."""

from collections.abc import Sequence
from datetime import datetime

from crisp_assets.errors import UsageError
from crisp_assets.programme.model import Entity
from crisp_assets.programme.problems import advice
from crisp_assets.silver import archive
from crisp_assets.span.belief import assertions
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, all_of
from crisp_assets.warehouse.storage import AFTER_TIME, TOMBSTONE, conform_table


def entity_named(warehouse: Warehouse, name: str) -> Entity:
    entities = warehouse.programme.entities
    if name not in entities:
        raise UsageError(f"There is no entity '{name}'{advice(name, entities)}")
    return entities[name]


def has_key(warehouse: Warehouse, entity: Entity, key: Sequence[str], source: str | None) -> Sql:
    """The row's key starts with these values. A vocabulary column may be given by its native or its code."""
    if len(key) > len(entity.key):
        raise UsageError(f"The key of {entity.name} is {', '.join(entity.key)}, and {len(key)} values were given.")
    tests = [t"source_system = {source}"] if source else []
    for name, text in zip(entity.key, key, strict=False):
        column = entity.columns[name]
        value = t"TRY_CAST({text} AS {column.type})"
        if warehouse.engine.value(t"SELECT {value} IS NULL") and text:
            raise UsageError(f"'{text}' is not a {column.type}, as {entity.name}.{name} is.")
        either = t"{entity.native_name(name):name} = {value}" + (t" OR {name:name} = {value}" if column.mapped else t"")
        tests.append(either if text else t"{entity.native_name(name):name} IS NULL")
    return all_of(tests)


def history(warehouse: Warehouse, name: str, key: Sequence[str], source: str | None, known_at: datetime | None) -> Sql:
    """`status` is `current`, `ended` in system time, or `withdrawn` whole. `warehouse_to` is when that became known."""
    entity = entity_named(warehouse, name)
    wanted = has_key(warehouse, entity, key, source)
    warehouse_at = t"{known_at}" if known_at else AFTER_TIME
    return t"""
        SELECT {list(entity.stored):name}, source_system, valid_from, valid_to, system_from, system_to, warehouse_from,
            greatest(CASE WHEN warehouse_to <= {warehouse_at} THEN warehouse_to END, _closed_at) AS warehouse_to,
            CASE WHEN system_to IS NULL THEN 'current' WHEN system_to > system_from THEN 'ended'
                ELSE 'withdrawn' END AS status,
            assertion_id, supersedes_assertion_id, _file AS source_file,
            {archive.line_of(t"source_row_id")} AS source_line,
            load_id, release_id
        FROM {assertions(entity, warehouse_at)}
        LEFT JOIN (
            SELECT supersedes_assertion_id AS _closed_id, max(warehouse_from) AS _closed_at FROM {conform_table(name)}
            WHERE record_kind = {TOMBSTONE} AND warehouse_from <= {warehouse_at} GROUP BY 1
        ) ON _closed_id = assertion_id
        LEFT JOIN (SELECT file_id AS _file_id, feed || '/' || name AS _file FROM crisp_ledger.file)
            ON _file_id = {archive.file_of(t"source_row_id")}
        WHERE {wanted}
        ORDER BY source_system, {entity.key_columns:name}, system_from, warehouse_from, valid_from NULLS FIRST
    """
