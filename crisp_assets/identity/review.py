"""The doubtful pairs, as rows of `identity_decision.csv` that lack only the decision."""

from crisp_assets.identity.clustering import decisions, identifiers
from crisp_assets.identity.evidence import described, weighed
from crisp_assets.identity.membership import members_of
from crisp_assets.identity.parties import parties_of
from crisp_assets.identity.scoring import probability
from crisp_assets.identity.weights import DOUBT, MATCH
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, union_all

_NAMESAKES = 10  # of the identities that share a profile, this many are offered, or the sheet would grow by the square


def review(warehouse: Warehouse, entities: list[str], limit: int | None) -> Sql:
    rows = union_all(_doubtful(warehouse, entity) for entity in entities)
    order = t"probability DESC NULLS FIRST, entity, left_source, left_key, right_source, right_key"
    return t"FROM ({rows}) ORDER BY {order} LIMIT {limit}"


def _doubtful(warehouse: Warehouse, entity: str) -> Sql:
    """The best pair of parties for each two identities that neither a steward nor their identifiers have settled."""
    engine = warehouse.engine
    held, members = identifiers(engine, warehouse.programme, entity), members_of(entity)
    pairs = engine.temp(
        "doubtful",
        t"""
        WITH party AS (
            SELECT party_id, profile_id, identity_id FROM {parties_of(entity)} JOIN {members} USING (party_id)
        ),
        example AS (
            SELECT profile_id, identity_id, min(party_id) AS party_id FROM party GROUP BY profile_id, identity_id
            QUALIFY row_number() OVER (PARTITION BY profile_id ORDER BY identity_id) <= {_NAMESAKES}
        ),
        identified AS (
            SELECT identity_id, rule, position, value, min(party_id) AS party_id
            FROM {held} JOIN party USING (party_id) GROUP BY ALL
        ),
        by_score AS (
            SELECT l.party_id AS one, r.party_id AS other, l.identity_id AS one_id, r.identity_id AS other_id, score
            FROM sp_core_identity.pair
            JOIN example AS l ON l.profile_id = left_id JOIN example AS r ON r.profile_id = right_id
            WHERE score >= {DOUBT} AND l.identity_id <> r.identity_id
        ),
        forbidden AS (
            SELECT one_id, other_id FROM by_score JOIN identified AS l ON l.identity_id = one_id
            JOIN identified AS r ON r.identity_id = other_id AND (l.rule, l.position) = (r.rule, r.position)
            WHERE l.value <> r.value
        ),
        found AS (
            FROM by_score ANTI JOIN forbidden USING (one_id, other_id)
            UNION ALL SELECT l.party_id, r.party_id, l.identity_id, r.identity_id, NULL
            FROM identified AS l JOIN identified AS r USING (rule, position, value) WHERE l.identity_id < r.identity_id
        ),
        decided AS (
            SELECT list_sort([l.identity_id, r.identity_id]) AS ids FROM {decisions(warehouse.programme, entity)}
            JOIN party AS l ON l.party_id = left_party JOIN party AS r ON r.party_id = right_party
        )
        SELECT least(one, other) AS left_party, greatest(one, other) AS right_party, score
        FROM (SELECT *, list_sort([one_id, other_id]) AS ids FROM found) ANTI JOIN decided USING (ids)
        QUALIFY row_number() OVER (PARTITION BY ids ORDER BY score DESC NULLS FIRST, left_party, right_party) = 1
        """,
    )
    parties = described(warehouse, entity, t"(SELECT unnest([left_party, right_party]) AS party_id FROM {pairs})")
    both = t"""{pairs} AS pair
        JOIN {parties} AS l ON l.party_id = left_party JOIN {parties} AS r ON r.party_id = right_party"""
    profiles = engine.temp("profiles", t"SELECT DISTINCT l.profile_id AS left_id, r.profile_id AS right_id FROM {both}")
    return t"""
        SELECT {entity} AS entity, l.source_system AS left_source, l.party_key AS left_key,
            r.source_system AS right_source, r.party_key AS right_key, CAST(NULL AS VARCHAR) AS decision,
            {probability(t"pair.score")} AS probability,
            CASE WHEN pair.score IS NULL THEN 'an identifier is equal, but is contested'
                WHEN pair.score >= {MATCH} THEN 'they match, but one also matches a party that conflicts'
                WHEN limited THEN 'they could be namesakes, relatives or sister companies'
                ELSE 'the evidence is too weak' END AS reason,
            l.described AS left_values, r.described AS right_values, evidence
        FROM {both}
        LEFT JOIN {weighed(warehouse, entity, profiles)} ON left_id = l.profile_id AND right_id = r.profile_id
    """
