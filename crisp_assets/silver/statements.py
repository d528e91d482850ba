"""What a table's extracts state about each key, and for which stretch of system time each statement stands.

Every snapshot speaks for every key, but a statement that repeats the one before changes nothing. So a key's
statements are only worked out at the steps where something about it moved. Nothing here depends on the order in which
the extracts arrived.
"""

from collections.abc import Iterable

from crisp_assets.silver import archive
from crisp_assets.silver.coverage import with_doubts
from crisp_assets.silver.extracts import Step, Version, difference
from crisp_assets.silver.fallback import apply_file_fallback, select_displaced_rows, select_fallback_rows
from crisp_assets.silver.membership import present, select_sequence, select_system_time
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import Sql, inline_table, same, union_all

# Among rows of one table that give the same fact, the later statement wins. A snapshot keeps restating its rows, so
# they rank together, above any that a later snapshot failed to restate, and below the changes that came since.
RANK = ("_tier", "_stated_at", "_sequence", "_stated_step")
STALE, RESTATED, DATED = 0, 1, 2
_STATEMENT = ("_key", "_time", "_sequence", "_step", "_fallback")


def verdicts(silver: SilverTable, ignoring: Sql = t"false") -> Sql:
    """The rows that are held or discarded. A tie holds a fact, not a statement, so it is not among them."""
    return t"""(
        SELECT row_id AS _row_id, bool_or(decision IS NOT DISTINCT FROM 'discard') AS _discarded
        FROM crisp_ledger.hold
        WHERE {about(silver.spec)}
          AND (decision = 'discard' OR (decision IS NULL AND stage <> 'tie' AND NOT ({ignoring})))
        GROUP BY row_id
    )"""


def statements(
    silver: SilverTable, rows: Sql, ignoring: Sql = t"false", by_facts: bool = True, also_held: Sql | None = None
) -> Sql:
    """Each of these rows, once for each statement that it is in. `rows` must be whole reaches.

    `_held` says that the statement is held, and `_until` is the time of the next one that is not. `_last_step` is
    the last extract with a statement of the key that is not held. Without `by_facts` no adaptor is consulted, and
    what a key would lose beside a row of unknown key is told by its number of rows. `_fallback` marks
    the rows of a replaced file that stay in force because the resend's rows of their key are held. `also_held` has
    the `_row_id` of rows to treat as held, though they have no hold.
    """
    spec, held = silver.spec, verdicts(silver, ignoring)
    if also_held:
        held = t"(FROM {held} UNION ALL SELECT DISTINCT _row_id, false FROM {also_held})"
    effective = silver.with_plan(apply_file_fallback(silver, held))
    fallback = select_fallback_rows(effective, rows, held)
    lone = len(silver.plan) == 1 and not spec.system_time and not spec.sequence
    if lone or spec.extract in ("append", "patch"):
        stated = _side_by_side(effective, rows, held, fallback)
    else:
        stated = _in_succession(effective, rows, held, fallback, by_facts)
    if displaced := select_displaced_rows(silver, effective.plan, rows):
        return t"(({stated}) UNION ALL BY NAME ({_select_displaced_statements(silver, displaced, held)}))"
    return t"({stated})"


def standing(stated: Sql) -> Sql:
    """The rows of statements that are in force for some stretch of system time."""
    return t"(SELECT * FROM {stated} WHERE {STANDS})"


STANDS = t"NOT _held AND NOT _discarded AND (_until IS NULL OR _since < _until)"


def _steps(silver: SilverTable) -> Sql:
    columns = {
        "_step": "INTEGER",
        "_extract_id": "INTEGER",
        "_step_time": "TIMESTAMPTZ",
        "_snapshot": "BOOLEAN",
        "_blind": "BOOLEAN",
    }
    return inline_table(columns, ((n, s.extract_id, s.time, s.snapshot, s.blind) for n, s in enumerate(silver.plan)))


def _list_files(steps: Iterable[tuple[int, Step]]) -> dict[int, Version]:
    return {number: step.files for number, step in steps}


