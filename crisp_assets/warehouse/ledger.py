"""The ledger: what arrived, what was decided, what was loaded, and the warehouse's clock."""

import getpass
from collections.abc import Iterable
from contextvars import ContextVar
from datetime import UTC, datetime, timedelta

from crisp_assets.errors import CrispError, UsageError
from crisp_assets.programme.feeds import Table
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql

FORMAT_VERSION = 3
LAKE_FORMAT_VERSION = 4  # the same, with Conform in Delta. Every Delta format is even.

WAIVER_UNDONE = "waived, then undone"  # the kind of event that reopens holds
CLOCK_BEHIND = "clock behind"  # the kind of event that pairs a reading of the clock with a much later warehouse time
CLOCK_TOLERANCE = timedelta(minutes=5)

_TABLES = t"""
CREATE SCHEMA crisp_ledger;
CREATE SCHEMA silver;
CREATE SCHEMA sp_core_conform;
CREATE SCHEMA sp_core_conform_rule;
CREATE SCHEMA sp_core_identity;

CREATE TABLE crisp_ledger.format AS SELECT {FORMAT_VERSION} AS version;

CREATE TABLE crisp_ledger.release (
    release_id INTEGER, warehouse_time TIMESTAMPTZ, content_hash VARCHAR, released_by VARCHAR, reason VARCHAR,
    restores_release_id INTEGER
);
CREATE TABLE crisp_ledger.mark (name VARCHAR, warehouse_time TIMESTAMPTZ, marked_by VARCHAR);

-- Anything that changes what a feed table says: a file admitted or retracted, a row held or let go.
CREATE TABLE crisp_ledger.event (
    event_id BIGINT, happened_at TIMESTAMPTZ, feed VARCHAR, table_name VARCHAR, kind VARCHAR, subject VARCHAR,
    actor VARCHAR, reason VARCHAR
);
CREATE TABLE crisp_ledger.file (
    file_id INTEGER, feed VARCHAR, table_name VARCHAR, name VARCHAR, extract_id INTEGER, slot_id INTEGER,
    stated_time TIMESTAMP, stated_in_utc BOOLEAN, changes BOOLEAN, arrived_at TIMESTAMPTZ, sha256 VARCHAR,
    signature VARCHAR, state VARCHAR, note VARCHAR, waits_for VARCHAR, doubt VARCHAR, seen_as VARCHAR[],
    read_under VARCHAR, marks VARCHAR[],
    columns VARCHAR[], base_file_id INTEGER, digested BOOLEAN, rows_read BIGINT,
    rows_footer BIGINT, rows_carried BIGINT, rows_added BIGINT, rows_dropped BIGINT, archive_sha256 VARCHAR,
    judged BOOLEAN, loaded BOOLEAN, discrepancy VARCHAR
);
CREATE TABLE crisp_ledger.hold (
    hold_id BIGINT, feed VARCHAR, table_name VARCHAR, row_id BIGINT, rule_id VARCHAR, stage VARCHAR, message VARCHAR,
    compared VARCHAR, key_unknown BOOLEAN, loadable BOOLEAN, stops BOOLEAN, entity VARCHAR, fact VARCHAR,
    standing VARCHAR,
    decision VARCHAR, held_at TIMESTAMPTZ, event_id BIGINT
);
-- Rows that fail a check and are not held: the check only warns, or they were accepted before it failed.
CREATE TABLE crisp_ledger.finding (
    rule_id VARCHAR, feed VARCHAR, table_name VARCHAR, row_id BIGINT, message VARCHAR, compared VARCHAR
);
-- How far each stage has followed each feed table.
CREATE TABLE crisp_ledger.progress (stage VARCHAR, feed VARCHAR, table_name VARCHAR, event_id BIGINT, plan VARCHAR);
-- The last load that each check on Conform has seen.
CREATE TABLE crisp_ledger.checked (source_system VARCHAR, rule_id VARCHAR, load_id INTEGER);

CREATE TABLE crisp_ledger.load (
    load_id INTEGER, warehouse_time TIMESTAMPTZ, source_system VARCHAR, release_id INTEGER, entities VARCHAR[],
    file_ids INTEGER[], last_event_id BIGINT, latest_system_time TIMESTAMPTZ, counts VARCHAR,
    written VARCHAR, digest VARCHAR
);

CREATE TABLE sp_core_identity.run (
    warehouse_time TIMESTAMPTZ, entity VARCHAR, load_id INTEGER, release_id INTEGER, pairs_compared BIGINT,
    digest VARCHAR
);
CREATE TABLE sp_core_identity.membership (
    entity VARCHAR, source_system VARCHAR, party_key VARCHAR, identity_id BIGINT, warehouse_from TIMESTAMPTZ,
    warehouse_to TIMESTAMPTZ, party_id BIGINT
);
CREATE TABLE sp_core_identity.merge (
    entity VARCHAR, retired_id BIGINT, surviving_id BIGINT, warehouse_time TIMESTAMPTZ
);
CREATE TABLE sp_core_identity.split (entity VARCHAR, from_id BIGINT, to_id BIGINT, warehouse_time TIMESTAMPTZ);
CREATE TABLE sp_core_identity.weights (
    entity VARCHAR, rule_key VARCHAR, version INTEGER, warehouse_time TIMESTAMPTZ, trained_by VARCHAR, seed INTEGER,
    profiles BIGINT, weights VARCHAR
);
-- Identity's working state, beside a table of profiles for each rule. It has no history.
CREATE TABLE sp_core_identity.party (
    entity VARCHAR, party_id BIGINT, source_system VARCHAR, party_key VARCHAR, stands BOOLEAN, rule INTEGER,
    identifiers VARCHAR[], profile_id UBIGINT
);
CREATE TABLE sp_core_identity.pair (
    entity VARCHAR, rule_key VARCHAR, left_id UBIGINT, right_id UBIGINT, score DOUBLE, apart BOOLEAN
);
-- Every id ever given, with the id that it is now. The oldest id survives a merge, so that is the lowest on its way.
CREATE VIEW sp_core_identity.current_id AS
WITH RECURSIVE way AS (
    SELECT retired_id AS identity_id, surviving_id FROM sp_core_identity.merge
    UNION ALL SELECT identity_id, later.surviving_id
    FROM way JOIN sp_core_identity.merge AS later ON later.retired_id = way.surviving_id
)
SELECT entity, identity_id, coalesce(min(surviving_id), identity_id) AS current_id
FROM (SELECT DISTINCT entity, identity_id FROM sp_core_identity.membership) LEFT JOIN way USING (identity_id)
GROUP BY entity, identity_id;
"""

