"""The difference between an entity's pending versions and those stored: new assertions, and closes."""

from dataclasses import dataclass

from crisp_assets.conform.pending import Pending
from crisp_assets.programme.model import Entity
from crisp_assets.span.belief import versions
from crisp_assets.warehouse.sql import Sql, of, same
from crisp_assets.warehouse.storage import ASSERTION, TOMBSTONE, conform_table, fact_key, overlap

_TIMES = ("valid_from", "valid_to", "system_from")


@dataclass(frozen=True)
class Difference:
    entity: Entity
    assertions: Sql  # rows to insert, as yet with no warehouse time
    tombstones: Sql  # likewise
    stamped_closes: Sql  # assertion_id, system_to: first closes, in interval-close mode
    new: int  # facts
    corrected: int
    retired: int


def affected(pending: Pending, entity: Entity) -> Sql:
    """A stored row is about a fact that the pending rows replace."""
    mine = t"source_system = {pending.source}"
    if pending.state.entities[entity.name]:
        return mine
    return t"({mine} AND {fact_key(entity)} IN (SELECT _fact FROM {pending.table(entity.name, 'facts')}))"


def difference(pending: Pending, entity: Entity) -> Difference:
    engine, table, key = pending.warehouse.engine, conform_table(entity.name), fact_key(entity)
    first_id = engine.value(t"SELECT coalesce(max(assertion_id), 0) + 1 FROM {table}")
    lowest, highest = engine.rows(
        t"SELECT coalesce(min(_number), 0), coalesce(max(_number), 0) FROM {pending.rows(entity)}"
    )[0]
    wanted = t"(SELECT *, _number - {lowest} + {first_id} AS _id, {key} AS _fact FROM {pending.stamped(entity)})"
    keys = entity.key_columns
    replaced = affected(pending, entity)
    if not pending.state.entities[entity.name]:  # the engine passes over rows sooner by a number than by a key
        ids = engine.temp("ids", t"SELECT assertion_id FROM {table} WHERE {replaced}")
        replaced = t"assertion_id IN (FROM {ids})"
    read = ["assertion_id", *entity.stored, *_TIMES, "system_to", "source_system", "extensions"]
    stored = engine.temp("stored", t"SELECT {read:name}, {key} AS _fact FROM {versions(entity)} WHERE {replaced}")
    # A close is never undone, so a version that must last longer is withdrawn and asserted again.
    kept = engine.temp(
        "kept",
        t"""
        SELECT _id, old.assertion_id, new.system_to AS _ends_at, old.system_to AS _ended_at
        FROM {wanted} AS new JOIN {stored} AS old ON {same("new", "old", [*entity.stored, *_TIMES])}
        WHERE old.system_to IS NULL OR new.system_to <= old.system_to
        -- A release that narrows the key can make two stored facts one.
        QUALIFY row_number() OVER (PARTITION BY _id ORDER BY old.assertion_id) = 1
        """,
    )
    added = t"(SELECT * FROM {wanted} ANTI JOIN {kept} USING (_id))"
    withdrawn = t"(SELECT * FROM {stored} ANTI JOIN {kept} USING (assertion_id))"

    def candidates(new: Sql, old: Sql, times: Sql, preference: int) -> Sql:
        return t"""
            SELECT new._id, old.assertion_id, {preference} AS preference, old.system_from, old.valid_from
            FROM {new} AS new JOIN {old} AS old ON new._fact = old._fact AND {times} AND {overlap("new", "old")}
        """

    # A new assertion supersedes the one that it restates, or else the one that ends where it starts.
    chain = engine.temp(
        "chain",
        t"""
        WITH new AS NOT MATERIALIZED (SELECT _id, _fact, valid_from, valid_to, system_from, system_to FROM {added}),
        ended AS (
            SELECT _fact, valid_from, valid_to, system_from, system_to, coalesce(assertion_id, _id) AS assertion_id
            FROM {wanted} LEFT JOIN {kept} USING (_id) WHERE system_to IS NOT NULL
        ),
        -- Joined on equal times where they can be, since one fact may have very many versions.
        in_place AS ({candidates(t"new", withdrawn, t"old.system_from = new.system_from", 0)}),
        others AS NOT MATERIALIZED (FROM new ANTI JOIN in_place USING (_id))
        SELECT _id, arg_min(assertion_id, (preference, system_from, valid_from, assertion_id)) AS _supersedes
        FROM (
            FROM in_place
            UNION ALL {candidates(t"others", withdrawn, overlap("new", "old", "system"), 1)}
            UNION ALL {candidates(t"others", t"ended", t"old.system_to = new.system_from", 2)}
        )
        GROUP BY _id
        """,
    )
    about = [*keys, "valid_from", "valid_to", "source_system"]
    closes = engine.temp(
        "closes",
        t"""
        SELECT assertion_id, {of("old", about)}, _ends_at AS _at, _ended_at IS NULL AS _first, old.extensions, _fact
        FROM {kept} JOIN {stored} AS old USING (assertion_id) WHERE _ends_at IS DISTINCT FROM _ended_at
        UNION ALL
        SELECT assertion_id, {about:name}, system_from, system_to IS NULL, extensions, _fact FROM {withdrawn}
        UNION ALL
        SELECT _id, {about:name}, system_to, true, {_EXTENSIONS}, _fact FROM {added} WHERE system_to IS NOT NULL
        """,
    )
    stamped = t"(_first AND {entity.immutability == 'interval_close' and not engine.appends_only})"
    no_time = t"CAST(NULL AS TIMESTAMPTZ)"
    return Difference(
        entity,
        t"""(
            SELECT _id AS assertion_id, {ASSERTION} AS record_kind, _supersedes AS supersedes_assertion_id,
                {_TIMES:name}, system_to, warehouse_from, warehouse_to, source_system, {_EXTENSIONS} AS extensions,
                _extract_id AS source_extract_id, _row_id AS source_row_id, {list(entity.stored):name}
            FROM {added} LEFT JOIN {chain} USING (_id)
        )""",
        t"""(
            SELECT {first_id + highest - lowest} + row_number() OVER (ORDER BY assertion_id) AS assertion_id,
                {TOMBSTONE} AS record_kind, closes.assertion_id AS supersedes_assertion_id, _at AS system_from,
                {no_time} AS system_to, {no_time} AS warehouse_from, {no_time} AS warehouse_to, extensions, {about:name}
            FROM {closes} AS closes WHERE NOT {stamped}
        )""",
        t"(SELECT assertion_id, _at AS system_to FROM {closes} WHERE {stamped})",
        *_fact_counts(pending, entity, stored, wanted, added, closes),
    )


