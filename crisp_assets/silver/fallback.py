"""The loaded rows that stay in force because their replacements in a resend are held.

A held row says nothing, so it replaces nothing. Where its key is known, the key falls back to the extract's earlier
version. Where it is not, the row may replace any row that the resend lacks, so the whole file falls back.
"""

from collections import defaultdict
from dataclasses import replace

from crisp_assets.silver.extracts import Plan, Step, lineage
from crisp_assets.silver.membership import present, select_sequence, select_system_time
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import Sql, any_of, inline_table


def apply_file_fallback(silver: SilverTable, verdicts: Sql) -> Plan:
    """Return the plan with each resend that is held whole exchanged for the file that it would replace."""
    file_ids = {file_id for step in silver.plan if step.earlier for file_id in step.all_files}
    unmatched = find_unmatched_holds(silver, verdicts, file_ids)
    if not unmatched:
        return silver.plan
    return [_resolve_files(silver, verdicts, step, unmatched) if step.earlier else step for step in silver.plan]


def find_unmatched_holds(silver: SilverTable, verdicts: Sql, file_ids: set[int]) -> dict[int, bool]:
    """Return those of `file_ids` with a held row that no key matches to an earlier row: true if it is unreadable."""
    if not file_ids:
        return {}
    held = t"""(
        SELECT _row_id, bool_or(key_unknown AND decision IS NULL) AS key_unknown
        FROM {verdicts} JOIN crisp_ledger.hold ON row_id = _row_id
        WHERE {about(silver.spec)} AND NOT _discarded GROUP BY _row_id
    )"""
    listed = present(silver, held, {file_id: (file_id,) for file_id in sorted(file_ids)})
    unmatched = t"key_unknown OR {not silver.spec.key}"
    return dict(silver.engine.rows(t"SELECT _in_file, bool_or(key_unknown) FROM {listed} WHERE {unmatched} GROUP BY 1"))


def _resolve_files(silver: SilverTable, verdicts: Sql, step: Step, unmatched: dict[int, bool]) -> Step:
    slots = defaultdict(list)
    for file_id in sorted(step.all_files):
        slots[silver.files[file_id].slot_id].append(file_id)
    effective, any_blind = {}, False
    for first_id, *resend_ids in slots.values():
        current_id = effective[first_id] = first_id
        blind = unmatched.get(first_id, False)
        for file_id in resend_ids:
            if file_id not in unmatched or not _is_held_whole(
                silver, verdicts, step, file_id, current_id, unmatched[file_id], current_id == first_id
            ):
                # What the earlier file retired stays retired.
                current_id, blind = file_id, blind and unmatched.get(file_id, False)
            effective[file_id] = current_id
        any_blind |= blind
    files, *earlier = (tuple(sorted(effective[f] for f in version)) for version in (step.files, *step.earlier))
    return replace(step, files=files, earlier=tuple(earlier), blind=step.snapshot and any_blind)


def _is_held_whole(
    silver: SilverTable, verdicts: Sql, step: Step, new_id: int, old_id: int, key_unknown: bool, old_is_first: bool
) -> bool:
    """Test whether file `new_id` lacks a row of `old_id`, so that one of its held rows may be that row's successor."""
    spec = silver.spec
    rows = silver.rows(silver.files[file_id] for file_id in lineage(silver.files, (new_id, old_id)))
    listed = t"""(
        SELECT *, _in_file = {new_id} AS _is_new
        FROM {present(silver, rows, {0: (new_id, old_id)})} LEFT JOIN {verdicts} USING (_row_id) WHERE _key IS NOT NULL
    )"""
    # Where a key matches it, a held row keeps an earlier one in force, and so counts as one.
    counted = t"_discarded IS NULL OR ({bool(spec.key)} AND (_is_new OR {not old_is_first}))"
    if silver.files[new_id].sha256 == silver.files[old_id].sha256:  # a file that is read again has the same rows
        counted = t"{counted} OR _is_new"
    row_lost, hold_added = silver.engine.rows(t"""
        SELECT bool_or(row_surplus < 0), bool_or(hold_surplus > 0) FROM (
            SELECT sum(CASE WHEN _is_new THEN 1 ELSE -1 END) FILTER ({counted}) AS row_surplus,
                sum(CASE WHEN _is_new THEN 1 ELSE -1 END) FILTER (NOT _discarded) AS hold_surplus
            FROM {listed} GROUP BY {["_key", *list_period_columns(silver)]:name}
        )
    """)[0]
    if row_lost:
        return key_unknown or bool(hold_added)
    # The held row may also be one of the keys that the snapshot would retire in a scope that it adds.
    added_scopes = (
        t"(SELECT _reach FROM {listed} WHERE _discarded IS NOT true GROUP BY _reach HAVING bool_and(_is_new))"
    )
    return key_unknown and step.snapshot and bool(spec.scope) and bool(silver.engine.count(added_scopes))


