"""The ledger and the holding area as rows."""

from collections.abc import Sequence

from crisp_assets.silver import archive, holds
from crisp_assets.silver.extracts import File, latest_versions
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse.archive_integrity import DamagedArchiveError, find_archive_damage
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.ledger import WAIVER_UNDONE
from crisp_assets.warehouse.sql import Sql, among, inline_table, joined

_EXTRACTS = {
    "extract_id": "VARCHAR",
    "file_id": "VARCHAR",
    "source_system": "VARCHAR",
    "feed": "VARCHAR",
    "table": "VARCHAR",
    "file": "VARCHAR",
    "extract_time": "TIMESTAMPTZ",
    "state": "VARCHAR",
    "rows": "BIGINT",
    "arrived_at": "TIMESTAMPTZ",
    "note": "VARCHAR",
    "sha256": "VARCHAR",
}

# The listing's own columns, which a source's headers must not hide.
_HELD = {
    "hold_id", "source_system", "feed", "table", "file", "line", "rule_id", "state", "message", "compared", "held_at",
    "waived_by",
}  # fmt: skip


def file_states(silver: SilverTable) -> list[tuple[File, str, str]]:
    """Each file with its state as a user would put it, and the reason."""
    newest = {f.file_id for f in latest_versions(silver.files.values(), "refused", "waiting", "admitted")}
    in_force = {f.file_id for f in latest_versions(silver.files.values(), "admitted")}
    states = []
    for file in silver.files.values():
        if file.file_id in in_force:
            states.append((file, "loaded" if file.loaded else "pending", file.note))
        elif file.state in ("retracted", "gone") or file.file_id in newest:
            states.append((file, "withdrawn" if file.state == "gone" else file.state, file.waits_for or file.note))
        else:
            states.append((file, "replaced", file.note))
    return states


def extracts(warehouse: Warehouse, source: str | None) -> Sql:
    decided = t"""
        SELECT subject, kind || ' by ' || actor || coalesce(': ' || reason, '') FROM crisp_ledger.event
        WHERE kind IN ('accepted', 'retracted') ORDER BY event_id
    """
    decisions = {name: text for subject, text in warehouse.engine.rows(decided) for name in subject.split()}
    rows = [
        [
            *(f"E{f.extract_id}", f"F{f.file_id}", warehouse.programme.source_of[f.feed], f.feed, f.table_name, f.name),
            *(f.time(silver.zone), state, f.rows_read, f.arrived_at),
            *((note if state == "waiting" else decisions.get(f"F{f.file_id}") or note) or None, f.sha256),
        ]
        for silver in silver_tables(warehouse, source).values()
        for f, state, note in file_states(silver)
    ]
    return t"FROM {inline_table(_EXTRACTS, rows)} ORDER BY CAST(file_id[2:] AS INTEGER)"


def held(warehouse: Warehouse, source: str | None, rules: Sequence[str], closed: bool, flat: bool) -> Sql:
    """Holds, each with its row as it came: as one object, or if `flat` under the file's own headers.

    With `closed` it also lists the settled holds, and the rows that fail a check without being held.
    """
    engine, tables = warehouse.engine, silver_tables(warehouse, source).values()
    sources = inline_table({"feed": "VARCHAR", "source_system": "VARCHAR"}, warehouse.programme.source_of.items())
    listed = engine.temp(
        "held",
        t"""
        SELECT * FROM (
            SELECT hold_id, hold.feed, hold.table_name, row_id AS _row_id, rule_id, {holds.STATE} AS state,
                message, compared, held_at,
                CASE WHEN decision IN ('load', 'discard') THEN actor || ': ' || reason
                    WHEN kind = {WAIVER_UNDONE} THEN 'undone by ' || actor || ': ' || reason END AS waived_by
            FROM crisp_ledger.hold LEFT JOIN crisp_ledger.event USING (event_id)
            UNION ALL
            SELECT NULL, feed, table_name, row_id, rule_id, 'reported', message, compared, NULL, NULL
            FROM crisp_ledger.finding
        ) JOIN {sources} USING (feed)
        WHERE ({closed} OR state = 'open') AND coalesce(source_system = {source}, true)
          AND ({not rules} OR {among(t"upper(rule_id)", (rule.upper() for rule in rules))})
        """,
    )
    origins = set(engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {listed}"))
    if damage := find_archive_damage(warehouse.home, engine, among(t"file_id", origins), cached=True):
        raise DamagedArchiveError(damage)
    parts = [t"SELECT CAST(NULL AS BIGINT) AS _row_id{t'' if flat else t', CAST(NULL AS JSON) AS row'} LIMIT 0"]
    for file in (file for silver in tables for file in silver.files.values() if file.file_id in origins):
        cells = [t"{c:name} AS {(f'{c}_' if c in _HELD else c):name}" for c in file.columns or ()]
        row = (
            cells if flat else [t"to_json(struct_pack({[t'{c:name} := {c:name}' for c in file.columns or ()]})) AS row"]
        )
        archived = archive.scan([archive.added_path(warehouse.home, file)])
        parts.append(t"SELECT _row_id, {row} FROM {archived} SEMI JOIN {listed} USING (_row_id)")
    return t"""
        SELECT * EXCLUDE (_row_id) FROM (
            SELECT hold_id, source_system, held.feed, held.table_name AS "table", file.name AS file,
                {archive.line_of(t"_row_id")} AS line, rule_id, held.state, message, compared, held_at, waived_by,
                _row_id
            FROM {listed} AS held JOIN crisp_ledger.file ON file.file_id = {archive.file_of(t"_row_id")}
        ) LEFT JOIN ({joined(" UNION ALL BY NAME ", (t"({part})" for part in parts))}) USING (_row_id)
        ORDER BY hold_id, _row_id
    """
