"""Guards on what a snapshot would retire, judged by comparing its keys with those believed at its time."""

from collections.abc import Iterator

from crisp_assets.silver import archive
from crisp_assets.silver.extracts import Step, Version, difference, lineage
from crisp_assets.silver.fallback import find_unmatched_holds
from crisp_assets.silver.membership import present
from crisp_assets.silver.readability import faults
from crisp_assets.silver.statements import standing, statements, verdicts
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.sql import Sql, joined

FEW_KEYS = 10  # a snapshot may retire this many, whatever their share, unless it has under half as many keys as before
NEGLIGIBLE_KEYS = 2  # it may retire this many, unless they are all that a scope value has


def list_unsafe_retirements(silver: SilverTable, step: Step) -> Iterator[str]:
    """Yield each reason why the snapshot `step`, which is not yet in force, must wait."""
    is_new = all(other.extract_id != step.extract_id for other in silver.plan)
    unreadable = _find_unreadable_rows(silver, step) if is_new and silver.plan and not silver.spec.key else None
    later = _list_later_snapshots(silver, step)
    if unreadable is None and not later and _is_retirement_small(silver, step):
        return
    given = silver.engine.temp("given", _select_keys(silver, _select_rows(silver, step)))
    rows = silver.pick(_find_reaches(silver, step, given))
    believed = t"""(
        SELECT DISTINCT _key, {_select_scope(silver)} AS scope FROM {standing(statements(silver, rows))}
        WHERE NOT _deleted AND _since <= {step.time} AND coalesce({step.time} < _until, true)
    )"""
    if excess := _describe_excess(silver, believed, given):
        yield f"it would retire {excess}"
    if later and (excess := _describe_later_excess(silver, later, rows, given, believed)):
        yield f"a later snapshot, which is loaded, would retire {excess}"
    if unreadable is not None and _has_changed_rows(silver, believed, given, unreadable):
        yield (
            "it has an unreadable row, so it can retire nothing, and with no key its changed rows would count twice. "
            "Have it resent, or accept it and settle the held row"
        )


def _list_later_snapshots(silver: SilverTable, step: Step) -> dict[int, Version]:
    """Return, by index in the plan, the files of the loaded snapshots that may wrongly retire the keys of `step`."""
    later = {index: s.files for index, s in enumerate(silver.plan) if s.snapshot and s.time > step.time}
    if silver.spec.scope or not later:
        return later
    index = min(later)
    row_count, next_row_count = (
        sum(silver.files[f].rows_added + silver.files[f].rows_carried for f in version)
        for version in (step.files, later[index])
    )
    return {index: later[index]} if 2 * next_row_count < row_count else {}  # turnover is normal in a backfill


def _describe_excess(silver: SilverTable, before: Sql, after: Sql) -> str | None:
    """Judge the keys of `before` that `after` lacks against `max_retired`: in each scope value, then all together."""
    limit = silver.spec.max_retired
    # Stray rows share no key with their scope value, and are fewer than its keys or lie in the file of a new value.
    has_new_scope = t"(SELECT count(*) FROM {after} ANTI JOIN {before} USING (scope) WHERE _key IS NOT NULL) > 0"
    is_stray = t"NOT is_total AND retired = keys AND sent > 0 AND (sent < keys OR {has_new_scope})"
    excess = silver.engine.rows(t"""
        WITH scopes AS (
            SELECT old.scope, count(*) FILTER (new._key IS NULL) AS retired, count(*) AS keys
            FROM {before} AS old LEFT JOIN {after} AS new ON new._key = old._key GROUP BY old.scope
        ),
        counts AS (
            SELECT retired, keys, coalesce(sent, 0) AS sent, first_row_id FROM scopes LEFT JOIN (
                SELECT scope, count(_key) AS sent, min(_row_id) AS first_row_id FROM {after} GROUP BY scope
            ) USING (scope)
        )
        SELECT retired, keys, is_total, {archive.file_of(t"first_row_id")}, {archive.line_of(t"first_row_id")} FROM (
            SELECT *, {not silver.spec.scope} AS is_total FROM counts
            UNION ALL SELECT sum(retired), sum(keys), sum(sent), NULL, true FROM counts
        )
        WHERE retired > {limit} * keys
          AND (retired > CASE WHEN 2 * sent < keys THEN {NEGLIGIBLE_KEYS} ELSE {FEW_KEYS} END OR ({is_stray}))
        ORDER BY is_total, retired DESC, first_row_id LIMIT 1
    """)
    if not excess:
        return None
    retired, keys, is_total, file_id, line = excess[0]
    where = ""
    if not is_total:  # the line identifies the scope value, which may be personal
        row = f"of {silver.files[file_id].name} line {line}" if file_id else "that the resend lacks"
        where = f" in the scope ({', '.join(silver.spec.scope)}) {row}"
    return f"{retired:,} of {keys:,} keys{where}, over the table's max_retired of {limit:g}"


