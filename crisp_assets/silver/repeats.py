"""A row that a resend or the next snapshot repeats keeps its verdict: accepted, waived or discarded.

Holding it afresh would ask for the same waiver again, or hold a row that is already believed.
"""

from collections.abc import Iterator

from crisp_assets.silver import archive
from crisp_assets.silver.extracts import File, latest_versions, progress_of
from crisp_assets.silver.statements import statements
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.sql import Sql, union_all


def keep_verdicts(silver: SilverTable, stage: str, failed: Sql) -> int:
    """Takes such rows out of `failed`, and returns how many waivers were carried over."""
    engine = silver.engine
    if not any(file.loaded for file in silver.files.values()):
        return 0
    origins = engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {failed}")
    files = [silver.files[file_id] for file_id in origins if not silver.files[file_id].loaded]
    pairs = [*_in_resends(silver, files), *_in_snapshots(silver, files, failed)]
    if not pairs:
        return 0
    repeats = engine.temp(
        "repeats",
        t"SELECT DISTINCT _row_id, rule_id, row_id, stood FROM {failed} JOIN ({union_all(pairs)}) USING (_row_id)",
    )
    waived = t"{repeats} JOIN crisp_ledger.hold USING (row_id, rule_id) WHERE decision IN ('load', 'discard')"
    kept_out = t"SELECT row_id FROM crisp_ledger.hold WHERE decision IS NULL OR decision = 'discard'"
    engine.run(t"""
        DELETE FROM {failed} WHERE (_row_id, rule_id) IN (
            SELECT (_row_id, rule_id) FROM {waived}
            UNION ALL
            SELECT (_row_id, rule_id) FROM {repeats}
            WHERE {stage in ("check", "conform")} AND stood AND row_id NOT IN ({kept_out})
        )
    """)
    last = ledger.next_id(engine, "hold") - 1
    carried: int = engine.value(t"""
        INSERT INTO crisp_ledger.hold
        SELECT * REPLACE ({last} + row_number() OVER (ORDER BY row_id, hold_id) AS hold_id)
        FROM (
            SELECT hold.* REPLACE (_row_id AS row_id) FROM {waived}
            QUALIFY row_number() OVER (PARTITION BY _row_id, hold.rule_id ORDER BY hold_id DESC) = 1
        )
    """)
    return carried


def _in_resends(silver: SilverTable, files: list[File]) -> Iterator[Sql]:
    """Each new row with its twin in the file that it replaces."""
    loaded = latest_versions((file for file in silver.files.values() if file.loaded), "admitted")
    if replaced := [old for old in loaded if any(old.slot_id == file.slot_id for file in files)]:
        in_file = archive.file_of(t"_row_id")
        new, old = (_numbered(silver, silver.rows(each, with_text=True), in_file) for each in (files, replaced))
        yield t"""
            SELECT new._row_id, old._row_id AS row_id, true AS stood
            FROM {new} AS new JOIN {old} AS old USING (_slot, _content, _copy)
        """


def _in_snapshots(silver: SilverTable, files: list[File], failed: Sql) -> Iterator[Sql]:
    """Each new row with its twin in what the loaded extracts said at its time."""
    snapshots = [file for file in files if silver.spec.extract == "snapshot" and not file.changes]
    before = silver.with_plan(progress_of(silver.engine, "conform", silver.spec).plan)
    if not snapshots or not before.plan:
        return
    failing = silver.rows(snapshots, row_ids=t"(SELECT _row_id FROM {failed})")
    reaches = silver.engine.temp("reaches", t"SELECT DISTINCT _reach FROM {failing}")
    rows = silver.engine.temp("rows", t"FROM {before.rows(reaches=reaches, with_text=True)}")
    new = _numbered(silver, silver.rows(snapshots, reaches=reaches, with_text=True), t"_extract_time")
    old = _numbered(silver, statements(before, rows), t"_step, _since")
    yield t"""
        SELECT new._row_id, old._row_id AS row_id, NOT old._held AS stood
        FROM {new} AS new JOIN {old} AS old USING (_content, _copy)
        WHERE old._since <= new._extract_time AND coalesce(new._extract_time < old._until, true)
    """


def _numbered(silver: SilverTable, rows: Sql, within: Sql) -> Sql:
    """With all that each row says, and which copy of that it is."""
    unread = [t"CASE WHEN {c:name} IS NULL THEN {f'_text_{c}':name} END" for c in silver.spec.columns]
    return t"""(
        SELECT *, [{[silver.content(), t"_problem", *unread]}] AS _content,
            row_number() OVER (PARTITION BY {within}, _content ORDER BY _row_id) AS _copy
        FROM {rows}
    )"""
