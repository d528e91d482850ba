"""Refusing rules that order the values of source columns which have no entry in `types`."""

from collections.abc import Iterator, Mapping

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.feeds import Table
from crisp_assets.programme.problems import Place, Problem
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.sql_text.ordering import find_ordered_columns
from crisp_assets.programme.types import TEXT
from crisp_assets.silver.splits import SPLIT_TYPES
from crisp_assets.silver.table import PROVIDED_TYPES
from crisp_assets.warehouse.sql import render


def check_comparisons(programme: Programme) -> Iterator[Problem]:
    for location, feed, query in _list_queries(programme):
        tables = programme.feeds[feed].tables
        columns = find_ordered_columns(query, {name: _get_column_kinds(table) for name, table in tables.items()})
        if columns:
            names = " and ".join(f"{column.table}.{column.name}" for column in sorted(columns))
            yield Problem(
                location,
                f"{names} would be ordered as text, in which '900' is greater than '10000'. Give each a type in the "
                "table's `types`: a number or a date, or `text` if that order is intended",
            )


def _get_column_kinds(table: Table) -> Mapping[str, str | None]:
    untyped = [name for name, data_type in table.columns.items() if data_type == TEXT and name not in table.types]
    data_types = table.columns | PROVIDED_TYPES | SPLIT_TYPES
    return {name: None if name in untyped else data_type.kind for name, data_type in data_types.items()}


def _list_queries(programme: Programme) -> Iterator[tuple[Place, str, str]]:
    """Yields each piece of SQL over source tables as its location, its feed and a query."""

    def build_query(
        location: Place, feed: str, table: str, expression: Expression | None
    ) -> Iterator[tuple[Place, str, str]]:
        if expression and not expression.column and expression.columns:
            yield location, feed, render(t"SELECT {expression} FROM {table:name}")

    for table in programme.tables():
        node, path = programme.feed_yaml[table.feed], ("tables", table.name)
        yield from build_query(node.at(*path, "deleted"), table.feed, table.name, table.deleted)
        for index, adaptor in enumerate(table.conform):
            expressions = {("columns", name): expression for name, expression in adaptor.columns.items()}
            settings = {(key,): getattr(adaptor, key) for key in ("where", "valid_from", "valid_to", "valid_through")}
            for keys, expression in (*expressions.items(), *settings.items()):
                yield from build_query(node.at(*path, "conform", index, *keys), table.feed, table.name, expression)
    for check in programme.checks:
        if check.feed:  # an entity's columns all have types
            for expression in (check.condition, check.where):
                yield from build_query(check.place, check.feed, check.table, expression)
            if check.sql:
                yield check.place, check.feed, check.sql
