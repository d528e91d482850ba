"""Validation of the `sql` and `where` arguments with DuckDB's own parser and tokenizer. Nothing here executes them.

The checks use tokens and statement types, because DuckDB cannot serialise the syntax tree of a PIVOT with no IN list.
"""

import json
import re
from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import duckdb

from crisp_assets.errors import UsageError
from crisp_assets.warehouse.sql import Sql, trusted

# An allowlist, since other table functions write files (enable_logging) or execute a string as SQL (query).
_READ_ONLY_FUNCTIONS = re.compile(
    r"(read|parquet|duckdb|pragma)_\w+|range|generate_series|unnest|repeat(_row)?|json_(each|tree)|glob|sniff_csv"
    r"|histogram(_values)?|query_table|summary|pg_timezone_names|icu_calendar_names"
)


class _Token(NamedTuple):
    offset: int  # in bytes
    text: str  # in lower case


def validate_query(sql: str) -> Sql:
    """Return `sql` as a subquery in brackets. Raise UsageError unless it is exactly one read-only query."""
    with duckdb.connect() as parser:
        try:
            query = _parse_statement(parser, sql).encode()
            tokens = _read_tokens(query)
            while tokens[-1].text == ";":
                query = query[: tokens.pop().offset]
            _reject_side_effects(parser, query)
        except ValueError as error:
            raise UsageError(f"--sql must be one read-only query: {error}") from None
    return t"({trusted(query.decode())}\n)"


def validate_condition(where: str) -> Sql:
    """Return `where` in brackets. Raise UsageError unless it is exactly one read-only expression."""
    prefix = "SELECT 1 WHERE "
    with duckdb.connect() as parser:
        try:
            # Without brackets the parser rejects `a) OR (b`, and with them `a UNION …` and `a ORDER BY …`.
            _parse_statement(parser, prefix + where)
            query = _parse_statement(parser, f"{prefix}({where}\n)")
            _reject_side_effects(parser, query.encode())
        except ValueError as error:
            raise UsageError(f"--where must be one read-only condition: {error}") from None
    return trusted(query.removeprefix(prefix))


def has_order_by(sql: str) -> bool:
    """Return whether the outermost query of `sql`, which must be valid as a view, has an ORDER BY clause."""
    with duckdb.connect() as parser:
        path = "$.statements[0].node.modifiers[*].type"
        [(modifiers,)] = parser.execute("SELECT to_json(json_serialize_sql(?) -> ?)", [sql, path]).fetchall()
    return "ORDER_MODIFIER" in json.loads(modifiers)


def _parse_statement(parser: duckdb.DuckDBPyConnection, sql: str) -> str:
    """Return the one statement in `sql`, in which the parser has replaced Unicode spaces with ASCII ones."""
    if "\0" in sql or sql.encode(errors="ignore").decode() != sql:
        raise ValueError("it contains a NUL character or bytes that are not UTF-8.")
    try:
        statements = parser.extract_statements(sql)
    except duckdb.Error as error:
        raise ValueError(str(error).splitlines()[0]) from None
    if len(statements) != 1:
        raise ValueError(f"it contains {len(statements)} statements.")
    if statements[0].named_parameters:
        raise ValueError("it contains a parameter such as ? or $1. Write the value as a literal.")
    return statements[0].query


def _read_tokens(sql: bytes) -> list[_Token]:
    """Return the tokens of `sql`, without its comments."""
    starts = [*duckdb.tokenize(sql.decode()), (len(sql), None)]
    return [
        _Token(start, sql[start:end].strip().decode().lower())
        for (start, kind), (end, _) in pairwise(starts)
        if kind != duckdb.token_type.comment
    ]


def _reject_side_effects(parser: duckdb.DuckDBPyConnection, sql: bytes) -> None:
    """Raise ValueError if the statement `sql`, one of its CTEs or a table function that it calls could write."""
    tokens = _read_tokens(sql)
    for statement in map(bytes.decode, (sql, *_find_cte_bodies(sql, tokens))):
        # The grammar allows COPY, INSERT and other statements as a CTE, but only a query as a subquery.
        if _is_statement(parser, statement) and not _is_statement(parser, f"SELECT EXISTS ({statement}\n)"):
            raise ValueError(f"{' '.join(statement.split())[:40]!r} is not a SELECT.")
    catalog = parser.execute("SELECT function_name FROM duckdb_functions() WHERE function_type LIKE 'table%'")
    forbidden = {name for (name,) in catalog.fetchall() if not _READ_ONLY_FUNCTIONS.fullmatch(name)}
    for previous, token, following in zip(tokens, tokens[1:], tokens[2:], strict=False):
        if following.text == "(" and (name := token.text.strip('"`')) in forbidden:
            # A CTE or an alias with a column list looks like a call, but only a function's name can have a schema.
            qualified = sql[: token.offset] + b" main." + sql[token.offset :]
            if previous.text.endswith(".") or _is_statement(parser, qualified.decode()):
                raise ValueError(f"the table function {name}() is not allowed.")
    for token in tokens:
        # A quote in a comment can stop the parser from replacing a Unicode space here, but not in the final query.
        if not token.text.isprintable() and not token.text.endswith(("'", '"', "$")):
            raise ValueError(f"{token.text[:40]!r} contains a non-printing character.")


def _find_cte_bodies(sql: bytes, tokens: list[_Token]) -> Iterator[bytes]:
    """Yield the text in each pair of brackets after AS or MATERIALIZED, which includes every CTE of `sql`."""
    open_brackets: list[tuple[str, int]] = []
    for previous, token in pairwise([_Token(0, ""), *tokens]):
        if token.text == "(":
            open_brackets.append((previous.text, token.offset + 1))
        elif token.text == ")":
            keyword, start = open_brackets.pop()
            if keyword in ("as", "materialized"):
                yield sql[start : token.offset]


def _is_statement(parser: duckdb.DuckDBPyConnection, sql: str) -> bool:
    try:
        return bool(parser.extract_statements(sql))
    except duckdb.Error:
        return False
