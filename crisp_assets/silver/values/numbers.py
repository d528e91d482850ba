"""Numbers as people write them."""

from crisp_assets.programme.feeds import DecimalMark
from crisp_assets.programme.types import DataType
from crisp_assets.silver.values.cells import Cell
from crisp_assets.silver.values.currencies import SIGN_PATTERN
from crisp_assets.warehouse.sql import Sql

# `_tidy` leaves a number's digits, marks and signs, with `$` for any currency, so that these patterns stay small.
_SPACES = "\t\r\n\u00a0\u2009\u202f"
_DRESSED = r"[ $]*(?:[-+]?[ $]*N|N[ $]*-|\([ $]*N[ $]*\))[ $]*".replace(
    "N", r"[\d.,](?:[\d.,' ]*\d)?\.?(?:[eE][-+]?\d+)?"
)
# One mark before three digits can group thousands or start decimals.
_TWO_READINGS = r"^[^\d.,]*[1-9]\d?\d?[.,]\d\d\d\D*$"
_DASH_FOR_CENTS = r"\. *-"  # `20.-` is twenty francs, or minus twenty
_NULL_ADVICE = "If it means null, list it under `null_values`"
# The last digit of a zoned number carries its sign: positive, negative, and negative as ASCII COBOL writes it.
_OVERPUNCHED = "{ABCDEFGHI}JKLMNOPQRpqrstuvwxy"


def _digits(mark: DecimalMark) -> str:
    """A number without its sign or currency, with this decimal mark."""
    group = "," if mark == "." else r"\."
    whole = rf"\d*|[1-9]\d?\d?(?:(?:{group}\d\d\d)+|(?:[ ']\d\d\d)+)|[1-9]\d?(?:,\d\d)+,\d\d\d"
    if mark == ",":
        whole = whole.rpartition("|")[0]  # lakhs and crores are written with commas only
    return rf"(?:{whole})(?:[{mark}]\d*)?(?:e[-+]?\d\d?\d?)?"


def read(cell: Cell, type: DataType, mark: DecimalMark | None) -> Sql:
    text, value = cell.text, t"try_cast(_n AS {type})"
    keeps_digits = t"isfinite({value})" if type.kind == "double" else _keeps_digits(type)
    general = t"invoke(lambda _n: CASE WHEN {keeps_digits} THEN {value} END, {_normalise_cell(cell, type, mark)})"
    if cell.value_format not in (None, "any_currency"):
        return general
    scale = 30 if type.kind == "double" else type.scale
    fraction = rf"[{mark or '.'}]\d{{1,{scale}}}" if scale else ""
    ungrouped = rf"-?\d{{1,38}}(?:{fraction})?"
    as_written = t"try_cast({text} AS {type})"
    stored = t"WHEN {cell.is_number} AND regexp_full_match({text}, {ungrouped.replace('[,]', '[.]')}) THEN {as_written}"
    if mark == ",":
        grouped = rf"{ungrouped}|-?[1-9]\d?\d?(?:\.\d\d\d)+(?:{fraction})?"
        usual = t"""WHEN regexp_full_match({text}, {grouped}) AND {cell.is_number} IS NOT TRUE
            THEN try_cast(replace(replace({text}, '.', ''), ',', '.') AS {type}) {stored}"""
    elif mark is None and scale >= 3 and _can_hold_thousands(type):
        unambiguous = rf"-?(?:\d{{1,38}}(?:\.\d\d?|\.\d{{4,{max(scale, 4)}}})?|(?:0|\d{{4,38}})\.\d\d\d)"
        unambiguous = unambiguous if scale > 3 else unambiguous.replace(r"|\.\d{4,4}", "")
        usual = t"WHEN regexp_full_match({text}, {unambiguous}) THEN {as_written} {stored}"
    else:
        usual = t"WHEN regexp_full_match({text}, {ungrouped}) THEN {as_written}"
    if mark == "." or (mark is None and scale):  # with no stated mark, it is the decimals that settle what the comma is
        grouped = rf"-?[1-9]\d?\d?(?:,\d\d\d)+(?:{fraction}){'?' if mark else ''}"
        usual += t" WHEN regexp_full_match({text}, {grouped}) THEN try_cast(replace({text}, ',', '') AS {type})"
    return t"CASE {usual} WHEN {text} IS NOT NULL THEN {general} END"


def why_unreadable(cell: Cell, type: DataType, mark: DecimalMark | None) -> Sql:
    if mark:
        other: DecimalMark = "," if mark == "." else "."
        setting = f'does not fit the feed\'s `decimal: "{mark}"`'
    else:
        other = "."
        setting = 'has two readings: set `decimal` to "." or "," in the feed'
    too_fine = "is not a whole number" if type.kind == "integer" else f"has more decimal places than {type}"
    lost = ", so digits would be lost"
    if cell.value_format in (None, "any_currency"):
        otherwise = t"""
            WHEN regexp_matches({_tidy(cell.text)}, {rf"\d{_DASH_FOR_CENTS}"})
                THEN 'ends with a point and a dash, which could be a minus or stand for no cents: have it resent'
            WHEN contains({cell.text}, '%') THEN 'is a percentage: give the column the `formats` entry percent'
            WHEN regexp_full_match({cell.text}, {rf"\d\d+[{_OVERPUNCHED}]"})
                THEN 'is not a number. If its last character is a sign, give the column the `formats` entry zoned'
            ELSE {f"is not a number. {_NULL_ADVICE}"}"""
    else:
        otherwise = t"ELSE {f'does not fit its `formats` entry, {cell.value_format}. {_NULL_ADVICE}'}"
    return t"""invoke(
        lambda _n: CASE
            WHEN try_cast(_n AS {type}) IS NOT NULL AND {type.kind != "double"} THEN {too_fine + lost}
            WHEN _n IS NOT NULL THEN {f"is too large for {type}{lost}"}
            WHEN {_normalise_cell(cell, type, other)} IS NOT NULL THEN {setting}
            {otherwise}
        END,
        {_normalise_cell(cell, type, mark)}
    )"""


