"""Each piece of SQL in `rules_data`, as a query on an empty warehouse, so that an engine can say if it could run it."""

from collections.abc import Iterable, Iterator, Mapping

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.problems import Place
from crisp_assets.programme.types import DataType
from crisp_assets.silver.checks import tables_read
from crisp_assets.silver.integrity import own_query
from crisp_assets.silver.splits import SPLIT_TYPES
from crisp_assets.silver.table import PROVIDED_TYPES
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, inline_table
from crisp_assets.warehouse.storage import conform_table


def own_sql(warehouse: Warehouse) -> Iterator[tuple[Place, str, Sql]]:
    """Where each is written, what it is, and the query."""
    programme = warehouse.programme

    def stand_in(columns: Mapping[str, DataType]) -> Sql:
        return warehouse.engine.temp("rows", t"FROM {inline_table({n: k.sql for n, k in columns.items()}, [])}")

    sources = {(table.feed, table.name): stand_in(table.columns | PROVIDED_TYPES) for table in programme.tables()}
    for table in programme.tables():
        rows = stand_in(table.columns | PROVIDED_TYPES | SPLIT_TYPES)
        node = programme.feed_yaml[table.feed]
        yield node.at("tables", table.name, "deleted"), f"the table {table.name}", _values([table.deleted], rows)
        for number, adaptor in enumerate(table.conform):
            place = node.at("tables", table.name, "conform", number)
            yield place, f"the adaptor for {adaptor.entity}", _values(adaptor.expressions, rows)
    for check in programme.checks:
        tables = {
            name: conform_table(name) if check.runs_on == "conform" else sources[check.feed or "", name]
            for name in {check.table, *tables_read(check)}
        }
        yield check.place, check.rule_id, _values([check.condition, check.where], tables[check.table])
        if check.kind == "sql":
            yield check.place, check.rule_id, own_query(check, tables)
    for name, rules in programme.identity.items():
        for rule, node in zip(rules, programme.identity_yaml[name], strict=True):
            yield node.at("where"), name, _values([rule.where], conform_table(name))
    for mart in programme.marts.values():
        yield Place(f"marts/{mart.name}.sql", 1), "the mart", t"FROM publish.{mart.name:name}"


def _values(expressions: Iterable[Expression | None], rows: Sql) -> Sql:
    return t"SELECT {[t'1', *(t'CAST({each} AS VARCHAR)' for each in expressions if each)]} FROM {rows}"
