"""Why two parties are, or are not, one; and what became of an id."""

from collections import deque
from collections.abc import Iterator
from typing import Any

from crisp_assets.errors import UsageError
from crisp_assets.identity.clustering import all_links, decisions, identifiers
from crisp_assets.identity.conflicts import DECIDED, IDENTIFIED
from crisp_assets.identity.evidence import SEPARATOR, described, weighed
from crisp_assets.identity.membership import members_of
from crisp_assets.identity.parties import parties_of
from crisp_assets.identity.weights import MATCH
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, portable

type Party = dict[str, Any]


def find_party(warehouse: Warehouse, entity: str, text: str) -> Party:
    """`SOURCE:KEY`, or a key that only one source has."""
    source, _, key = text.partition(":")
    found = _parties(warehouse, entity, t"upper(source_system) = upper({source}) AND party_key = {key}")
    found = found or _parties(warehouse, entity, t"party_key = {text}")
    if not found:
        raise UsageError(f"There is no {entity} '{text}'. Give its key, or SOURCE:KEY.")
    if len(found) > 1:
        raise UsageError(f"Several sources have that key. Give one of: {', '.join(map(_name, found))}.")
    return found[0]


def explain_id(warehouse: Warehouse, entity: str, identity_id: int) -> Iterator[str]:
    engine = warehouse.engine
    current = engine.value(
        t"SELECT current_id FROM sp_core_identity.current_id WHERE entity = {entity} AND identity_id = {identity_id}"
    )
    if current is None:
        raise UsageError(f"No {entity} has ever had the identity_id {identity_id}.")
    if current != identity_id:
        yield f"Identity {identity_id} is retired. It is now identity {current}."
    yield f"Identity {current} has:"
    for party in _parties(warehouse, entity, t"identity_id = {current}"):
        yield f"  {_name(party)}  {_values(party)}"
    yield from engine.column(t"""
        SELECT {portable("warehouse_time", "TIMESTAMPTZ")} || '  ' || event FROM (
            SELECT entity, warehouse_time, [retired_id, surviving_id] AS ids,
                retired_id || ' was merged into ' || surviving_id AS event FROM sp_core_identity.merge
            UNION ALL SELECT entity, warehouse_time, [from_id, to_id], 'part of ' || from_id || ' left for ' || to_id
            FROM sp_core_identity.split
        ) WHERE entity = {entity} AND list_has_any(ids, [{identity_id}, {current}]) ORDER BY warehouse_time, event
    """)


def explain_pair(warehouse: Warehouse, entity: str, left: Party, right: Party) -> Iterator[str]:
    engine, one = warehouse.engine, left["identity_id"] == right["identity_id"]
    yield f"{_name(left)} and {_name(right)} are {'one' if one else 'not one'}."
    for party in (left, right):
        yield f"  {_name(party)}  identity {party['identity_id']}  {_values(party)}"
    held, decided = identifiers(engine, warehouse.programme, entity), decisions(warehouse.programme, entity)
    if one:
        yield from _chain(warehouse, entity, all_links(entity, decided, held), left, right)
    else:
        yield from _obstacles(warehouse, entity, decided, held, left, right)
    if left["rule"] is not None and left["rule"] == right["rule"]:
        yield from _identifiers(warehouse, entity, held, left, right)
        yield from _comparison(warehouse, entity, left, right, one)
    elif None not in (left["rule"], right["rule"]):
        yield "They follow different rules in identity.yaml, so they are not compared."


def _parties(warehouse: Warehouse, entity: str, which: Sql) -> list[Party]:
    members = t"(SELECT party_id, identity_id FROM {members_of(entity)})"
    chosen = t"(FROM {parties_of(entity)} JOIN {members} USING (party_id) WHERE {which})"
    return warehouse.engine.records(t"""
        FROM {described(warehouse, entity, chosen)} JOIN {members} USING (party_id) ORDER BY source_system, party_key
    """)


def _name(party: Party) -> str:
    return f"{party['source_system']}:{party['party_key']}"


def _values(party: Party) -> str:
    if party["rule"] is None:
        return "(meets no rule's `where`)" if party["stands"] else "(retired)"
    return str(party["described"]) + " (kept out of name matching by cluster_eligibility)" * (not party["eligible"])