_EXTENSIONS = t"""struct_pack(
    source_feed_code := _feed, source_table := _table, adaptor := _adaptor, split_rule := _split_rule,
    split_index := _split_index)"""


def _fact_counts(
    pending: Pending, entity: Entity, stored: Sql, wanted: Sql, added: Sql, closes: Sql
) -> tuple[int, int, int]:
    # On a first load nearly every fact has one row, and grouping them all would be slow.
    may_repeat = (
        t"hash(_fact) IN (FROM {pending.table(entity.name, 'several')} UNION ALL SELECT hash(_fact) FROM known)"
    )
    new, corrected, retired = pending.warehouse.engine.rows(t"""
        WITH known AS (SELECT _fact FROM {stored} UNION ALL SELECT _fact FROM {closes}),
        fresh AS NOT MATERIALIZED (SELECT _fact, {may_repeat} AS may_repeat FROM {added}),
        written AS (
            (SELECT _fact FROM fresh WHERE may_repeat UNION SELECT _fact FROM {closes})
            UNION ALL SELECT _fact FROM fresh WHERE NOT may_repeat
        ),
        before AS (SELECT _fact, bool_or(system_to IS NULL) AS stood FROM {stored} GROUP BY _fact),
        judged AS (
            SELECT stood, _fact IN (SELECT _fact FROM {closes})
                AND _fact NOT IN (SELECT _fact FROM {wanted} SEMI JOIN {closes} USING (_fact) WHERE system_to IS NULL)
                AS over
            FROM written LEFT JOIN before USING (_fact)
        )
        SELECT count(*) FILTER (stood IS NULL OR (NOT stood AND NOT over)),
            count(*) FILTER (stood <> over), count(*) FILTER (over AND stood IS NOT false)
        FROM judged
    """)[0]
    return new, corrected, retired
