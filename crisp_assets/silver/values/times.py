"""Dates and times as people write them."""

from crisp_assets.programme.feeds import DateOrder
from crisp_assets.programme.types import DataType
from crisp_assets.silver.values.cells import Cell
from crisp_assets.warehouse.sql import Sql, joined
from crisp_assets.warehouse.zones import lift

HAS_TIME_OF_DAY = "has a time of day, which a date would lose: give the column the type timestamp"
_ISO_DATE = "____-__-__"
_ISO_TIME = "____-__-_____:__:__"
_ISO = r"[1-9]\d{3}-\d\d-\d\d[ T]\d\d:\d\d:\d\d(?:\.\d+)?"
_ISO_INSTANT = _ISO + r"(?:Z|[-+](?:0\d|1[0-4])(?::?[0-5]\d)?)"
_NUMBERED = r"\d\d?[-/.]\d\d?[-/.][1-9]\d{3}"
_ORDERED = {"DMY": "%d/%m/%Y", "MDY": "%m/%d/%Y"}

# The patterns below see lower-case text with single spaces.
_OFFSET = r"z|utc|gmt|(?:utc|gmt)?[-+](?:0\d|1[0-4])(?::?[0-5]\d)?"
_PARTS = (
    r"^ ?(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? )?(.+?)"
    rf"(?:(?:t|:|,? )(\d\d?:\d\d(?::\d\d(?:\.\d{{1,9}})?)?|\d\d? ?[ap]m) ?([ap]m)? ?({_OFFSET})?)? ?$"
)
_CLOCKS = ("%H:%M:%S", "%H:%M", "%H:%M:%S.%n", "%I:%M:%S%p", "%I:%M%p", "%I:%M:%S.%n%p", "%I%p", "%I %p")
# In a workbook. Five digits are 1927 to 2173. Fewer could be a year, and the long one is 31 December 9999.
_SERIAL = r" ?(?:[1-9]\d{4}|2958465)(?:[.,]\d+)? ?"
# Spreadsheets and POSIX agree on the century of these two-digit years, and differ on the rest.
_SHORT_YEAR = r"(?:[0-27-9]\d|69)"
_ANY_SHORT_YEAR = r"\d\d"
_COUNT = r"-?[1-9]\d{4,}(?:[.,]\d+)?"
_NEEDS_FORMAT = (
    "is not a date but a number, which could count from several epochs: give the column a `formats` entry "
    "(excel_serial, epoch_days, epoch_seconds, epoch_ms, epoch_us or a pattern), or list it under `null_values`"
)
_OTHER_SPELLING = "If it means null, list it under `null_values`; for another spelling, give a pattern in `formats`"


def read_date(cell: Cell, order: DateOrder | None) -> Sql:
    text = cell.text
    spelled = t"""invoke(
        lambda _w: CASE WHEN _w = CAST(_w AS DATE) AND _p.clock NOT LIKE '24%' THEN CAST(_w AS DATE) END,
        {_wall_clock(order, cell.workbook_epoch)}
    )"""
    usual = (t"WHEN regexp_full_match({text}, {shape}) THEN CAST({day} AS DATE)" for shape, day in _usual(text, order))
    return t"""CASE
        WHEN {text} LIKE {_ISO_DATE} AND {text} >= '1' THEN try_cast({text} AS DATE)
        {joined(" ", usual)}
        WHEN {text} IS NOT NULL THEN {_parsed(text, spelled)}
    END"""