# The latest instant at which any answer changed.
LATEST = t"""(
    SELECT max(warehouse_time) FROM (
        SELECT warehouse_time FROM crisp_ledger.load
        UNION ALL SELECT warehouse_time FROM crisp_ledger.release
        UNION ALL SELECT warehouse_time FROM sp_core_identity.run
    )
)"""

# Every warehouse time that has been given out, as `_crisp_used`.
USED_TIMES = t"""(
    SELECT warehouse_time AS _crisp_used FROM crisp_ledger.load
    UNION ALL SELECT warehouse_time FROM crisp_ledger.release
    UNION ALL SELECT warehouse_time FROM sp_core_identity.run
    UNION ALL SELECT warehouse_time FROM crisp_ledger.mark
)"""


def prepare(engine: Engine) -> None:
    if not _has_ledger(engine):
        with engine.transaction():
            engine.run(_TABLES)
    check_format(engine)


def check_format(engine: Engine) -> None:
    if not _has_ledger(engine):
        raise CrispError("The warehouse is empty. Run `crisp run` first.")
    if (version := get_format_version(engine)) > LAKE_FORMAT_VERSION:
        raise CrispError(
            f"This warehouse has format version {version}, and this crisp reads up to version "
            f"{LAKE_FORMAT_VERSION}. A newer crisp wrote it: upgrade crisp to open it."
        )


def get_format_version(engine: Engine) -> int:
    return int(engine.value(t"SELECT max(version) FROM crisp_ledger.format"))


