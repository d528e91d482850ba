"""Dates and times under a declared format: a count of units since an epoch, or a strptime pattern."""

from dataclasses import replace

from crisp_assets.programme.feeds import DateOrder
from crisp_assets.programme.types import DATE, TIMESTAMP, DataType
from crisp_assets.programme.value_formats import NAMED_FORMATS, has_offset
from crisp_assets.silver.values import times
from crisp_assets.silver.values.cells import EXCEL_EPOCH, Cell
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.zones import lift

_DAY = 86_400_000_000  # microseconds
_UNIT_MICROSECONDS = {"epoch_days": _DAY, "epoch_seconds": 1_000_000, "epoch_ms": 1_000, "epoch_us": 1}
# The years 1000 to 9999, in microseconds from 1970.
_MIN_MICROSECONDS, _MAX_MICROSECONDS = -30_610_224_000_000_000, 253_402_300_799_999_999
_FIRST_SERIAL, _LAST_SERIAL = 61, 2_958_465  # spreadsheets disagree on the days before 1 March 1900
_COUNT = r" *-?\d{1,18}(?:[.,]\d+)? *"
_ISO = r"\d{4}-\d\d-\d\d(?: \d\d:.*)?"


def read_formatted_time(cell: Cell, data_type: DataType, order: DateOrder | None, zone: str) -> Sql:
    """Read `cell` by its format. A cell that the format cannot be about, such as a workbook's date, needs none."""
    value_format, plain_cell = cell.value_format or "", replace(cell, value_format=None)
    if value_format in NAMED_FORMATS:
        applies, clock = t"regexp_full_match({cell.text}, {_COUNT})", _convert_count(cell)
    else:
        applies = t"{cell.workbook_epoch} IS NULL OR NOT regexp_full_match({cell.text}, {_ISO})"
        clock = _parse_pattern(cell.text, value_format)
    if data_type == DATE:
        value = t"invoke(lambda _c: CASE WHEN _c = CAST(_c AS DATE) THEN CAST(_c AS DATE) END, {clock})"
        unformatted = times.read_date(plain_cell, order)
    else:
        is_utc = has_offset(value_format) or NAMED_FORMATS.get(value_format) == TIMESTAMP
        value, unformatted = lift(clock, "UTC" if is_utc else zone), times.read_timestamp(plain_cell, order, zone)
    return t"CASE WHEN {applies} THEN {value} ELSE {unformatted} END"


def explain_unreadable_time(cell: Cell, data_type: DataType, order: DateOrder | None) -> Sql:
    mismatch = f"does not fit its `formats` entry, {cell.value_format}. If it means null, list it under `null_values`"
    if data_type != DATE:
        return t"{mismatch}"
    as_timestamp = read_formatted_time(cell, TIMESTAMP, order, "UTC")
    return t"CASE WHEN {as_timestamp} IS NOT NULL THEN {times.HAS_TIME_OF_DAY} ELSE {mismatch} END"


def _convert_count(cell: Cell) -> Sql:
    count = t"try_cast(replace({cell.text}, ',', '.') AS DECIMAL(27,9))"
    if cell.value_format == "excel_serial":
        epoch = t"coalesce({cell.workbook_epoch}, {EXCEL_EPOCH})"
        clock = t"{epoch} + to_seconds(round(CAST(_n AS DOUBLE) * 86400))"
        in_range = t"_n >= {_FIRST_SERIAL} AND _n < {_LAST_SERIAL + 1}"
    else:
        unit = _UNIT_MICROSECONDS[cell.value_format or ""]
        clock = t"make_timestamp(CAST(CAST(_n AS DECIMAL(38,9)) * {unit} AS BIGINT))"
        in_range = t"_n >= {_MIN_MICROSECONDS // unit} AND _n < {_MAX_MICROSECONDS // unit + 1}"
    return t"invoke(lambda _n: CASE WHEN {in_range} THEN {clock} END, {count})"


def _parse_pattern(text: Sql, pattern: str) -> Sql:
    """Return the time as a TIMESTAMP, in UTC if `pattern` has an offset. strptime also takes `25` for `%Y`."""
    microseconds = t"epoch_us(try_strptime(trim({text}), {pattern}))"
    in_range = t"_u BETWEEN {_MIN_MICROSECONDS} AND {_MAX_MICROSECONDS}"
    return t"invoke(lambda _u: CASE WHEN {in_range} THEN make_timestamp(_u) END, {microseconds})"
