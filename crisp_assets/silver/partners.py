"""Joining rows to their partners, in time that is not quadratic in the number of rows that share a join value.

A subject row has `_at`, a partner has the system period `_since` to `_until`, and both have the join columns and the
valid period `_low` to `_high`. They match if the join values are equal, the partner stands at `_at`, and the valid
periods overlap. A hash join tests every pair with equal values. So where both sides have many rows with one value (a
skewed group), the partners are first aggregated in a segment tree over each time axis, and each subject row is joined
to a summary of its partners.
"""

from collections.abc import Sequence
from typing import Literal

from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, all_of, union_all
from crisp_assets.warehouse.storage import AFTER_TIME, BEFORE_TIME

SKEW_ROW_COUNT = 100  # a group is skewed if both sides have more rows than this
_LEVEL_BITS = 6  # the low bits of a node id, which hold its level in the tree

# What a check needs of its partners' `_value`: the least and the greatest, or the sum over distinct `_identity`.
type Summary = Literal["extremes", "sum"]


def standing_at(time: Sql, alias: str) -> Sql:
    return t"{alias:name}._since <= {time} AND coalesce({time} < {alias:name}._until, true)"


def plan_join(
    engine: Engine, subject: Sql, partners: Sql, columns: Sequence[str], summary: Summary
) -> tuple[Sql, Sql, Sql]:
    """Return the relations to join as `s` and `o`, and the join condition. `columns` are the join columns."""
    equal_values = all_of(t"s.{column:name} = o.{column:name}" for column in columns)
    condition = t"{equal_values} AND {standing_at(t's._at', 'o')} AND s._low < o._high AND o._low < s._high"
    groups = _find_skewed_groups(engine, subject, partners, columns)
    if groups is None:
        return subject, partners, condition

    # A probe is one distinct question. Subject rows with `_probe` 0 are joined to the partners themselves.
    probe_columns = [*columns, "_at", "_low", "_high"]
    probes = engine.temp(
        "probes",
        t"""
        SELECT *, row_number() OVER () AS _probe
        FROM (SELECT DISTINCT _group, {probe_columns:name} FROM {subject} JOIN {groups} USING ({columns:name}))
        """,
    )
    members = engine.temp(
        "members",
        t"""
        SELECT DISTINCT _group, _since, _until, _low, _high, _value{t", _identity" if summary == "sum" else t""}
        FROM {partners} JOIN {groups} USING ({columns:name}) WHERE _value IS NOT NULL
        """,
    )
    summaries = (_sum_members if summary == "sum" else _get_extremes)(engine, probes, members)
    # The valid periods of one row are summed together, so that a line which meets several of them counts once.
    has_one_period = t"count(*) OVER (PARTITION BY _row_id, _identity, _at) = 1" if summary == "sum" else t"true"
    subject = t"""(
        SELECT * REPLACE (CASE WHEN {has_one_period} THEN coalesce(_probe, 0) ELSE 0 END AS _probe)
        FROM {subject} LEFT JOIN (SELECT * EXCLUDE (_group) FROM {probes}) USING ({probe_columns:name})
    )"""
    partners = t"""(
        SELECT {columns:name}, 0 AS _probe, _since, _until, _low, _high, _identity, _value FROM {partners}
        UNION ALL
        SELECT {columns:name}, _probe, {BEFORE_TIME}, NULL, {BEFORE_TIME}, {AFTER_TIME}, NULL, _value
        FROM {summaries} JOIN {probes} USING (_probe)
    )"""
    return subject, partners, t"s._probe = o._probe AND {condition}"


def _find_skewed_groups(engine: Engine, subject: Sql, partners: Sql, columns: Sequence[str]) -> Sql | None:
    """Return a table of the join values of the skewed groups, numbered as `_group`, or None if there are none."""
    rows = t"(FROM {subject} WHERE {all_of(t'{column:name} IS NOT NULL' for column in columns)})"
    for _ in ("subject", "partners"):
        groups = engine.temp(
            "skewed_groups",
            t"""
            SELECT *, row_number() OVER () AS _group
            FROM (SELECT {columns:name} FROM {rows} GROUP BY {columns:name} HAVING count(*) > {SKEW_ROW_COUNT})
            """,
        )
        if not engine.count(groups):
            return None
        rows = t"(FROM {partners} SEMI JOIN {groups} USING ({columns:name}))"
    return groups


def _get_extremes(engine: Engine, probes: Sql, members: Sql) -> Sql:
    """Return the least and the greatest `_value` of each probe's partners, as two rows."""
    matched = _match_nodes(engine, probes, members, t"min(_value) AS _least, max(_value) AS _greatest")
    return engine.temp(
        "summaries", t"SELECT _probe, unnest([min(_least), max(_greatest)]) AS _value FROM {matched} GROUP BY _probe"
    )


