"""Reads one cell of a rule CSV. Each function raises ValueError with the reason."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta, tzinfo
from decimal import Context, Decimal
from functools import lru_cache

from crisp_assets.programme.names import column_name
from crisp_assets.programme.problems import advice, quoted
from crisp_assets.programme.types import DataType

# Excel saves a boolean in the language that it runs in.
_TRUE = frozenset({"true", "yes", "y", "t", "1", "1.0", "1,0", "wahr", "vrai", "verdadero", "vero", "waar"})
_FALSE = frozenset({"false", "no", "n", "f", "0", "0.0", "0,0", "falsch", "faux", "falso", "onwaar"})
_EXCEL_EPOCH = datetime(1899, 12, 30)
_TIME = re.compile(r"[ ,T]+(\d{1,2}):(\d\d)(?::(\d\d))? ?([ap]m)?$", re.I)
_DATE_FORMATS = ("%Y %m %d", "%d %m %Y", "%m %d %Y", "%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y")


def choice(*allowed: str) -> Callable[[str], str]:
    by_folded = {word.lower(): word for word in allowed}

    def read(cell: str) -> str:
        if word := by_folded.get(cell.lower().replace(" ", "_")):
            return word
        raise ValueError(f"{quoted(cell)} is not allowed{advice(cell, allowed)}")

    return read


def boolean(cell: str) -> bool:
    if cell.lower() not in _TRUE and cell.lower() not in _FALSE:
        raise ValueError(f"{quoted(cell)} is neither true nor false")
    return cell.lower() in _TRUE


def number(cell: str) -> Decimal:
    text = re.sub(r"^\((.*)\)$|^(.*)-$", r"-\1\2", cell.replace("\N{MINUS SIGN}", "-"))
    text = re.sub(r"(?<=\d)\s(?=\d{3}\b)", "", text)
    if re.fullmatch(r"[+-]?[1-9]\d{0,2},\d{3}", text):
        whole, fraction = text.replace(",", ""), text.replace(",", ".")
        raise ValueError(f"{quoted(cell)} has two readings. Write {whole} or {fraction}")
    if re.fullmatch(r"[+-]?\d{1,3}((,\d{3})+\.\d+|(,\d{3}){2,})", text):
        text = text.replace(",", "")
    elif re.fullmatch(r"[+-]?\d{1,3}((\.\d{3})+,\d+|(\.\d{3}){2,})", text):
        text = text.replace(".", "")
    text = text.replace(",", ".")
    if not re.fullmatch(r"[+-]?(\d{1,38}(\.\d{0,38})?|\.\d{1,38})(e[+-]?\d{1,2})?", text, re.I | re.A):
        raise ValueError(f"{quoted(cell)} is not a number")
    return Decimal(text)


def integer(cell: str) -> int:
    value = number(cell)
    if value != value.to_integral_value() or not -(2**63) <= value < 2**63:
        raise ValueError(f"{quoted(cell)} is not a whole number of up to 18 digits")
    return int(value)


@lru_cache(maxsize=1024)
def moment(cell: str) -> datetime:
    """A date or a time, with a zone only if the cell states one."""
    with suppress(ValueError):
        return datetime.fromisoformat(cell)
    if re.fullmatch(r"[3-7]\d{4}", cell):
        return _EXCEL_EPOCH + timedelta(days=int(cell))
    day = _TIME.sub("", cell)
    readings = sorted(_readings(day))
    if len(readings) > 1:
        raise ValueError(f"{quoted(cell)} has two readings. Write {' or '.join(str(r.date()) for r in readings)}")
    time = _TIME.search(cell)
    if readings and not time:
        return readings[0]
    if readings and time:
        hour = int(time[1]) % 12 + 12 * (time[4].lower() == "pm") if time[4] else int(time[1])
        with suppress(ValueError):
            return readings[0].replace(hour=hour, minute=int(time[2]), second=int(time[3] or 0))
    raise ValueError(f"{quoted(cell)} is not a date with a clear year, month and day. Write it as 2025-01-31")


def _readings(day: str) -> set[datetime]:
    words, found = " ".join(re.split(r"[-/., ]+", day)), set()
    # Excel shortens 9999 to 99 and reads 30 as 1930, so only 00 to 29 have one century.
    short = re.fullmatch(r"(\w{1,9} \w{1,9}) ([0-2]\d)", words) if not re.match(r"\d{4}", words) else None
    spellings = [f"{short[1]} 20{short[2]}"] if short else [words]
    if short and re.fullmatch(r"\d\d-\d\d-\d\d", day):
        spellings.append(f"20{words}")
    for spelling in spellings:
        for pattern in _DATE_FORMATS:
            with suppress(ValueError):
                found.add(datetime.strptime(spelling, pattern))
    return found


def instant(cell: str, zone: tzinfo) -> datetime:
    value = moment(cell)
    return value if value.tzinfo else value.replace(tzinfo=zone)


def typed(cell: str, data_type: DataType, zone: tzinfo) -> str:
    """The one spelling of a value, which SQL casts to the type without loss."""
    match data_type.kind:
        case "boolean":
            return str(boolean(cell)).lower()
        case "integer":
            return str(integer(cell))
        case "double":
            return repr(float(number(cell)) + 0.0)
        case "decimal":
            value = number(cell)
            fitted = value.quantize(Decimal(1).scaleb(-data_type.scale), context=Context(prec=200))
            if fitted != value or fitted.copy_abs() >= 10 ** (data_type.precision - data_type.scale):
                raise ValueError(f"{quoted(cell)} does not fit {data_type}")
            return f"{fitted or fitted.copy_abs():f}"
        case "date":
            day = moment(cell)
            if day.time() != datetime.min.time():
                raise ValueError(f"{quoted(cell)} has a time of day, and the column is a date")
            return day.date().isoformat()
        case "timestamp":
            try:
                return instant(cell, zone).astimezone(UTC).isoformat()
            except OverflowError:
                raise ValueError(f"{quoted(cell)} is out of range") from None
        case "text":
            return folded(native(cell))


def folded(text: str) -> str:
    """In lower case as SQL makes it, a letter at a time. Python's own rules differ for Σ and İ."""
    return text.lower() if text.isascii() else "".join(letter.lower()[0] for letter in text)


def native(cell: str) -> str:
    if re.fullmatch(r"\d[.,]\d+E\+\d\d", cell):
        raise ValueError(f"{quoted(cell)} is a long code that Excel shortened. Format the cell as text and retype it")
    return re.sub(r"^'(?=[=@+-])", "", cell)  # how crisp's own CSV output keeps a spreadsheet from running it


def columns(cell: str) -> list[str]:
    return list(dict.fromkeys(column_name(part.strip()) for part in re.split(r"[;,]", cell) if part.strip()))


def column_pairs(cell: str) -> list[tuple[str, str]]:
    pairs = []
    for part in filter(str.strip, re.split(r"[;,]|\sand\s", cell, flags=re.I)):
        sides = [side.strip() for side in re.split("==?", part)]
        if len(sides) > 2 or not all(sides) or re.search(r"[<>!]|\w\.\w", part):
            raise ValueError(
                f"{quoted(part.strip())} must be this_column=other_column, or a name that both tables have"
            )
        pairs.append((column_name(sides[0]), column_name(sides[-1])))
    return pairs
