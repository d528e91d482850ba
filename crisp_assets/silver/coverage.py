"""Whether a snapshot with a row of unknown key may restate the keys that it does name.

That row may be the very one that a key seems to have lost, so a key is restated only if this retires nothing of it.
"""

from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.table import SilverTable
from crisp_assets.warehouse.sql import Sql, union_all
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME, fact_key

_SO_FAR = t"(PARTITION BY _key, _era ORDER BY _turn)"


def with_doubts(silver: SilverTable, rows: Sql, stated: Sql, verdicts: Sql, by_facts: bool) -> Sql:
    """The statements, each with `doubted`: it is in such a snapshot, whose last word on the key is held or loses.

    To lose is to lack something that the key was said to have in its `_era`, which is since it was last certain.
    That includes its highest sequence.
    """
    if not any(step.blind for step in silver.plan):
        return t"(SELECT *, false AS doubted FROM {stated})"
    has_facts = by_facts and silver.spec.key and silver.spec.conform
    losing = _losing_periods(silver, rows, verdicts) if has_facts else _losing_rows(rows)
    return t"""(
        WITH stated AS {stated},
        -- A statement that such a snapshot overtakes at once may never have been checked, so it is not certain either.
        last_words AS (
            SELECT *, NOT blocked AND NOT bool_or(_blind) OVER backward AS certain FROM stated
            WINDOW backward AS (PARTITION BY _key, _time ORDER BY _sequence DESC NULLS LAST, _step DESC)
            QUALIFY NOT _blind OR _sequence IS NOT DISTINCT FROM max(_sequence) OVER (PARTITION BY _key, _step)
        ),
        placed AS (
            SELECT *, row_number() OVER history AS _turn, count(*) FILTER (certain) OVER history AS _era
            FROM last_words WINDOW history AS (PARTITION BY _key ORDER BY _time, _sequence NULLS FIRST, _step)
        ),
        doubts AS (
            SELECT _key, _step FROM ({losing})
            UNION SELECT _key, _step FROM placed
            QUALIFY blocked OR kept = 0 OR _sequence IS DISTINCT FROM max(_sequence) OVER {_SO_FAR}
        )
        SELECT stated.*, _blind AND doubts._step IS NOT NULL AS doubted FROM stated LEFT JOIN doubts USING (_key, _step)
    )"""


def _losing_rows(rows: Sql) -> Sql:
    return t"""
        SELECT _key, _step FROM placed QUALIFY kept < max(kept) OVER {_SO_FAR}
        UNION ALL
        SELECT _key, _step FROM (SELECT _key, _step, unnest(members, recursive := true) FROM placed WHERE _blind)
        WHERE NOT _discarded AND _row_id IN (SELECT _row_id FROM {rows} WHERE _deleted)
    """


def _losing_periods(silver: SilverTable, rows: Sql, verdicts: Sql) -> Sql:
    """A row counts only if every adaptor can use it, since whether it is held yet depends on the order of arrival."""
    adapted = []
    for number, spec in enumerate(silver.spec.conform):
        adaptor = BoundAdaptor(silver, spec, number)
        adapted.append(t"""
            SELECT _key, _era, _turn, {spec.entity} AS entity, CAST({fact_key(adaptor.entity)} AS VARCHAR) AS fact,
                coalesce(valid_from, {BEFORE_TIME}) AS low, coalesce(valid_to, {AFTER_TIME}) AS high, _row_id, _problem
            FROM {adaptor.adapted(t"said", t"_era, _turn")}
        """)
    return t"""
        WITH said AS (
            SELECT rows.*, _in_file, _era, _turn
            FROM (
                SELECT unnest(members, recursive := true), _era, _turn
                FROM (FROM placed QUALIFY bool_or(_blind) OVER (PARTITION BY _key, _era))
            )
            JOIN {rows} AS rows USING (_row_id) ANTI JOIN {verdicts} USING (_row_id)
        ),
        periods AS (FROM ({union_all(adapted)}) QUALIFY count(_problem) OVER (PARTITION BY _row_id) = 0),
        had AS (
            SELECT _key, _era, entity, fact, low, high, min(_turn) AS since FROM periods
            GROUP BY _key, _era, entity, fact, low, high
        ),
        marked AS (
            SELECT *, coalesce(low > max(high) OVER earlier, true) AS opens
            FROM (SELECT DISTINCT _key, _turn, entity, fact, low, high FROM periods)
            WINDOW earlier AS (
                PARTITION BY _key, _turn, entity, fact ORDER BY low, high
                ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING
            )
        ),
        unbroken AS (
            SELECT _key, _turn, entity, fact, min(low) AS low, max(high) AS high
            FROM (
                SELECT *,
                    count(*) FILTER (opens) OVER (PARTITION BY _key, _turn, entity, fact ORDER BY low, high) AS run
                FROM marked
            )
            GROUP BY _key, _turn, entity, fact, run
        )
        SELECT placed._key, placed._step
        FROM placed JOIN had ON had._key = placed._key AND had._era = placed._era AND since < placed._turn
        ANTI JOIN unbroken AS has ON has._key = placed._key AND has._turn = placed._turn
            AND has.entity = had.entity AND has.fact = had.fact AND has.low <= had.low AND had.high <= has.high
    """
