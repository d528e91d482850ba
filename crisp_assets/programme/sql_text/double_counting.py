"""Detects queries whose rows contain the same amount twice: as a detail row or a group, and again in a total."""

from collections.abc import Mapping, Sequence

from sqlglot import exp
from sqlglot.optimizer.scope import Scope

from crisp_assets.programme.sql_text.scalars import AGGREGATES
from crisp_assets.programme.sql_text.syntax import function_name

type Source = exp.Table | Scope
type Definition = tuple[exp.Expr, Scope]  # an output column's expression in one branch of a query


def is_aggregate(node: exp.Expr) -> bool:
    return isinstance(node, exp.AggFunc) or (isinstance(node, exp.Func) and function_name(node) in AGGREGATES)


def has_aggregation(scope: Scope) -> bool:
    """Return whether the SELECT of `scope` has a GROUP BY, or an aggregate outside a window."""
    calls = (call for call in scope.find_all(exp.Func) if not call.find_ancestor(exp.Window))
    return bool(scope.expression.args.get("group")) or any(map(is_aggregate, calls))


def get_sources(scope: Scope) -> dict[str, Source]:
    """Return the sources in the FROM clause of `scope`, by alias."""
    return {alias: scope.sources[alias] for alias, _ in scope.references if alias in scope.sources}


def has_total_rows(definitions: Sequence[Definition]) -> bool:
    """Return whether a branch uses ROLLUP, CUBE or GROUPING SETS, or sums another branch's rows by fewer keys."""
    if any(any(scope.find_all(exp.Rollup, exp.Cube, exp.GroupingSets)) for _, scope in definitions):
        return True
    groupings: dict[tuple[str, ...], list[set[str] | None]] = {}
    for value, scope in definitions:
        select, summand = scope.expression, value.unalias()
        if function_name(summand) == "sum":
            summand = next(summand.iter_expressions())
        clauses = [select.args.get("from_"), *select.args.get("joins", []), select.args.get("where")]
        signature = tuple(_render_unqualified(clause) for clause in (summand, *clauses) if clause)
        groupings.setdefault(signature, []).append(_find_group_keys(scope))
    return any(
        coarse is not None and (fine is None or coarse < fine)
        for group_keys in groupings.values()
        for coarse in group_keys
        for fine in group_keys
    )


def is_joined_to_detail(scope: Scope, source: Scope, table_keys: Mapping[str, list[str]]) -> bool:
    """Return whether `scope` joins `source` to a table that `source` reads, on less than that table's key."""
    keys = {name: table_keys.get(name, []) for name in _find_table_names(source)}
    return any(
        other is not source and _has_unconstrained_key(scope, alias, set(), keys)
        for alias, other in get_sources(scope).items()
    )


def _has_unconstrained_key(scope: Scope, alias: str, constrained: set[str], keys: Mapping[str, list[str]]) -> bool:
    """Return whether the source `alias` has a key column that is neither in `constrained` nor in a condition."""
    select, source = scope.expression, scope.sources[alias]
    if has_aggregation(scope) or any(select.args.get(clause) for clause in ("distinct", "qualify", "limit")):
        return False
    conditions = [select.args.get("where"), *(join.args.get("on") for join in select.args.get("joins", []))]
    columns = (column for condition in conditions if condition for column in condition.find_all(exp.Column))
    constrained = constrained | {column.name for column in columns if column.table == alias}
    if isinstance(source, exp.Table):
        return not {key.lower() for key in keys.get(f"{source.db}.{source.name}", [])} <= constrained
    if not isinstance(source.expression, exp.Select):
        return False
    items = [item for item in source.expression.selects if item.alias_or_name in constrained]
    inputs = {column.name for item in items for column in item.find_all(exp.Column)}
    return any(_has_unconstrained_key(source, inner_alias, inputs, keys) for inner_alias in get_sources(source))


def _find_table_names(scope: Scope) -> set[str]:
    """Return the tables that `scope` reads, directly or through CTEs and subqueries."""
    pending: list[Source] = [scope]
    visited: set[Source] = set()
    while pending:
        if (source := pending.pop()) not in visited:
            visited.add(source)
            if isinstance(source, Scope):
                pending += [*get_sources(source).values(), *source.set_operation_scopes]
    return {f"{table.db}.{table.name}" for table in visited if isinstance(table, exp.Table)}


def _find_group_keys(scope: Scope) -> set[str] | None:
    """Return the columns by which `scope` groups, or None if it does not aggregate."""
    if not has_aggregation(scope):
        return None
    group = scope.expression.args.get("group")
    keys = group.expressions if group else []
    if group and group.args.get("all"):
        keys = [item for item in scope.expression.expressions if not any(map(is_aggregate, item.walk()))]
    return {_render_unqualified(key.unalias()) for key in keys if key.find(exp.Column)}


def _render_unqualified(node: exp.Expr) -> str:
    """Return the SQL of `node` without table aliases, so that two branches can be compared."""
    node = node.copy()
    for part in list(node.find_all(exp.Column, exp.Table)):
        part.set("table" if isinstance(part, exp.Column) else "alias", None)
    return node.sql(dialect="duckdb", comments=False)
