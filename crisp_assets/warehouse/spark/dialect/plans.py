"""Asking DuckDB for a statement's plan, and turning each of its operators into a step."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from functools import cache, partial

import duckdb

from crisp_assets.warehouse.spark.dialect import grouping, joining
from crisp_assets.warehouse.spark.dialect.calls import Call
from crisp_assets.warehouse.spark.dialect.duckdb_forms import in_duckdb
from crisp_assets.warehouse.spark.dialect.joining import Match
from crisp_assets.warehouse.spark.dialect.kinds import BIGINT, Kind, Node, NotOnSpark, quoted
from crisp_assets.warehouse.spark.dialect.relations import (
    Place,
    Relation,
    Site,
    filtered,
    nothing,
    projected,
    source,
    unnested,
)
from crisp_assets.warehouse.spark.dialect.terms import (
    COMPARISONS,
    Order,
    Term,
    constant,
    field,
    term_of,
    test,
    value_of,
)

ROW_ID = "rowid"
# The others go by statistics, which a stand-in for a table does not have, or make operators that only DuckDB has.
_OPTIMIZERS = ("expression_rewriter", "filter_pushdown", "empty_result_pullup", "unused_columns", "cte_inlining")
_CONSTRUCTS = {
    "RECURSIVE_CTE": "WITH RECURSIVE",
    "SAMPLE": "SAMPLE",
    "POSITIONAL_JOIN": "POSITIONAL JOIN",
    "PIVOT": "PIVOT",
}
# A plan with a Parquet scan has no JSON form. This stands in for one: the file's types, beside the list of paths.
PARQUET_MACRO = """
    CREATE OR REPLACE TEMP MACRO read_parquet(paths, hive_partitioning := false) AS TABLE
    SELECT typed.* FROM (FROM (FROM parquet_scan(paths, hive_partitioning := false)) WHERE false) AS typed
    POSITIONAL JOIN unnest([paths])
