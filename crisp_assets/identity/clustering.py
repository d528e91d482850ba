"""From links to clusters. A group of linked parties is one cluster unless it holds a conflict."""

from itertools import groupby

from crisp_assets.identity.conflicts import DECIDED, IDENTIFIED, SCORED, Link, Mark, settle
from crisp_assets.identity.fields import FAMILY, ORGANISATION, matchers
from crisp_assets.identity.parties import parties_of
from crisp_assets.identity.weights import MATCH
from crisp_assets.programme.programme import Programme
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, inline_table

MOST_SHARING = 50  # a value that more parties than this have is a default, not an identifier
MOST_NAMES = 7  # and so is one whose parties have more unlike names than this, as a broker's clients have


def decisions(programme: Programme, entity: str) -> Sql:
    """The stewards' rows, with `left_party` and `right_party`: null for a party that is unknown or retired."""
    names = ("left_source", "left_key", "right_source", "right_key", "decision")
    listed = inline_table(
        {"line": "INTEGER"} | dict.fromkeys(names, "VARCHAR"),
        ([row.line, *(getattr(row, n) for n in names)] for row in programme.identity_decisions if row.entity == entity),
    )
    return t"""(
        SELECT decided.*, CASE WHEN l.stands THEN l.party_id END AS left_party,
            CASE WHEN r.stands THEN r.party_id END AS right_party,
            l.party_id IS NOT NULL AS left_known, r.party_id IS NOT NULL AS right_known
        FROM {listed} AS decided
        LEFT JOIN {parties_of(entity)} AS l ON l.source_system = left_source AND l.party_key = left_key
        LEFT JOIN {parties_of(entity)} AS r ON r.source_system = right_source AND r.party_key = right_key
    )"""


def identifiers(engine: Engine, programme: Programme, entity: str) -> Sql:
    """The identifiers that are evidence: `party_id`, `rule`, `position`, `value`, and how many are `sharing` it."""
    held = engine.temp(
        "held",
        t"""
        FROM (
            SELECT party_id, rule, generate_subscripts(identifiers, 1) AS position, unnest(identifiers) AS value
            FROM {parties_of(entity)}
        ) WHERE value IS NOT NULL
        """,
    )
    found = engine.temp(
        "identifiers",
        t"""
        FROM {held} JOIN (
            SELECT rule, position, value, count(*) AS sharing, min(party_id) AS first FROM {held}
            GROUP BY rule, position, value HAVING count(*) <= {MOST_SHARING}
        ) USING (rule, position, value)
        """,
    )
    for matcher in matchers(programme.identity[entity]):
        if matcher.rule.identifiers and (names := matcher.of(ORGANISATION, FAMILY)):
            engine.run(t"""
                DELETE FROM {found} WHERE rule = {matcher.number} AND (position, value) IN (
                    SELECT (position, value) FROM (FROM {found} WHERE sharing > {MOST_NAMES})
                    JOIN sp_core_identity.party USING (party_id) JOIN {matcher.profiles} USING (profile_id)
                    GROUP BY position, value
                    HAVING count(DISTINCT left(coalesce({[name.sql for name in names]}), 3)) > {MOST_NAMES}
                )
            """)
    return found


def _sides(entity: str, which: Sql) -> Sql:
    """The parties on either side of these stored pairs."""
    return t"""(
        SELECT left_id, right_id, score, profile_id, party_id FROM (
            SELECT *, unnest(list_distinct([left_id, right_id])) AS profile_id FROM sp_core_identity.pair
            WHERE entity = {entity} AND {which}
        ) JOIN {parties_of(entity)} USING (profile_id)
    )"""


def all_links(entity: str, decided: Sql, held: Sql) -> Sql:
    """A row for each party of each link. A link is named by its `kind`, its `rank` within the kind, `a` and `b`."""
    return t"""(
        SELECT {DECIDED} AS kind, CAST(0 AS DOUBLE) AS rank, CAST(line AS UBIGINT) AS a, CAST(0 AS UBIGINT) AS b,
            unnest([left_party, right_party]) AS party_id
        FROM {decided} WHERE decision = 'same' AND left_party + right_party IS NOT NULL
        UNION ALL SELECT {IDENTIFIED}, position, CAST(first AS UBIGINT), 0, party_id FROM {held} WHERE sharing > 1
        UNION ALL SELECT {SCORED}, -score, left_id, right_id, party_id FROM {_sides(entity, t"score >= {MATCH}")}
    )"""


