"""Identifying source rows in messages: by file, line and key, and never by a personal value."""

from collections.abc import Collection

from crisp_assets.programme.personal import personal_columns
from crisp_assets.silver import archive
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.sql import Sql, inline_table

MAX_KEY_LENGTH = 100


def get_row_labels(silver: SilverTable, row_ids: Collection[int]) -> dict[int, str]:
    """Return a label such as `pas/policy.csv:3 (policy_no 'P2')` for each of `row_ids`."""
    rows, columns = inline_table({"_row_id": "BIGINT"}, ([row_id] for row_id in set(row_ids))), _get_key_columns(silver)
    query = t"SELECT _row_id, left(key, {MAX_KEY_LENGTH}) FROM {_select_keys(silver, rows)}" if columns else None
    keys = dict(silver.engine.rows(query)) if query else {}
    labels = {}
    for row_id in row_ids:
        file_id, line = divmod(row_id, 1 << archive.LINE_BITS)
        key = f" ({'/'.join(columns)} {keys[row_id]!r})" if keys.get(row_id) else ""
        labels[row_id] = f"{silver.spec.feed}/{silver.files[file_id].name}:{line}{key}"
    return labels


def compute_key_digest(silver: SilverTable, rows: Sql) -> int | None:
    """Return a digest of the distinct keys of `rows`, or None if any key is personal or unknown."""
    if not silver.spec.key or _get_key_columns(silver) != silver.spec.key:
        return None
    digest: int | None = silver.engine.value(t"""
        SELECT CASE WHEN count(key) = count(*) THEN bit_xor(md5_number_lower(key)) END
        FROM (SELECT DISTINCT key FROM {_select_keys(silver, rows)})
    """)
    return digest


def _get_key_columns(silver: SilverTable) -> list[str]:
    """Return the columns of the table's key that are not personal."""
    personal = personal_columns(silver.warehouse.programme, silver.spec.feed)
    return [column for column in silver.spec.key if column not in personal]


def _select_keys(silver: SilverTable, rows: Sql) -> Sql:
    file_ids = silver.engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {rows}")
    text_rows = archive.text_rows(silver.warehouse.home, silver.spec, (silver.files[f] for f in file_ids))
    key = t"nullif(concat_ws('/', {[t'trim({column:name})' for column in _get_key_columns(silver)]}), '')"
    # In a malformed row, any value may be in the key's column.
    return t"""(
        SELECT _row_id, CASE WHEN _problem IS NULL THEN {key} END AS key
        FROM {text_rows} SEMI JOIN {rows} USING (_row_id)
    )"""
