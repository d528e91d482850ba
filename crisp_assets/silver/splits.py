"""Grain expansion: one row becomes a child for each period or list item, and its amounts are shared among them."""

from decimal import Decimal

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.rules import Split
from crisp_assets.programme.types import DATE, INTEGER, TEXT, TIMESTAMP, DataType
from crisp_assets.warehouse.sql import Sql, trusted

MAX_YEARS, MAX_ITEMS = 100, 10_000
SPLIT_TYPES = {"split_from": DATE, "split_to": DATE, "split_index": INTEGER, "split_value": TEXT}


def children(split: Split, table: Table, rows: Sql, zone: str | None = None) -> Sql:
    """Each row's children, with its `_row_id`. A row that cannot be split has one, with `_split_problem` set.

    Instants become days in `zone`, by default the engine's.
    """
    parts, _, problem = _describe_parts(split, table, zone)
    by_days = split.basis == "days" and split.unit != "list"
    weight = t"_part.split_to - _part.split_from" if by_days else t"1"
    units = [t"{_units(c, table.columns[c])} AS {f'_units_{c}':name}" for c in split.apportion]
    # Only this part of an amount can leave a remainder, and no product of it overflows.
    excesses = [
        t"CAST(abs({f'_units_{c}':name}) % _total_weight AS BIGINT) AS {f'_excess_{c}':name}" for c in split.apportion
    ]
    thresholds = [t"{_get_threshold(c)} AS {f'_threshold_{c}':name}" for c in split.apportion]
    amounts = [t"{_get_share(c, table.columns[c])} AS {c:name}" for c in split.apportion]
    return t"""(
        WITH judged AS (SELECT *, {problem} AS _split_problem FROM {rows}),
        divided AS (SELECT *, CASE WHEN _split_problem IS NULL THEN {parts} ELSE [NULL] END AS _parts FROM judged),
        weighted AS (SELECT *, list_transform(_parts, lambda _part: {weight}) AS _weights FROM divided),
        totalled AS (SELECT {[t"*", *units]}, CAST(list_sum(_weights) AS BIGINT) AS _total_weight FROM weighted),
        ranked AS (SELECT {[t"*", *thresholds]} FROM (SELECT {[t"*", *excesses]} FROM totalled)),
        numbered AS (
            SELECT * EXCLUDE (_parts, _weights), unnest(_parts) AS _part, unnest(_weights) AS _weight,
                generate_subscripts(_parts, 1) AS split_index
            FROM ranked
        )
        SELECT * {t"REPLACE ({amounts})" if amounts else t""}, unnest(_part) FROM numbered
    )"""


def count_children(split: Split, table: Table) -> Sql:
    """Return an expression for a row's number of children that builds none of them. It is 0 if it cannot be split."""
    _, part_count, problem = _describe_parts(split, table, None)
    return t"CASE WHEN {problem} IS NULL THEN {part_count} ELSE 0 END"


def _describe_parts(split: Split, table: Table, zone: str | None) -> tuple[Sql, Sql, Sql]:
    """Return expressions for a row's list of parts, the length of that list, and why the row cannot be split."""
    return _items(split) if split.unit == "list" else _periods(split, table, zone)


