"""The values of a table's `formats`, and the types that each can give."""

import re

from crisp_assets.programme.problems import quoted
from crisp_assets.programme.types import DATE, INTEGER, TEXT, TIMESTAMP, DataType

# The type of a column that has the format and no entry in `types`.
NAMED_FORMATS = {
    "excel_serial": DATE,
    "epoch_days": DATE,
    "epoch_seconds": TIMESTAMP,
    "epoch_ms": TIMESTAMP,
    "epoch_us": TIMESTAMP,
    "percent": DataType("decimal", 18, 8),
    "hex": DataType("decimal", 38, 0),
    "zoned": INTEGER,
    "any_currency": DataType("decimal", 18, 2),
    "verbatim": TEXT,
}
_DATE_DIRECTIVES, _TIME_DIRECTIVES = set("YymbBdjaA"), set("HIpMSfz")


def validate_format(value_format: str) -> str:
    """Return `value_format` if it is a named format or a strptime pattern with a year. Raise ValueError otherwise."""
    directives = _list_directives(value_format)
    is_pattern = (
        not {"Y", "y"}.isdisjoint(directives)
        and set(directives) <= _DATE_DIRECTIVES | _TIME_DIRECTIVES
        and len(set(directives)) == len(directives)
        and ("I" in directives) == ("p" in directives)
    )
    if value_format in NAMED_FORMATS or is_pattern:
        return value_format
    raise ValueError(
        f"{quoted(value_format)} is not a format. Use {', '.join(NAMED_FORMATS)}, or a strptime pattern with a year, "
        'such as "%d%m%Y" or "%Y%j %H%M"'
    )


def get_default_type(value_format: str) -> DataType:
    has_time = not _TIME_DIRECTIVES.isdisjoint(_list_directives(value_format))
    return NAMED_FORMATS.get(value_format, TIMESTAMP if has_time else DATE)


def can_give_type(value_format: str, data_type: DataType) -> bool:
    default = get_default_type(value_format)
    return (default.numeric, default == TEXT) == (data_type.numeric, data_type == TEXT) and data_type.kind != "boolean"


def has_offset(pattern: str) -> bool:
    return "z" in _list_directives(pattern)


def _list_directives(pattern: str) -> list[str]:
    return [directive for directive in re.findall("%(.?)", pattern) if directive != "%"]
