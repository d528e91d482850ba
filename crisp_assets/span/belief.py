"""The one predicate that reads history, in either immutability mode."""

from datetime import datetime

from crisp_assets.programme.model import Entity
from crisp_assets.warehouse.sql import Sql, bit_of, block_of
from crisp_assets.warehouse.storage import AFTER_TIME, ASSERTION, TOMBSTONE, conform_table


def assertions(entity: Entity, warehouse_at: Sql = AFTER_TIME) -> Sql:
    """Every assertion accepted by then. Its `system_to` is its earliest close by then, stamped or appended."""
    table = conform_table(entity.name)
    ended = t"least(CASE WHEN warehouse_to <= {warehouse_at} THEN system_to END, _closed_at) AS system_to"
    return t"""(
        SELECT assertion.* REPLACE ({[ended, *_narrowed(entity)]})
        FROM {table} AS assertion
        LEFT JOIN (
            SELECT supersedes_assertion_id AS _closed_id, min(system_from) AS _closed_at FROM {table}
            WHERE record_kind = {TOMBSTONE} AND warehouse_from <= {warehouse_at}
            GROUP BY supersedes_assertion_id
        ) ON _closed_id = assertion_id
        WHERE record_kind = {ASSERTION} AND warehouse_from <= {warehouse_at}
    )"""


def changed_since(entity: Entity, time: datetime) -> Sql:
    """The assertions that were accepted or closed after this warehouse time."""
    table = conform_table(entity.name)
    return t"""(
        FROM {table} WHERE record_kind = {ASSERTION} AND (
            warehouse_from > {time} OR warehouse_to > {time} OR assertion_id IN (
                SELECT supersedes_assertion_id FROM {table} WHERE record_kind = {TOMBSTONE} AND warehouse_from > {time}
            )
        )
    )"""


def versions(entity: Entity, warehouse_at: Sql = AFTER_TIME) -> Sql:
    """What the warehouse then held about all system time: the assertions that were not withdrawn whole."""
    return t"(SELECT * FROM {assertions(entity, warehouse_at)} WHERE coalesce(system_from < system_to, true))"


def believed(entity: Entity, system_at: Sql = AFTER_TIME, warehouse_at: Sql = AFTER_TIME) -> Sql:
    """What the source believed at `system_at`, as the warehouse knew it at `warehouse_at`, over all valid time."""
    table, closed = conform_table(entity.name), t"supersedes_assertion_id"
    by_then = t"system_from <= {system_at} AND warehouse_from <= {warehouse_at}"
    # The times may be a user's, written into a macro's call, so no table here has a name that theirs could have.
    # Each test of infinity is settled before the query runs, and leaves a filter that the scan itself can apply.
    return t"""(
        SELECT _crisp_row.* EXCLUDE (system_to, warehouse_to)
            REPLACE ({[t"record_kind AS record_kind", *_narrowed(entity)]})
        FROM {table} AS _crisp_row
        LEFT JOIN (
            SELECT {block_of(closed)} AS _block, bit_or({bit_of(closed)}) AS _closed FROM {table} AS _crisp_close
            WHERE record_kind = {TOMBSTONE} AND {by_then} GROUP BY 1
        ) ON _block = {block_of(t"assertion_id")}
        WHERE record_kind = {ASSERTION} AND {by_then}
          AND (system_to IS NULL
            OR ({system_at} < {AFTER_TIME} AND {system_at} < system_to)
            OR ({warehouse_at} < {AFTER_TIME} AND {warehouse_at} < warehouse_to))
          AND (_closed IS NULL OR _closed & {bit_of(t"assertion_id")} = 0)
    )"""


def _narrowed(entity: Entity) -> list[Sql]:
    """A rollback can leave a column wider than the model says."""
    numbers = {name: kind for name, kind in entity.stored.items() if kind.kind in ("decimal", "integer")}
    return [t"TRY_CAST({name:name} AS {kind}) AS {name:name}" for name, kind in numbers.items()]