def needs_upgrade(engine: Engine) -> bool:
    return get_format_version(engine) < FORMAT_VERSION


def migrate_tables(engine: Engine) -> None:
    """Migrate the ledger from format 1 or 2."""
    engine.run(t"""
        ALTER TABLE crisp_ledger.file ADD COLUMN discrepancy VARCHAR;
        UPDATE crisp_ledger.format SET version = {LAKE_FORMAT_VERSION if is_lake(engine) else FORMAT_VERSION}
    """)


def is_lake(engine: Engine) -> bool:
    return get_format_version(engine) % 2 == 0


def _has_ledger(engine: Engine) -> bool:
    return bool(engine.count(t"duckdb_schemas() WHERE schema_name = 'crisp_ledger'"))


def now() -> datetime:
    return datetime.now(UTC)


def present_time(engine: Engine) -> datetime:
    """The clock, unless it has stepped back behind a time that the warehouse has already used."""
    used = engine.value(t"SELECT max(_crisp_used) FROM {USED_TIMES}")
    return max(now(), used.astimezone(UTC)) if used else now()


def next_time(engine: Engine) -> datetime:
    """Give out a warehouse time, in the transaction that uses it. If the clock is far behind, record both."""
    time, clock = present_time(engine) + timedelta(microseconds=1), now()
    if time > clock + CLOCK_TOLERANCE:
        event = {"event_id": next_id(engine, "event"), "happened_at": clock, "kind": CLOCK_BEHIND}
        engine.insert(t"crisp_ledger.event", event | {"subject": time.isoformat(), "actor": actor()})
    return time


def release_at(engine: Engine, when: datetime | None = None) -> int | None:
    before = t"warehouse_time <= {when}" if when else t"true"
    release_id: int | None = engine.value(t"SELECT max(release_id) FROM crisp_ledger.release WHERE {before}")
    return release_id


def next_id(engine: Engine, table: str) -> int:
    return int(engine.value(t"SELECT coalesce(max({f'{table}_id':name}), 0) + 1 FROM crisp_ledger.{table:name}"))


ACTING_FOR = ContextVar[str | None]("acting_for", default=None)  # the name that an operator gave in the UI


def actor() -> str:
    if name := ACTING_FOR.get():
        return f"{name} (in the UI)"
    try:
        return getpass.getuser()
    except OSError:  # a container's user may have no name
        return "unknown"


def about(table: Table) -> Sql:
    """The ledger rows of one feed table."""
    return t"(feed = {table.feed} AND table_name = {table.name})"


def record(engine: Engine, table: Table, kind: str, subject: str = "", reason: str | None = None) -> int:
    event_id = next_id(engine, "event")
    values = [event_id, now(), table.feed, table.name, kind, subject, actor(), reason]
    engine.run(t"INSERT INTO crisp_ledger.event VALUES ({values})")
    return event_id


def last_event(engine: Engine, table: Table) -> int:
    return int(engine.value(t"SELECT coalesce(max(event_id), 0) FROM crisp_ledger.event WHERE {about(table)}"))


def mark_time(engine: Engine, name: str) -> datetime | None:
    when: datetime | None = engine.value(t"SELECT warehouse_time FROM crisp_ledger.mark WHERE name = {name}")
    return when


def add_mark(engine: Engine, name: str) -> datetime:
    if when := mark_time(engine, name):
        raise UsageError(f"The mark '{name}' already names {when.isoformat()}, and a mark never moves.")
    when = present_time(engine)
    engine.run(t"INSERT INTO crisp_ledger.mark VALUES ({name}, {when}, {actor()})")
    return when


def last_load(engine: Engine, entities: Iterable[str]) -> int:
    """The last load that wrote to any of these entities."""
    wrote = t"list_has_any(entities, CAST([{list(entities)}] AS VARCHAR[]))"
    return int(engine.value(t"SELECT coalesce(max(load_id), 0) FROM crisp_ledger.load WHERE {wrote}"))


def last_load_of(engine: Engine, source: str) -> int:
    return int(engine.value(t"SELECT coalesce(max(load_id), 0) FROM crisp_ledger.load WHERE source_system = {source}"))
