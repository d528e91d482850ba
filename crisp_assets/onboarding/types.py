"""Proposing types, `decimal` and `date_order`, by trying the loader's own readings on the samples' values."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from crisp_assets.onboarding.samples import SampleTable
from crisp_assets.onboarding.value_settings import NULL_MARKERS, propose_format
from crisp_assets.onboarding.words import is_identifier, is_money, is_time, words
from crisp_assets.programme.feeds import DateOrder, DecimalMark, Feed
from crisp_assets.programme.types import BOOLEAN, DATE, INTEGER, TEXT, TIMESTAMP, DataType
from crisp_assets.programme.value_formats import get_default_type
from crisp_assets.silver import marks, values
from crisp_assets.silver.values.texts import is_null_value
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, among, union_all

type Types = dict[str, DataType]

DOUBLE = DataType("double")
_NUMBERS = (INTEGER, *(DataType("decimal", 18, scale) for scale in (2, 4, 6)), DOUBLE)
_MARKS: tuple[DecimalMark, ...] = (".", ",")
_ORDERS: tuple[DateOrder, ...] = ("DMY", "MDY", "YMD")
_ADVICE = {
    "zoned": ". Give it a decimal type with as many places as the copybook implies",
    "any_currency": ". Its signs differ and are dropped, so another column must give each row's currency",
}
_FIRST_LOOK = 500  # values of each column; only a column that they all fit is then tried whole


@dataclass(frozen=True)
class Typing:
    feed: Feed  # with the settings that the values prove
    reader: Feed  # the same, with a stand-in for a setting that is undecided
    types: dict[str, Types]  # by table
    doubts: dict[str, str]  # by setting
    formats: dict[str, dict[str, str]]  # by table and column
    null_values: dict[str, list[str]]  # by table


def propose_types(engine: Engine, tables: list[SampleTable]) -> Typing:
    columns = [(table, column) for table in tables for column in table.columns]
    distinct = (
        t"""
        SELECT {place} AS place, {column:name} AS cell, {marks.has(marks.NUMBER, column)} AS plain,
            {is_null_value(t"{column:name}", list(NULL_MARKERS))} AS is_marker, min(_line) AS line
        FROM {table.rows} WHERE {column:name} IS NOT NULL GROUP BY 2, 3, 4
        """
        for place, (table, column) in enumerate(columns)
    )
    all_cells = engine.temp("cells", union_all(distinct))
    formatted = {}
    for index, (table, column) in enumerate(columns):
        own_cells = t"(FROM {all_cells} WHERE place = {index} AND NOT is_marker)"
        has_currency_column = any("currency" in words(name) for name in table.columns)
        if value_format := propose_format(engine, column, own_cells, has_currency_column):
            formatted[index] = value_format
    unusual = among(t"place", (index for index, name in formatted.items() if name != "any_currency"))
    cells = t"(FROM {all_cells} WHERE NOT is_marker AND NOT {unusual})"
    few = t"(FROM {cells} QUALIFY row_number() OVER (PARTITION BY place ORDER BY hash(cell)) <= {_FIRST_LOOK})"
    readings = {mark: _reads(DOUBLE, _feed(decimal=mark)) for mark in _MARKS}
    ordered = {order: _reads(TIMESTAMP, _feed(date_order=order)) for order in _ORDERS}
    shapes = {
        "word": t"{_reads(BOOLEAN, _feed())} AND NOT regexp_matches(cell, '\\d')",
        "letter": t"length(trim(cell)) = 1",
        "compact": t"regexp_full_match(cell, '(19|20|99)\\d{{6}}')",
        "digits": t"regexp_full_match(cell, '\\s*\\d+\\s*')",
    }
    looks = _shares(engine, few, {**readings, **ordered, **shapes})  # type: ignore[dict-item]
    coded = set(engine.column(t"SELECT place FROM {cells} WHERE regexp_matches(cell, '^\\s*[-+]?0\\d|^\\s*\\d{{16}}')"))

    families: dict[str, list[int]] = {"number": [], "time": [], "boolean": []}
    for place, look in looks.items():
        if family := _family(columns[place][1], look, place in coded):
            families[family].append(place)

    def of(family: str) -> Sql:
        return t"(FROM {cells} WHERE {among(t'place', families[family])})"

    doubts = {}
    mark, stand_in_mark = _settle(engine, of("number"), _reads(DOUBLE, _feed()), readings)
    if mark != stand_in_mark:
        doubts["decimal"] = 'Numbers such as 1,234 or 1.234 have two readings, and are held until this is "." or ","'
    order, stand_in_order = _settle(engine, of("time"), _reads(TIMESTAMP, _feed()), ordered)
    if order != stand_in_order:
        doubts["date_order"] = "Dates such as 03/04/2025 have two readings, and are held until this is DMY, MDY or YMD"
    reader = _feed(stand_in_mark, stand_in_order)

    types = {table.name: dict.fromkeys(table.columns, TEXT) for table in tables}
    for family, kinds in (("number", _NUMBERS), ("time", (DATE, TIMESTAMP)), ("boolean", (BOOLEAN,))):
        for place, misfits in _first_misfits(engine, of(family), kinds, reader).items():
            table, column = columns[place]
            fitting = [kind for kind, line in zip(kinds, misfits, strict=True) if line is None]
            if INTEGER in fitting and is_money(column):  # the next extract may have pence
                fitting.remove(INTEGER)
            if fitting:
                types[table.name][column] = fitting[0]
            elif family == "number" and is_money(column):
                types[table.name][column] = kinds[1]
                table.doubts["types"].append(
                    f"{column} is not a number at line {misfits[-1]}, so that row would be held. If the cell means "
                    "null, list it under null_values"
                )
            else:
                table.doubts["types"].append(
                    f"{column} mostly holds {family}s, but not at line {misfits[-1]}, so it is left as text. "
                    "Give it a type to have such rows held"
                )
    formats: dict[str, dict[str, str]] = {table.name: {} for table in tables}
    for index, value_format in formatted.items():
        table, column = columns[index]
        formats[table.name][column] = value_format
        if types[table.name][column] == TEXT:
            types[table.name][column] = get_default_type(value_format)
        table.doubts["formats"].append(
            f"{column} is taken to be {value_format}, from its values{_ADVICE.get(value_format, '')}"
        )
    null_values: dict[str, list[str]] = {table.name: [] for table in tables}
    for index, marker in engine.rows(
        t"SELECT DISTINCT place, trim(cell) FROM {all_cells} WHERE is_marker ORDER BY 1, 2"
    ):
        table, column = columns[index]
        is_null = types[table.name][column] != TEXT or marker in NULL_MARKERS[:2]
        if is_null and marker.lower() not in map(str.lower, null_values[table.name]):
            null_values[table.name].append(marker)
            table.doubts["null_values"].append(
                f"{marker} is taken for null, from {column}, and so is null in every column"
            )
    return Typing(_feed(mark, order), reader, types, doubts, formats, null_values)


def typed(column: str, kind: DataType, feed: Feed, value_format: str | None = None) -> Sql:
    return values.read(values.Cell.from_column(column, value_format, t"trim({column:name})"), kind, feed, "UTC")


def _family(name: str, look: Mapping[object, float], coded: bool) -> str | None:
    number, time = max(look[mark] for mark in _MARKS), max(look[order] for order in _ORDERS)
    if look["word"] == 1:
        return "boolean" if look["letter"] < 1 or re.search(r"^(is|has)_|_(flag|ind)$", name) else None
    if is_identifier(name) and (number > 0.5 or look["digits"]):
        return None
    # 20250425 is a number too, so there the name decides.
    if time > 0.5 and (number <= 0.5 or (not is_money(name) and (is_time(name) or look["compact"] == time == 1))):
        return "time"
    return "number" if number > 0.5 and not coded else None


def _settle[S](engine: Engine, cells: Sql, unset: Sql, settings: Mapping[S, Sql]) -> tuple[S | None, S | None]:
    """The setting that reads the most values, if there is just one; and one that reads as many, if any is needed."""
    counts = [t"count(*) FILTER ({reads})" for reads in (unset, *settings.values())]
    without, *read = engine.rows(t"SELECT {counts} FROM {cells}")[0]
    best = [setting for setting, number in zip(settings, read, strict=True) if number == max(read) >= without]
    if len(best) == 1:
        return best[0], best[0]
    return None, best[0] if max(read) > without else None


def _feed(decimal: DecimalMark | None = None, date_order: DateOrder | None = None) -> Feed:
    return Feed(name="", tables={}, decimal=decimal, date_order=date_order)


def _reads(kind: DataType, feed: Feed) -> Sql:
    return t"({values.read(values.Cell(t'cell', is_number=t'plain'), kind, feed, 'UTC')}) IS NOT NULL"


def _shares(engine: Engine, cells: Sql, tests: Mapping[object, Sql]) -> dict[int, dict[object, float]]:
    shares = [t"avg(CAST({test} AS INTEGER))" for test in tests.values()]
    found = engine.rows(t"SELECT place, {shares} FROM {cells} GROUP BY place ORDER BY place")
    return {place: dict(zip(tests, row, strict=True)) for place, *row in found}


def _first_misfits(engine: Engine, cells: Sql, kinds: Sequence[DataType], feed: Feed) -> dict[int, list[int | None]]:
    """For each column and type, the first line with a value that the type cannot hold."""
    lines = [t"min(line) FILTER (NOT {_reads(kind, feed)})" for kind in kinds]
    return {place: row for place, *row in engine.rows(t"SELECT place, {lines} FROM {cells} GROUP BY 1 ORDER BY 1")}
