"""Finding the files in `landing/`, and the time in each one's name."""

import gzip
import hashlib
import re
import zlib
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.silver.gzip_limit import check_unpacked_size
from crisp_assets.warehouse.files import sha256_of

_UNFINISHED = (".part", ".partial", ".filepart", ".tmp", ".temp", ".crdownload", ".uploading", ".swp", "~")
_CLUTTER = ("thumbs.db", "desktop.ini")
ISO_TIME = re.compile(
    r"""(?<!\d) (?P<year>(?:19|2\d)\d\d) (?P<dash>[-_./]?) (?P<month>0[1-9]|1[0-2]) (?P=dash) (?P<day>[0-3]\d)
    (?: (?: (?P<t>T) | [_\ -]? (?! (?:19|2\d)\d\d[-_.]\d\d[-_.]\d\d   # not a second date
            | 000\d+ | (?<=[_\ -]) 00\d\d (?![\dZ+]) ) )  # or a part number
        (?P<hour> (?(t) \d\d | (?:[01]\d|2[0-3]) (?=[:._-]?[0-5]\d) ) )
        (?: (?P<colon>[:._-]?) (?P<minute>[0-5]\d)
            (?: (?P=colon) (?P<second>[0-5]\d) (?: \.? (?P<fraction>\d{3}|\d{6}) )? )? )?
        (?P<offset> Z(?![a-z]) | [+-](?:0\d|1[0-4]):?(?:00|30|45) | \+(?:0\d|1[0-4]) )? )?
    (?!\d)""",
    re.VERBOSE,
)
_DIRECTIVES = {"Y": r"\d{4}", "j": r"\d{3}", "b": "[a-z]{3}", "B": "[a-z]{3,9}", "f": r"\d{1,6}", "z": r"[-+Z][\d:]*"}


@dataclass(frozen=True)
class Landed:
    path: Path
    name: str  # within the feed's folder
    changes: bool


@dataclass
class Landing:
    tables: dict[str, list[Landed]] = field(default_factory=dict)
    unmatched: list[str] = field(default_factory=list)


def scan(landing: Path, feed: Feed) -> Landing:
    folder, found = landing / feed.name, Landing({name: [] for name in feed.tables})
    for path in sorted(folder.rglob("*", recurse_symlinks=True)):
        name = PurePosixPath(escape_undecodable_bytes(path.relative_to(folder).as_posix()))
        if ignored(name) or not path.is_file():
            continue
        matched = False
        for table in feed.tables.values():
            changes = matches(name, table.change_files)
            if changes or matches(name, table.files):
                found.tables[table.name].append(Landed(path, str(name), changes))
                matched = True
        if not matched:
            found.unmatched.append(str(name))
    return found


def escape_undecodable_bytes(name: str) -> str:
    r"""Write each byte of `name` that is not UTF-8 as `\xfc`. Guessing its encoding could give two files one name."""
    return name.encode("utf-8", "surrogateescape").decode("utf-8", "backslashreplace")


def ignored(name: PurePosixPath) -> bool:
    """Hidden files, Office lock files and uploads that are still under way."""
    hidden = any(part.startswith((".", "~$", "__MACOSX")) for part in name.parts)
    return hidden or name.name.lower().endswith(_UNFINISHED) or name.name.lower() in _CLUTTER


def matches(name: PurePosixPath, pattern: str | None) -> bool:
    """A pattern with no folder in it finds its files in any folder. A gzipped file matches as if it were not."""
    if pattern is None:
        return False
    subject = (str(name) if "/" in pattern else name.name).lower()
    return any(fnmatch(form, pattern.lower()) for form in (subject, subject.removesuffix(".gz")))


def signature(path: Path) -> str:
    """Changes whenever the file is written, even if its size and modification time are put back."""
    status = path.stat()
    return f"{status.st_size}:{status.st_mtime_ns}:{status.st_ctime_ns}:{status.st_ino}"


def digest(path: Path) -> str:
    """The SHA-256 of what the file holds, so that gzipping a file does not make it a new one."""
    with suppress(gzip.BadGzipFile, EOFError, zlib.error, RefusedFile), path.open("rb") as file:
        unpacked, checksum = gzip.GzipFile(fileobj=file), hashlib.sha256()
        while chunk := unpacked.read(1 << 20):
            check_unpacked_size(unpacked.tell(), file.tell())
            checksum.update(chunk)
        return checksum.hexdigest()
    return sha256_of(path)


def stated_time(name: str, table: Table) -> tuple[datetime, bool]:
    """The time that a file's path states, and whether it is in UTC and not the source's zone."""
    if table.time_from:
        times = _patterned_times(name, table.time_from)
        wanted = f"no time of the form {table.time_from} in its name or folder"
    else:
        times = iso_times(PurePosixPath(name).name) or iso_times(name)
        wanted = (
            "no date in its name or folder. Add one (2025-01-31, 20250131 or 2025-01-31T1800), or set the table's "
            "time_from to a pattern such as %d-%m-%Y, or to arrival"
        )
    if not times:
        raise RefusedFile(f"it has {wanted}")
    if len(times) > 1:
        raise RefusedFile(
            "its name has more than one date. Set the table's time_from, such as _to_%Y-%m-%d, to pick one"
        )
    time = times.pop()
    return (time.astimezone(UTC).replace(tzinfo=None), True) if time.tzinfo else (time, False)


def iso_times(text: str) -> set[datetime]:
    times = set()
    for match in ISO_TIME.finditer(text):
        part = match.groupdict("")
        clock = ":".join(part[unit] or "00" for unit in ("hour", "minute", "second"))
        clock += f".{part['fraction'] or 0}{part['offset']}"
        try:
            times.add(datetime.fromisoformat(f"{part['year']}-{part['month']}-{part['day']}T{clock}"))
        except ValueError:
            raise RefusedFile(f"{match[0]} in its name is not a date") from None
    return times


def numbered_alike(first: str, second: str) -> bool:
    """They differ only in four digits after the date, which in one of them are read as a part number."""
    one, other = (re.fullmatch(r"(.*\d\d[_ -])(\d{4})(\D*)", name) for name in (first, second))
    if not one or not other or one.group(1, 3) != other.group(1, 3):
        return False
    return any(0 < int(number) < 100 for number in (one[2], other[2]))


def _patterned_times(text: str, pattern: str) -> set[datetime]:
    pieces = re.split(r"%(.)", pattern)
    shape = "".join(_DIRECTIVES.get(p, r"\d{2}") if index % 2 else re.escape(p) for index, p in enumerate(pieces))
    times = set()
    for match in re.finditer(rf"(?=(?:(?<!\d)|(?!\d))({shape})(?:(?<!\d)|(?!\d)))", text, re.IGNORECASE):
        try:
            times.add(datetime.strptime(match[1], pattern))
        except ValueError:
            continue  # digits of the same shape, such as a branch number
    return times
