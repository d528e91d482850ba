"""Lifting a wall-clock time into an instant."""

from crisp_assets.warehouse.sql import Sql

_DAY = 86_400_000_000  # microseconds


def lift(local: Sql, zone: str) -> Sql:
    """TIMESTAMP to TIMESTAMPTZ. A repeated time takes the earlier instant, and a skipped one moves forward."""
    if zone in ("UTC", "Etc/UTC"):  # only an infinity, which has no epoch, needs the calendar
        instant = t"coalesce(make_timestamptz(epoch_us(_local)), timezone('UTC', _local))"
        return t"invoke(lambda _local: {instant}, CAST({local} AS TIMESTAMP))"
    # timezone() takes the later instant of a repeated time. The earlier one is found with the previous day's offset,
    # and is right if the clock showed that time then. Sums are in microseconds, as intervals follow the session's zone.
    return t"""invoke(
        lambda _local: invoke(
            lambda _later, _earlier: CASE
                WHEN _earlier >= _later THEN _later
                WHEN timezone({zone}, _earlier) = _local THEN _earlier
                ELSE _later
            END,
            timezone({zone}, _local),
            make_timestamptz(epoch_us(timezone({zone}, make_timestamp(epoch_us(_local) - {_DAY}))) + {_DAY})
        ),
        CAST({local} AS TIMESTAMP)
    )"""
