"""Which feeds are overdue, by `late_after` in operations.yaml."""

from dataclasses import dataclass
from datetime import datetime

from crisp_assets.programme.operations import read_operations
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql


@dataclass(frozen=True)
class Late:
    name: str  # a feed, or feed.table
    last: datetime | None
    due: datetime


def late_feeds(warehouse: Warehouse, source: str) -> list[Late]:
    """Only a table's newest extract counts, from when it first came: a resend or a back number resets no clock."""
    programme, engine, found = warehouse.programme, warehouse.engine, []
    now = ledger.now()
    for name, period in read_operations(warehouse.home.root).late_after.items():
        feed = name.split(".")[0]
        if programme.source_of.get(feed) == source:
            last = engine.value(t"""
                SELECT max(came) FROM (
                    SELECT min(came) AS came FROM {_select_arrivals(feed, now)}
                    WHERE {name} IN (feed, feed || '.' || table_name) AND state IN ('admitted', 'waiting')
                    GROUP BY table_name, stated_time
                    -- A file dated in the future must not make back numbers of all that follow it.
                    QUALIFY coalesce(
                        stated_time >= max(stated_time) FILTER (stated_time <= {now.replace(tzinfo=None)})
                            OVER (PARTITION BY table_name),
                        true)
                )
            """)
            start = last or engine.value(t"""
                SELECT least(min(warehouse_time), (SELECT min(happened_at) FROM crisp_ledger.event))
                FROM crisp_ledger.release
            """)
            if (due := period.after(start, programme.zone_of[feed])) < now:
                found.append(Late(name, last, due))
    return found


def _select_arrivals(feed: str, now: datetime) -> Sql:
    """Return the files of `feed`, with the time at which each arrived as `came`, which is never after `now`.

    A file from a run under a clock that was ahead counts from its admission, or else from the last event before it.
    If there is none, or it still waits, `came` is null.
    """
    return t"""(
        WITH events AS (
            SELECT event_id, happened_at, kind, subject, feed,
                max(happened_at) FILTER (happened_at <= {now}) OVER (ORDER BY event_id) AS last_past_reading
            FROM crisp_ledger.event
        ),
        admissions AS (
            SELECT CAST(substr(name, 2) AS INTEGER) AS file_id, min(happened_at) AS admitted_at,
                min(last_past_reading) AS last_past_reading
            FROM (
                SELECT *, unnest(string_split(subject, ' ')) AS name FROM events
                WHERE feed = {feed} AND kind IN ('admitted', 'accepted')
            ) GROUP BY 1
        )
        SELECT file.*, CASE WHEN least(arrived_at, admitted_at) <= {now} THEN least(arrived_at, admitted_at)
            ELSE last_past_reading END AS came
        FROM crisp_ledger.file LEFT JOIN admissions USING (file_id)
    )"""
