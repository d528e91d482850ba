"""What a source contributes to the present history, and what of it the rules could not stamp."""

from decimal import Decimal
from pathlib import Path

from crisp_assets.programme.model import Entity
from crisp_assets.programme.personal import is_personal
from crisp_assets.publish.marts import entities_behind, find_upstream_marts, publish, publish_mart
from crisp_assets.publish.reconciliation import (
    LEFT_OUT,
    get_amount_scale,
    money_of,
    reconciliation,
    shut_out,
    stamps_in_force,
)
from crisp_assets.publish.unconverted import find_unconverted
from crisp_assets.silver.archive import scan
from crisp_assets.silver.table import silver_tables
from crisp_assets.span.belief import believed, versions
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, among, inline_table, union_all

_UNKNOWN = {
    "source_system": "VARCHAR",
    "feed": "VARCHAR",
    "entity": "VARCHAR",
    "column_name": "VARCHAR",
    "native": "VARCHAR",
}
_AMOUNT = "DECIMAL(38,9)"


def entities_of(warehouse: Warehouse, source: str) -> list[Entity]:
    return [
        entity for name, entity in warehouse.programme.entities.items() if warehouse.programme.adaptors(source, name)
    ]


def unknowns(warehouse: Warehouse, source: str, earlier: bool = False) -> Sql:
    """The present facts, or their `earlier` versions, that lack a stamp, counted and summed by column and native.

    A column that a decision table stamps has no native of its own.
    """
    parts = [t"FROM {inline_table(_UNKNOWN | {'facts': 'BIGINT', 'amount': _AMOUNT}, [])}"]
    for entity in entities_of(warehouse, source):
        money = money_of(warehouse.programme, entity)
        amount = t"sum({money.amount:name})" if money else t"NULL"
        for name in stamps_in_force(warehouse.programme, entity):
            column = entity.columns[name]
            native = t"{entity.native_name(name):name}" if column.mapped else t"CAST(NULL AS VARCHAR)"
            given = t"{column.of:name}" if column.of else native if column.mapped else t"true"
            parts.append(t"""
                SELECT source_system, extensions.source_feed_code, {entity.name}, {name}, {native}, count(*),
                    TRY_CAST({amount} AS DECIMAL(38,9))
                FROM {t"(FROM {versions(entity)} WHERE system_to IS NOT NULL)" if earlier else believed(entity)}
                WHERE source_system = {source} AND {name:name} IS NULL AND {given} IS NOT NULL
                GROUP BY 1, 2, 5
            """)
    return t"({union_all(parts)})"


def publish_source(warehouse: Warehouse, source: str) -> tuple[Path, bool]:
    """Writes the source's money in Conform and left out, unless no load, hold or file has changed."""
    engine, tables = warehouse.engine, silver_tables(warehouse, source).values()
    path = warehouse.home.folder("publish", "sources") / f"{source}.parquet"
    inputs = [
        warehouse.release_id,
        ledger.last_load_of(engine, source),
        [(ledger.last_event(engine, s.spec), [(f.file_id, f.state) for f in shut_out(s)]) for s in tables],
    ]
    with engine.scratch():
        return path, publish(warehouse, path, lambda: reconciliation(warehouse, [source], whole=False), inputs)[1]


def left_out(warehouse: Warehouse, mart_name: str | None = None) -> list[str]:
    """Describe the money that the mart `mart_name`, or by default any mart, cannot count."""
    engine, programme = warehouse.engine, warehouse.programme
    if not (paths := [publish_source(warehouse, source)[0] for source in programme.sources]):
        return []
    marts = find_upstream_marts(programme, mart_name) if mart_name else set(programme.marts)
    moneys = {name: money_of(programme, entity) for name, entity in programme.entities.items()}
    private = {name for name, money in moneys.items() if money and is_personal(programme, name, money.amount)}
    private |= {name for name in marts if private & entities_behind(programme, programme.marts[name])}
    scale = t"CAST(amount AS DECIMAL(38,{get_amount_scale(programme, programme.sources)}))"
    with engine.scratch():
        # The published file saves evaluating the mart again.
        unconverted = find_unconverted(warehouse, marts, lambda name: scan([publish_mart(warehouse, name)[0]]))
        lines = union_all(
            [t"FROM {scan(paths)}", *(t"SELECT * REPLACE ({scale} AS amount) FROM {table}" for table in unconverted)]
        )
        shown = t"CASE WHEN NOT {among(t'entity', sorted(private))} THEN amount END"
        return left_out_of(engine, t"(SELECT * REPLACE ({shown} AS amount) FROM ({lines}))")


def left_out_of(engine: Engine, reconciled: Sql) -> list[str]:
    lines = engine.rows(t"""
        SELECT source_system, entity, line, detail, rows, amount, currency FROM {reconciled}
        WHERE {among(t"line", LEFT_OUT)} ORDER BY ALL
    """)
    return [_in_words(*line) for line in lines]


def _in_words(
    source: str | None,
    entity: str,
    line: str,
    detail: str | None,
    rows: int | None,
    amount: Decimal | None,
    code: str | None,
) -> str:
    if rows is None:
        return f"{source}: {detail} is {line}, and feeds {entity}"
    size = "an unknown amount" if amount is None else f"{amount:,} {code or ''}".strip()
    source = source or "All sources"  # a mart need not have the column source_system
    return f"{source}: {size} in {rows:,} {entity} row{'s' * (rows != 1)} is {line}{f' ({detail})' if detail else ''}"
