"""The holding area. A hold names a row and a rule; the row itself stays in the archive, and nothing is deleted.

A hold has a `stage`, which says what raised it: `row` (the row cannot be read), `check` (an integrity check on the
source's tables), `adaptor`, `conform` (a check on stamped rows) or `tie`. Its `decision` is null, `passed`, `load` or
`discard`. While that is null the row is held, and `standing` says whether it still matters: `open`, `superseded` by
a later statement of its key, or `withdrawn` with its file.
"""

from crisp_assets.silver import archive
from crisp_assets.silver.repeats import keep_verdicts
from crisp_assets.silver.statements import statements
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.ledger import about
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME

UNDECIDED = t"decision IS NULL"
OPEN = t"(decision IS NULL AND standing = 'open')"
STATE = (
    t"""CASE decision WHEN 'load' THEN 'waived' WHEN 'discard' THEN 'discarded' ELSE coalesce(decision, standing) END"""
)
FUTURE_TIME = "FUTURE_SYSTEM_TIME"


def failure(
    rule: Sql, message: Sql, compared: Sql = t"NULL", key_unknown: Sql = t"false", loadable: Sql = t"true"
) -> Sql:
    """The select list that `settle` takes. A message never quotes a value, since values may be personal."""
    return t"""_row_id, CAST({rule} AS VARCHAR) AS rule_id, CAST({message} AS VARCHAR) AS message,
        CAST({compared} AS VARCHAR) AS compared, {key_unknown} AS key_unknown, {loadable} AS loadable"""


def held_rows(silver: SilverTable, which: Sql) -> Sql:
    return t"(SELECT DISTINCT row_id AS _row_id FROM crisp_ledger.hold WHERE {about(silver.spec)} AND ({which}))"


def rows_with_holds(silver: SilverTable, which: Sql, with_text: bool = False) -> Sql | None:
    """The typed rows of these holds, or None if there are no such holds."""
    row_ids = held_rows(silver, which)
    origins = silver.engine.column(t"SELECT DISTINCT {archive.file_of(t'_row_id')} FROM {row_ids}")
    return silver.rows([silver.files[f] for f in origins], row_ids=row_ids, with_text=with_text) if origins else None


def settle(silver: SilverTable, stage: str, failures: Sql, tried: Sql = t"false", stops: bool = False) -> int:
    """Holds the failures, and passes each `tried` hold that is not among them. Returns how many rows are left out."""
    engine, table = silver.engine, silver.spec
    mine = t"{about(table)} AND stage = {stage}"
    event_id = ledger.next_id(engine, "event")
    failed = engine.temp(
        "failed",
        t"""
        SELECT * FROM {failures} AS failed
        WHERE NOT EXISTS (
            FROM crisp_ledger.hold
            WHERE {mine} AND hold.row_id = failed._row_id AND hold.rule_id = failed.rule_id
              AND decision IN ('load', 'discard')
        )
        QUALIFY row_number() OVER (PARTITION BY _row_id, rule_id ORDER BY message, compared) = 1
        """,
    )
    changed = keep_verdicts(silver, stage, failed)
    discarded = changed if stage in ("adaptor", "conform") else 0  # the caller must derive again without them
    failing = t"failed._row_id = hold.row_id AND failed.rule_id = hold.rule_id"
    changed += engine.value(t"""
        UPDATE crisp_ledger.hold SET decision = 'passed', event_id = {event_id}
        WHERE {mine} AND {UNDECIDED} AND ({tried}) AND NOT EXISTS (FROM {failed} AS failed WHERE {failing})
    """)
    if count := engine.count(failed):
        engine.run(t"""
            UPDATE crisp_ledger.hold SET message = failed.message, compared = failed.compared, stops = {stops},
                loadable = failed.loadable, key_unknown = failed.key_unknown
            FROM {failed} AS failed WHERE {mine} AND {UNDECIDED} AND {failing}
        """)
        changed += engine.value(t"""
            INSERT INTO crisp_ledger.hold BY NAME
            SELECT {ledger.next_id(engine, "hold") - 1} + row_number() OVER (ORDER BY _row_id, rule_id) AS hold_id,
                {table.feed} AS feed, {table.name} AS table_name, _row_id AS row_id, rule_id, {stage} AS stage, message,
                compared, key_unknown, loadable, {stops} AS stops, 'open' AS standing, {ledger.now()} AS held_at,
                {event_id} AS event_id
            FROM {failed} AS failed
            WHERE NOT EXISTS (FROM crisp_ledger.hold WHERE {mine} AND {UNDECIDED} AND {failing})
        """)
    if changed:
        ledger.record(engine, table, "holds", stage)
    silver.refresh()
    return count + discarded