def clusters(engine: Engine, programme: Programme, entity: str) -> Sql:
    """`party_id` and `cluster`, which is its lowest party, for each party that has a link."""
    held = identifiers(engine, programme, entity)
    decided = engine.temp("decided", t"FROM {decisions(programme, entity)}")
    links = engine.temp("links", t"FROM {all_links(entity, decided, held)}")
    groups = _connected(
        engine,
        t"""
        SELECT DISTINCT party_id AS one, other FROM {links}
        JOIN (SELECT kind, rank, a, b, min(party_id) AS other FROM {links} GROUP BY ALL) USING (kind, rank, a, b)
        WHERE party_id <> other
        """,
    )
    linked = engine.temp("linked", t"SELECT profile_id FROM sp_core_identity.party SEMI JOIN {groups} USING (party_id)")
    # Two values of one mark are a conflict.
    marks = engine.temp(
        "marks",
        t"""
        SELECT cluster, party_id, kind, mark, value FROM (
            SELECT party_id, {IDENTIFIED} AS kind, rule || ':' || position AS mark, value
            FROM {held} SEMI JOIN {groups} USING (party_id)
            UNION ALL SELECT unnest([left_party, right_party]), {DECIDED}, CAST(line AS VARCHAR), unnest(['l', 'r'])
            FROM {decided} WHERE decision = 'different'
            UNION ALL SELECT party_id, {SCORED}, left_id || ':' || right_id, CAST(profile_id AS VARCHAR)
            FROM {_sides(entity, t"apart AND left_id IN (FROM {linked}) AND right_id IN (FROM {linked})")}
        ) JOIN {groups} USING (party_id)
        WINDOW of_mark AS (PARTITION BY cluster, kind, mark)
        QUALIFY min(value) OVER of_mark <> max(value) OVER of_mark
        """,
    )
    if engine.count(marks):
        _settle_conflicts(engine, groups, links, marks)
    return groups


def _connected(engine: Engine, edges: Sql) -> Sql:
    """Each round joins every cluster to its lowest neighbour, so a long chain takes few rounds."""
    edges = engine.temp("edges", edges)
    groups = engine.temp(
        "groups",
        t"SELECT party_id, party_id AS cluster FROM (SELECT DISTINCT unnest([one, other]) AS party_id FROM {edges})",
    )
    while engine.count(edges):
        lowest = engine.temp("lowest", t"SELECT one AS old, min(other) AS new FROM {edges} GROUP BY one")
        while engine.value(t"UPDATE {lowest} AS near SET new = far.new FROM {lowest} AS far WHERE near.new = far.old"):
            pass
        engine.run(t"UPDATE {groups} SET cluster = new FROM {lowest} WHERE cluster = old")
        edges = engine.temp(
            "edges",
            t"""
            SELECT DISTINCT greatest(x, y) AS one, least(x, y) AS other FROM (
                SELECT coalesce(l.new, one) AS x, coalesce(r.new, other) AS y
                FROM {edges} LEFT JOIN {lowest} AS l ON l.old = one LEFT JOIN {lowest} AS r ON r.old = other
            ) WHERE x <> y
            """,
        )
    return groups


def _settle_conflicts(engine: Engine, groups: Sql, links: Sql, marks: Sql) -> None:
    """Links are taken one at a time here, so this is Python, over the few groups that need it."""
    found: dict[int, list[Mark]] = {}
    for cluster, *mark in engine.rows(t"FROM {marks}"):
        found.setdefault(cluster, []).append(Mark(*mark))
    rows = engine.rows(t"""
        SELECT cluster, kind, rank, list(party_id ORDER BY party_id) AS members
        FROM {links} JOIN {groups} USING (party_id) SEMI JOIN {marks} USING (cluster)
        GROUP BY cluster, kind, rank, a, b ORDER BY cluster, kind, rank, members
    """)
    settled: dict[int, int] = {}
    for cluster, listed in groupby(rows, lambda row: row[0]):
        settled |= settle([Link(*row[1:]) for row in listed], found[cluster])
    parties, roots = (t"CAST({str(list(numbers))} AS BIGINT[])" for numbers in (settled, settled.values()))
    engine.run(t"""
        UPDATE {groups} SET cluster = root FROM (SELECT unnest({parties}) AS party, unnest({roots}) AS root)
        WHERE party_id = party
    """)
