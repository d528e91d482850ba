"""Which archived rows a set of files contains, and their position in a key's history."""

from collections.abc import Iterable, Mapping

from crisp_assets.silver import archive
from crisp_assets.silver.extracts import ancestry
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.sql import Sql, inline_table


def present(silver: SilverTable, rows: Sql, steps: Mapping[int, Iterable[int]]) -> Sql:
    """Select each of `rows` once for each file that contains it. `steps` gives the file ids for each `_step`."""
    lineage = [
        (number, file_id, ancestor)
        for number, file_ids in steps.items()
        for file_id in file_ids
        for ancestor in ancestry(silver.files, file_id)
    ]
    listed = inline_table({"_step": "INTEGER", "_in_file": "INTEGER", "_file_id": "INTEGER"}, lineage)
    found = t"""
        SELECT rows.*, _step, _in_file FROM {rows} AS rows
        JOIN {listed} AS lineage ON lineage._file_id = {archive.file_of(t"_row_id")}
    """
    if any(file_id != ancestor for _, file_id, ancestor in lineage):
        dropped = archive.dropped_rows(silver.warehouse.home, [silver.files[f] for f in {row[2] for row in lineage}])
        found = t"""
            SELECT * FROM ({found})
            ANTI JOIN (SELECT _row_id, _in_file FROM {dropped} JOIN {listed} USING (_file_id)) USING (_row_id, _in_file)
        """
    return t"({found})"


def select_system_time(silver: SilverTable) -> Sql:
    """Return the expression for the system time of a row that is not in a snapshot. It reads `_step_time`."""
    column = silver.spec.system_time
    return t"coalesce({column:name}, _step_time)" if column else t"_step_time"


def select_sequence(silver: SilverTable) -> Sql:
    column = silver.spec.sequence
    return t"{column:name}" if column else t"CAST(NULL AS INTEGER)"