def _chain(warehouse: Warehouse, entity: str, links: Sql, left: Party, right: Party) -> Iterator[str]:
    """The fewest links that lead from one party to the other."""
    rows = warehouse.engine.rows(t"""
        SELECT kind, rank, a, list(source_system || ':' || party_key ORDER BY party_id)
        FROM {links} JOIN {members_of(entity)} USING (party_id) WHERE identity_id = {left["identity_id"]}
        GROUP BY kind, rank, a, b ORDER BY ALL
    """)
    ways: dict[str, list[str]] = {_name(left): []}
    queue = deque(ways)
    while queue and _name(right) not in ways:
        party = queue.popleft()
        for kind, rank, line, members in (row for row in rows if party in row[3]):
            why = {DECIDED: f"identity_decision.csv:{line}", IDENTIFIED: "an equal identifier"}
            for other in (member for member in members if member not in ways):
                ways[other] = [*ways[party], f"{party} is linked to {other} by {why.get(kind, _odds(-rank))}."]
                queue.append(other)
    yield from ways.get(_name(right), [])


def _obstacles(warehouse: Warehouse, entity: str, decided: Sql, held: Sql, left: Party, right: Party) -> Iterator[str]:
    """What forbids the two identities to merge, whichever of their parties it is about."""
    ours, theirs = (
        t"(SELECT party_id FROM {members_of(entity)} WHERE identity_id = {party['identity_id']})"
        for party in (left, right)
    )
    yield from warehouse.engine.column(t"""
        SELECT format('identity_decision.csv:{{}} says that {{}}:{{}} and {{}}:{{}} are different.',
            line, left_source, left_key, right_source, right_key)
        FROM {decided} WHERE left_party IN {ours} AND right_party IN {theirs}
            OR left_party IN {theirs} AND right_party IN {ours} ORDER BY line
    """)
    for rule, position, one, other in warehouse.engine.rows(t"""
        SELECT DISTINCT rule, position, l.value, r.value FROM {held} AS l JOIN {held} AS r USING (rule, position)
        WHERE l.party_id IN {ours} AND r.party_id IN {theirs} AND l.value <> r.value ORDER BY ALL
    """):
        column = warehouse.programme.identity[entity][rule].identifiers[position - 1]
        yield f"Their identities conflict on {column}: {one} and {other}."


def _identifiers(warehouse: Warehouse, entity: str, held: Sql, left: Party, right: Party) -> Iterator[str]:
    counted = warehouse.engine.column(t"SELECT position FROM {held} WHERE party_id = {left['party_id']}")
    for index, column in enumerate(warehouse.programme.identity[entity][left["rule"]].identifiers):
        values = {left["identifiers"][index], right["identifiers"][index]}
        if None in values:
            yield f"{column} is missing or a placeholder, so it is no evidence."
        elif len(values) == 1:
            common = ", but so many parties have it that it is no evidence"
            yield f"{column} is equal{common * (index + 1 not in counted)}."


def _comparison(warehouse: Warehouse, entity: str, left: Party, right: Party, one: bool) -> Iterator[str]:
    if None in (ids := [left["profile_id"], right["profile_id"]]):
        return
    engine = warehouse.engine
    pair = t"(SELECT CAST({min(ids)} AS UBIGINT) AS left_id, CAST({max(ids)} AS UBIGINT) AS right_id)"
    weighing = weighed(warehouse, entity, pair)
    score, limited, evidence = engine.rows(t"SELECT score, limited, evidence FROM {weighing}")[0]
    stored = engine.value(t"SELECT score FROM sp_core_identity.pair SEMI JOIN {pair} USING (left_id, right_id)")
    yield f"Compared now, they have {_odds(score)}. A match needs {MATCH:+.1f}."
    yield from (f"  {part}" for part in evidence.split(SEPARATOR))
    if limited:
        yield "The ceiling holds the score down: they could be namesakes, relatives or sister companies."
    if stored is not None and (stored >= MATCH) != (score >= MATCH):
        yield f"They had {_odds(stored)} when they were compared, and that stands until `crisp identity train`."
    elif score >= MATCH and stored is None:
        yield "No link is stored: they share no rare value that would pair them, or they scored less when they came."
    elif score >= MATCH and not one:
        yield "The match is not followed, because of a conflict between them or among the parties that they match."


def _odds(score: float) -> str:
    return f"a score of {score:+.1f} (probability {1 / (1 + 2 ** -max(score, -500)):.3f})"
