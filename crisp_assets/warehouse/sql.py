"""SQL is composed from t-strings, and this is the one place that quotes.

In a template, `{value}` is a literal, `{text:name}` is a quoted identifier, a nested template is a fragment, and a
list, tuple or generator is its items with commas between. A `str` can therefore never become SQL by accident. Values
are rendered as literals, not bound, because views and macros cannot hold parameters.
"""

import json
from collections.abc import Iterable
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path
from string.templatelib import Template

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.types import DataType

type Sql = Template
_FEW_ROWS = 40


def render(query: Sql) -> str:
    if not isinstance(query, Template):
        raise TypeError(f"SQL must be a t-string, not {type(query).__name__}")
    return "".join(part if isinstance(part, str) else _value(part.value, part.format_spec) for part in query)


def trusted(text: str) -> Sql:
    """Text that is SQL by intent, such as a mart."""
    return Template(text)


def joined(separator: str, parts: Iterable[Sql], empty: str = "") -> Sql:
    return Template(separator.join(map(render, parts)) or empty)


def all_of(conditions: Iterable[Sql]) -> Sql:
    return joined(" AND ", (t"({condition})" for condition in conditions), empty="true")


def any_of(conditions: Iterable[Sql]) -> Sql:
    return t"({joined(' OR ', (t'({condition})' for condition in conditions), empty='false')})"


def union_all(queries: Iterable[Sql]) -> Sql:
    return joined("\nUNION ALL\n", (t"({query})" for query in queries))


def of(alias: str, columns: Iterable[str]) -> list[Sql]:
    return [t"{alias:name}.{column:name}" for column in columns]


def same(left: str, right: str, columns: Iterable[str]) -> Sql:
    """Two relations agree on these columns, a null agreeing with a null."""
    return all_of(t"{left:name}.{c:name} IS NOT DISTINCT FROM {right:name}.{c:name}" for c in columns)


def among(value: Sql, candidates: Iterable[object]) -> Sql:
    listed = list(candidates)
    return t"{value} IN ({listed})" if listed else t"false"


def repeated_hashes(relation: Sql, *values: Sql) -> Sql:
    """`_hash` for all values that come more than once, and for the few others that collide.

    Sorting hashes takes half as long as grouping values, nearly all of which are alone.
    """
    return t"""
        SELECT DISTINCT _hash FROM (SELECT hash({values}) AS _hash FROM {relation})
        QUALIFY _hash = lag(_hash) OVER (ORDER BY _hash)
    """


def block_of(number: Sql) -> Sql:
    """With `bit_of`, it makes a set of near numbers 32 times smaller: a row for each block, with a bit for each."""
    return t"({number} & -32)"


def bit_of(number: Sql) -> Sql:
    return t"(CAST(1 AS BIGINT) << ({number} & 31))"


def trimmed(column: Sql) -> Sql:
    """As trim, which decodes every character to look for any of Unicode's spaces."""
    may_have_spaces = t"contains({column}, ' ') OR strlen({column}) > length({column})"
    return t"CASE WHEN {may_have_spaces} THEN trim({column}) ELSE {column} END"


def inline_table(columns: dict[str, str], rows: Iterable[Iterable[object]]) -> Sql:
    """Rows of plain values from Python as a relation. `columns` gives each name's SQL type."""
    cells = [list(row) for row in rows]
    if len(cells) > _FEW_ROWS:  # the engine takes far longer over a literal than over a value in JSON
        text = json.dumps(cells, default=str, ensure_ascii=False)
        picked = [t"CAST(_row[{n}] AS {trusted(k)}) AS {name:name}" for n, (name, k) in enumerate(columns.items(), 1)]
        return t"""(SELECT {picked} FROM (SELECT unnest(from_json({text}, '[["VARCHAR"]]')) AS _row))"""
    values = [t"({row})" for row in cells]
    casts = [t"CAST({name:name} AS {trusted(kind)}) AS {name:name}" for name, kind in columns.items()]
    listed = values or [t"({[None] * len(columns)})"]
    return t"(SELECT {casts} FROM (VALUES {listed}) AS listed({list(columns):name}) WHERE {bool(values)})"


def portable(name: str, kind: str) -> Sql:
    """Decimals as text, so that no reader rounds them, and instants in UTC."""
    value = t"{name:name}"
    if kind in ("TIMESTAMP WITH TIME ZONE", "TIMESTAMPTZ", "TIMESTAMP"):
        iso = t"replace(CAST(make_timestamp(epoch_us({value})) AS VARCHAR), ' ', 'T')"
        return t"CASE WHEN isfinite({value}) THEN {iso} || {'Z' * (kind != 'TIMESTAMP')} END"
    if kind in ("DOUBLE", "FLOAT"):
        return t"CASE WHEN isfinite({value}) THEN {value} END"
    return t"CAST({value} AS VARCHAR)" if kind.startswith("DECIMAL") and not kind.endswith("]") else value


def _value(value: object, spec: str) -> str:
    match value:
        case Template():
            return render(value)
        case str() if spec == "name":
            return '"' + value.replace('"', '""') + '"'
        case str() | Path():
            return " || chr(0) || ".join("'" + part.replace("'", "''") + "'" for part in str(value).split("\0"))
        case None:
            return "NULL"
        case bool():
            return "true" if value else "false"
        case int() | float() | Decimal():
            return f"({value})" if value < 0 else str(value)
        case datetime():
            return f"{'TIMESTAMPTZ' if value.tzinfo else 'TIMESTAMP'} '{value.isoformat()}'"
        case date():
            return f"DATE '{value.isoformat()}'"
        case DataType():
            return value.sql
        case Expression():
            return f"({value.sql}\n)"  # the line break ends any trailing comment
        case Iterable():
            return ", ".join(_value(item, spec) for item in value)
    raise TypeError(f"{type(value).__name__} has no SQL form")
