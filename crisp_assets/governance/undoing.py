"""Undoing waivers. The holds are reopened under a new event, and the next load of their source writes the effect."""

from collections.abc import Iterable
from itertools import groupby
from operator import itemgetter

from crisp_assets.errors import UsageError
from crisp_assets.governance.decisions import Hold, get_holds
from crisp_assets.programme.rules import Check
from crisp_assets.silver import holds
from crisp_assets.silver.archive import file_of
from crisp_assets.silver.checks import CheckRun, tables_read
from crisp_assets.silver.table import SilverTable, silver_tables
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, among


def undo_waivers(warehouse: Warehouse, hold_ids: list[int], reason: str) -> list[Hold]:
    """Reopen `hold_ids`, the copies of their waivers, and the holds that those let pass. Return all that it reopens."""
    engine, tables = warehouse.engine, silver_tables(warehouse)
    named = get_holds(warehouse, hold_ids)
    for hold in named:
        if hold["decision"] not in ("load", "discard"):
            raise UsageError(f"Hold {hold['hold_id']} has no waiver to undo: it is {hold['state']}.")
        if hold["label"] not in tables:
            raise UsageError(f"Hold {hold['hold_id']} is on {hold['label']}, which the rules in force do not have.")

    reopened_ids, retried_ids = set[int](), set[int]()
    with engine.transaction(), engine.scratch():
        for event_id, group in groupby(sorted(named, key=itemgetter("event_id")), itemgetter("event_id")):
            waived = list(group)
            silver = tables[waived[0]["label"]]
            waived_ids = _find_waived_holds(silver, event_id, [hold["hold_id"] for hold in waived])
            passed_ids = _find_dependent_holds(silver, event_id, waived_ids)
            reopened_ids.update(waived_ids, passed_ids)
            retried_ids.update(_find_outdated_holds(warehouse, event_id, [*waived_ids, *passed_ids]))
            retried_ids.update(hold["hold_id"] for hold in get_holds(warehouse, passed_ids) if hold["stage"] == "check")
        reopened = [hold for hold in get_holds(warehouse, reopened_ids) if hold["label"] in tables]
        by_table = groupby(sorted(reopened, key=itemgetter("label", "hold_id")), itemgetter("label"))
        for label, group in by_table:
            ids = [hold["hold_id"] for hold in group]
            event_id = ledger.record(engine, tables[label].spec, ledger.WAIVER_UNDONE, " ".join(map(str, ids)), reason)
            engine.run(t"""
                UPDATE crisp_ledger.hold SET decision = NULL, event_id = {event_id},
                    stops = stops AND {file_of(t"row_id")} IN (SELECT file_id FROM crisp_ledger.file WHERE NOT loaded)
                WHERE {among(t"hold_id", ids)}
            """)
        _retry_holds(warehouse, [hold for hold in reopened if hold["hold_id"] in retried_ids])
    return reopened


def _find_waived_holds(silver: SilverTable, event_id: int, hold_ids: list[int]) -> list[int]:
    """Return the holds that the waiver `event_id` settled for the rows of `hold_ids` and for their repeats.

    A copy keeps the event of its original, and is on a row with the same content: in any snapshot, or in a resend.
    """
    engine, spec = silver.engine, silver.spec
    waived = t"event_id = {event_id} AND decision IN ('load', 'discard')"
    original_ids = engine.value(t"SELECT subject FROM crisp_ledger.event WHERE event_id = {event_id}").split()
    original_rows = holds.held_rows(silver, among(t"hold_id", map(int, original_ids)))
    snapshot_slots = (file.slot_id for file in silver.files.values() if spec.extract == "snapshot" and not file.changes)
    unreadable = [t"CASE WHEN {c:name} IS NULL THEN {f'_text_{c}':name} END" for c in spec.columns]
    rows = engine.temp(
        "waived_rows",
        t"""
        SELECT _row_id, _row_id IN {original_rows} AS is_original,
            CASE WHEN {among(t"_slot", snapshot_slots)} THEN 0 ELSE _slot END AS slot,
            md5(CAST(to_json([{[silver.content(), t"_problem", *unreadable]}]) AS VARCHAR)) AS _content,
            row_number() OVER (PARTITION BY {file_of(t"_row_id")}, _content ORDER BY _row_id) AS occurrence
        FROM {holds.rows_with_holds(silver, waived, with_text=True)}
        """,
    )
    candidates = t"""(
        SELECT * FROM (SELECT hold_id, row_id AS _row_id, rule_id, decision FROM crisp_ledger.hold WHERE {waived})
        JOIN {rows} USING (_row_id)
    )"""
    # A discard settles every hold of its row, and a waiver to load only those of one rule.
    return engine.column(t"""
        SELECT DISTINCT other.hold_id
        FROM {candidates} AS named JOIN {candidates} AS other USING (slot, _content, occurrence)
        WHERE {among(t"named.hold_id", hold_ids)} AND (named.decision = 'discard' OR named.rule_id = other.rule_id)
          AND (named._row_id = other._row_id OR NOT (named.is_original AND other.is_original))
    """)


