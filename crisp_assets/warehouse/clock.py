"""Reading warehouse time when the machine's clock is, or once was, behind it.

Warehouse time only rises. After one load under a clock that is ahead, later loads follow it by a microsecond each, and
no warehouse time is used between the last load before it and that load. A time in such a gap does not select the state
that the warehouse then had. Each later load records the clock in a `CLOCK_BEHIND` event, with its warehouse time as the
subject. The ledger cannot tell which clock was wrong, so those readings are trusted only while the clock is in the gap.
If it was the later clock that was wrong, the load really happened in the gap after its warehouse time, so that gap is
ambiguous too. The system time of a table with `time_from: arrival` only rises as well, and has the same gaps.
"""

from collections.abc import Iterable
from datetime import UTC, datetime

from crisp_assets.errors import UsageError
from crisp_assets.programme.feeds import Table
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, among
from crisp_assets.warehouse.storage import BEFORE_TIME

AMBIGUOUS_TIME = (
    "is ambiguous, since the clock has been behind warehouse time around then. "
    "Give a mark, or a warehouse_time from crisp_ledger.load, or leave it out for the latest answer"
)
AMBIGUOUS_SYSTEM_TIME = (
    "is ambiguous for a table with `time_from: arrival`, since the clock was wrong around then. "
    "Give an extract's time from `crisp extracts`, or leave it out for the latest answer"
)


def resolve_time(time: Sql, clock: Sql) -> Sql:
    """Return an expression for the warehouse time that was the latest at `time`, or null if that is ambiguous.

    `clock` is the present reading of the clock. Both may be pasted into a macro, so every name here has a prefix.
    """
    readings = t"""(
        SELECT happened_at AS _crisp_reading, TRY_CAST(subject AS TIMESTAMPTZ) AS _crisp_assigned
        FROM crisp_ledger.event WHERE kind = {ledger.CLOCK_BEHIND}
    )"""
    return t"""(
        SELECT CASE
            WHEN _crisp_end = {time} THEN {time}
            WHEN _crisp_start < {clock} AND {clock} < _crisp_end THEN _crisp_assigned
            WHEN _crisp_readings = 0 THEN {time} END
        FROM (
            SELECT _crisp_start, _crisp_end, count(_crisp_reading) AS _crisp_readings,
                max(_crisp_assigned) FILTER (
                    _crisp_start < _crisp_reading AND _crisp_reading <= {time} AND {time} <= {clock}
                ) AS _crisp_assigned
            FROM (
                SELECT coalesce(max(_crisp_used) FILTER (_crisp_used < {time}), {BEFORE_TIME}) AS _crisp_start,
                    min(_crisp_used) FILTER (_crisp_used >= {time}) AS _crisp_end
                FROM {ledger.USED_TIMES}
            ) LEFT JOIN {readings}
                ON (_crisp_start < _crisp_reading AND _crisp_reading < _crisp_end) OR _crisp_assigned = _crisp_start
            GROUP BY _crisp_start, _crisp_end
        )
    )"""


def resolve_warehouse_time(engine: Engine, time: datetime) -> datetime:
    """Evaluate `resolve_time` for `time`. Raise UsageError if it is ambiguous."""
    resolved: datetime | None = engine.value(t"SELECT {resolve_time(t'{time}', t'{ledger.now()}')}")
    if resolved is None:
        raise UsageError(f"The warehouse time {time.isoformat()} {AMBIGUOUS_TIME}.")
    return resolved.astimezone(UTC)


def count_arrival_gaps(tables: Iterable[Table], time: Sql, clock: Sql) -> Sql | None:
    """Return an expression that counts the gaps in which the system time `time` is ambiguous for `tables`.

    A file whose time is far ahead of its `arrived_at`, or of `clock`, makes two gaps in its table's times: the one
    with that reading, and the one after its own time. Return None if none of `tables` has `time_from: arrival`.
    """
    if not (labels := [table.label for table in tables if table.time_from == "arrival"]):
        return None
    label = t"feed || '.' || table_name"
    files = t"""(
        SELECT {label} AS _crisp_table, timezone('UTC', stated_time) AS _crisp_time,
            least(arrived_at, {clock}) AS _crisp_reading
        FROM crisp_ledger.file WHERE state = 'admitted' AND stated_in_utc AND {among(label, labels)}
    )"""
    tolerance = t"to_seconds({int(ledger.CLOCK_TOLERANCE.total_seconds())})"
    return t"""(
        SELECT count(*) FROM (
            SELECT coalesce(max(_crisp_time) FILTER (_crisp_time <= _crisp_point), {BEFORE_TIME}) AS _crisp_start,
                coalesce(min(_crisp_time) FILTER (_crisp_time > _crisp_point), {clock}) AS _crisp_end
            FROM (
                SELECT _crisp_table, unnest([_crisp_reading, _crisp_time]) AS _crisp_point
                FROM {files} WHERE _crisp_time > _crisp_reading + {tolerance}
            ) JOIN {files} USING (_crisp_table)
            GROUP BY _crisp_table, _crisp_point
        ) WHERE _crisp_start < {time} AND {time} < _crisp_end
    )"""


def check_system_time(engine: Engine, tables: Iterable[Table], time: datetime) -> None:
    """Raise UsageError if the system time `time` is ambiguous for any of `tables`."""
    gap_count = count_arrival_gaps(tables, t"{time}", t"{ledger.now()}")
    if gap_count is not None and engine.value(t"SELECT {gap_count}"):
        raise UsageError(f"The system time {time.isoformat()} {AMBIGUOUS_SYSTEM_TIME}.")


def get_time_ahead(engine: Engine) -> datetime | None:
    """Return the last warehouse time used, if it is more than `CLOCK_TOLERANCE` ahead of the clock."""
    present = ledger.present_time(engine)
    return present if present > ledger.now() + ledger.CLOCK_TOLERANCE else None
