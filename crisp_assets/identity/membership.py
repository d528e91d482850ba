"""Stable identity ids, versioned in warehouse time."""

from collections.abc import Callable
from datetime import datetime

from crisp_assets.identity.clustering import clusters
from crisp_assets.identity.comparing import compare, drop_unreleased
from crisp_assets.identity.digests import run_digest
from crisp_assets.identity.fields import FAMILY, GIVEN, Matcher, matchers
from crisp_assets.identity.parties import parties_of, refresh
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql


def resolve(warehouse: Warehouse, when: datetime | None = None, retrain: bool = False) -> int:
    """Follows the loads since it last ran, of any source. Returns how many parties got a new id."""
    return _resolve(warehouse, when, lambda _: retrain)


def rescore_people(warehouse: Warehouse, when: datetime | None = None) -> int:
    """As `resolve`, but retrains the rules that compare people's names and scores all their pairs again.

    An upgrade calls it in place of `resolve`, since stored pairs keep the scores that an earlier version gave them.
    """
    return _resolve(warehouse, when, lambda matcher: bool(matcher.of(GIVEN, FAMILY)))


def _resolve(warehouse: Warehouse, when: datetime | None, should_retrain: Callable[[Matcher], bool]) -> int:
    engine, programme, moved = warehouse.engine, warehouse.programme, 0
    engine.use_zone(programme.model.timezone)
    for name, rules in programme.identity.items():
        state = (ledger.last_load(engine, [name]), warehouse.release_id)
        runs = engine.rows(t"""
            SELECT load_id, release_id, warehouse_time FROM sp_core_identity.run
            WHERE entity = {name} ORDER BY warehouse_time DESC LIMIT 1
        """)
        load_id, release_id, since = runs[0] if runs else (None, None, None)
        if not state[0] or ((load_id, release_id) == state and not any(map(should_retrain, matchers(rules)))):
            continue
        with engine.transaction(), engine.scratch(), engine.gathering():
            at, listed, compared = when or ledger.next_time(engine), matchers(rules), 0
            if release_id != warehouse.release_id:  # any party may now read differently
                since = None
                drop_unreleased(warehouse)
            fresh = refresh(warehouse, programme.entities[name], listed, since)
            for matcher in (matcher for matcher in listed if matcher.fields):
                with engine.scratch():
                    compared += compare(engine, matcher, fresh[matcher.key], at, should_retrain(matcher))
            moved += _assign(engine, name, clusters(engine, programme, name), at)
            engine.run(t"INSERT INTO sp_core_identity.run SELECT {[at, name, *state, compared, run_digest(name, at)]}")
    return moved


def members_of(entity: str) -> Sql:
    return t"(FROM sp_core_identity.membership WHERE entity = {entity} AND warehouse_to IS NULL)"


def _assign(engine: Engine, entity: str, groups: Sql, when: datetime) -> int:
    """In a split the part with most unretired parties keeps the id, and in a merge the oldest id survives."""
    everyone = engine.temp(
        "everyone",
        t"""
        SELECT party_id, stands, coalesce(cluster, party_id) AS cluster, identity_id, warehouse_from
        FROM {parties_of(entity)} LEFT JOIN {groups} USING (party_id) LEFT JOIN {members_of(entity)} USING (party_id)
        """,
    )
    # A cluster that is exactly one identity needs nothing.
    parties = engine.temp(
        "unsettled",
        t"""
        WITH divided AS (SELECT identity_id FROM {everyone} GROUP BY 1 HAVING min(cluster) <> max(cluster)),
        mixed AS (
            SELECT cluster FROM {everyone} GROUP BY 1
            HAVING min(identity_id) <> max(identity_id) OR count(identity_id) < count(*)
            UNION SELECT cluster FROM {everyone} SEMI JOIN divided USING (identity_id)
        )
        FROM {everyone} SEMI JOIN mixed USING (cluster)
        """,
    )
    heirs = engine.temp(
        "heirs",
        t"""
        SELECT identity_id, cluster, min(identity_id) OVER (PARTITION BY cluster) AS survivor FROM (
            SELECT identity_id, cluster FROM {parties} WHERE identity_id IS NOT NULL
            GROUP BY identity_id, cluster
            QUALIFY 1 = row_number() OVER (
                PARTITION BY identity_id ORDER BY count(*) FILTER (stands) DESC, min(warehouse_from), cluster
            )
        )
        """,
    )
    highest = engine.value(t"SELECT coalesce(max(identity_id), 0) FROM sp_core_identity.membership")
    moves = engine.temp(
        "moves",
        t"""
        SELECT party_id, identity_id AS old_id,
            coalesce(survivor, {highest} + dense_rank() OVER (PARTITION BY survivor IS NULL ORDER BY cluster)) AS new_id
        FROM {parties} LEFT JOIN (SELECT DISTINCT cluster, survivor FROM {heirs}) USING (cluster)
        WHERE survivor IS NULL OR survivor IS DISTINCT FROM identity_id
        """,
    )
    engine.run(t"""
        UPDATE sp_core_identity.membership SET warehouse_to = {when}
        WHERE warehouse_to IS NULL AND party_id IN (SELECT party_id FROM {moves});
        INSERT INTO sp_core_identity.membership
        SELECT entity, source_system, party_key, new_id, {when}, NULL, party_id
        FROM {moves} JOIN sp_core_identity.party USING (party_id);
        INSERT INTO sp_core_identity.merge
        SELECT {entity}, identity_id, survivor, {when} FROM {heirs} WHERE identity_id <> survivor;
        INSERT INTO sp_core_identity.split
        SELECT DISTINCT {entity}, old_id, new_id, {when} FROM {moves}
        JOIN {heirs} ON identity_id = old_id WHERE new_id <> survivor
    """)
    return engine.count(moves)


def identities(warehouse: Warehouse, source: str) -> tuple[int, int]:
    """How many parties the source has, and how many of them are one with another party."""
    parties, linked = warehouse.engine.rows(t"""
        WITH present AS (SELECT source_system, identity_id FROM sp_core_identity.membership WHERE warehouse_to IS NULL),
        shared AS (SELECT identity_id FROM present GROUP BY 1 HAVING count(*) > 1)
        SELECT count(*), count(*) FILTER (identity_id IN (FROM shared))
        FROM present WHERE source_system = {source}
    """)[0]
    return parties, linked
