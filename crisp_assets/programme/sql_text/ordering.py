"""Finds where a query orders the values of untyped columns. They are text, in which '900' is greater than '10000'."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from itertools import combinations
from typing import NamedTuple

from sqlglot import exp
from sqlglot.errors import SqlglotError
from sqlglot.optimizer.qualify import qualify
from sqlglot.optimizer.scope import Scope, traverse_scope

from crisp_assets.programme.sql_text.syntax import function_name, tokens_of, tree_of

_FIRST, _SECOND, _ALL = slice(1), slice(1, 2), slice(None)
# By function or syntax node, the arguments whose text can become its result.
_RESULT_ARGUMENTS = {
    **dict.fromkeys((
        "alias", "paren", "subquery", "any", "all", "collate", "bracket", "window", "filter", "order", "distinct",
        "ignorenulls", "nullif", "trim", "ltrim", "rtrim", "upper", "lower", "ucase", "lcase", "replace", "translate",
        "regexp_replace", "regexp_extract", "strip_accents", "nfc_normalize", "substring", "substr", "left", "right",
        "split_part", "split", "string_split", "str_split", "lpad", "rpad", "min", "max", "any_value", "arbitrary",
        "first", "last", "first_value", "last_value", "nth_value", "lag", "lead", "arg_min", "arg_max", "argmin",
        "argmax", "min_by", "max_by", "mode", "list", "array_agg", "try", "jsonextractscalar", "json_extract_string",
    ), _FIRST),
    **dict.fromkeys((
        "coalesce", "ifnull", "greatest", "least", "concat", "concat_ws", "dpipe", "tuple", "row", "array",
        "list_value",
    ), _ALL),
    "if": slice(1, None),
}  # fmt: skip
# By function, the argument whose values it sorts.
_SORTED_ARGUMENTS = {
    **dict.fromkeys(("min", "max", "median", "list_min", "list_max", "list_sort", "list_reverse_sort"), _FIRST),
    **dict.fromkeys(("arg_min", "arg_max", "argmin", "argmax", "min_by", "max_by"), _SECOND),
}
_NUMBER_OR_DATE = re.compile(r"\W*\d|[a-z]{3,9}\.?[ -]\d", re.IGNORECASE)


class SourceColumn(NamedTuple):
    table: str
    name: str


# What a value is made from: a table's column, or a node that is not followed further, such as a literal or a cast.
type Origin = SourceColumn | exp.Expr


def find_ordered_columns(sql: str, tables: Mapping[str, Mapping[str, str | None]]) -> set[SourceColumn]:
    """Returns the untyped columns that `sql` orders. `tables` gives each column's kind, or None if it has no type.

    A comparison with a value that is text by intent is not counted.
    """
    tree = tree_of(tokens_of(sql), sql)
    for call in list(tree.find_all(exp.Dot)):
        if isinstance(call.this, exp.Identifier):  # sqlglot does not read the `paid` of `paid.trim()` as a column
            call.set("this", exp.Column(this=call.this))
    schema: dict[str, object] = {name: dict.fromkeys(columns, "text") for name, columns in tables.items() if columns}
    with suppress(SqlglotError):  # a column that stays unqualified is looked up in every table of its scope
        tree = qualify(tree.copy(), dialect="duckdb", schema=schema, validate_qualify_columns=False)
    lineage = _Lineage(tree, tables)

    def get_untyped(node: exp.Expr) -> set[SourceColumn]:
        columns = (origin for origin in lineage.trace_origins(node) if isinstance(origin, SourceColumn))
        return {column for column in columns if tables[column.table][column.name] is None}

    def is_text(origin: Origin) -> bool:
        if isinstance(origin, SourceColumn):
            return tables[origin.table][origin.name] == "text"
        if isinstance(origin, exp.Cast):
            return origin.to.is_type(*exp.DataType.TEXT_TYPES)
        return isinstance(origin, exp.Null) or (origin.is_string and not _NUMBER_OR_DATE.match(origin.name))

    found = set[SourceColumn]()
    for node in tree.walk():
        for operands in _list_ordered_operands(node):
            if not any(all(map(is_text, lineage.trace_origins(operand))) for operand in operands):
                found.update(*map(get_untyped, operands))
    return found


def _list_ordered_operands(node: exp.Expr) -> Iterator[tuple[exp.Expr, ...]]:
    """Yields each pair of values that `node` compares for order, and each single value that it sorts by."""
    name, arguments = _split_call(node)
    if isinstance(node, exp.LT | exp.LTE | exp.GT | exp.GTE):
        yield node.this, node.expression
    elif isinstance(node, exp.Between):
        yield from ((node.this, node.args[bound]) for bound in ("low", "high"))
    elif name in ("greatest", "least"):
        yield from combinations(arguments, 2)
    elif name in _SORTED_ARGUMENTS:
        yield from ((argument,) for argument in arguments[_SORTED_ARGUMENTS[name]])
    elif isinstance(node, exp.Ordered) and _is_order_sensitive(node.parent and node.parent.parent):
        yield (node.this,)


def _is_order_sensitive(owner: exp.Expr | None) -> bool:
    """A window or an aggregate depends on its ORDER BY. A query does only if it keeps some of its rows by position."""
    if not isinstance(owner, exp.Query):
        return True
    distinct = owner.args.get("distinct")
    is_distinct_on = isinstance(distinct, exp.Distinct) and distinct.args.get("on")
    return bool(owner.args.get("limit") or owner.args.get("offset") or is_distinct_on)


def _split_call(node: exp.Expr) -> tuple[str, list[exp.Expr]]:
    """Returns the name and arguments of `node`. The receiver of `paid.trim()` is the first argument of `trim`."""
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        return function_name(node.expression), [node.this, *_split_call(node.expression)[1]]
    if isinstance(node, exp.Anonymous):
        return function_name(node), node.expressions
    arguments = (node.args.get(key) for key in node.arg_types)
    flattened = (each for argument in arguments for each in (argument if isinstance(argument, list) else [argument]))
    return function_name(node), [each for each in flattened if isinstance(each, exp.Expr)]


class _Lineage:
    """Follows a value back through text functions, aliases, subqueries and CTEs."""

    def __init__(self, tree: exp.Expr, tables: Mapping[str, Mapping[str, object]]) -> None:
        self._tables = tables
        self._scopes = {id(scope.expression): scope for scope in traverse_scope(tree)}

    def trace_origins(self, node: exp.Expr) -> list[Origin]:
        origins, visited, pending = list[Origin](), set[int](), list[Origin]([node])
        while pending:
            origin = pending.pop()
            if isinstance(origin, SourceColumn):
                origins.append(origin)
            elif id(origin) not in visited:
                visited.add(id(origin))
                inputs = self._list_inputs(origin)
                pending += inputs
                origins += [] if inputs else [origin]
        return origins

    def _list_inputs(self, node: exp.Expr) -> list[Origin]:
        if isinstance(node, exp.Column):
            return self._resolve_column(node)
        if isinstance(node, exp.Select):
            return list(node.selects)
        if isinstance(node, exp.SetOperation):
            return [node.this, node.expression]
        if isinstance(node, exp.Case):
            return [*(branch.args["true"] for branch in node.args["ifs"]), *filter(None, [node.args.get("default")])]
        name, arguments = _split_call(node)
        return list(arguments[_RESULT_ARGUMENTS.get(name, slice(0))])

    def _resolve_column(self, column: exp.Column) -> list[Origin]:
        """Looks in the innermost query that has `column`, and then among that query's aliases."""
        name, node = column.name.lower(), column.parent
        while node is not None:
            if scope := self._scopes.get(id(node)):
                sources = [scope.sources.get(alias) for alias, _ in scope.references if column.table in ("", alias)]
                origins = [origin for source in sources for origin in self._find_output(source, name)]
                if not column.table and column.find_ancestor(exp.Order, exp.Query) is node.args.get("order"):
                    origins = self._find_output(scope, name) or origins
                if origins:
                    return origins
            node = node.parent
        return []

    def _find_output(self, source: exp.Table | Scope | None, name: str) -> list[Origin]:
        if isinstance(source, exp.Table):
            table = source.name.lower()
            return [SourceColumn(table, name)] if name in self._tables.get(table, ()) else []
        query = source and source.expression
        if not isinstance(query, exp.Query) or name not in query.named_selects:
            return []
        return list(_list_selects(query, query.named_selects.index(name)))


def _list_selects(query: exp.Expr, index: int) -> Iterator[exp.Expr]:
    """Yields the expression at `index` in the select list of each branch of `query`."""
    if isinstance(query := query.unnest(), exp.SetOperation):
        for branch in (query.this, query.expression):
            yield from _list_selects(branch, index)
    elif isinstance(query, exp.Query):
        yield from query.selects[index : index + 1]
