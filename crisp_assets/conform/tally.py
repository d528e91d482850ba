"""Accounting for every row that a load read.

Each fate is counted from its own evidence and none is a remainder, so a row that went missing on the way shows.
"""

from collections import defaultdict
from dataclasses import dataclass

from crisp_assets.conform.pending import Pending
from crisp_assets.silver import archive
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.extracts import File, files_in
from crisp_assets.silver.membership import present
from crisp_assets.silver.statements import STANDS, standing
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse.sql import Sql, among, bit_of, block_of, inline_table, repeated_hashes, union_all

# A row with several fates has the first of them.
HELD, DUPLICATE, LOADED, UNCHANGED, FILTERED = range(5)


@dataclass
class Counts:
    # Rows of the files that this load took in.
    read: int = 0
    loaded: int = 0
    unchanged: int = 0
    duplicate: int = 0
    filtered: int = 0
    held: int = 0
    # Facts.
    new: int = 0
    corrected: int = 0
    retired: int = 0

    @property
    def unaccounted(self) -> int:
        return self.read - self.loaded - self.unchanged - self.duplicate - self.filtered - self.held


def new_files(silver: SilverTable) -> list[File]:
    """The files in force that no load has counted, and any uncounted file whose rows they carry."""
    return [file for file in silver.archived() if not file.loaded]


def fates(silver: SilverTable, stated: Sql, claims: Sql | None, adaptors: list[BoundAdaptor]) -> Sql:
    """What became of the new files' rows, before it is known which of them change a fact."""
    engine, files = silver.engine, new_files(silver)
    engine.use_zone(silver.zone)
    is_new = archive.from_files(file.file_id for file in files)
    stated = t"(FROM {stated} WHERE {is_new})"
    parts = [
        t"""
        SELECT _row_id, CASE WHEN _discarded THEN {FILTERED} WHEN _held THEN {HELD}
            WHEN {STANDS} THEN {LOADED} ELSE {UNCHANGED} END AS fate
        FROM {stated} WHERE _deleted OR NOT ({STANDS})
        """
    ]
    if claims is not None:
        parts.append(t"SELECT _row_id, {UNCHANGED} FROM {claims} WHERE {is_new}")
    if not adaptors or all(adaptor.spec.where or adaptor.split for adaptor in adaptors):
        wanted = union_all(adaptor.wanted(standing(stated)) for adaptor in adaptors) if adaptors else t"SELECT -1"
        fate = FILTERED if adaptors else LOADED  # a table with no adaptor is there for checks, and ends in silver
        parts.append(t"SELECT _row_id, {fate} FROM {standing(stated)} WHERE _row_id NOT IN ({wanted})")
    if silver.spec.extract == "patch":  # one that a later patch of its own system time covers whole leaves no claim
        parts += [t"SELECT _row_id, {UNCHANGED} FROM ({adaptor.wanted(standing(stated))})" for adaptor in adaptors]
    if silver.spec.key:
        repeated = engine.temp("repeated", repeated_hashes(stated, t"_key", t"_step"))
        if engine.count(repeated):
            parts.append(t"""
                SELECT _row_id, {DUPLICATE} FROM {stated}
                WHERE _key IS NOT NULL AND hash(_key, _step) IN (FROM {repeated})
                QUALIFY _row_id > min(_row_id) OVER (PARTITION BY _key, _step, {silver.content()})
            """)
    # Rows of a file that was resent before it was loaded are in no statement.
    in_force = files_in(silver.plan)
    if replaced := [file for file in files if file.file_id not in in_force]:
        parts.append(t"SELECT _row_id, {FILTERED} FROM {silver.rows(replaced)}")
    return engine.temp("fates", _in_blocks(parts))


def _in_blocks(parts: list[Sql]) -> Sql:
    """For each fate and each block of rows from `_row_id`, the bits of those that have that fate."""
    return t"""
        SELECT {block_of(t"id")} AS _row_id, CAST(fate AS TINYINT) AS fate, bit_or({bit_of(t"id")}) AS bits
        FROM ({union_all([t"FROM {inline_table({'id': 'BIGINT', 'fate': 'TINYINT'}, [])}", *parts])}) GROUP BY 1, 2
    """


def keep_fates(pending: Pending, tables: list[Sql]) -> None:
    pending.create("", "fates", union_all([_in_blocks([]), *(t"FROM {table}" for table in tables)]))


def count_rows(pending: Pending, files: list[File], asserted: list[Sql], counts: Counts) -> None:
    """`asserted` has each entity's new assertions."""
    parts = [t"SELECT source_row_id, {LOADED} FROM {assertions}" for assertions in asserted]
    parts += [t"SELECT _row_id, {HELD} FROM {pending.table(name, 'ties')}" for name in pending.state.entities]
    found = dict(
        pending.warehouse.engine.rows(t"""
            SELECT fate, sum(bit_count(bits & ~coalesce(taken, 0))) FROM (
                SELECT fate, bits, bit_or(bits) OVER earlier AS taken
                FROM (FROM {pending.table("", "fates")} UNION ALL {_in_blocks(parts)})
                WHERE {archive.from_files(file.file_id for file in files)}
                WINDOW earlier AS (PARTITION BY _row_id ORDER BY fate ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)
            ) GROUP BY fate
        """)
    )
    counts.read = sum(file.rows_read for file in files)
    counts.held, counts.duplicate, counts.loaded = (found.get(fate, 0) for fate in (HELD, DUPLICATE, LOADED))
    reasserted = _count_reasserted_rows(pending, files, asserted)
    counts.loaded += reasserted
    counts.unchanged = found.get(UNCHANGED, 0) + sum(file.rows_carried for file in files) - reasserted
    counts.filtered = found.get(FILTERED, 0) + sum(file.rows_footer for file in files)


def _count_reasserted_rows(pending: Pending, files: list[File], asserted: list[Sql]) -> int:
    """Count the rows that `files` carry from a base and that made a new assertion, as one does on its return."""
    carrying = [file for file in files if file.rows_carried]
    if not carrying or not asserted:
        return 0
    engine, count = pending.warehouse.engine, 0
    in_extracts = among(t"source_extract_id", {file.extract_id for file in carrying})
    rows = t"""(
        SELECT DISTINCT source_row_id AS _row_id, source_extract_id
        FROM ({union_all(t"SELECT source_row_id, source_extract_id FROM {table}" for table in asserted)})
        WHERE {in_extracts}
    )"""
    for silver in silver_tables(pending.warehouse, pending.source).values():
        by_extract = defaultdict(list)
        for file in (file for file in carrying if file.file_id in silver.files):
            by_extract[file.extract_id].append(file.file_id)
        if by_extract:
            carried = t"_step = source_extract_id AND _in_file <> {archive.file_of(t'_row_id')}"
            count += engine.count(
                t"(SELECT DISTINCT _row_id, _step FROM {present(silver, rows, by_extract)} WHERE {carried})"
            )
    return count
