"""The limit on the number of children that a split makes from one file."""

from collections.abc import Iterator
from copy import copy

from crisp_assets.errors import RefusedFile, UsageError
from crisp_assets.silver import archive
from crisp_assets.silver.extracts import File
from crisp_assets.silver.splits import count_children
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.line_ends import escape_line_ends

MAX_CHILDREN = 50_000_000


def check_file_splits(silver: SilverTable, file: File) -> None:
    """Raise RefusedFile if a split exceeds `MAX_CHILDREN` on the rows that `file` has just added to the archive."""
    silver = copy(silver)
    silver.files = silver.files | {file.file_id: file}  # the ledger does not have it yet
    for _, problem in _find_oversized_splits(silver, [file], _get_split_ids(silver)):
        raise RefusedFile(f"{problem}. Correct its rows, send it in parts, or change `unit` in grain_expansion.csv")


def check_release_splits(old: Warehouse, new: Warehouse) -> None:
    """Raise UsageError if a split that `new` adds or changes exceeds `MAX_CHILDREN` on a file in force."""
    old_splits = {
        split_id: old.programme.splits[split_id].model_dump(exclude={"line"})
        for silver in silver_tables(old).values()
        for split_id in _get_split_ids(silver)
    }
    for silver in silver_tables(new).values():
        changed_ids = [
            split_id
            for split_id in _get_split_ids(silver)
            if new.programme.splits[split_id].model_dump(exclude={"line"}) != old_splits.get(split_id)
        ]
        for file, problem in _find_oversized_splits(silver, None, changed_ids):
            name = escape_line_ends(file.name)
            raise UsageError(f"{file.feed}/{name}: {problem}. Give it a longer `unit`. Nothing was released.")


def _get_split_ids(silver: SilverTable) -> list[str]:
    """Return the splits that an adaptor reads. Any other is only a view, and stores nothing."""
    return sorted({adaptor.split for adaptor in silver.spec.conform if adaptor.split})


def _find_oversized_splits(
    silver: SilverTable, files: list[File] | None, split_ids: list[str]
) -> Iterator[tuple[File, str]]:
    """Yield each of `files` (by default those in force) on which a split exceeds the limit, with a description."""
    for split_id in split_ids:
        files_by_id = {file.file_id: file for file in files or silver.archived()}
        child_count = count_children(silver.warehouse.programme.splits[split_id], silver.spec)
        for file_id, total in silver.engine.rows(t"""
            SELECT {archive.file_of(t"_row_id")}, CAST(sum({child_count}) AS BIGINT) AS _child_count
            FROM {silver.rows(files_by_id.values())}
            GROUP BY 1 HAVING _child_count > {MAX_CHILDREN} ORDER BY 1
        """):
            problem = f"the split {split_id} would make {total:,} children from it, and the limit is {MAX_CHILDREN:,}"
            yield files_by_id[file_id], problem