def _can_hold_thousands(type: DataType) -> bool:
    return type.kind != "decimal" or type.precision - type.scale > 3


def _normalise_cell(cell: Cell, type: DataType, mark: DecimalMark | None) -> Sql:
    """Return the one reading of `cell` under its format, as `-1234.5` or `1.5e3`, or NULL."""
    text, is_settled = cell.text, t"({cell.is_number} OR {not _can_hold_thousands(type)})"
    match cell.value_format:
        case "percent":
            figure = _canonical(t"regexp_replace({text}, '%([ )-]*)$', '\\1')", mark, cell.is_number, is_settled)
            return t"{figure} || CASE WHEN {cell.is_percent} THEN '' ELSE 'e-2' END"
        case "zoned":
            digits = t"translate(trim(_z, '+-'), {_OVERPUNCHED}, {'0123456789' * 3})"
            is_negative = t"regexp_matches(_z, {rf'^-|[-{_OVERPUNCHED[10:]}]$'})"
            return t"""invoke(
                lambda _z: CASE WHEN regexp_full_match(_z, {rf"[-+]?\d+|\d+[-+]|\d*[{_OVERPUNCHED}]"})
                    THEN CASE WHEN {is_negative} THEN '-' ELSE '' END || {digits} || {f"e-{type.scale}"} END,
                trim({text})
            )"""
        case "hex":
            # A PostgreSQL log position is two halves of 32 bits, each without its leading zeros.
            halves = t"split_part({text}, '/', 1) || lpad(split_part({text}, '/', 2), 8, '0')"
            joined = t"CASE WHEN regexp_full_match({text}, '\\w+/\\w{{1,8}}') THEN {halves} ELSE trim({text}) END"
            high, low = (t"CAST('0x' || substring(lpad(_h, 30, '0'), {start}, 15) AS BIGINT)" for start in (1, 16))
            return t"""invoke(
                lambda _h: CASE WHEN regexp_full_match(_h, '[0-9a-f]{{1,30}}')
                    THEN CAST(CAST({high} AS HUGEINT) * {1 << 60} + {low} AS VARCHAR) END,
                regexp_replace(replace(lower({joined}), ':', ''), '^(?:0x)?0*(.)', '\\1')
            )"""
    return _canonical(text, mark, cell.is_number, is_settled)


def _tidy(text: Sql) -> Sql:
    spaced = t"translate({text}, {_SPACES + '\u2212\u2013\u2019'}, {' ' * len(_SPACES) + "--'"})"
    return t"regexp_replace({spaced}, {SIGN_PATTERN}, '$', 'g')"


def _canonical(text: Sql, mark: DecimalMark | None, is_number: Sql, is_settled: Sql) -> Sql:
    """The one reading, or NULL. `is_settled` says that a lone mark before three digits cannot group thousands."""
    point = t"regexp_full_match(_d, {_digits('.')})"
    comma = t"regexp_full_match(_d, {_digits(',')})"
    as_point, as_comma = t"translate(_d, {", '"}, '')", t"translate(_d, {",. '"}, '.')"
    match mark:
        case ".":
            readings = t"WHEN {point} THEN {as_point}"
        case ",":
            readings = t"WHEN {is_number} THEN CASE WHEN {point} THEN _d END WHEN {comma} THEN {as_comma}"
        case None:
            readings = t"""
                WHEN regexp_matches(_t, {_TWO_READINGS}) THEN CASE WHEN {is_settled} THEN replace(_d, ',', '.') END
                WHEN {point} THEN {as_point}
                WHEN {comma} THEN {as_comma}"""
    return t"""invoke(
        lambda _t: CASE WHEN regexp_full_match(_t, {_DRESSED}) AND regexp_matches(_t, '^[^eE]*\\d')
            AND NOT regexp_matches(_t, {_DASH_FOR_CENTS}) THEN
            CASE WHEN regexp_matches(_t, '^\\D*[-(]|-\\D*$') THEN '-' ELSE '' END
            || invoke(lambda _d: CASE {readings} END, lower(trim(_t, ' $()+-')))
        END,
        {_tidy(text)}
    )"""


def _keeps_digits(type: DataType) -> Sql:
    """The canonical number `_n` has no more decimals than the type, or only a float's noise.

    Noise fills a float's digits, and is under a millionth of the last place or within a float's own precision.
    """
    return t"""CASE
        WHEN length(regexp_extract(_n, '\\.(\\d*[1-9])', 1)) - coalesce(try_cast(split_part(_n, 'e', 2) AS INTEGER), 0)
            <= {type.scale} THEN true
        ELSE invoke(
            lambda _x: _x < {10.0 ** (13 - type.scale)} AND abs(_x - round(_x, {type.scale})) <= CASE
                WHEN regexp_matches(_n, '[1-9][\\d.]{{13}}') THEN greatest({10.0 ** (-6 - type.scale)}, _x * 1e-15)
                ELSE 0
            END,
            abs(try_cast(_n AS DOUBLE))
        )
    END"""
