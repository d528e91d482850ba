"""SQL that reads a cell's text into a type. docs/files.md lists the spellings.

The expressions need no macro, so they can go into views. Each tries the clean spelling first, and names its
intermediate values with `invoke(lambda ...)`, since DuckDB binds a repeated fragment again each time.
"""

from crisp_assets.programme.feeds import Feed
from crisp_assets.programme.types import DataType
from crisp_assets.silver.values import numbers, time_formats, times
from crisp_assets.silver.values.cells import Cell
from crisp_assets.warehouse.sql import Sql

__all__ = ["Cell", "read", "why_unreadable"]

_TRUE = ("true", "t", "yes", "y", "1")
_FALSE = ("false", "f", "no", "n", "0")


def read(cell: Cell, type: DataType, feed: Feed, zone: str) -> Sql:
    """Return the typed value, or NULL if the text of `cell` is NULL or has not exactly one reading. It never raises."""
    match type.kind:
        case "text":
            return cell.text
        case "boolean":
            word = t"lower(trim({cell.text}))"
            return (
                t"invoke(lambda _w: CASE WHEN _w IN ({_TRUE}) THEN true WHEN _w IN ({_FALSE}) THEN false END, {word})"
            )
        case "date" | "timestamp" if cell.value_format:
            return time_formats.read_formatted_time(cell, type, feed.date_order, zone)
        case "date":
            return times.read_date(cell, feed.date_order)
        case "timestamp":
            return times.read_timestamp(cell, feed.date_order, zone)
        case "integer" | "decimal" | "double":
            return numbers.read(cell, type, feed.decimal)


def why_unreadable(cell: Cell, type: DataType, feed: Feed) -> Sql:
    """Why `read` gave NULL for text that is not NULL: a phrase to follow the column's name, without the value."""
    match type.kind:
        case "text":
            return t"CAST(NULL AS VARCHAR)"
        case "boolean":
            return t"'is not true/false, yes/no, y/n, t/f or 1/0. If it means null, list it under `null_values`'"
        case "date" | "timestamp" if cell.value_format:
            return time_formats.explain_unreadable_time(cell, type, feed.date_order)
        case "date" | "timestamp":
            return times.why_unreadable(cell, type, feed.date_order)
        case "integer" | "decimal" | "double":
            return numbers.why_unreadable(cell, type, feed.decimal)
