"""Whether this version's reader gives a landed file the rows that an earlier version archived."""

from collections.abc import Iterable
from pathlib import Path

import pyarrow as pa

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.silver import archive
from crisp_assets.silver.extracts import File, Files
from crisp_assets.silver.readers import Rows, open_rows
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import Sql, render


def read_if_unchanged(path: Path, table: Table, feed: Feed, home: Home, files: Files, file: File) -> Rows | None:
    """Return the exhausted rows of `path` if they equal those archived for `file`. Nothing is written."""
    engine = Engine()
    with engine.connection:
        try:
            with open_rows(path, table, feed) as rows:
                if rows.columns != file.columns:
                    return None
                checksum = _build_checksum(rows.columns)
                read = _add_checksums(
                    engine.connection.from_arrow(pa.Table.from_batches([batch]))
                    .aggregate(render(checksum))
                    .fetchall()[0]
                    for batch in rows.batches
                )
        except RefusedFile:
            return None
        archived = _add_checksums(engine.rows(t"SELECT {checksum} FROM {archive.rows_of(home, files, file.file_id)}"))
    return rows if read == archived and not rows.discrepancy else None


def _build_checksum(columns: list[str]) -> Sql:
    """Select a count and a sum of hashes. Each cell is prefixed, so that a null differs from any text."""
    cells = [t"coalesce('+' || {column:name}, '')" for column in ("_plain", *columns)]
    return t"count(*), coalesce(sum(md5_number_lower(concat_ws(chr(65535), _problem IS NULL, {cells}))), 0)"


def _add_checksums(parts: Iterable[tuple[int, ...]]) -> list[int]:
    return [sum(column) for column in zip((0, 0), *parts, strict=True)]
