"""Text that is not what its sender meant: keys with invisible characters, and cells that a tool has damaged."""

from crisp_assets.programme.types import TEXT, DataType
from crisp_assets.silver.values.cells import Cell
from crisp_assets.warehouse.sql import Sql, trimmed

# Excel's CSV shows a number of 12 digits or more like this, with at most six of them.
_ROUNDED_KEY = r" *\d(?:[.,]\d+[eE]\+?0?|E\+)[1-9]\d *"
_ROUNDED_AMOUNT = r" *-?\d[.,]\d{4,5}E\+[1-9]\d *"
_LONG_NUMBER = r"-?\d{16,}"
_INVISIBLE = r"[\p{Cf}\x00-\x08\x0e-\x1f\x7f-\x9f\x{34f}\x{fe00}-\x{fe0f}]"
_RESEND = "have it resent with the column as text"


def is_null_value(text: Sql, null_values: list[str]) -> Sql:
    return t"lower({trimmed(text)}) IN ({[t'lower({value.strip()})' for value in null_values]})"


def clean_key(text: Sql) -> Sql:
    """Remove outer spaces, invisible characters, and the `="…"` with which a CSV file keeps a key as text."""
    # Comparisons find the few keys that need the regular expressions.
    may_be_dirty = t"""contains({text}, ' ') OR strlen({text}) > length({text}) OR {text} < '!'
        OR right({text}, 1) < '#'"""
    visible = t"regexp_replace(regexp_replace({text}, {_INVISIBLE}, '', 'g'), '\\p{{Z}}', ' ', 'g')"
    unwrapped = t"""regexp_replace(trim({visible}, {" \t\r\n"}), '^=" *([^"]*?) *"$', '\\1')"""
    return t"CASE WHEN {may_be_dirty} THEN nullif({unwrapped}, '') ELSE {text} END"


def find_damage(cell: Cell, data_type: DataType, is_identifier: bool) -> list[tuple[Sql, str]]:
    """List the conditions under which `cell` has a reading that cannot be trusted, each with a message."""
    text, damage = cell.text, list[tuple[Sql, str]]()
    if cell.value_format not in (None, "any_currency"):
        return damage
    verbatim = ". If it is as meant, give the column the `formats` entry verbatim" * (data_type == TEXT)
    if data_type == TEXT:
        message = f"is \\N, which databases write for null: list it under `null_values`{verbatim}"
        damage.append((t"{text} = '\\N'", message))
    if data_type == TEXT or data_type.exact:
        pattern = _ROUNDED_KEY if is_identifier else _ROUNDED_AMOUNT
        rounded = t"CASE WHEN {text} LIKE '_.%' OR contains({text}, 'E+') THEN regexp_full_match({text}, {pattern}) END"
        damage.append((rounded, f"was rounded by a spreadsheet, into scientific notation: {_RESEND}{verbatim}"))
        if is_identifier:
            stored = t"{cell.is_number} AND {cell.workbook_epoch} IS NOT NULL"
            long = t"CASE WHEN _plain IS NOT NULL THEN {stored} AND regexp_full_match({text}, {_LONG_NUMBER}) END"
            damage.append((long, f"is a number of over 15 digits, which a workbook rounds: {_RESEND}{verbatim}"))
    return damage