def read_timestamp(cell: Cell, order: DateOrder | None, zone: str) -> Sql:
    text = cell.text
    stated = t"try_cast(CAST(_w AS VARCHAR) || coalesce(nullif(ltrim(_p.offset, 'utcgmz'), ''), 'Z') AS TIMESTAMPTZ)"
    spelled = t"""invoke(
        lambda _w: CASE WHEN _p.offset = '' THEN {lift(t"_w", zone)} ELSE {stated} END,
        {_wall_clock(order, cell.workbook_epoch)}
    )"""
    is_iso = t"({text} LIKE {_ISO_TIME} OR {text} LIKE {_ISO_DATE}) AND {text} >= '1'"
    local, shapes = t"try_cast({text} AS TIMESTAMP)", _ISO
    if order in _ORDERED:
        formats = [_ORDERED[order] + clock for clock in (" %H:%M:%S", " %H:%M", "")]
        local = (
            t"CASE WHEN {text} LIKE {_ISO_DATE + '%'} THEN {local} ELSE try_strptime({_slashed(text)}, [{formats}]) END"
        )
        shapes += rf"|{_NUMBERED}(?: (?:[01]?\d|2[0-3]):\d\d(?::\d\d)?)?"
    return t"""CASE
        WHEN {is_iso} OR regexp_full_match({text}, {shapes}) THEN {lift(local, zone)}
        WHEN regexp_full_match({text}, {_ISO_INSTANT}) THEN try_cast({text} AS TIMESTAMPTZ)
        WHEN {text} IS NOT NULL THEN {_parsed(text, spelled)}
    END"""


def why_unreadable(cell: Cell, type: DataType, order: DateOrder | None) -> Sql:
    if order:
        setting = f"does not fit the feed's `date_order: {order}`"
    else:
        setting = "has two readings: set `date_order` to DMY, MDY or YMD in the feed"
    orders: tuple[DateOrder, ...] = ("DMY", "MDY", "YMD")
    in_some_order = [_in_order(other, _ANY_SHORT_YEAR) for other in orders]
    causes = t"""invoke(
        lambda _d: CASE
            WHEN {_clock()} IS NULL THEN 'has a time of day that does not exist'
            WHEN {_day(order)} IS NOT NULL THEN {HAS_TIME_OF_DAY}
            WHEN regexp_full_match(_p.day, {_SERIAL}) AND {cell.workbook_epoch} IS NOT NULL THEN {HAS_TIME_OF_DAY}
            WHEN {_day(order, _ANY_SHORT_YEAR)} IS NOT NULL
                THEN 'has a two-digit year that could be in either century: write it with four digits, or give the '
                    || 'column a `formats` pattern with %y'
            WHEN coalesce({in_some_order}) IS NOT NULL THEN {setting}
            WHEN regexp_full_match(_p.day, {_COUNT}) THEN {_NEEDS_FORMAT}
            ELSE {f"is not a date{' or a date and time' * (type.kind != 'date')}. {_OTHER_SPELLING}"}
        END,
        {_fields()}
    )"""
    return _parsed(cell.text, causes)


def _usual(text: Sql, order: DateOrder | None) -> list[tuple[str, Sql]]:
    """Shapes that fill whole columns, each with its one format. The general reading takes fifty times as long."""
    usual = [
        (r"[1-9]\d{3}(?:0\d|1[0-2])\d\d", t"try_strptime({text}, '%Y%m%d')"),
        (r"\d\d?[- ][A-Za-z]{3}[- ][1-9]\d{3}", t"try_strptime(replace({text}, '-', ' '), '%d %b %Y')"),
    ]
    return [(_NUMBERED, t"try_strptime({_slashed(text)}, {_ORDERED[order]})"), *usual] if order in _ORDERED else usual


def _slashed(text: Sql) -> Sql:
    return t"replace(replace({text}, '.', '/'), '-', '/')"


def _parsed(text: Sql, body: Sql) -> Sql:
    """`body`, with `_p` holding the parts of the text."""
    tidy = t"regexp_replace(lower({text}), {'[\\s\u00a0\u2009\u202f]+'}, ' ', 'g')"
    compact = r"^ ?(\d{4}-?\d\d-?\d\d)t?(\d\d)(\d\d)(\d\d)"
    # Db2 writes 2025-01-31-14.30.15.123456, and Oracle 31-JAN-25 02.30.15.000000000 PM.
    dotted = r"^ ?([^ ]{8,11})[- ](\d\d?)\.(\d\d)\.(\d\d)(?:[.,](\d{1,9})\d*)?"
    with_colons = t"regexp_replace({tidy}, {compact}, '\\1 \\2:\\3:\\4')"
    with_colons = t"regexp_replace({with_colons}, {dotted}, '\\1 \\2:\\3:\\4.\\5')"
    with_colons = t"regexp_replace({with_colons}, '(:\\d\\d)\\.(\\D|$)', '\\1\\2')"  # it had no fraction
    return t"""invoke(
        lambda _p: {body},
        regexp_extract({with_colons}, {_PARTS}, ['day', 'clock', 'half', 'offset'])
    )"""