def _select_displaced_statements(silver: SilverTable, displaced: Sql, verdicts: Sql) -> Sql:
    """Select the statements of the `displaced` rows. Only a later snapshot of the whole table supersedes them."""
    ends_at = t"lead(CASE WHEN _snapshot AND {not silver.spec.scope} THEN _step_time END IGNORE NULLS)"
    steps = t"(SELECT *, CASE WHEN _snapshot THEN {ends_at} OVER (ORDER BY _step) END AS _until FROM {_steps(silver)})"
    time = t"CASE WHEN _snapshot THEN _step_time ELSE {select_system_time(silver)} END"
    return t"""
        SELECT displaced.*, _extract_id, {time} AS _time, {select_sequence(silver)} AS _sequence, {time} AS _since,
            _until, coalesce(_discarded, false) AS _discarded, true AS _held, false AS _fallback
        FROM {displaced} AS displaced JOIN {steps} USING (_step) LEFT JOIN {verdicts} USING (_row_id)
    """


def _add_fallback_rows(listed: Sql, fallback: Sql | None) -> Sql:
    added = t"UNION ALL SELECT *, true FROM {fallback}" if fallback else t""
    return t"(SELECT *, false AS _fallback FROM {listed} {added})"


def _side_by_side(silver: SilverTable, rows: Sql, verdicts: Sql, fallback: Sql | None) -> Sql:
    """No statement ends another here, so no key's history has to be sorted."""
    listed = _add_fallback_rows(present(silver, rows, _list_files(enumerate(silver.plan))), fallback)
    said = t"""(
        SELECT *, {select_system_time(silver)} AS _time, {select_sequence(silver)} AS _sequence
        FROM {listed} JOIN {_steps(silver)} USING (_step)
    )"""
    if silver.engine.count(verdicts):
        together = _STATEMENT if silver.spec.key else ("_row_id", "_step")  # equal keyless rows are held one by one
        said = t"""(
            WITH held AS (
                SELECT DISTINCT {together:name} FROM {said} JOIN {verdicts} USING (_row_id) WHERE NOT _discarded
            )
            SELECT said.*, coalesce(_discarded, false) AS _discarded, held._step IS NOT NULL AS _blocked
            FROM {said} AS said
            LEFT JOIN {verdicts} USING (_row_id)
            LEFT JOIN held ON {same("said", "held", together)}
        )"""
    else:
        said = t"(SELECT *, false AS _discarded, false AS _blocked FROM {said})"
    return t"""
        SELECT *, _blocked OR _key IS NULL AS _held, _time AS _since, CAST(NULL AS TIMESTAMPTZ) AS _until,
            {DATED} AS _tier, _time AS _stated_at, _step AS _stated_step, CAST(NULL AS INTEGER) AS _last_step
        FROM {said}
    """


