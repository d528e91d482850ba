"""Telling which of the ledger's files a landed file is, or is a new version of."""

import hashlib
from contextlib import suppress
from pathlib import PurePosixPath

from crisp_assets.silver import archive, landing
from crisp_assets.silver.extracts import File
from crisp_assets.silver.landing import Landed
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.database import Warehouse

READER_VERSION = 2  # it rises whenever crisp would read a file's bytes into other rows


def plain(name: str) -> str:
    """Neither its case nor gzipping makes a file another one."""
    return name.lower().removesuffix(".gz")


def signature(item: Landed) -> str:
    with suppress(FileNotFoundError):
        return f"{item.name}:{landing.signature(item.path)}"
    return ""


def places(file: File) -> list[str]:
    """The name that it was read under, and those that it was last seen under."""
    return [each.rsplit(":", 4)[0] for each in file.signatures]


def read_under(warehouse: Warehouse, file: File, headers: list[str], weighed: bool) -> str:
    """A digest of the settings that decide which rows the archive has of a file."""
    feed = warehouse.programme.feeds[file.feed]
    table = feed.tables[file.table_name]
    settings: list[object] = [table.layout.model_dump(exclude_defaults=True)]
    if table.control_totals is not None:
        settings += [(each.where.sql, each.count, each.sum, each.tolerance) for each in table.control_totals] or [[]]
    if weighed:
        settings += [table.formats, table.null_values]
        used = {column: archive.header_for(table, column, headers) for column in table.columns}
        settings += [feed.decimal, sorted((h, table.columns[c].kind, c in table.key) for c, h in used.items() if h)]
    return f"{READER_VERSION}:{hashlib.sha256(repr(settings).encode()).hexdigest()[:16]}"


def has_current_reading(file: File) -> bool:
    return file.read_under.startswith(f"{READER_VERSION}:")


class Present:
    """A table's files in `landing/`, as one run found them."""

    def __init__(self, silver: SilverTable, landed: list[Landed]) -> None:
        self._silver, self._undated = silver, silver.spec.time_from == "arrival"
        self.items = {found: item for item in landed if (found := signature(item))}
        self._names = {item.name for item in landed}

    def signatures(self, file: File) -> list[str]:
        """Of its copies that nothing has touched since they were last seen."""
        return [each for each in file.signatures if each in self.items]

    def elsewhere(self, old: File, name: str) -> str | None:
        """Another name under which it is still landed."""
        return next((place for place in places(old) if place != name and place in self._names), None)

    def slot(self, file: File) -> int:
        """A dated name is one file, even if a release has changed the time that is read from it."""
        files = [f for f in self._silver.files.values() if not self._undated or f.extract_id == file.extract_id]
        return next((f.slot_id for f in reversed(files) if _is_at(f, file.name)), file.file_id)

    def forerunners(self, file: File) -> list[File]:
        """The files that this one merely repeats if it has their bytes, the newest first."""
        files = [f for f in reversed(self._silver.files.values()) if f.state != "gone"]
        if named := [f for f in files if plain(f.name) == plain(file.name)]:
            # Old bytes undo a resend, unless they are a copy that was left beside it.
            return named if self.elsewhere(named[0], file.name) else named[:1]
        moved = (f for f in files if (self._undated or f.extract_id == file.extract_id) and not self.signatures(f))
        return [f for f in files if _is_at(f, file.name)] + [f for f in moved if _base(f.name) == _base(file.name)]


def _is_at(file: File, name: str) -> bool:
    return plain(name) in map(plain, [file.name, *places(file)])


def _base(name: str) -> str:
    return PurePosixPath(plain(name)).name