def _describe_later_excess(
    silver: SilverTable, later: dict[int, Version], rows: Sql, given: Sql, believed: Sql
) -> str | None:
    """Judge the next snapshot of each scope value in `given`. Its retirement of `believed` keys was judged before."""
    discarded = t"(FROM {verdicts(silver)} WHERE _discarded)"
    following = t"""(
        FROM {present(silver, rows, later)} ANTI JOIN {discarded} USING (_row_id)
        QUALIFY _step = min(_step) OVER (PARTITION BY _reach)
    )"""
    after = silver.engine.temp("following", _select_keys(silver, following))
    already_retired = t"(SELECT _key FROM {believed} EXCEPT SELECT _key FROM {after})"
    covered = t"{given} SEMI JOIN {after} USING (scope) ANTI JOIN {already_retired} USING (_key)"
    before = silver.engine.temp("before", t"FROM {covered} WHERE _key IS NOT NULL")
    return _describe_excess(silver, before, t"(FROM {after} SEMI JOIN {before} USING (scope))")


def _find_unreadable_rows(silver: SilverTable, step: Step) -> Sql | None:
    """Return the ids of the new rows of `step` whose key is unknown, or None if it neither adds nor carries one."""
    rows = silver.rows((silver.files[file_id] for file_id in step.files), with_text=True)
    added = silver.engine.temp("unreadable", t"SELECT _row_id FROM ({faults(silver, rows, {})}) WHERE key_unknown")
    carried = find_unmatched_holds(silver, verdicts(silver), set(step.files))
    return added if silver.engine.count(added) or any(carried.values()) else None


def _has_changed_rows(silver: SilverTable, believed: Sql, given: Sql, unreadable: Sql) -> bool:
    """Test whether `given` both lacks a believed row and adds a readable one, as it does when a row has changed."""
    excluded = t"(FROM {unreadable} UNION ALL SELECT _row_id FROM {verdicts(silver)})"
    old, new = t"SELECT _key FROM {believed}", t"SELECT _key FROM {given} ANTI JOIN {excluded} USING (_row_id)"
    return bool(silver.engine.count(t"({new} EXCEPT {old})") and silver.engine.count(t"({old} EXCEPT {new})"))


def _find_reaches(silver: SilverTable, step: Step, given: Sql) -> Sql | None:
    """Return the scope values of `step` and of the version that it replaces, or None if the table has no scope."""
    if not silver.spec.scope:
        return None
    replaced = [
        t"UNION SELECT _reach FROM {_select_rows(silver, s)}" for s in silver.plan if s.extract_id == step.extract_id
    ]
    return silver.engine.temp("reaches", joined(" ", [t"SELECT DISTINCT scope AS _reach FROM {given}", *replaced]))


def _select_scope(silver: SilverTable) -> Sql:
    return t"_reach" if silver.spec.scope else t"0"


def _select_keys(silver: SilverTable, rows: Sql) -> Sql:
    return t"SELECT _key, {_select_scope(silver)} AS scope, min(_row_id) AS _row_id FROM {rows} GROUP BY ALL"


def _is_retirement_small(silver: SilverTable, step: Step) -> bool:
    """Settle the daily case from the ledger's counts and a sample, without comparing the keys."""
    earlier = [s for s in silver.plan if s.time <= step.time]
    before = next((s for s in reversed(earlier) if s.snapshot), None)
    if before is None or before.blind or before.earlier or not silver.carries:
        return not earlier and not silver.spec.system_time
    changes = [
        s for s in silver.plan if not s.snapshot and (silver.spec.system_time or before.time <= s.time <= step.time)
    ]
    changed = sum(silver.files[file_id].rows_read for s in changes for file_id in s.files)
    weights = difference(silver.files, step.files, before.files)
    gone = sum(
        w * silver.files[f].rows_dropped if w > 0 else -w * silver.files[f].rows_added for f, w in weights.items()
    )
    held = silver.engine.count(
        t"crisp_ledger.hold WHERE {ledger.about(silver.spec)} AND decision IS DISTINCT FROM 'passed'"
    )
    at_most = gone + changed + held
    if at_most <= NEGLIGIBLE_KEYS or not silver.spec.max_retired:
        return at_most <= NEGLIGIBLE_KEYS
    enough = int(at_most / silver.spec.max_retired) + changed + held
    sample = t"SELECT _key FROM {_select_rows(silver, before)} WHERE NOT _deleted LIMIT {enough * 3 // 2}"
    return bool(silver.engine.value(t"SELECT count(DISTINCT _key) FROM ({sample})") > enough)


def _select_rows(silver: SilverTable, step: Step) -> Sql:
    return present(silver, silver.rows(silver.files[f] for f in lineage(silver.files, step.files)), {0: step.files})