def _in_succession(silver: SilverTable, rows: Sql, verdicts: Sql, fallback: Sql | None, by_facts: bool) -> Sql:
    changes = _list_files((number, step) for number, step in enumerate(silver.plan) if not step.snapshot)
    said = [t"SELECT _key, _step, _time, _sequence, _row_id, _in_file, _fallback FROM changed"]
    snapshots = t""
    if len(changes) < len(silver.plan):
        snapshots = t"{_snapshot_statements(silver, verdicts)},"
        said.append(t"SELECT _key, _step, _time, _sequence, _row_id, _in_file, false FROM restated")
    alone = t"({not silver.spec.key} AND _discarded IS false)"  # equal keyless rows are held one by one
    gathered = t"(FROM gathered JOIN steps USING (_step))"
    if silver.spec.sequence:  # a snapshot's rows of a key are held together, or an older one would become the belief
        together = t"_snapshot AND bool_or(faulty) OVER (PARTITION BY _key, _step, _fallback)"
        gathered = t"(SELECT * REPLACE (blocked OR ({together}) AS blocked) FROM {gathered})"
    overridden = t""
    if fallback:  # a held statement that has a fallback is reported, but has no part in the key's history
        has_fallback = t"blocked AND bool_or(_fallback) OVER (PARTITION BY _key, _step)"
        overridden = t"UNION ALL SELECT *, false, true, true FROM {gathered} QUALIFY {has_fallback}"
        gathered = t"(FROM {gathered} QUALIFY NOT ({has_fallback}))"
    restates = t"(_snapshot AND {silver.carries})"
    return t"""
        WITH steps AS {_steps(silver)},
        keyed AS (SELECT _row_id, _key, _reach, {select_sequence(silver)} AS _sequence FROM {rows}),
        changed AS (
            SELECT _key, _reach, _step, {select_sequence(silver)} AS _sequence, _row_id, _in_file, _fallback,
                CASE WHEN _snapshot THEN _step_time ELSE {select_system_time(silver)} END AS _time
            FROM {_add_fallback_rows(present(silver, rows, changes), fallback)} JOIN steps USING (_step)
        ),
        {snapshots}
        gathered AS (
            SELECT {_STATEMENT:name},
                list(struct_pack(_row_id, _in_file, _discarded := coalesce(_discarded, false), _alone := {alone}))
                    FILTER (_row_id IS NOT NULL) AS members,
                count(_row_id) FILTER (_discarded IS NOT true AND NOT {alone}) AS kept,
                coalesce(bool_or(NOT _discarded AND NOT {alone}), false) AS faulty,
                faulty OR (members IS NOT NULL AND (kept = 0 OR _key IS NULL)) AS blocked
            FROM ({union_all(said)}) LEFT JOIN {verdicts} USING (_row_id)
            GROUP BY {_STATEMENT:name}
        ),
        judged AS (
            SELECT *, blocked OR doubted AS _held, false AS overridden
            FROM {with_doubts(silver, rows, gathered, verdicts, by_facts)}
            {overridden}
        ),
        ended AS (
            SELECT *,
                lead(CASE WHEN NOT _held THEN _time END IGNORE NULLS) OVER history AS ends_at,
                lead(CASE WHEN _held AND NOT overridden AND {restates} THEN _step END IGNORE NULLS)
                    OVER history AS missed_step,
                max(_step) FILTER (NOT _held) OVER (PARTITION BY _key) AS _last_step
            FROM judged
            WINDOW history AS (PARTITION BY _key ORDER BY _time, _sequence NULLS FIRST, _step, overridden)
        ),
        missed AS (
            SELECT ended.*, missed_at, coalesce(NOT _held AND (ends_at IS NULL OR missed_at < ends_at), false)
                AND missed_at IS NOT NULL AS goes_stale, step_before, time_before
            FROM ended LEFT JOIN (
                SELECT _step AS missed_step, _step_time AS missed_at, lag(_step) OVER (ORDER BY _step) AS step_before,
                    lag(_step_time) OVER (ORDER BY _step) AS time_before
                FROM steps WHERE _snapshot
            ) USING (missed_step)
        ),
        stretches AS (
            SELECT unnest(members, recursive := true), _step, _extract_id, _time, _sequence, _held, _last_step,
                _fallback, _time AS _since, CASE WHEN goes_stale THEN missed_at ELSE ends_at END AS _until,
                CASE WHEN {restates} THEN {RESTATED} ELSE {DATED} END AS _tier,
                CASE WHEN NOT {restates} THEN _time END AS _stated_at,
                CASE WHEN NOT {restates} THEN _step END AS _stated_step
            FROM missed
            UNION ALL
            SELECT unnest(members, recursive := true), _step, _extract_id, _time, _sequence, _held, _last_step,
                _fallback, missed_at, ends_at, {STALE},
                CASE WHEN {restates} THEN time_before ELSE _time END,
                CASE WHEN {restates} THEN step_before ELSE _step END
            FROM missed WHERE goes_stale
        )
        SELECT * EXCLUDE (_alone) REPLACE (_held OR _alone AS _held) FROM {rows} JOIN stretches USING (_row_id)
    """


