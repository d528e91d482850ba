"""Parquet files and DuckDB tables, which DuckDB writes out as text."""

import glob
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import duckdb
import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Table
from crisp_assets.silver.landing import escape_undecodable_bytes
from crisp_assets.silver.readers import headers, table_formats
from crisp_assets.silver.readers.arrays import blank_to_null, no_strings
from crisp_assets.silver.readers.parquet_types import ExactColumns
from crisp_assets.silver.readers.rows import BATCH_ROWS, Rows, batch_of
from crisp_assets.silver.readers.typed import plain_list, plain_numbers
from crisp_assets.warehouse.sql import Sql, joined, render

OPEN_END = "9999-12-31"  # what a database's `infinity` means
_LOCK_ERRORS = ("IO Error: Could not set lock on file", "Resource In Use Error")  # by another process, or this one


@dataclass(frozen=True)
class Part:
    """A table, or one file of a folder, as batches whose columns are all strings."""

    header: headers.Header
    numeric: Sequence[bool]
    batches: Iterable[pa.RecordBatch]


def rows_of(parts: Sequence[Part], table: Table) -> Rows:
    """Rows numbered through all the parts, which need not have the same extra columns."""
    header = parts[0].header
    if len(parts) > 1:
        header = headers.read_header(list(dict.fromkeys(c for part in parts for c in part.header.columns)), table)

    def batches() -> Generator[pa.RecordBatch]:
        line = 1
        for part in parts:
            for batch in filter(len, part.batches):
                count = len(batch)
                numeric = {
                    c: np.full(count, is_number) for c, is_number in zip(part.header.columns, part.numeric, strict=True)
                }
                texts = {c: plain_numbers(texts, numeric[c]) for c, texts in zip(numeric, batch.columns, strict=True)}
                cells = [blank_to_null(texts[c]) if c in texts else no_strings(count) for c in header.columns]
                yield batch_of(header.columns, cells, np.arange(line, line + count), plain=plain_list(numeric, count))
                line += count

    return Rows(header.columns, batches(), header.notes)


def table_name(name: str) -> Sql:
    return joined(".", (t"{part:name}" for part in name.split(".")))


@contextmanager
def open_parquet(path: Path, table: Table) -> Iterator[Rows]:
    table_formats.check_directories([path])
    with _connect() as connection:
        yield rows_of([_parquet_part(connection, path, table, None)], table)


@contextmanager
def open_parquet_folder(folder: Path, table: Table) -> Iterator[Rows]:
    try:
        directories, paths = _list_parquet_files(folder)
    except OSError as error:
        raise RefusedFile(f"{error.filename} cannot be listed: {error.strerror}") from error
    table_formats.check_directories([*directories, *filter(Path.is_symlink, paths)])
    if not paths:
        raise RefusedFile(f"there is no .parquet file in {folder}: correct the table's `external.parquet`")
    with _connect() as connection:
        yield rows_of([_parquet_part(connection, path, table, folder) for path in paths], table)


def _list_parquet_files(root: Path) -> tuple[list[Path], list[Path]]:
    """Returns the directories and Parquet files under `root`, each once. Follows symlinks, except to an ancestor."""
    directories, paths = list[Path](), list[Path]()
    visited, pending = set(root.resolve().parents), deque([root] if root.is_dir() else [])
    while pending:
        path = pending.popleft()
        if (target := path.resolve()) in visited:
            continue
        visited.add(target)
        if not path.is_dir():
            paths.append(path)
            continue
        directories.append(path)
        for child in sorted(path.iterdir()):
            is_parquet = child.suffix.lower() == ".parquet" and child.is_file()
            # Writers keep unfinished files under names that start with a dot or an underscore.
            if not child.name.startswith((".", "_")) and (is_parquet or child.is_dir()):
                # Symlinks go last, so that a partition's value comes from its real name.
                (pending.append if child.is_symlink() else pending.appendleft)(child)
    return directories, sorted(paths)


@contextmanager
def open_duckdb(path: Path, name: str, table: Table) -> Iterator[Rows]:
    if not path.is_file():
        raise RefusedFile(f"there is no file {path}: correct the table's `external.duckdb`")
    with _connect() as connection:
        try:
            connection.execute(
                render(t"ATTACH {path} AS {path.stem + ' file':name} (TYPE duckdb, READ_ONLY)")
            ).fetchall()
            connection.execute(render(t"USE {path.stem + ' file':name}")).fetchall()
        except duckdb.Error as error:
            busy = str(error).startswith(_LOCK_ERRORS)  # the rest of the message quotes the path
            cause = "is open for writing elsewhere: run again when it is closed" if busy else "is not a DuckDB database"
            raise RefusedFile(f"{path} {cause}") from error
        missing = f"{path} has no table {name} that can be read: correct the table's `external.table`"
        yield rows_of([_part(connection, table_name(name), table, missing)], table)


