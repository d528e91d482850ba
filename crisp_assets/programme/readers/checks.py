"""Reads `integrity_check.csv`."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from typing import Any

from crisp_assets.programme.expressions import PROVIDED, Expression
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.model import Model
from crisp_assets.programme.names import rule_name, snake_case
from crisp_assets.programme.problems import Place, Problems
from crisp_assets.programme.readers.model import AN_ENTITY, column_of, readable
from crisp_assets.programme.readers.source_columns import find_table, need, need_for, table_of
from crisp_assets.programme.rules import Check
from crisp_assets.programme.types import DataType

FILE = "integrity_check.csv"

# The cells that each kind must have, and those that it may have.
_KINDS = {
    "agrees": (("column", "other_table", "join_on"), ("other_column",)),
    "sums_to": (("column", "other_table", "join_on"), ("other_column", "tolerance")),
    "references": (("other_table",), ("column", "other_column", "join_on")),
    "unique": (("column",), ()),
    "condition": (("condition",), ()),
    "sql": (("sql",), ()),
}
_BY_KIND = ("column", "other_table", "other_column", "join_on", "tolerance", "condition", "sql")


def _tolerance(cell: str) -> Decimal:
    if (value := cells.number(cell)) < 0:
        raise ValueError(f"{cell} is negative")
    return value


_SHAPE = Shape(
    {
        "rule_id": rule_name,
        "runs_on": cells.choice("silver", "adaptor", "conform"),
        "feed": str,
        "table": str,
        "entity": str,
        "kind": cells.choice(*_KINDS),
        "column": cells.columns,
        "other_table": str,
        "other_entity": str,
        "other_column": cells.columns,
        "join_on": cells.column_pairs,
        "tolerance": _tolerance,
        "condition": Expression.parse,
        "sql": str,
        "where": Expression.parse,
        "on_failure": cells.choice("hold", "warn", "stop"),
    },
    required=("rule_id", "kind"),
)


def read_checks(folder: Folder, model: Model, feeds: dict[str, Feed]) -> list[Check]:
    problems = folder.problems
    checks = []
    for place, values, sound in read_csv(folder, FILE, _SHAPE).records:
        faults = list(_faults(values)) if sound else []
        for fault in faults:
            problems.add(place, fault)
        if sound and not faults:
            checks.append(_check(place, values))
    # Queries come last, since a column that they leave unqualified belongs to the table known to have it.
    for check in checks:
        _bind(check, model, feeds, problems)
    return [_with_query(check, model, feeds, problems) if check.sql else check for check in checks]


def _faults(values: dict[str, Any]) -> Iterator[str]:
    kind, on_conform = values["kind"], values.get("runs_on") == "conform"
    for entity, table in (("entity", "table"), ("other_entity", "other_table")):
        if entity in values and (table in values or not on_conform):
            yield f"{entity} goes with runs_on conform, in place of {table}"
        if entity in values:
            values[table] = values.pop(entity)
    if "table" not in values:
        yield f"the check needs {'an entity' if on_conform else 'a table'}"
    if on_conform == ("feed" in values):
        yield "a check on Conform takes no feed" if on_conform else "the check needs a feed, unless it runs on conform"
    required, optional = _KINDS[kind]
    if missing := [name for name in required if not values.get(name)]:
        yield f"a check of kind {kind} needs {' and '.join(missing)}"
    if unused := [name for name in _BY_KIND if values.get(name) and name not in required + optional]:
        yield f"a check of kind {kind} does not use {' or '.join(unused)}. Leave it blank"
    own, other = values.get("column", []), values.get("other_column", [])
    if kind in ("agrees", "sums_to") and max(len(own), len(other)) > 1:
        yield f"a check of kind {kind} compares one column. Write a row for each"
    if kind == "references" and (not (own or values.get("join_on")) or len(other) not in (0, len(own))):
        yield "a check of kind references needs join_on, or column and as many in other_column"


def _check(place: Place, values: dict[str, Any]) -> Check:
    own = values.get("column", [])
    other = values.pop("other_column", None) or own
    if values["kind"] == "references":
        pairs = [*zip(own, other, strict=True), *values.get("join_on", [])]
        values |= {"column": [], "join_on": list(dict.fromkeys(pairs))}
    elif "other_table" in values:
        values["other_column"] = other[0]
    reads = {values["other_table"]} - {values["table"]} if "other_table" in values else set()
    return Check(file=place.file, line=place.line, reads=frozenset(reads), **values)


def _bind(check: Check, model: Model, feeds: dict[str, Feed], problems: Problems) -> None:
    def types(name: str, columns: list[str], expressions: Iterable[Expression | None] = ()) -> dict[str, DataType]:
        """The columns of one side, once those that the check names are needed or known."""
        if check.feed is not None:
            if (table := find_table(feeds, check.feed, name, check.place, problems)) is None:
                return {}
            need(table, columns, check.place, problems)
            for expression in expressions:
                need_for(table, expression, check.place, problems)
            return table.columns
        if not problems.known(check.place, name, model.entities, AN_ENTITY):
            return {}
        known = readable(model.entities[name])
        for column in columns + [column for e in expressions if e for column in sorted(e.columns)]:
            problems.known(check.place, column, known, column_of(name))
        return known

    own = types(check.table, check.column + [name for name, _ in check.join_on], (check.condition, check.where))
    if check.other_table is None:
        return
    compared = [(check.column[0], check.other_column)] if check.other_column else []
    other = types(check.other_table, [name for _, name in compared + check.join_on])
    for pair in compared + check.join_on:
        left, right = own.get(pair[0]), other.get(pair[1])
        if left is None or right is None:
            continue
        both = f"{check.table}.{pair[0]} is {left} and {check.other_table}.{pair[1]} is {right}"
        where = "`types`" if check.feed else "the model"
        if pair in compared and check.kind == "sums_to" and not (left.exact and right.exact):
            problems.add(check.place, f"{both}. To add them up, make each a decimal or integer in {where}")
        elif not _comparable(left, right):
            problems.add(check.place, f"{both}. To compare them, give them one type in {where}")


def _comparable(left: DataType, right: DataType) -> bool:
    """Text is compared as it is spelt, so a date or an amount would differ from the same value held as text."""
    kinds = {left.kind, right.kind}
    return len(kinds) == 1 or kinds == {"text", "integer"} or (left.numeric and right.numeric)


def _with_query(check: Check, model: Model, feeds: dict[str, Feed], problems: Problems) -> Check:
    from crisp_assets.programme.sql_text.lineage import columns_read
    from crisp_assets.programme.sql_text.queries import parse_query

    place = check.place
    query = problems.parsed(place, "sql", parse_query, check.sql or "")
    if query is None or (check.feed and check.feed not in feeds):
        return check
    for problem in query.problems:
        problems.add(place, f"sql: {problem}")
    tables = feeds[check.feed].tables if check.feed else {}
    names, what = (tables.keys(), table_of(check.feed)) if check.feed else (model.entities.keys(), AN_ENTITY)
    reads = {relation.name for relation in query.relations if problems.known(place, relation.name, names, what)}
    uses = problems.parsed(place, "sql", columns_read, query) if check.feed else None
    for use in uses or []:
        _need_for_query(use.column, [tables[name] for name in sorted(use.tables & reads)], place, problems)
    return check.model_copy(update={"sql": query.sql, "reads": frozenset(reads - {check.table})})


def _need_for_query(written: str, tables: list[Table], place: Place, problems: Problems) -> None:
    name = written.lower()
    if name in PROVIDED or not tables or any(name in table.columns for table in tables):
        return
    if snake_case(written) != name:
        problems.add(place, f"sql: a query names columns in snake case. Write {written} as {snake_case(written)}")
    elif len(tables) > 1:
        choices = " or ".join(table.name for table in tables)
        problems.add(place, f"sql: {written} could be a column of {choices}. Put its table's name before it")
    else:
        need(tables[0], [name], place, problems)