def _snapshot_statements(silver: SilverTable, verdicts: Sql) -> Sql:
    """Named steps that end in `restated`: a key's rows, or none, at each snapshot where it may have moved."""
    snapshots = {number: step for number, step in enumerate(silver.plan) if step.snapshot}
    scope = t"_reach" if silver.spec.scope else t"0"
    covered, strays = t"SELECT 0 AS scope, _step FROM steps WHERE _snapshot", t""
    if silver.carries:
        stays = _carried_stays(silver, snapshots)
    else:
        listed = present(silver, t"keyed", _list_files(snapshots.items()))
        if silver.spec.scope:  # discarded rows bring no scope into a snapshot, but are still accounted for
            discarded = t"(FROM {verdicts} WHERE _discarded)"
            covered = t"SELECT DISTINCT _reach AS scope, _step FROM {listed} ANTI JOIN {discarded} USING (_row_id)"
            strays = t"""
                UNION ALL
                SELECT _key, listed._step, _step_time, _sequence, _row_id, _in_file
                FROM {listed} AS listed JOIN steps USING (_step)
                ANTI JOIN coverage ON coverage.scope IS NOT DISTINCT FROM _reach AND coverage._step = listed._step
            """
        stays = t"""
            SELECT _row_id, _in_file, _key, coverage.scope, _sequence, listed._step AS first_step, next_step AS end_step
            FROM {listed} AS listed
            JOIN coverage ON coverage.scope IS NOT DISTINCT FROM {scope} AND coverage._step = listed._step
        """
    return t"""
        coverage AS (
            SELECT scope, _step, _step_time, lead(_step) OVER later AS next_step,
                lead(CASE WHEN NOT _blind THEN _step END IGNORE NULLS) OVER later AS next_clean_step, _blind
            FROM ({covered}) JOIN steps USING (_step)
            WINDOW later AS (PARTITION BY scope ORDER BY _step)
        ),
        stays AS ({stays}),
        moved AS (
            SELECT _key, scope, first_step AS _step FROM stays
            UNION SELECT _key, scope, end_step FROM stays WHERE end_step IS NOT NULL
            -- A change or a fallback holds only until a snapshot speaks again. At equal times either may be the later.
            UNION SELECT _key, changed.scope, unnest([coverage._step, CASE WHEN _step_time = _time THEN next_step END])
            FROM (SELECT _key, {scope} AS scope, _time FROM changed) AS changed
            ASOF JOIN coverage ON coverage.scope = changed.scope AND _time <= _step_time
        ),
        spoken AS (
            SELECT DISTINCT _key, unnest([moved._step, CASE WHEN _blind THEN next_clean_step END]) AS _step
            FROM moved JOIN coverage AS met ON {same("moved", "met", ("scope", "_step"))}
        ),
        restated AS (
            SELECT spoken._key, _step, _step_time AS _time, _sequence, _row_id, _in_file
            FROM spoken JOIN steps USING (_step)
            LEFT JOIN stays ON stays._key IS NOT DISTINCT FROM spoken._key
                AND first_step <= _step AND _step < coalesce(end_step, {len(silver.plan)})
            {strays}
        )
    """


def _carried_stays(silver: SilverTable, snapshots: dict[int, Step]) -> Sql:
    """The runs of snapshots that have each row, from the archived differences between one snapshot and the next."""
    weights, before = [], tuple[int, ...]()
    for number, step in snapshots.items():
        weights += [(number, *weight) for weight in difference(silver.files, step.files, before).items()]
        before = step.files
    weighted = inline_table({"_step": "INTEGER", "_file_id": "INTEGER", "weight": "INTEGER"}, weights)
    return t"""
        WITH entries AS (
            SELECT {archive.file_of(t"_row_id")} AS _file_id, _row_id, 1 AS sign FROM keyed
            UNION ALL
            SELECT _file_id, _row_id, -1 FROM {archive.dropped_rows(silver.warehouse.home, silver.archived())}
            SEMI JOIN keyed USING (_row_id)
        ),
        turns AS (
            SELECT _row_id, _step, sum(sign * weight) AS turn
            FROM entries JOIN {weighted} USING (_file_id)
            GROUP BY _row_id, _step HAVING turn <> 0
        ),
        -- Two files of one extract can both carry a row, so this counts its copies.
        copies AS (
            SELECT _row_id, _step AS first_step, lead(_step) OVER history AS end_step, sum(turn) OVER history AS copies
            FROM turns WINDOW history AS (PARTITION BY _row_id ORDER BY _step)
        )
        SELECT _row_id, CAST(unnest(range(CAST(copies AS BIGINT))) AS INTEGER) AS _in_file, _key, 0 AS scope, _sequence,
            first_step, end_step
        FROM copies JOIN keyed USING (_row_id)
    """