def _connect() -> duckdb.DuckDBPyConnection:
    connection = duckdb.connect(config={"autoinstall_known_extensions": False})
    connection.execute("SET GLOBAL TimeZone = 'UTC'").fetchall()  # the same text on every machine
    return connection


def _parquet_part(connection: duckdb.DuckDBPyConnection, path: Path, table: Table, folder: Path | None) -> Part:
    where = escape_undecodable_bytes(f"{path.relative_to(folder)}: " if folder else "")
    if escape_undecodable_bytes(str(path)) != str(path):
        raise RefusedFile(f"{where}the path of a Parquet file must be UTF-8: rename it")
    partitions = t"hive_partitioning = true, hive_types_autocast = false" if folder else t"hive_partitioning = false"
    source = t"read_parquet({glob.escape(str(path))}, {partitions})"
    damaged = "the Parquet file is cut short or damaged: ask for it again"
    try:
        metadata = pq.read_metadata(path)
        table_formats.check_data_file(path, metadata)
        # DuckDB renames the second of two columns that differ only in case, which would hide a header given twice.
        names = metadata.schema.to_arrow_schema().names
        return _part(connection, source, table, where + damaged, names, ExactColumns(path, metadata))
    except (OSError, UnicodeDecodeError, pa.ArrowException) as error:
        if str(error).startswith("Decimal precision"):
            raise RefusedFile(f"{where}a decimal column has more than 76 digits: export it as text") from error
        raise RefusedFile(where + damaged) from error
    except RefusedFile as refusal:
        raise RefusedFile(where + str(refusal).removeprefix(where)) from refusal


def _part(
    connection: duckdb.DuckDBPyConnection,
    source: Sql,
    table: Table,
    unreadable: str,
    names: Sequence[str] = (),
    exact_columns: ExactColumns | None = None,
) -> Part:
    """DuckDB's own messages can quote values, so `unreadable` stands in for them."""
    try:
        described = [row[:2] for row in connection.execute(render(t"DESCRIBE SELECT * FROM {source}")).fetchall()]
    except duckdb.Error as error:
        raise RefusedFile(unreadable) from error

    def batches() -> Iterator[pa.RecordBatch]:
        texts = [_as_text(t"{name:name}", kind) for name, kind in described]
        for index in exact_columns.indices if exact_columns else ():
            texts[index] = t"NULL"
        try:
            for batch in connection.sql(render(t"SELECT {texts} FROM {source}")).to_arrow_reader(BATCH_ROWS):
                yield _fill_columns(batch, exact_columns, connection) if exact_columns else batch
        except (duckdb.Error, OSError, pa.ArrowException) as error:
            raise RefusedFile(unreadable) from error

    numeric = [
        kind.partition("(")[0].endswith(("INT", "INTEGER", "DECIMAL", "FLOAT", "DOUBLE")) and not _is_nested(kind)
        for _, kind in described
    ]
    return Part(
        headers.read_header([*names, *(name for name, _ in described[len(names) :])], table), numeric, batches()
    )


def _fill_columns(
    batch: pa.RecordBatch, exact_columns: ExactColumns, connection: duckdb.DuckDBPyConnection
) -> pa.RecordBatch:
    """Replaces the columns of `batch` that `exact_columns` reads with the text of its next rows."""
    if not exact_columns.indices:
        return batch
    with connection.cursor() as cursor:  # a query on `connection` would end the one that yields the batches
        relation = cursor.from_arrow(exact_columns.read_rows(len(batch)))
        texts = [
            _as_text(t"{name:name}", str(kind)) for name, kind in zip(relation.columns, relation.types, strict=True)
        ]
        columns = relation.select(render(t"{texts}")).to_arrow_table().columns
    for index, column in zip(exact_columns.indices, columns, strict=True):
        batch = batch.set_column(index, str(index), column.combine_chunks())
    return batch


def _is_nested(kind: str) -> bool:
    return kind.endswith("]") or kind.startswith(("STRUCT", "MAP"))


def _as_text(column: Sql, kind: str) -> Sql:
    if _is_nested(kind):
        return t"CAST(CAST({column} AS JSON) AS VARCHAR)"  # `to_json` rounds the numbers in nested JSON values
    if kind == "BLOB":  # older writers do not mark their strings as text
        return t"coalesce(try(decode({column})), hex({column}))"
    if kind.startswith(("DATE", "TIMESTAMP")):
        return t"replace(CAST({column} AS VARCHAR), 'infinity', {OPEN_END})"
    return t"CAST({column} AS VARCHAR)"
