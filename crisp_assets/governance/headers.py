"""An archived file is not read again, so its header is checked when it comes under other rules, or back into force.

A needed column that it lacks would be null in all its rows, where a fresh warehouse would refuse the file.
"""

from difflib import get_close_matches

from crisp_assets.errors import UsageError
from crisp_assets.programme.feeds import Table
from crisp_assets.silver.archive import header_for
from crisp_assets.silver.extracts import File, latest_versions
from crisp_assets.silver.table import silver_tables
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.line_ends import escape_line_ends


def refuse_missing_columns(old: Warehouse, new: Warehouse) -> None:
    before, problems = {table.label: table for table in old.programme.tables()}, []
    for label, silver in silver_tables(new).items():
        files = [file for state in ("admitted", "waiting") for file in latest_versions(silver.files.values(), state)]
        problems += missing_columns(silver.spec, files, before.get(label))
    if problems:
        raise UsageError("\n".join([*problems, "Nothing was released."]))


def missing_columns(table: Table, files: list[File], before: Table | None = None) -> list[str]:
    """A column that was null in a file `before` changes no fact, so a column can stop being `optional`."""
    files, problems = [file for file in files if file.rows_added + file.rows_carried], []
    for column in (column for column in table.columns if column not in table.optional):
        lacking = [file for file in files if not header_for(table, column, file.columns or ())]
        if before and column in before.columns:
            lacking = [file for file in lacking if header_for(before, column, file.columns or ())]
        if lacking:
            unused = [name for name in lacking[0].columns or () if name not in table.columns]
            nearest = "".join(f" (its nearest header is {name})" for name in get_close_matches(column, unused, 1))
            which = f"{len(lacking):,} of {len(files):,} files, such as " if len(files) > 1 else ""
            problems.append(
                f"feeds/{table.feed}.yaml: the table {table.name} needs the column {column}, which is missing from "
                f"{which}{lacking[0].name}{nearest}. Correct the name, give its other header under `aliases`, or list "
                "it under `optional` to have it null where it is missing."
            )
    return [escape_line_ends(problem) for problem in problems]