def list_period_columns(silver: SilverTable) -> list[str]:
    """Return the columns from which the table's adaptors take valid periods."""
    spec = silver.spec
    periods = [e for a in spec.conform for e in (a.valid_from, a.valid_to, a.valid_through) if e]
    return sorted({column for expression in periods for column in expression.columns if column in spec.columns})


def select_displaced_rows(silver: SilverTable, effective: Plan, rows: Sql) -> Sql | None:
    """Select the `rows` of resends that are held whole, with `_step` and `_in_file`, or None if there are none."""
    used = {index: step.files for index, step in enumerate(effective) if step.files != silver.plan[index].files}
    if not used:
        return None
    sent = present(silver, rows, {index: set(silver.plan[index].files) - set(used[index]) for index in used})
    kept = present(silver, t"(SELECT _row_id FROM {rows})", used)
    return t"(FROM {sent} ANTI JOIN {kept} USING (_row_id, _step))"


def select_fallback_rows(silver: SilverTable, rows: Sql, verdicts: Sql) -> Sql | None:
    """Select the replaced `rows` that stay in force, with `_step` and `_in_file`, or None if there can be none.

    A version withdraws nothing of a key if one of the key's rows is held or all are discarded. Of the statements that
    the versions then make for one system time and sequence, the newest that is not held counts.
    """
    versions = [
        (index, depth, step, version)
        for index, step in enumerate(silver.plan)
        if step.earlier and silver.spec.key
        for depth, version in enumerate((step.files, *step.earlier))
    ]
    if not versions:
        return None
    described = inline_table(
        {
            "_step": "INTEGER",
            "_index": "INTEGER",
            "_depth": "INTEGER",
            "_step_time": "TIMESTAMPTZ",
            "_whole": "BOOLEAN",
        },
        ((number, index, depth, step.time, step.snapshot) for number, (index, depth, step, _) in enumerate(versions)),
    )
    candidates = t"(FROM {rows} WHERE _key IN (SELECT _key FROM {rows} SEMI JOIN {verdicts} USING (_row_id)))"
    listed = present(silver, candidates, {number: version for number, (*_, version) in enumerate(versions)})

    def is_silent(window: Sql) -> Sql:
        return any_of([t"bool_or(_discarded IS false) OVER {window}", t"bool_and(_discarded IS true) OVER {window}"])

    return t"""(
        WITH listed AS (
            SELECT _row_id, _in_file, _key, _index, _depth,
                -- A row that is discarded must not return as its own earlier copy.
                CASE WHEN min(_depth) FILTER (verdict._discarded) OVER copies < _depth
                    THEN true ELSE verdict._discarded END AS _discarded,
                CASE WHEN NOT _whole THEN {select_system_time(silver)} END AS _time,
                CASE WHEN NOT _whole THEN {select_sequence(silver)} END AS _sequence
            FROM {listed} JOIN {described} USING (_step) LEFT JOIN {verdicts} AS verdict USING (_row_id)
            WINDOW copies AS (PARTITION BY _key, _index, {silver.content()})
        ),
        marked AS (
            SELECT *, {is_silent(t"(PARTITION BY _key, _index, _depth)")} AS silent_version,
                {is_silent(t"(PARTITION BY _key, _index, _depth, _time, _sequence)")} AS silent_statement
            FROM listed
        ),
        -- A gap in the depths is a version that withdrew the key.
        reached AS (
            FROM marked
            QUALIFY dense_rank() OVER (PARTITION BY _key, _index ORDER BY _depth) = _depth + 1
                AND _depth <= coalesce(min(_depth) FILTER (NOT silent_version) OVER (PARTITION BY _key, _index), _depth)
        ),
        chosen AS (
            SELECT _row_id, _index AS _step, _in_file FROM reached WHERE NOT silent_statement AND _discarded IS NULL
            QUALIFY _depth > 0 AND _depth = min(_depth) OVER (PARTITION BY _key, _index, _time, _sequence)
        )
        SELECT rows.*, _step, _in_file FROM {rows} AS rows JOIN chosen USING (_row_id)
    )"""
