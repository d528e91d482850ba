"""A patch speaks only for its own valid period, so it ends just that part of its key's earlier patches."""

from crisp_assets.programme.model import Entity
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME, fact_key

_MESSAGE = "two rows of one key and system time disagree about a period. Give the table a `sequence` column"


def cut(entity: Entity, claims: Sql) -> Sql:
    """One adaptor's patches, silent ones included, as claims on the parts of valid time that end together.

    A key's edges cut valid time into pieces, and a patch has a row for each that it covers. Those rows can be many, so
    they hold only numbers and instants.
    """
    return t"""(
        WITH patches AS MATERIALIZED (
            SELECT *, row_number() OVER () AS _patch, coalesce(valid_from, {BEFORE_TIME}) AS _low,
                coalesce(valid_to, {AFTER_TIME}) AS _high, dense_rank() OVER (ORDER BY _key) AS _owner,
                dense_rank() OVER (PARTITION BY _key ORDER BY _stated_at, _sequence, _stated_step) AS _turn,
                count(*) OVER (PARTITION BY _key, _stated_at, _sequence, _stated_step) > 1 AS _accompanied,
                CASE WHEN _gives THEN dense_rank() OVER (PARTITION BY _key ORDER BY {fact_key(entity)}) END AS _fact,
                CASE WHEN _gives THEN dense_rank() OVER (PARTITION BY _key ORDER BY {list(entity.natives):name})
                END AS _values
            FROM {claims}
        ),
        edges AS (
            SELECT _owner, edge, row_number() OVER (ORDER BY _owner, edge) AS piece
            FROM (SELECT DISTINCT _owner, unnest([_low, _high]) AS edge FROM patches WHERE _problem IS NULL)
        ),
        covering AS (
            SELECT _patch, _turn, _accompanied, system_from, _gives, _deleted, _fact, _values, _low, _high,
                unnest(range(opening.piece, closing.piece)) AS piece
            FROM patches
            JOIN edges AS opening ON opening._owner = patches._owner AND opening.edge = _low
            JOIN edges AS closing ON closing._owner = patches._owner AND closing.edge = _high
            WHERE _problem IS NULL
        ),
        clashing AS (
            SELECT _patch FROM covering WHERE _accompanied
            WINDOW said AS (PARTITION BY piece, _turn), of_fact AS (PARTITION BY piece, _turn, _fact)
            QUALIFY min(_values) OVER of_fact <> max(_values) OVER of_fact
                OR (bool_or(_gives) OVER said AND bool_or(_deleted) OVER said)
        ),
        ended AS (
            SELECT piece, _turn, system_from, lead(system_from) OVER (PARTITION BY piece ORDER BY _turn) AS ends_at
            FROM (SELECT DISTINCT piece, _turn, system_from FROM covering)
        ),
        turns AS (
            SELECT piece, _turn, ends_at, row_number() OVER (PARTITION BY piece ORDER BY _turn) AS nth
            FROM ended WHERE coalesce(system_from < ends_at, true)
        ),
        runs AS (
            SELECT _patch, piece, nth, ends_at, _values, _low, _high,
                nth - dense_rank() OVER (PARTITION BY piece, _values ORDER BY nth) AS run
            FROM covering JOIN turns USING (piece, _turn) WHERE _gives
        ),
        -- A patch that changes nothing must not cut the assertion that it repeats, so it takes over that one's shape.
        pieces AS (
            SELECT _patch, piece, ends_at,
                first_value(_low) OVER repeats AS low, first_value(_high) OVER repeats AS high
            FROM runs WINDOW repeats AS (PARTITION BY piece, _values, run ORDER BY nth, _low, _high DESC)
        ),
        parts AS (
            SELECT _patch, ends_at, low, high, min(piece) AS first_piece, max(piece) + 1 AS end_piece
            FROM (
                SELECT *, piece - row_number() OVER (PARTITION BY _patch, ends_at, low, high ORDER BY piece) AS run
                FROM pieces
            )
            GROUP BY _patch, ends_at, low, high, run
        )
        SELECT patches.* REPLACE (
            nullif(opening.edge, {BEFORE_TIME}) AS valid_from, nullif(closing.edge, {AFTER_TIME}) AS valid_to,
            parts.ends_at AS system_to
        ), struct_pack(low := parts.low, high := parts.high, owner := patches._owner) AS _origin
        FROM patches JOIN parts USING (_patch)
        JOIN edges AS opening ON opening.piece = parts.first_piece
        JOIN edges AS closing ON closing.piece = parts.end_piece
        UNION ALL
        SELECT * REPLACE (
            coalesce(_rule, 'PATCHES_DISAGREE') AS _rule, coalesce(_problem, {_MESSAGE}) AS _problem
        ), NULL
        FROM patches WHERE _problem IS NOT NULL OR _patch IN (SELECT _patch FROM clashing)
    )"""