def _wall_clock(order: DateOrder | None, workbook_epoch: Sql) -> Sql:
    days = t"try_cast(replace(_p.day, ',', '.') AS DOUBLE)"
    return t"""CASE
        WHEN regexp_full_match(_p.day, {_SERIAL}) AND _p.clock = ''
            THEN {workbook_epoch} + to_seconds(round({days} * 86400))
        ELSE CAST(invoke(lambda _d: {_day(order)}, {_fields()}) AS DATE) + {_clock()}
    END"""


def _clock() -> Sql:
    return t"""CASE
        WHEN _p.clock = '' THEN TIME '00:00'
        WHEN regexp_full_match(_p.clock || _p.half, '24:00(:00(\\.0+)?)?') THEN TIME '24:00'
        ELSE CAST(try_strptime(_p.clock || _p.half, [{_CLOCKS}]) AS TIME)
    END"""


def _fields() -> Sql:
    """The date's fields with one space between, and no ordinal ending."""
    ends = r"(\d)(?:st|nd|rd|th)\b(?: of)?[ ,]*|(sep)t\b[-/., ]*|[-/., ]+"
    # `%Y` also takes `31` as a year, so the formats that start with it look for a mark that only four digits get.
    return t"regexp_replace(regexp_replace(_p.day, {ends}, '\\1\\2 ', 'g'), '^(\\d{{4}}) ', '\\1y ')"


def _day(order: DateOrder | None, short_year: str = _SHORT_YEAR) -> Sql:
    """The one day that the fields `_d` can mean."""
    if order:
        return _in_order(order, short_year)
    readings = [t"try_strptime(_d, [{_formats(each)}])" for each in ("DMY", "MDY")]
    return t"""CASE WHEN regexp_full_match(_d, {_shapes(None, short_year)})
        THEN invoke(lambda _a, _b: CASE WHEN _a <> _b THEN NULL ELSE coalesce(_a, _b) END, {readings}) END"""


def _in_order(order: DateOrder, short_year: str) -> Sql:
    return t"""CASE WHEN regexp_full_match(_d, {_shapes(order, short_year)})
        THEN try_strptime(_d, [{_formats(order)}]) END"""


def _shapes(order: DateOrder | None, short_year: str) -> str:
    """strptime takes any number of digits for a field, so the shapes that it may see are listed."""
    year, number, name = r"[1-9]\d{3}", r"\d\d?", "[a-z]+"
    any_year = f"(?:{year}|{short_year})"
    shapes = [
        f"{year}y (?:{number}|{name}) {number}",
        rf"{year}(?:0\d|1[0-2])\d\d",
        f"{name} {number} {any_year}",
        f"{number} ?{name} ?{year if order == 'YMD' else any_year}",
    ]
    if order == "YMD":
        shapes.append(f"{short_year} (?:{number}|{name}) {number}")
    else:
        shapes += [f"{number} {number} {any_year if order else year}", r"\d{4}(?:19\d\d|20\d\d|9999)"]
    return "|".join(shapes)


def _formats(order: str) -> list[str]:
    named = ["%d %b %Y", "%d %B %Y", "%d%b%Y", "%b %d %Y", "%B %d %Y"]
    numbered = {"DMY": ["%d %m %Y"], "MDY": ["%m %d %Y"], "YMD": ["%y %m %d", "%y %b %d"]}[order]
    own = [*numbered, *named]
    compact = {"DMY": ["%d%m%Y"], "MDY": ["%m%d%Y"], "YMD": []}[order]
    return [
        *(each.replace("%Y", "%y") for each in own),
        *own,
        "%Yy %m %d",
        "%Yy %b %d",
        "%Yy %B %d",
        "%Y%m%d",
        *compact,
    ]
