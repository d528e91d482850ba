"""A file has its id while it is archived, before the ledger has it. On Spark, other sources load meanwhile."""

from collections.abc import Iterator
from contextlib import contextmanager

from crisp_assets.errors import RefusedFile
from crisp_assets.silver.extracts import File
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse


def next_file_id(warehouse: Warehouse) -> int:
    return max([ledger.next_id(warehouse.engine, "file"), *(file_id + 1 for file_id in claimed(warehouse))])


def claimed(warehouse: Warehouse) -> list[int]:
    return [int(path.suffix[1:]) for path in (warehouse.home.warehouse / "work" / "claims").glob("*.*")]


@contextmanager
def claiming(warehouse: Warehouse, file: File) -> Iterator[None]:
    if not warehouse.engine.appends_only:
        yield
        return
    folder, table = warehouse.home.folder("work", "claims"), f"{file.feed}.{file.table_name}"
    for path in folder.iterdir():
        if path.stem == table and int(path.suffix[1:]) < ledger.next_id(warehouse.engine, "file"):
            path.unlink()
    (path := folder / f"{table}.{file.file_id}").touch()
    # After anything else the claim stays until later ids are in use, since a worker may still be writing the file.
    try:
        yield
    except RefusedFile:
        path.unlink()
        raise
    path.unlink()