def _periods(split: Split, table: Table, zone: str | None) -> tuple[Sql, Sql, Sql]:
    def day(column: str | None) -> Sql:
        local = zone and table.columns.get(column or "") == TIMESTAMP
        return t"CAST({t'timezone({zone}, {column:name})' if local else t'{column:name}'} AS DATE)"

    last = split.through_column or split.to_column
    start, end = day(split.from_column), t"({day(last)} + {int(split.through_column is not None)})"
    unit = trusted("INTERVAL 3 MONTH" if split.unit == "quarter" else f"INTERVAL 1 {split.unit}")
    parts = t"""list_transform(
        range(CAST(date_trunc({split.unit}, {start}) AS TIMESTAMP), CAST({end} AS TIMESTAMP), {unit}),
        lambda _opening: struct_pack(
            split_from := greatest({start}, CAST(_opening AS DATE)),
            split_to := least({end}, CAST(_opening + {unit} AS DATE)),
            split_value := CAST(NULL AS VARCHAR)
        ))"""
    span = f"the range from {split.from_column} to {last}"
    problem = t"""CASE
        WHEN {start} IS NULL OR {end} IS NULL OR year({end}) >= 9999
        THEN {f"{span} is open-ended, so it cannot be split"}
        WHEN {end} <= {start} THEN {f"{span} is empty or inverted"}
        WHEN {end} > {start} + to_years({MAX_YEARS}) THEN {f"{span} is longer than {MAX_YEARS} years"} END"""
    first_day = t"CAST(date_trunc({split.unit}, {start}) AS DATE)"
    return parts, t"date_diff({split.unit}, {first_day}, {end} - 1) + 1", problem


def _items(split: Split) -> tuple[Sql, Sql, Sql]:
    pieces = t"string_split(coalesce(CAST({split.list_column:name} AS VARCHAR), ''), {split.separator})"
    items = t"list_filter(list_transform({pieces}, lambda _item: trim(_item)), lambda _item: _item <> '')"
    parts = t"""list_transform({items}, lambda _item: struct_pack(
        split_from := CAST(NULL AS DATE), split_to := CAST(NULL AS DATE), split_value := _item))"""
    problem = t"""CASE
        WHEN len({items}) > {MAX_ITEMS} THEN {f"{split.list_column} has more than {MAX_ITEMS:,} items"}
        WHEN len({items}) = 0 AND {bool(split.apportion)} THEN {f"{split.list_column} has no items to share among"}
        WHEN len({items}) > len(list_distinct({items})) AND {bool(split.apportion)}
        THEN {f"{split.list_column} lists an item twice, so its share is unclear"} END"""
    return parts, t"len({items})", problem


def _units(column: str, kind: DataType) -> Sql:
    """The amount in its smallest unit, since dividing a decimal would give a float."""
    return (
        t"CAST(replace(CAST({column:name} AS VARCHAR), '.', '') AS HUGEINT)"
        if kind.scale
        else t"CAST({column:name} AS HUGEINT)"
    )


def _get_priority(excess: Sql, weight: Sql, index: Sql) -> Sql:
    """Return a number that orders a row's children by remainder, then by `index`, which is at most `_total_weight`."""
    return t"(({excess} * {weight}) % _total_weight * _total_weight + {index})"


def _get_threshold(column: str) -> Sql:
    """Return the lowest priority that is rounded up, or null if every share of `column` is exact."""
    excess = t"{f'_excess_{column}':name}"
    priorities = t"list_transform(_weights, lambda _w, _index: {_get_priority(excess, t'_w', t'_index')})"
    remainders = t"list_transform(_weights, lambda _w: ({excess} * _w) % _total_weight)"
    rounded_up_count = t"CAST(list_sum({remainders}) AS BIGINT) // _total_weight"
    return t"list_sort({priorities}, 'DESC')[nullif({rounded_up_count}, 0)]"


def _get_share(column: str, kind: DataType) -> Sql:
    """Return a child's share of `column` by the largest remainder method. A negative amount mirrors a positive one."""
    units, excess = t"{f'_units_{column}':name}", t"{f'_excess_{column}':name}"
    rounded_down = t"abs({units}) // _total_weight * _weight + {excess} * _weight // _total_weight"
    is_rounded_up = t"{_get_priority(excess, t'_weight', t'split_index')} >= {f'_threshold_{column}':name}"
    share = t"sign({units}) * ({rounded_down} + CASE WHEN {is_rounded_up} THEN 1 ELSE 0 END)"
    return t"CAST(CAST({share} AS DECIMAL(38,0)) * {trusted(f'{Decimal(1).scaleb(-kind.scale):f}')} AS {kind})"
