"""Which table each column of a query comes from, when the tables' columns are not all known."""

from collections.abc import Iterator
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.scope import Scope, traverse_scope

from crisp_assets.programme.sql_text.queries import Query
from crisp_assets.programme.sql_text.syntax import SqlProblem


class Use(NamedTuple):
    column: str  # as written
    tables: frozenset[str]  # several, when the query does not say which


def columns_read(query: Query) -> list[Use]:
    tree = query.tree.copy()
    written = {}
    for name in tree.find_all(exp.Identifier):
        written[name.name.lower()] = name.name
        name.set("this", name.name.lower())
    try:
        found = [use for scope in traverse_scope(tree) for use in _uses(scope)]
    except RecursionError:
        raise SqlProblem("the query's tables refer to one another") from None
    except SqlglotError as error:
        raise SqlProblem(f"the query's tables cannot be told apart ({error})") from None
    return [Use(written.get(name, name), tables) for name, tables in found if name and tables]


def _uses(scope: Scope) -> Iterator[tuple[str, frozenset[str]]]:
    select = scope.expression
    if not isinstance(select, exp.Select):
        return
    aliases = {item.alias: item for item in select.expressions if isinstance(item, exp.Alias)}
    for column in scope.find_all(exp.Column):
        own = aliases.get(column.name)
        is_alias = own is not None and not column.table and all(inner is not column for inner in own.walk())
        if not column.is_star and not is_alias:
            yield column.name, _owners(scope, column.name, column.table)
    sources = list(_sources(scope).items())
    for join in select.args.get("joins") or []:
        position = next((i for i, (alias, _) in enumerate(sources) if alias == join.this.alias_or_name), 0)
        for name in join.args.get("using") or []:
            for side in (sources[:position], sources[position : position + 1]):
                yield name.name, _among([source for _, source in side], name.name)


def _sources(scope: Scope) -> dict[str, exp.Table | Scope]:
    return {alias: scope.sources[alias] for alias, _ in scope.references if alias in scope.sources}


def _owners(scope: Scope, name: str, qualifier: str) -> frozenset[str]:
    sources = _sources(scope)
    if qualifier in sources:
        return _among([sources[qualifier]], name)
    if (qualifier or not sources) and scope.parent and scope.can_be_correlated:
        return _owners(scope.parent, name, qualifier)
    return frozenset() if qualifier else _among(list(sources.values()), name)


def _among(sources: list[exp.Table | Scope], name: str) -> frozenset[str]:
    tables: set[str] = set()
    for source in sources:
        if isinstance(source, exp.Table):
            if name in source.alias_column_names:
                return frozenset()
            if isinstance(source.this, exp.Identifier):
                tables.add(source.name)
        elif name in source.outer_columns or name in getattr(source.expression, "named_selects", ()):
            return frozenset()
        elif source.set_operation_scopes:
            tables |= _among(list(source.set_operation_scopes), name)
        elif isinstance(source.expression, exp.Select):
            for star in (item for item in source.expression.expressions if item.is_star):
                tables |= _owners(source, name, star.text("table"))
    return frozenset(tables)
