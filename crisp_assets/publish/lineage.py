"""Each mart's columns, with their types and the columns that they are made from. No warehouse is used."""

from dataclasses import dataclass
from typing import Any

import duckdb
from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.lineage import lineage

from crisp_assets.programme.programme import Programme
from crisp_assets.publish.marts import create_marts
from crisp_assets.span.views import create_span
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.storage import fit_table


@dataclass(frozen=True)
class MartColumn:
    name: str
    type: str
    reads: list[tuple[str, str, str]]  # `span` or `publish`, the entity or mart, and its column


def mart_columns(programme: Programme) -> dict[str, list[MartColumn]]:
    """Empty if a mart does not bind, which `crisp rules check` and the first run report."""
    engine = Engine()
    with engine.connection:
        ledger.prepare(engine)
        for entity in programme.entities.values():
            fit_table(engine, entity)
        create_span(engine, programme, "memory")
        try:
            create_marts(engine, programme, "memory")
        except duckdb.Error:
            return {}
        schema: dict[str, Any] = {"span": {}, "publish": {}}
        for schema_name, table, column, kind in engine.rows(t"""
            SELECT schema_name, table_name, column_name, data_type FROM duckdb_columns()
            WHERE schema_name IN ('span', 'publish') ORDER BY column_index
        """):
            schema[schema_name].setdefault(table, {})[column] = kind
    return {name: _columns(programme, name, schema) for name in programme.marts}


def _columns(programme: Programme, mart: str, schema: dict[str, Any]) -> list[MartColumn]:
    try:
        traced = lineage(None, programme.marts[mart].sql, schema=schema, dialect="duckdb", db="publish")
    except SqlglotError:  # DuckDB has syntax that sqlglot cannot follow, and the types are still worth having
        traced = {}
    columns = []
    for name, kind in schema["publish"][mart].items():
        reads = set()
        for node in traced[name.lower()].walk() if name.lower() in traced else ():
            if isinstance(table := node.expression, exp.Table):
                timeline = table.db == "span" and table.name not in programme.entities
                source = table.name.removesuffix("_timeline") if timeline else table.name
                if source in (programme.entities if table.db == "span" else programme.marts):
                    reads.add((table.db, source, exp.to_column(node.name).name))
        columns.append(MartColumn(name, kind, sorted(reads)))
    return columns
