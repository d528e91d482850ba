"""Proposing `null_values` and `formats` from the samples' cells."""

from crisp_assets.onboarding.words import is_money, is_only_time
from crisp_assets.silver.values.currencies import SIGN_PATTERN, has_unlike_currencies
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql

# In a column of numbers or dates, these are taken for null. In a column of text, only the first two are.
NULL_MARKERS = (
    "\\N", "NULL", "N/A", "NA", "#N/A", "-", "--", "none", "nil", "?", ".", "0000-00-00", "0000-00-00 00:00:00",
    "00000000", "00/00/0000", "0001-01-01", "0001-01-01 00:00:00",
)  # fmt: skip
# About 1990 to 2050, in each unit. A time may also be an open end, in the year 9999.
_TIME_RANGES = {
    "excel_serial": (32_874, 54_789),
    "epoch_days": (7_305, 29_220),
    "epoch_seconds": (6.3e8, 2.6e9),
    "epoch_ms": (6.3e11, 2.6e12),
    "epoch_us": (6.3e14, 2.6e15),
}
_SHAPES = {
    "percent": (r"[-(\s]*[\d.,]+\s*%[-)\s]*", "%"),
    "zoned": (r"\d{3,}[{}A-R]?", "[{}]"),
    "hex": ("0x[0-9A-Fa-f]{1,30}", "x"),
}


def propose_format(engine: Engine, column: str, cells: Sql, has_currency_column: bool) -> str | None:
    """`cells` has the column's distinct values as `cell`, without null markers."""
    tests = [
        t"bool_and(regexp_full_match(cell, {shape})) AND bool_or(regexp_matches(cell, {sign}))"
        for shape, sign in _SHAPES.values()
    ]
    number = t"try_cast(cell AS DOUBLE)"
    signs = t"list(DISTINCT regexp_extract(cell, {SIGN_PATTERN})) FILTER (regexp_matches(cell, '\\d'))"
    *fits, median, found = engine.rows(t"""
        SELECT {tests}, CASE WHEN count({number}) = count(*) THEN median({number}) END, {signs} FROM {cells}
    """)[0]
    if any(fits):
        return list(_SHAPES)[fits.index(True)]
    if median and is_only_time(column):
        return next((name for name, (low, high) in _TIME_RANGES.items() if low <= median <= high), None)
    is_mixed = is_money(column) and has_unlike_currencies(filter(None, found or ()))
    return "any_currency" if is_mixed and has_currency_column else None
