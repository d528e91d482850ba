"""The archive: each file's rows as text, in Parquet.

A snapshot keeps only its difference from a base, an earlier file of its table: the rows that it adds, and the ids of
the rows that it drops. A row's id is the file and line where that text was first read.
"""

import hashlib
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from crisp_assets.programme.feeds import Table
from crisp_assets.silver import marks
from crisp_assets.silver.extracts import File, Files, lineage
from crisp_assets.silver.values.texts import is_null_value
from crisp_assets.warehouse.archive_integrity import compute_archive_digest, get_archive_paths
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.files import literal_path
from crisp_assets.warehouse.home import Home
from crisp_assets.warehouse.sql import Sql, among, inline_table, union_all

LINE_BITS = 32


def file_of(row_id: Sql) -> Sql:
    return t"CAST({row_id} >> {LINE_BITS} AS INTEGER)"


def line_of(row_id: Sql) -> Sql:
    return t"({row_id} & {(1 << LINE_BITS) - 1})"


def from_files(file_ids: Iterable[int]) -> Sql:
    """The row was first read in one of these files."""
    return among(file_of(t"_row_id"), file_ids)


def added_path(home: Home, file: File) -> Path:
    return home.warehouse / "archive" / file.feed / file.table_name / f"{file.file_id}.parquet"


def dropped_path(home: Home, file: File) -> Path:
    return added_path(home, file).with_suffix(".dropped.parquet")


def delete_archive(home: Home, file: File) -> None:
    for path in (added_path(home, file), dropped_path(home, file)):
        path.unlink(missing_ok=True)


def archive_digest(home: Home, file: File) -> str:
    return compute_archive_digest(get_archive_paths(home, file.feed, file.table_name, file.file_id, file.rows_dropped))


def scan(paths: list[Path]) -> Sql:
    # As a subquery: two bare scans in one join would share the name read_parquet, and DuckDB then binds neither.
    return t"(FROM read_parquet([{[literal_path(path) for path in paths]}], hive_partitioning = false))"


def text_rows(home: Home, table: Table, files: Iterable[File]) -> Sql:
    """The rows that these files added, under the column names that the table uses."""
    shapes = defaultdict(list)
    for file in files:
        if file.rows_added:
            shapes[tuple(file.columns or ()), tuple(file.marks)].append(added_path(home, file))
    if not shapes:
        nothing = {"_row_id": "BIGINT"} | dict.fromkeys(["_problem", "_plain", *table.columns], "VARCHAR")
        return inline_table(nothing, [])
    selects = [t"SELECT _row_id, {_as_used(table, *shape)} FROM {scan(paths)}" for shape, paths in shapes.items()]
    return t"({union_all(selects)})"


def _as_used(table: Table, headers: tuple[str, ...], marked: tuple[str, ...]) -> list[Sql]:
    """`_problem`, `_plain` and the table's columns."""
    problems, plain, cells = [t"_problem"], t"_plain", []
    for column, kind in table.columns.items():
        header = header_for(table, column, headers)
        cell = t"{header:name}" if header else t"CAST(NULL AS VARCHAR)"
        if header and table.null_values:
            cell = t"CASE WHEN NOT {is_null_value(cell, table.null_values)} THEN {cell} END"
        for mark in (marks.NUMBER, marks.MERGED, marks.PERCENT) if header and header != column else ():
            plain = t"replace({plain}, {f',{mark}{header},'}, {f',{mark}{column},'})"
        if header and marks.MERGED + header in marked and kind.kind in marks.NUMBERS and column not in table.key:
            cell = t"CASE WHEN NOT {marks.has(marks.MERGED, header)} THEN {cell} END"  # an amount counts once
        for mark, fault in marks.FAULTS.items():
            if header and mark + header in marked:
                is_faulty = t"{marks.has(mark, header)} AND {cell} IS NOT NULL" if table.null_values else None
                message = f"{marks.MALFORMED * (column in table.key)}{column} {fault}"
                problem = t"CASE WHEN {is_faulty or marks.has(mark, header)} THEN {message} END"
                problems.insert(0 if column in table.key else len(problems), problem)
        cells.append(t"{cell} AS {column:name}")
    return [t"{t'coalesce({problems})' if problems[1:] else problems} AS _problem", t"{plain} AS _plain", *cells]


def header_for(table: Table, column: str, headers: Iterable[str]) -> str | None:
    return next((name for name in table.list_headers(column) if name in headers), None)


def relax_columns(table: Table, file: File) -> Table:
    """Return `table` for reading `file` again. A column may have been optional when it was first read."""
    absent = [column for column in table.columns if not header_for(table, column, file.columns or ())]
    return table.model_copy(update={"optional": [*table.optional, *absent]})


def dropped_rows(home: Home, files: Iterable[File]) -> Sql:
    paths = [dropped_path(home, file) for file in files if file.rows_dropped]
    return scan(paths) if paths else inline_table({"_file_id": "INTEGER", "_row_id": "BIGINT"}, [])


def rows_of(home: Home, files: Files, file_id: int) -> Sql:
    """One file's rows, whole, under its own headers."""
    chain = [files[ancestor] for ancestor in lineage(files, [file_id])]
    added = scan([added_path(home, file) for file in chain])
    return t"(SELECT * FROM {added} ANTI JOIN {dropped_rows(home, chain)} USING (_row_id))"


def content_digest(warehouse: Warehouse, files: Files, file: File) -> str:
    """For a table that has no bytes to digest: the same for the same rows in any order."""
    sums = warehouse.engine.rows(
        t"SELECT sum(_digest_high), sum(_digest_low) FROM {rows_of(warehouse.home, files, file.file_id)}"
    )
    return hashlib.sha256(repr((sorted(file.columns or ()), sums)).encode()).hexdigest()