def _find_dependent_holds(silver: SilverTable, event_id: int, waived_ids: list[int]) -> list[int]:
    """Return the holds that passed as an effect of the waiver `event_id`, such as that of a discarded row's duplicate.

    Those of checks are retried, so it does no harm if some passed because of another row of that waiver.
    """
    engine = silver.engine
    next_event_id = engine.value(t"""
        SELECT coalesce(min(event_id), {ledger.next_id(engine, "event")}) FROM crisp_ledger.event
        WHERE event_id > {event_id} AND kind <> {ledger.CLOCK_BEHIND}
          AND (kind <> 'holds' OR happened_at > {_get_next_release_time(event_id)})
    """)
    passed = t"decision = 'passed' AND event_id > {event_id} AND event_id < {next_event_id}"
    is_dependent = t"stage IN ('check', 'conform')"
    if rivals := holds.rows_with_holds(silver, t"{passed} AND NOT {is_dependent}"):
        keys = t"SELECT _key FROM {holds.rows_with_holds(silver, among(t'hold_id', waived_ids))}"
        row_ids = engine.column(t"SELECT _row_id FROM {rivals} SEMI JOIN ({keys}) USING (_key)")
        is_dependent = t"{is_dependent} OR {among(t'row_id', row_ids)}"
    return engine.column(t"SELECT hold_id FROM crisp_ledger.hold WHERE {passed} AND ({is_dependent})")


def _find_outdated_holds(warehouse: Warehouse, event_id: int, hold_ids: list[int]) -> Iterable[int]:
    """Return those of `hold_ids` that would have been retried since the waiver `event_id`, had they stayed open."""
    engine = warehouse.engine
    if engine.value(t"SELECT {_get_next_release_time(event_id)}"):
        return hold_ids
    changed_tables = engine.rows(t"""
        SELECT DISTINCT feed, table_name FROM crisp_ledger.event
        WHERE event_id > {event_id} AND kind IN ('admitted', 'accepted', 'retracted')
    """)
    return [
        hold["hold_id"]
        for hold in get_holds(warehouse, hold_ids)
        if (check := _get_check(warehouse, hold)) and any((check.feed, t) in changed_tables for t in tables_read(check))
    ]


def _get_next_release_time(event_id: int) -> Sql:
    return t"""(
        SELECT min(warehouse_time) FROM crisp_ledger.release
        WHERE warehouse_time > (SELECT happened_at FROM crisp_ledger.event WHERE event_id = {event_id})
    )"""


def _get_check(warehouse: Warehouse, hold: Hold) -> Check | None:
    """Return the check in force that raised `hold`, if it still holds rows."""
    for check in warehouse.programme.checks:
        stage = "conform" if check.runs_on == "conform" else "check"
        is_on_table = stage == "conform" or f"{check.feed}.{check.table}" == hold["label"]
        if (check.rule_id, stage) == (hold["rule_id"], hold["stage"]) and is_on_table and check.on_failure != "warn":
            return check
    return None


def _retry_holds(warehouse: Warehouse, retried: list[Hold]) -> None:
    """Retry the holds that a load would not. It retries those of the stages `row`, `conform` and `tie` itself."""
    tables = silver_tables(warehouse)
    rule_of = itemgetter("label", "stage", "rule_id")
    for (label, stage, _), group in groupby(sorted(retried, key=rule_of), rule_of):
        first, *others = group
        silver, which = tables[label], among(t"hold_id", (hold["hold_id"] for hold in (first, *others)))
        check = _get_check(warehouse, first)
        if check and stage == "check":
            rows = holds.rows_with_holds(silver, which)
            changed = {check.table: warehouse.engine.temp("reaches", t"SELECT DISTINCT _reach FROM {rows}")}
            feed_tables = {each.spec.name: each for each in tables.values() if each.spec.feed == check.feed}
            CheckRun(check, feed_tables, changed).retry_holds(which)
        elif not check and stage in ("check", "conform", "adaptor"):
            # The check no longer holds rows. An adaptor raises a new hold if it still cannot use the row.
            warehouse.engine.run(t"UPDATE crisp_ledger.hold SET decision = 'passed' WHERE {which}")
