"""Each kind of integrity check, as a query that returns the rows which fail it.

The same queries serve source tables and Conform. `subject` has the rows to judge, with `_row_id`, `_identity` and
`_at`, the system time at which to read the other table. `other` has `_identity`, `_since` and `_until`.
"""

from collections.abc import Mapping

from crisp_assets.errors import UsageError, users_query
from crisp_assets.programme.rules import Check
from crisp_assets.programme.types import TEXT, DataType
from crisp_assets.silver.holds import failure
from crisp_assets.silver.partners import Summary, plan_join
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, all_of, same, trusted
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME

type Types = Mapping[str, DataType]


def pairs(check: Check) -> list[tuple[str, str]]:
    """The columns that find a row's partners: (its own, theirs)."""
    return [(column, column) for column in check.column] if check.kind == "unique" else check.join_on


def comparable(value: Sql, own: DataType | None, other: DataType | None) -> Sql:
    """Text is compared without its outer spaces, and as text if only one side is."""
    return t"trim(CAST({value} AS VARCHAR))" if TEXT in (own, other) else value


def failing(
    engine: Engine, check: Check, subject: Sql, other: Sql, own: Types, others: Types, by_period: bool = False
) -> Sql:
    """Return the rows of `subject` that fail. With `by_period`, partners share a source system and some valid time."""
    subject = _checked(check, subject)

    def describe_failure(message: str, compared: Sql) -> Sql:
        return t"SELECT s.{failure(t'{check.rule_id}', t'{message}', compared)}"

    if check.kind == "condition":
        assert check.condition is not None
        cells = [t"{f'{name}: '} || CAST({name:name} AS VARCHAR)" for name in sorted(check.condition.columns)]
        # A condition that cannot be worked out fails; one that is null passes, as in a CHECK constraint.
        return t"""({describe_failure(f"{check.condition.text} is false", t"concat_ws('; ', {[t'NULL', *cells]})")}
            FROM {subject} AS s WHERE TRY([{check.condition}]) IS NULL OR NOT TRY({check.condition}))"""

    subject, other, is_partner = _plan_check_join(engine, check, subject, other, own, others, by_period)
    column, there = next(iter(check.column), ""), f"{check.other_table}.{check.other_column}"
    found = t"concat_ws('; ', {[t'{f"{name}: "} || CAST(s.{name:name} AS VARCHAR)' for name, _ in pairs(check)]})"
    match check.kind:
        case "agrees":
            compared = t"concat({f'{column}: '}, s._value, {f'; {there}: '}, o._value)"
            return t"""({describe_failure(f"{column} differs from {there}", compared)}
                FROM {subject} AS s JOIN {other} AS o ON {is_partner} WHERE s._value <> o._value)"""
        case "sums_to":
            compared = t"concat({f'{column}: '}, stated, {f'; sum of {there}: '}, total)"
            return t"""({describe_failure(f"{column} is not the sum of {there}", compared)} FROM (
                SELECT _row_id, stated, coalesce(sum(line), 0) AS total FROM (
                    SELECT DISTINCT s._row_id, s._identity, s._at, s._value AS stated,
                        o._identity AS line_identity, o._value AS line
                    FROM {subject} AS s LEFT JOIN {other} AS o ON {is_partner}
                ) GROUP BY _row_id, _identity, _at, stated
            ) AS s WHERE abs(coalesce(stated, 0) - total) > {check.tolerance})"""
        case "references":
            names = ", ".join(name for name, _ in check.join_on)
            given = all_of(t"s.{name:name} IS NOT NULL" for name, _ in check.join_on)
            return t"""({describe_failure(f"{names} has no match in {check.other_table}", found)}
                FROM {subject} AS s ANTI JOIN {other} AS o ON {is_partner} WHERE {given})"""
        case _:
            return t"""({describe_failure(f"{', '.join(check.column)} is not unique", found)}
                FROM {subject} AS s SEMI JOIN {other} AS o ON {is_partner} AND o._value <> s._value)"""


def _plan_check_join(
    engine: Engine, check: Check, subject: Sql, other: Sql, own: Types, others: Types, by_period: bool
) -> tuple[Sql, Sql, Sql]:
    """Give both sides the columns that `plan_join` reads, with what the check compares as `_value`."""
    join_pairs = [*pairs(check), *[("source_system", "source_system")] * by_period]
    column_pairs = {f"_join_{index}": pair for index, pair in enumerate(join_pairs)}
    join_columns, start, end = list(column_pairs), BEFORE_TIME, AFTER_TIME
    if by_period:
        start, end = t"coalesce(valid_from, {start})", t"coalesce(valid_to, {end})"
    shared = [t"{start} AS _low", t"{end} AS _high"]
    if check.kind in ("agrees", "sums_to"):
        column_pairs["_value"] = (check.column[0], check.other_column or "")
    else:
        shared.append(t"{t'_identity' if check.kind == 'unique' else t'1'} AS _value")

    def add_columns(rows: Sql, side: int) -> Sql:
        values = [
            t"{comparable(t'{pair[side]:name}', own.get(pair[0]), others.get(pair[1]))} AS {name:name}"
            for name, pair in column_pairs.items()
        ]
        return t"(SELECT *, {[*values, *shared]} FROM {rows})"

    other = _checked(check, other) if check.kind == "unique" else other
    summary: Summary = "sum" if check.kind == "sums_to" else "extremes"
    return plan_join(engine, add_columns(subject, 0), add_columns(other, 1), join_columns, summary)


def failing_sql(engine: Engine, check: Check, subject: Sql, tables: Mapping[str, Sql], own: Types) -> Sql:
    """The subject's rows that the check's own query returns, matched on the subject's columns that it has."""
    query = own_query(check, tables)
    columns = [name for name in engine.types(query) if name in own]
    if not columns:
        raise UsageError(f"the query must return the key of each failing {check.table} row")
    with users_query(f"The check {check.rule_id} ({check.place})"):
        found = engine.temp("returned", t"SELECT DISTINCT {columns:name} FROM ({query})")
    described = failure(t"{check.rule_id}", t"'the query of this check returns it'")
    return t"""(
        SELECT s.{described} FROM {_checked(check, subject)} AS s SEMI JOIN {found} AS o ON {same("s", "o", columns)}
    )"""


def own_query(check: Check, tables: Mapping[str, Sql]) -> Sql:
    named = [t"{name:name} AS (SELECT * FROM {relation})" for name, relation in tables.items()]
    return t"WITH {named} SELECT * FROM ({trusted(check.sql or '')}\n)"


def _checked(check: Check, rows: Sql) -> Sql:
    return t"(SELECT * FROM {rows} WHERE TRY({check.where}))" if check.where else rows