"""


def plan_of(connection: duckdb.DuckDBPyConnection, statement: str) -> Node | None:
    """None if the statement does not bind, or has no plan in JSON."""
    with _plain_plans(connection):
        [(text,)] = connection.execute("SELECT json_serialize_plan(?, optimize := true)", [statement]).fetchall()
    if "NAN" in text:  # which is how DuckDB spells it, outside any string
        text = re.sub(r'("(?:[^"\\]|\\.)*+")|-?NAN', lambda found: found[1] or "NaN", text)
    return next(iter(json.loads(text).get("plans", ())), None)


def refuse_unless_local(
    connection: duckdb.DuckDBPyConnection, statement: str, is_bulk: Callable[[Sequence[str]], bool]
) -> None:
    """For a statement with no plan. Left to DuckDB, it would read a stand-in as if the table were empty."""
    with _plain_plans(connection):
        [(_, text)] = connection.execute(f"EXPLAIN (FORMAT json) {statement}").fetchall()
    nodes, bulk, functions = json.loads(text), False, set()
    for node in nodes:
        nodes += node["children"]
        about = node["extra_info"]
        path = [part.strip('"') for part in about.get("Table", "").split(".", 2)]
        bulk |= "POSITIONAL" in node["name"] or (len(path) == 3 and is_bulk(path))
        functions |= {about["Function"].lower()} if "Function" in about else set()
    if bulk:
        raise NotOnSpark(f"{' or '.join(sorted(functions)) or 'this table function'} beside the programme's rows")


@contextmanager
def _plain_plans(connection: duckdb.DuckDBPyConnection) -> Iterator[None]:
    connection.execute(f"SET disabled_optimizers = '{_other_optimizers()}'")
    try:
        yield
    finally:
        with suppress(duckdb.TransactionException):  # an error has ended the transaction, and is the one to report
            connection.execute("RESET disabled_optimizers")


@cache
def _other_optimizers() -> str:
    with duckdb.connect() as connection:
        return ",".join(n for (n,) in connection.execute("FROM duckdb_optimizers()").fetchall() if n not in _OPTIMIZERS)


def operators(node: Node) -> Iterator[Node]:
    yield node
    for child in node["children"]:
        yield from operators(child)


def table_of(node: Node) -> list[str] | None:
    """The table that an operator reads or writes."""
    named = node.get("table_info") or (node.get("function_data") if node["type"] == "LOGICAL_GET" else None)
    path: list[str] | None = (named or {}).get("qualified_name", {}).get("path")
    return path


def is_parquet(node: Node) -> bool:
    return bool(node["type"] == "LOGICAL_POSITIONAL_JOIN" and node["children"][0]["type"] == "LOGICAL_EMPTY_RESULT")


class Compiler:
    def __init__(self, site: Site, plan: Node) -> None:
        self.site = site
        self._reads = Counter(node["cte_index"] for node in operators(plan) if "cte_index" in node)
        self._named: dict[int, Callable[[], Relation]] = {}

    def relation(self, node: Node) -> Relation:
        site, name = self.site, node["type"].removeprefix("LOGICAL_")
        if leaf := self._leaf(name, node):
            return leaf
        if name in _CONSTRUCTS:
            raise NotOnSpark(_CONSTRUCTS[name])
        children = [self.relation(child) for child in node["children"]]
        child, inputs = children[0], children[0].columns
        match name:
            case "PROJECTION":
                return projected(child, _terms(node["expressions"], inputs))
            case "EXPRESSION_GET":  # VALUES with subqueries
                stored = site.store(child)
                rows = ((stored.read(), row) for row in node["expressions"])
                return joining.united(site, [projected(each, _terms(row, each.columns)) for each, row in rows])
            case "FILTER":
                return _some(filtered(child, _terms(node["expressions"], inputs)), node["projection_map"])
            case "UNNEST":
                return unnested(child, _terms([each["child"] for each in node["expressions"]], inputs))
            case "WINDOW":
                return grouping.windowed(site, child, [Call.of(each, inputs) for each in node["expressions"]])
            case "AGGREGATE_AND_GROUP_BY":
                return self._aggregate(node, child)
            case "DISTINCT":
                order = [Order.of(each, inputs) for each in (node["order_by"] or {}).get("orders", ())]
                return grouping.distinct(site, child, _terms(node["distinct_targets"], inputs), order)
            case "ORDER_BY":
                ordered = grouping.ordered(child, [Order.of(each, inputs) for each in node["orders"]])
                return _some(ordered, node["projections"])
            case "LIMIT":
                return grouping.limited(site, child, _size(node["limit_val"]), _size(node["offset_val"]))
            case "UNION":
                united = joining.united(site, children)
                return united if node["setop_all"] else grouping.distinct(site, united)
            case "INTERSECT" | "EXCEPT":
                how = "SEMI" if name == "INTERSECT" else "ANTI"
                return joining.compared(site, how, child, children[1], node["setop_all"])
            case "CROSS_PRODUCT":
                return joining.joined(site, "INNER", child, children[1], ())
            case "COMPARISON_JOIN" | "ANY_JOIN" | "ASOF_JOIN":
                return self._join(node, child, children[1])
        raise NotOnSpark(f"the operator {name}")

    def _leaf(self, name: str, node: Node) -> Relation | None:
        """An operator that has no input, or decides for itself when to work it out."""
        match name:
            case "GET":
                return self._scan(node)
            case "POSITIONAL_JOIN" if is_parquet(node):
                typed, listed = node["children"]
                [given] = value_of(listed["parameters"][0]).args[0].args
                paths = [each.value for each in (given.args[0].args if given.args else [given])]
                return self.site.parquet(paths, list(map(Kind.of, typed["return_types"])))
            case "EMPTY_RESULT":
                return nothing(map(Kind.of, node["return_types"]))
            case "DUMMY_SCAN":
                return source(Place.LEDGER, "range(1)", [("range", BIGINT)])
            case "EXPRESSION_GET" if node["children"][0]["type"] == "LOGICAL_DUMMY_SCAN":
                rows = ", ".join(f"({', '.join(map(in_duckdb, _terms(row, ())))})" for row in node["expressions"])
                kinds = list(map(Kind.of, node["expr_types"]))
                values = [(f"CAST(col{n} AS {kind.duckdb})", kind) for n, kind in enumerate(kinds)]
                return source(Place.LEDGER, f"(VALUES {rows})", values)
            case "MATERIALIZED_CTE":
                definition, index = node["children"][0], node["table_index"]
                stored = cache(lambda: self.site.store(self.relation(definition)))
                once = partial(self.relation, definition)
                self._named[index] = (lambda: stored().read()) if self._reads[index] > 1 else once
                return self.relation(node["children"][1])
            case "CTE_REF":
                return self._named[node["cte_index"]]()
        return None

    def _scan(self, node: Node) -> Relation:
        function = node["qname"]["path"][-1]
        if node["children"]:
            raise NotOnSpark(f"{function}() of a column in FROM", "Use unnest() in the select list")
        kinds = dict(zip(node["names"], map(Kind.of, node["returned_types"]), strict=True))
        # Past the table's own columns are the virtual ones, and a scan that needs no column takes one of those.
        places = [min(each["index"], len(kinds)) for each in node["column_indexes"]]
        listed = [*kinds.items(), (ROW_ID, BIGINT)]
        wanted = dict(listed[place] for place in places)
        if path := table_of(node):
            scanned = self.site.table(path, wanted)
        else:
            arguments = [in_duckdb(value_of(each)) for each in node["parameters"]]
            arguments += [f"{quoted(p['key'])} := {in_duckdb(value_of(p['value']))}" for p in node["named_parameters"]]
            if node["source_ordinality"] != "WITHOUT_ORDINALITY":
                raise NotOnSpark("WITH ORDINALITY", "Use generate_subscripts()")
            values = [(f"#{list(kinds).index(n) + 1}" if n in kinds else "0", kind) for n, kind in wanted.items()]
            scanned = source(Place.LEDGER, f"{quoted(function)}({', '.join(arguments)})", values)
        columns = dict(zip(wanted, scanned.columns, strict=True))
        terms = [_part(columns[listed[n][0]], index) for n, index in zip(places, node["column_indexes"], strict=True)]
        filters = node["table_filters"].get("filters", ())
        scanned = filtered(scanned, (c for each in filters for c in _conditions(each["value"], terms[each["key"]])))
        return projected(scanned, [terms[n] for n in node["projection_ids"]] or terms)

    def _aggregate(self, node: Node, child: Relation) -> Relation:
        """Several grouping sets are so many aggregates, one under another."""
        sets, parts = node["grouping_sets"] or [list(range(len(node["groups"])))], []
        stored = self.site.store(child) if sets[1:] else None
        for chosen in sets:
            rows = stored.read() if stored else child
            groups = _terms(node["groups"], rows.columns)
            calls = [Call.of(each, rows.columns) for each in node["expressions"]]
            found = grouping.aggregated(self.site, rows, [groups[n] for n in chosen], calls)
            keys = dict(zip(chosen, found.columns, strict=False))
            masks = (sum((n not in chosen) << bit for bit, n in enumerate(f[::-1])) for f in node["grouping_functions"])
            every = [keys.get(n) or constant(None, group.kind) for n, group in enumerate(groups)]
            parts.append(
                projected(found, [*every, *found.columns[len(chosen) :], *(constant(m, BIGINT) for m in masks)])
            )
        return joining.united(self.site, parts) if stored else parts[0]

    def _join(self, node: Node, left: Relation, right: Relation) -> Relation:
        how, both, matches = node["join_type"], [*left.columns, *right.columns], []
        rest = _terms([node["condition"]], both) if "condition" in node else []
        for each in node.get("conditions", ()):
            if op := COMPARISONS.get(each["comparison"]):
                matches.append(Match(term_of(each["left"], left.columns), op, term_of(each["right"], right.columns)))
            else:
                rest.append(term_of(each["left"], both))
        if how == "MARK":
            found = joining.marked(self.site, left, right, matches, rest)
        elif how == "SINGLE" and not rest:
            found = joining.single(self.site, left, right, matches)
        elif how not in ("INNER", "LEFT", "RIGHT", "FULL", "SEMI", "ANTI"):
            raise NotOnSpark(f"a {how} join")
        elif node["type"] != "LOGICAL_ASOF_JOIN":
            found = joining.joined(self.site, how, left, right, matches, rest)
        elif rest:
            raise NotOnSpark("an ASOF JOIN with a further condition", "Filter its sides first")
        else:
            found = joining.as_of(self.site, how, left, right, matches)
        own, others = found.columns[: len(left.columns)], found.columns[len(left.columns) :]
        if how != "MARK" and others:
            others = _some(found.having(others), node["right_projection_map"]).columns
        return found.having([*_some(found.having(own), node["left_projection_map"]).columns, *others])


def _terms(nodes: Sequence[Node], inputs: Sequence[Term]) -> list[Term]:
    return [term_of(node, inputs) for node in nodes]


def _some(relation: Relation, places: list[int]) -> Relation:
    return relation.having(relation.columns[place] for place in places) if places else relation


def _size(node: Node) -> int | None:
    if node["type"] not in ("UNSET", "CONSTANT_VALUE"):
        raise NotOnSpark("a LIMIT or OFFSET that is not a number")
    return None if node["type"] == "UNSET" else int(node["constant_integer"])


def _part(term: Term, index: Node) -> Term:
    """A scan may give one field of a struct in place of the whole, and may cast it."""
    if index["index_type"] != "PUSHDOWN_EXTRACT":
        return term
    [inner] = index["child_indexes"]
    found = field(term, inner["index"])
    if inner["child_indexes"]:
        return _part(found, inner | {"index_type": "PUSHDOWN_EXTRACT"})
    return found if inner["type"]["id"] == "INVALID" else Term("CAST", Kind.of(inner["type"]), (found,))


def _conditions(node: Node, term: Term) -> list[Term]:
    """Those that a scan is to apply to one column."""
    match node["filter_type"].removeprefix("LEGACY_"):
        case "OPTIONAL_FILTER":  # a hint, for a condition that is applied later
            return []
        case "EXPRESSION_FILTER":
            return [term_of(node["expr"], [term])]
        case "CONSTANT_COMPARISON":
            return [test(COMPARISONS[node["comparison_type"]], term, value_of(node["constant"]))]
        case "IS_NULL" | "IS_NOT_NULL" as words:
            return [test(words.replace("_", " "), term)]
        case "IN_FILTER":
            return [test("IN", term, *map(value_of, node["values"]))]
        case "STRUCT_EXTRACT":
            return _conditions(node["child_filter"], field(term, node["child_idx"]))
        case "CONJUNCTION_AND":
            return [each for child in node["child_filters"] for each in _conditions(child, term)]
        case "CONJUNCTION_OR":
            return [test("OR", *(test("AND", *_conditions(child, term)) for child in node["child_filters"]))]
    raise NotOnSpark(f"the filter {node['filter_type']}")
