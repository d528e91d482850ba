"""Reading a landed file or an external table as batches of text. docs/files.md describes the formats.

Each reader is imported when its format is met, so that a run pays for no library that it does not use.
"""

import re
from collections.abc import Iterator
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.silver.marks import NO_HEADER
from crisp_assets.silver.readers.delimited import DelimitedFile
from crisp_assets.silver.readers.known import KnownRows
from crisp_assets.silver.readers.non_data import RowSource, drop_non_data_rows
from crisp_assets.silver.readers.rows import Rows

__all__ = ["Rows", "open_external", "open_rows"]


@contextmanager
def open_rows(path: Path, table: Table, feed: Feed, known: KnownRows | None = None) -> Iterator[Rows]:
    """Raises RefusedFile, on opening or from `batches`, for a file that cannot be read. Batches before it are void.

    A reader may claim a row from `known` in place of giving it.
    """
    with _by_format(path, table, feed, known) as rows, closing(rows.batches):
        yield rows


@contextmanager
def open_external(programme_folder: Path, table: Table) -> Iterator[Rows]:
    """The table's `external` source, which is only read. It raises as `open_rows` does."""
    from crisp_assets.silver.readers import databases, postgres

    source = table.external
    assert source is not None
    name = source.table or table.name
    if source.duckdb:
        opened = databases.open_duckdb(programme_folder / source.duckdb, name, table)
    elif source.parquet:
        opened = databases.open_parquet_folder(programme_folder / source.parquet, table)
    else:
        opened = postgres.open_postgres(source.postgres or "", name, table)
    with opened as rows, closing(rows.batches):
        yield rows


def _by_format(path: Path, table: Table, feed: Feed, known: KnownRows | None) -> AbstractContextManager[Rows]:
    """The first bytes count for more than the name, which senders often get wrong."""
    try:
        with path.open("rb") as file:
            start = file.read(64)
    except OSError as error:
        raise RefusedFile(f"the file cannot be opened: {error.strerror}") from error
    suffix = Path(path.name.lower().removesuffix(".gz")).suffix
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise RefusedFile("the workbook has a password or is in the old xls format: save it as xlsx, with no password")
    if start.startswith(b"PK\x03\x04"):
        from crisp_assets.silver.readers.workbook import open_workbook

        return nullcontext(open_workbook(path, table, feed))
    is_parquet = start.startswith(b"PAR1\x15") or (start and suffix == ".parquet")
    is_json = suffix in (".jsonl", ".ndjson", ".json") or re.match(rb'(?:\xef\xbb\xbf)?[\s[]*\{\s*"', start)
    if table.control_totals and (is_parquet or is_json):
        raise RefusedFile(
            "`control_totals` goes with CSV and xlsx files. Leave such rows out with an adaptor's `where`"
        )
    if is_parquet:
        from crisp_assets.silver.readers.databases import open_parquet

        return open_parquet(path, table)
    if is_json:
        from crisp_assets.silver.readers.json_lines import open_json_lines

        return open_json_lines(path, table)
    delimited = DelimitedFile(path, table)
    read_new = partial(delimited.batches, known)
    source = RowSource(delimited.header, delimited.parse_head(), delimited.batches, read_new, delimited.split)
    rows = drop_non_data_rows(source, table, feed)
    rows.marks = {NO_HEADER} if delimited.is_empty else set()
    return nullcontext(rows)