def _sum_members(engine: Engine, probes: Sql, members: Sql) -> Sql:
    """Return the sum of `_value` over each probe's partners.

    A partner with one value in several valid periods counts once. A tree cannot tell that, so those are joined.
    """
    classified = engine.temp(
        "classified",
        t"""
        SELECT *, min(_low) OVER line = max(_low) OVER line AS _is_additive FROM {members}
        WINDOW line AS (PARTITION BY _group, _identity, _value)
        """,
    )
    matched = _match_nodes(engine, probes, t"(FROM {classified} WHERE _is_additive)", t"sum(_value) AS _value")
    return engine.temp(
        "summaries",
        t"""
        SELECT _probe, sum(_value) AS _value FROM (
            SELECT _probe, _value FROM {matched}
            UNION ALL
            SELECT _probe, _value FROM (
                SELECT DISTINCT _probe, _identity, _value
                FROM {probes} AS s JOIN (FROM {classified} WHERE NOT _is_additive) AS o ON s._group = o._group
                    AND {standing_at(t"s._at", "o")} AND s._low < o._high AND o._low < s._high
            )
        ) GROUP BY _probe
        """,
    )


def _match_nodes(engine: Engine, probes: Sql, members: Sql, aggregates: Sql) -> Sql:
    """Return `_probe` with the `aggregates` of each tree node that it meets. It meets each partner in exactly one."""
    system_indexes = _index_instants(engine, [(probes, "_at")], [(members, "_since"), (members, "_until")])
    valid_indexes = _index_instants(
        engine, [(probes, "_low"), (members, "_low")], [(probes, "_high"), (members, "_high")]
    )

    def expand_nodes(rows: Sql, column: str, system_columns: list[str], system_nodes: Sql, valid_nodes: Sql) -> Sql:
        joins = t""
        for name in (*system_columns, "_low", "_high"):
            indexes = system_indexes if name in system_columns else valid_indexes
            joins += t"""
                JOIN {indexes} AS {f"{name}_index":name} ON {f"{name}_index":name}._group = rows._group
                    AND {f"{name}_index":name}.instant IS NOT DISTINCT FROM rows.{name:name}
            """
        return t"""(
            SELECT _group, {column:name}, system_node, unnest(valid_nodes) AS valid_node FROM (
                SELECT rows._group, {column:name}, unnest({system_nodes}) AS system_node, {valid_nodes} AS valid_nodes
                FROM {rows} AS rows {joins}
            )
        )"""

    # Two periods overlap if the partner's starts within the probe's, or else the probe's starts within the partner's.
    # The second case has a tree of its own, whose node ids are negative.
    low, high, levels = t"_low_index.index", t"_high_index.index", t"_low_index.levels"
    probe_nodes = expand_nodes(
        probes,
        "_probe",
        ["_at"],
        _get_ancestors(t"_at_index.index", t"_at_index.levels"),
        _concat_trees(_get_covering_nodes(low, high, levels), _get_ancestors(low, levels)),
    )
    member_nodes = expand_nodes(
        members,
        "_value",
        ["_since", "_until"],
        _get_covering_nodes(t"_since_index.index", t"_until_index.index", t"_since_index.levels"),
        _concat_trees(_get_ancestors(low, levels), _get_covering_nodes(t"({low} + 1)", high, levels)),
    )
    node = ["_group", "system_node", "valid_node"]
    return t"""(
        FROM {probe_nodes}
        JOIN (SELECT {node:name}, {aggregates} FROM {member_nodes} GROUP BY {node:name}) USING ({node:name})
    )"""


def _index_instants(engine: Engine, leaves: list[tuple[Sql, str]], bounds: list[tuple[Sql, str]]) -> Sql:
    """Return a table that gives each instant of a group the number of distinct `leaves` before it, as `index`.

    `leaves` and `bounds` are (relation, column) pairs. A null is later than any instant. `levels` is the tree's height.
    """
    instants = union_all(
        t"SELECT _group, {column:name} AS instant, {is_leaf} AS is_leaf FROM {rows}"
        for is_leaf, columns in ((1, leaves), (0, bounds))
        for rows, column in columns
    )
    return engine.temp(
        "indexes",
        t"""
        SELECT _group, instant,
            CAST(sum(is_leaf) OVER (PARTITION BY _group ORDER BY instant NULLS LAST) - is_leaf AS BIGINT) AS index,
            length(bin(CAST(sum(is_leaf) OVER (PARTITION BY _group) AS BIGINT))) AS levels
        FROM (SELECT _group, instant, max(is_leaf) AS is_leaf FROM ({instants}) GROUP BY _group, instant)
        """,
    )


def _get_ancestors(index: Sql, levels: Sql) -> Sql:
    """Return the list of the nodes that contain the leaf `index`."""
    return t"list_transform(range({levels}), lambda _level: {_get_node_id(t'{index} >> _level')})"


def _get_covering_nodes(start: Sql, end: Sql, levels: Sql) -> Sql:
    """Return the list of the largest nodes that together have the leaves from `start` up to `end`, each once."""
    first, last = t"(({start} + (1 << _level) - 1) >> _level)", t"(({end} >> _level) - 1)"
    at_each_level = t"""list_transform(range({levels}), lambda _level: [
        CASE WHEN {first} <= {last} AND {first} % 2 = 1 THEN {_get_node_id(first)} END,
        CASE WHEN {first} <= {last} AND {last} % 2 = 0 THEN {_get_node_id(last)} END
    ])"""
    return t"list_filter(flatten({at_each_level}), lambda _node: _node IS NOT NULL)"


def _get_node_id(offset: Sql) -> Sql:
    return t"((({offset}) << {_LEVEL_BITS}) + _level)"


def _concat_trees(first: Sql, second: Sql) -> Sql:
    return t"list_concat({first}, list_transform({second}, lambda _node: -1 - _node))"
