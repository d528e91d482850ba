"""Checking a source's archive before facts are derived from it. An altered Parquet file may read without an error."""

from crisp_assets.silver.extracts import files_in, files_of, latest_versions, lineage, progress_of
from crisp_assets.warehouse.archive_integrity import DamagedArchiveError, find_archive_damage
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import among


def check_archive(warehouse: Warehouse, source: str | None = None) -> None:
    """Raise DamagedArchiveError if a file that a load may read is damaged, in `source` or by default in any source."""
    file_ids = []
    for table in warehouse.programme.tables(source):
        files = files_of(warehouse.engine, table)
        needed_ids = {f.file_id for state in ("admitted", "waiting") for f in latest_versions(files.values(), state)}
        file_ids += lineage(files, needed_ids | files_in(progress_of(warehouse.engine, "conform", table).plan))
    if damage := find_archive_damage(warehouse.home, warehouse.engine, among(t"file_id", file_ids), cached=True):
        raise DamagedArchiveError(damage)
