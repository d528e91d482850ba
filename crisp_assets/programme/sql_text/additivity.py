"""Infers from a mart's SQL which of its columns cannot be summed over its rows, and which hold a currency.

The degree of an expression is the power of the number of input rows with which it grows: 1 for a sum or an amount, 0
for an average or a rate. Multiplication adds degrees and division subtracts them. An expression has a set of possible
degrees, and is nonadditive only if that set lacks 1.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, build_scope

from crisp_assets.programme.sql_text.double_counting import (
    Definition,
    Source,
    get_sources,
    has_aggregation,
    has_total_rows,
    is_aggregate,
    is_joined_to_detail,
)
from crisp_assets.programme.sql_text.queries import parse_query
from crisp_assets.programme.sql_text.syntax import function_name

type Degrees = frozenset[int] | None  # None for a constant

_AMOUNT, _STATISTIC, _UNKNOWN, _NO_DEGREE = frozenset({1}), frozenset({0}), frozenset({0, 1}), frozenset[int]()
_NONLINEAR = frozenset({"pow", "power", "sqrt", "cbrt", "exp", "ln", "log", "log2", "log10", "mod"})
_SUMS = frozenset({"sum", "fsum", "kahan_sum", "sumkahan", "count", "count_star", "count_if", "countif"})


@dataclass(frozen=True)
class TableColumns:
    """The columns of a table that a mart reads, or of the mart itself."""

    names: list[str]
    additive: list[str] = field(default_factory=list)
    nonadditive: list[str] = field(default_factory=list)  # a column in neither list may be either
    per: list[str] = field(default_factory=list)  # those across whose values no measure is summed
    key: list[str] = field(default_factory=list)  # of an entity


def find_aggregated(sql: str, columns: list[str]) -> set[str]:
    """Return those of `columns`, the output of `sql`, that its outermost SELECT aggregates."""
    selected = getattr(parse_query(sql).tree, "selects", [])
    if len(selected) != len(columns):  # it has a star
        return set()
    return {name for name, item in zip(columns, selected, strict=True) if any(map(is_aggregate, item.walk()))}


def classify_columns(
    sql: str, columns: list[str], tables: Mapping[str, TableColumns], charted: Collection[str]
) -> TableColumns:
    """Classify `columns`, the output of `sql`. `tables` has what it reads, as `span.NAME` and `publish.NAME`.

    A column whose definition cannot be traced is additive. A chart sums the columns in `charted`, which declares two
    ambiguous forms additive: a distinct count, and a quotient whose divisor may be a rate.
    """
    tree = parse_query(sql).tree
    while isinstance(tree, exp.Subquery) and isinstance(tree.this, exp.Query) and not tree.args.get("with_"):
        tree = tree.this
    schema: dict[str, object] = {
        database: {
            name.removeprefix(f"{database}."): dict.fromkeys(table.names, "UNKNOWN")
            for name, table in tables.items()
            if name.startswith(f"{database}.")
        }
        for database in {name.partition(".")[0] for name in tables}
    }
    scope = None
    with suppress(SqlglotError):
        tree = qualify(tree.copy(), schema=schema, db="publish", dialect="duckdb", validate_qualify_columns=False)
    with suppress(SqlglotError):
        scope = build_scope(tree)
    if scope is None:
        return TableColumns(columns)
    selected = getattr(tree, "named_selects", [])
    outputs = dict(zip(columns, selected if len(selected) == len(columns) else columns, strict=True))
    tracer, chart_tracer = _Tracer(tables, is_charted=False), _Tracer(tables, is_charted=True)
    degrees = {
        name: (chart_tracer if name in charted else tracer).trace_output(scope, outputs[name]) for name in columns
    }
    return TableColumns(
        columns,
        nonadditive=[name for name, possible in degrees.items() if possible is not None and 1 not in possible],
        per=[name for name in columns if tracer.is_per_output(scope, outputs[name])],
    )


class _Tracer:
    def __init__(self, tables: Mapping[str, TableColumns], is_charted: bool) -> None:
        self._tables, self._is_charted = tables, is_charted
        self._table_keys = {name: table.key for name, table in tables.items()}
        self._degrees: dict[tuple[Scope, str], Degrees] = {}
        self._per: dict[tuple[Scope, str], bool] = {}

    def trace_output(self, scope: Scope, name: str) -> Degrees:
        if (scope, name) not in self._degrees:
            self._degrees[scope, name] = _UNKNOWN  # the result for a recursive reference or an untraceable column
            if definitions := list(_find_definitions(scope, name)):
                degrees = _intersect_degrees(self._trace(value, inner) for value, inner in definitions)
                if degrees is None and len(definitions) > 1:  # constants that differ from one branch to the next
                    degrees = _UNKNOWN
                self._degrees[scope, name] = _NO_DEGREE if has_total_rows(definitions) else degrees
        return self._degrees[scope, name]

    def is_per_output(self, scope: Scope, name: str) -> bool:
        if (scope, name) not in self._per:
            self._per[scope, name] = False
            self._per[scope, name] = any(self._is_per(value, inner) for value, inner in _find_definitions(scope, name))
        return self._per[scope, name]

    def _trace(self, value: exp.Expr, scope: Scope) -> Degrees:
        operands = list(value.iter_expressions())
        match value:
            case exp.Column():
                return self._trace_column(value, scope)
            case exp.Columns() | exp.Predicate():
                return _UNKNOWN
            case exp.Query():
                return self._trace_subquery(value, scope)
            case exp.Window():
                aggregate = value.this.this if isinstance(value.this, exp.Filter) else value.this
                return _NO_DEGREE if function_name(aggregate) in _SUMS else _STATISTIC
            case exp.Mul() | exp.Div() | exp.IntDiv():
                return self._trace_product(value, scope)
            case exp.Add() | exp.Sub():
                terms = [self._trace(term, scope) for term in operands]
                # A constant that is added once per group makes the total depend on the grouping.
                has_offset = any(term.is_number and term.to_py() != 0 for term in operands)
                return (
                    _NO_DEGREE
                    if has_offset and _AMOUNT in terms and has_aggregation(scope)
                    else _intersect_degrees(terms)
                )
            case exp.Alias() | exp.Cast() | exp.Filter():
                operands = [value.this]
            case exp.Case():
                operands = [*value.args["ifs"], *filter(None, [value.args.get("default")])]
            case exp.If() | exp.Anonymous() if function_name(value) == "if":
                operands = operands[1:]
            case exp.Func() if function_name(value) in _SUMS:
                is_distinct = any(isinstance(operand, exp.Distinct) for operand in operands)
                return _NO_DEGREE if is_distinct and not self._is_charted else _AMOUNT
            case exp.Func() if is_aggregate(value):
                return _STATISTIC
        degrees = _intersect_degrees(self._trace(operand, scope) for operand in operands)
        return _STATISTIC if degrees and function_name(value) in _NONLINEAR else degrees

    def _trace_product(self, value: exp.Binary, scope: Scope) -> Degrees:
        left, right = self._trace(value.left, scope), self._trace(value.right, scope)
        if right is None:
            return left
        if not isinstance(value, exp.Mul):
            right = frozenset(-degree if self._is_charted else -max(degree, 1) for degree in right)
        return right if left is None else frozenset(a + b for a in left for b in right)

    def _trace_subquery(self, query: exp.Query, scope: Scope) -> Degrees:
        inner = next((inner for inner in scope.subquery_scopes if inner.expression is query.unnest()), None)
        if inner is None or not (names := getattr(inner.expression, "named_selects", [])):
            return _UNKNOWN
        degrees = self.trace_output(inner, names[0])
        return degrees if inner.is_correlated_subquery else _mark_repeated(degrees)

    def _trace_column(self, column: exp.Column, scope: Scope) -> Degrees:
        clause = scope.expression.args.get("from_")
        if pivot := clause and clause.find(exp.Pivot):
            return self._trace_pivot(pivot, scope)
        sources = get_sources(scope)
        candidates = [source for alias, source in sources.items() if column.table in (alias, "")]
        degrees = _intersect_degrees(self._trace_source(source, column.name) for source in candidates)
        source = sources.get(column.table)
        if isinstance(source, Scope) and is_joined_to_detail(scope, source, self._table_keys):
            return _mark_repeated(degrees)
        return degrees if candidates else _UNKNOWN

    def _trace_pivot(self, pivot: exp.Pivot, scope: Scope) -> Degrees:
        if not pivot.unpivot:
            # `PIVOT t ON … USING aggregates`, whose default is count(*), or `t PIVOT (aggregates FOR …)`.
            aggregates = pivot.expressions if pivot.fields else pivot.args.get("using") or []
            return (
                _intersect_degrees(self._trace(aggregate, scope) for aggregate in aggregates) if aggregates else _AMOUNT
            )
        # `UNPIVOT t ON columns`, or `t UNPIVOT (value FOR name IN (columns))`.
        table = pivot.this or pivot.parent
        source: Source | None = None
        if isinstance(table, exp.Subquery):
            source = build_scope(table.unnest())
        elif isinstance(table, exp.Table):
            source = scope.cte_sources.get(table.name, table)
        names = [column.name for part in pivot.fields or pivot.expressions for column in part.find_all(exp.Column)]
        return _intersect_degrees(self._trace_source(source, name) for name in names) if source and names else _UNKNOWN

    def _trace_source(self, source: Source, name: str) -> Degrees:
        if isinstance(source, Scope):
            return self.trace_output(source, name)
        columns = self._get_columns(source)
        if name in map(str.lower, columns.nonadditive):
            return _STATISTIC
        return _AMOUNT if name in map(str.lower, columns.additive) else _UNKNOWN

    def _is_per(self, value: exp.Expr, scope: Scope) -> bool:
        if isinstance(value, exp.Column):
            source = scope.sources.get(value.table)
            if isinstance(source, Scope):
                return self.is_per_output(source, value.name)
            return source is not None and value.name in map(str.lower, self._get_columns(source).per)
        keeps_value = function_name(value) in ("alias", "paren", "cast", "coalesce", "ifnull", "upper", "lower", "trim")
        return keeps_value and any(self._is_per(operand, scope) for operand in value.iter_expressions())

    def _get_columns(self, table: exp.Table) -> TableColumns:
        return self._tables.get(f"{table.db or 'publish'}.{table.name}", TableColumns([]))


def _intersect_degrees(alternatives: Iterable[Degrees]) -> Degrees:
    """Return the degrees that all of `alternatives` can have. A constant is compatible with any degree."""
    variable = [degrees for degrees in alternatives if degrees is not None]
    return frozenset.intersection(*variable) if variable else None


def _mark_repeated(degrees: Degrees) -> Degrees:
    """Return `degrees` for a value that is repeated on several rows, which can be a factor but not an amount."""
    return degrees and degrees - _AMOUNT


def _find_definitions(scope: Scope, name: str) -> Iterator[Definition]:
    """Yield the expression for the output column `name` in each branch of `scope`, with the branch's scope."""
    query = scope.expression.unnest()
    if isinstance(query, exp.SetOperation):
        names = query.named_selects
        for branch in scope.set_operation_scopes:
            branch_names = getattr(branch.expression, "named_selects", [])
            by_position = not query.args.get("by_name") and name in names and len(branch_names) == len(names)
            yield from _find_definitions(branch, branch_names[names.index(name)] if by_position else name)
    elif isinstance(query, exp.Select):
        if item := next((item for item in query.selects if item.alias_or_name.lower() == name.lower()), None):
            yield item, scope
        elif query.is_star:  # `qualify` could not expand it
            yield exp.column(name), scope
        else:  # the name is one that DuckDB generates, as for COLUMNS(…)
            yield from (
                (item, scope) for item in query.selects if item.find(exp.Columns) or item.alias.startswith("_col_")
            )