def review(silver: SilverTable) -> None:
    """Works out again which holds are open: a retraction can reopen one that a later statement had superseded."""
    engine, undecided = silver.engine, t"{UNDECIDED} AND stage <> 'tie'"
    rows = rows_with_holds(silver, undecided)
    if rows is None:
        return
    stated = statements(silver, silver.pick(engine.temp("reaches", t"SELECT DISTINCT _reach FROM {rows}")))
    if silver.spec.extract == "patch":
        stated = _with_later_patches(silver, stated)
    if any(step.earlier for step in silver.plan):  # a hold is open for as long as it keeps a replaced row believed
        retains = t"bool_or(_fallback AND _until IS NULL) OVER (PARTITION BY _key, _step)"
        stated = t"""(
            SELECT _row_id, _step, CASE WHEN NOT {retains} THEN _until END AS _until,
                CASE WHEN NOT {retains} THEN _last_step END AS _last_step
            FROM {stated}
        )"""
    # A time in the future is after every statement, so there the order of the extracts decides.
    engine.run(t"""
        UPDATE crisp_ledger.hold SET standing = found.standing
        FROM (
            SELECT hold_id, CASE
                WHEN count(_row_id) = 0 THEN 'withdrawn'
                WHEN bool_and(_until IS NOT NULL
                    OR (rule_id = {FUTURE_TIME} AND coalesce(_last_step > _step, false)))
                THEN 'superseded' ELSE 'open' END AS standing
            FROM crisp_ledger.hold LEFT JOIN (SELECT _row_id, _until, _step, _last_step FROM {stated})
                ON _row_id = row_id
            WHERE {about(silver.spec)} AND {undecided}
            GROUP BY hold_id
        ) AS found
        WHERE found.hold_id = hold.hold_id AND found.standing <> hold.standing
    """)


def _with_later_patches(silver: SilverTable, stated: Sql) -> Sql:
    """A patch for another month leaves a held patch open. If its own period is no good, any later patch closes it."""
    start, end = t"NULL", t"NULL"
    unreadable = t"false"
    if silver.spec.conform:
        first, last = silver.converter.period(silver.spec.conform[0])
        start, end = first.value, last.value
        unreadable = t"_row_id IN {held_rows(silver, t"{UNDECIDED} AND stage = 'row' AND NOT loadable")}"
    return t"""(
        WITH patches AS (
            SELECT _row_id, _key, _time, _sequence, _step, _held, _discarded, _fallback,
                coalesce({start}, {BEFORE_TIME}) AS low,
                coalesce({end}, {AFTER_TIME}) AS high, {unreadable} OR low >= high AS shapeless
            FROM (SELECT *, '' AS _row_key FROM {stated})
        )
        SELECT held._row_id, held._key, held._step, held._fallback, max(later._step) AS _last_step,
            min(later._time) FILTER (
                (later._time, later._sequence IS NOT NULL, later._sequence, later._step)
                > (held._time, held._sequence IS NOT NULL, held._sequence, held._step)
            ) AS _until
        FROM patches AS held
        LEFT JOIN patches AS later ON later._key = held._key AND NOT later._held AND NOT later._discarded
            AND (held.shapeless OR (later.low <= held.low AND held.high <= later.high))
        WHERE held._held OR held._discarded OR held._fallback
        GROUP BY held._row_id, held._key, held._step, held._fallback
    )"""
