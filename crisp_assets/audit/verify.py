"""Checking the stored history against its invariants, its digests and, on request, the archive."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from crisp_assets.conform import digests
from crisp_assets.conform.difference import difference
from crisp_assets.conform.pending import Pending, State
from crisp_assets.conform.stages import Reapply, derive_stamped, has_news
from crisp_assets.identity.digests import edited_runs
from crisp_assets.warehouse.archive_integrity import REPAIR_ADVICE, find_archive_damage
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.releases import content_hash, release_folder, released_programme
from crisp_assets.warehouse.sql import Sql, among, any_of, same
from crisp_assets.warehouse.storage import (
    AFTER_TIME,
    ASSERTION,
    BASE_COLUMNS,
    TOMBSTONE,
    conform_table,
    conform_tables,
    overlap,
)


@dataclass(frozen=True)
class Fault:
    check: str
    subject: str
    problem: str


def verify(warehouse: Warehouse, rebuild: bool = False) -> list[Fault]:
    engine = warehouse.engine
    loads = engine.records(t"FROM crisp_ledger.load ORDER BY load_id")
    stored = set(conform_tables(engine))
    expected = {name for load in loads for name in json.loads(load["written"])} | set(warehouse.programme.entities)
    damaged_files = verify_files(warehouse)
    faults = [*damaged_files, *_ledger(warehouse, loads)]
    faults += [Fault("digest", name, "its table is missing") for name in sorted(expected - stored)]
    for name in sorted(expected & stored):
        faults += [*_digests(warehouse, name, loads), *_rows(warehouse, name)]
        if not any(fault.check == "release" for fault in damaged_files):
            faults += _overlaps(warehouse, name)
    faults += [
        Fault("identity", f"{name}, run of {when}", "its ids, merges, splits or weights are not as it wrote them")
        for name, when in edited_runs(engine)
    ]
    if rebuild and (damaged_files or expected - stored):
        faults.append(
            Fault("rebuild", "warehouse", "it cannot be rebuilt until the files and tables above are restored")
        )
    elif rebuild:
        faults += _rebuilt(warehouse)
    return faults


def verify_files(warehouse: Warehouse) -> list[Fault]:
    """Check the releases and the archive under `warehouse.home` against the digests in the ledger."""
    return [*_releases(warehouse), *_archive(warehouse)]


def describe_faults(faults: list[Fault], suggest_repair: bool = True) -> list[str]:
    lines = [f"{fault.check}: {fault.subject}: {fault.problem}" for fault in faults]
    return lines + [REPAIR_ADVICE] * (suggest_repair and any(fault.check == "archive" for fault in faults))


def _releases(warehouse: Warehouse) -> Iterator[Fault]:
    for release_id, digest in warehouse.engine.rows(t"SELECT release_id, content_hash FROM crisp_ledger.release"):
        if content_hash(release_folder(warehouse.home, release_id)) != digest:
            yield Fault("release", f"releases/{release_id}", "its files do not match the recorded content hash")


def _archive(warehouse: Warehouse) -> Iterator[Fault]:
    for damage in find_archive_damage(warehouse.home, warehouse.engine):
        yield Fault("archive", damage.path, damage.problem)


def _ledger(warehouse: Warehouse, loads: list[dict[str, Any]]) -> Iterator[Fault]:
    engine = warehouse.engine
    released: list[datetime] = engine.column(t"SELECT warehouse_time FROM crisp_ledger.release ORDER BY release_id")
    if sorted(set(released)) != released:
        yield Fault("warehouse time", "releases", "their warehouse times do not rise")
    for before, load in zip([None, *loads], loads, strict=False):
        subject, time = f"load {load['load_id']}", load["warehouse_time"]
        if digests.load_digest(before["digest"] if before else None, load) != load["digest"]:
            yield Fault("digest", subject, "its ledger row was edited, or the load before it was removed")
        # The loads of one release share its time.
        if before and (time < before["warehouse_time"] or (time == before["warehouse_time"] and time not in released)):
            yield Fault("warehouse time", subject, "its warehouse time is not after that of the load before")
    lost = t"crisp_ledger.file WHERE loaded AND file_id NOT IN (SELECT unnest(file_ids) FROM crisp_ledger.load)"
    for name in engine.column(t"SELECT name FROM {lost}"):
        yield Fault("digest", name, "the load that took this file in is missing from the ledger")


def _digests(warehouse: Warehouse, name: str, loads: list[dict[str, Any]]) -> Iterator[Fault]:
    engine, table = warehouse.engine, conform_table(name)
    present = engine.types(t"FROM {table}")
    written = {
        load["load_id"]: json.loads(load["written"])[name] for load in loads if name in json.loads(load["written"])
    }
    by_columns = defaultdict(list)
    for load_id, record in written.items():
        by_columns[tuple(record["columns"].items())].append(load_id)
    found: dict[int, str] = {}
    for listed, load_ids in by_columns.items():
        columns = dict(listed)
        if missing := [column for column in columns if column not in present]:
            yield Fault("digest", name, f"the column {missing[0]} is missing")
            return
        # A column that the model lacked at the time has nothing in it.
        strays = any_of(t"{c:name} IS NOT NULL" for c in present if c not in columns and c not in BASE_COLUMNS)
        sums = t"{digests.rows_sum(columns)} || CASE WHEN bool_or({strays}) THEN '+' ELSE '' END"
        found |= dict(
            engine.rows(t"SELECT load_id, {sums} FROM {table} WHERE {among(t'load_id', load_ids)} GROUP BY 1")
        )
    closes = dict(
        engine.rows(t"""
            SELECT _load, {digests.closes_sum()} FROM {table}
            JOIN (SELECT load_id AS _load, warehouse_time AS _time, source_system AS _source FROM crisp_ledger.load)
                ON _time = warehouse_to AND _source = source_system
            GROUP BY _load
        """)
    )
    for load in loads:
        load_id, record = load["load_id"], written.get(load["load_id"], {})
        for part, by_load in (("rows", found), ("closes", closes)):
            recorded, now = record.get(part, "0:0"), by_load.get(load_id, "0:0")
            if recorded != now:
                wrote, left = (int(text.split(":")[0]) for text in (recorded, now))
                how = "were edited" if wrote == left else f"were {'removed' if left < wrote else 'added to'}"
                yield Fault(
                    "digest", f"{name}, load {load_id}", f"its {part} {how}: it wrote {wrote:,}, and {left:,} are there"
                )
    if strays_found := engine.count(t"{table} WHERE load_id IS NULL OR NOT {among(t'load_id', written)}"):
        yield Fault("digest", name, f"{strays_found:,} rows were added by no load")


def _rows(warehouse: Warehouse, name: str) -> Iterator[Fault]:
    table = conform_table(name)
    load_times = t"(SELECT warehouse_time FROM crisp_ledger.load)"
    tests = {
        ("chain", "the record_kind is unknown"): t"coalesce(own.record_kind NOT IN ({ASSERTION}, {TOMBSTONE}), true)",
        ("chain", "the assertion_id is missing or repeated"): t"own.assertion_id IS NULL OR repeated.times > 1",
        ("chain", "it supersedes no earlier assertion of its source"): t"""
            (own.record_kind = {TOMBSTONE} OR own.supersedes_assertion_id IS NOT NULL) AND NOT coalesce(
                prior.record_kind = {ASSERTION} AND prior.source_system = own.source_system
                AND prior.warehouse_from <= own.warehouse_from AND prior.assertion_id <> own.assertion_id, false)""",
        ("chain", "it closes an assertion before that began"): t"""
            own.system_to < own.system_from
            OR (own.record_kind = {TOMBSTONE} AND own.system_from < prior.system_from)""",
        (
            "chain",
            "only one of system_to and warehouse_to is set",
        ): t"(own.system_to IS NULL) <> (own.warehouse_to IS NULL)",
        (
            "interval",
            "its valid period is empty, or it has no system time",
        ): t"own.valid_from >= own.valid_to OR own.system_from IS NULL",
        (
            "warehouse time",
            "its warehouse time is not its load's",
        ): t"own.warehouse_from IS DISTINCT FROM load.warehouse_time",
        ("warehouse time", "it was closed before it was accepted, or by no load"): t"""
            own.warehouse_to < own.warehouse_from OR own.warehouse_to NOT IN {load_times}""",
    }
    summaries = [t"count(*) FILTER ({test}), min(own.assertion_id) FILTER ({test})" for test in tests.values()]
    found = warehouse.engine.rows(t"""
        SELECT {summaries}
        FROM {table} AS own
        LEFT JOIN {table} AS prior ON prior.assertion_id = own.supersedes_assertion_id
        LEFT JOIN crisp_ledger.load ON load.load_id = own.load_id
        LEFT JOIN (SELECT assertion_id, count(*) AS times FROM {table} GROUP BY 1 HAVING times > 1) AS repeated
            ON repeated.assertion_id = own.assertion_id
    """)[0]
    for (check, problem), count, first in zip(tests, found[::2], found[1::2], strict=True):
        if count:
            yield Fault(check, f"{name}, assertion {first}", f"{problem} ({count:,} in all)")


def _overlaps(warehouse: Warehouse, name: str) -> Iterator[Fault]:
    """Closes only shorten assertions, so if two ever overlap they do as soon as both, and their key, are in force."""
    engine, table = warehouse.engine, conform_table(name)

    def end(alias: str, first: Sql) -> Sql:
        known = t"list_filter({alias:name}._closes, lambda c: c.known <= {first})"
        return t"coalesce(list_min(list_transform({known}, lambda c: c.ends)), {AFTER_TIME})"

    for key, since, until in _keys(warehouse, name):
        first = t"greatest(a.warehouse_from, b.warehouse_from, {since})"
        count, pair = engine.rows(t"""
            WITH closes AS (
                SELECT _id, list(struct_pack(known, ends)) AS _closes FROM (
                    SELECT assertion_id AS _id, warehouse_to AS known, system_to AS ends
                    FROM {table} WHERE system_to IS NOT NULL
                    UNION ALL
                    SELECT supersedes_assertion_id, warehouse_from, system_from
                    FROM {table} WHERE record_kind = {TOMBSTONE}
                ) GROUP BY _id
            ),
            rivals AS (
                SELECT assertion_id, {key:name}, valid_from, valid_to, system_from, warehouse_from, _closes,
                    row_number() OVER onward AS _nth, lead(system_from) OVER onward AS _next_from,
                    min(warehouse_from) OVER (onward ROWS BETWEEN 1 FOLLOWING AND UNBOUNDED FOLLOWING) AS _next_known
                FROM {table} LEFT JOIN closes ON _id = assertion_id WHERE record_kind = {ASSERTION}
                WINDOW onward AS (PARTITION BY {key:name} ORDER BY system_from, assertion_id)
            ),
            -- Most were known to end in time before any later one came, and need not be set against each of them.
            suspects AS (
                FROM rivals AS a WHERE _next_from < {end("a", t"greatest(warehouse_from, _next_known)")}
            )
            SELECT count(*), min(list_sort([a.assertion_id, b.assertion_id]))
            FROM suspects AS a JOIN rivals AS b ON {same("a", "b", key)} AND a._nth < b._nth
            WHERE {first} < {until or AFTER_TIME} AND {overlap("a", "b")}
              AND greatest(a.system_from, b.system_from) < least({end("a", first)}, {end("b", first)})
        """)[0]
        if count:
            subject = f"{name}, assertions {pair[0]} and {pair[1]}"
            yield Fault("overlap", subject, f"one fact has two answers at one as-of ({count:,} pairs in all)")


def _keys(warehouse: Warehouse, name: str) -> list[tuple[list[str], datetime, datetime | None]]:
    """Each key that the entity has had, from and until which warehouse time."""
    keys: list[list[str] | None] = []
    times = []
    for release_id, time in warehouse.engine.rows(
        t"SELECT release_id, warehouse_time FROM crisp_ledger.release ORDER BY release_id"
    ):
        entity = released_programme(warehouse.home, release_id).entities.get(name)
        key = ["source_system", *entity.key_columns] if entity else None
        if keys[-1:] != [key]:
            keys.append(key)
            times.append(time)
    return [(key, since, until) for key, since, until in zip(keys, times, [*times[1:], None], strict=True) if key]


def _rebuilt(warehouse: Warehouse) -> list[Fault]:
    """Derives every fact again, and compares. Nothing is kept."""
    engine, programme, faults = warehouse.engine, warehouse.programme, list[Fault]()
    for source in programme.sources:
        if has_news(warehouse, source, checks_too=False):
            faults.append(
                Fault("rebuild", source, "it has extracts or decisions that are not loaded: `crisp run` first")
            )
            continue
        with engine.transaction(keep=False):
            pending = Pending(warehouse, source, "temp", State(warehouse.release_id, 0))
            derive_stamped(pending, Reapply(whole=list(programme.entities)))
            for entity in pending.entities():
                d = difference(pending, entity)
                if d.new or d.corrected or d.retired:
                    problem = f"against the archive, {d.new:,} facts are missing, {d.corrected:,} differ"
                    problem += f" and {d.retired:,} should be retired"
                    faults.append(Fault("rebuild", f"{entity.name} of {source}", problem))
    return faults
