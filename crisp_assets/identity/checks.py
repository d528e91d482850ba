"""What Identity warns of. Each answer has ids and lines, and none of a party's values."""

from crisp_assets.identity.clustering import decisions
from crisp_assets.identity.membership import members_of
from crisp_assets.warehouse.database import Warehouse


def large_clusters(warehouse: Warehouse, source: str) -> list[tuple[str, int, int]]:
    """The entity, id and size of each identity with a party of this source that is over its rule's limit."""
    found = []
    for entity, rules in warehouse.programme.identity.items():
        limits = [rule.max_cluster for rule in rules]
        members = members_of(entity)
        found += warehouse.engine.rows(t"""
            SELECT {entity}, identity_id, count(*) FROM {members} AS member
            SEMI JOIN (SELECT identity_id FROM {members} GROUP BY 1 HAVING count(*) > {min(limits)}) USING (identity_id)
            JOIN sp_core_identity.party USING (party_id) GROUP BY identity_id
            HAVING count(*) > max([{limits}][rule + 1]) AND bool_or(member.source_system = {source})
            ORDER BY 3 DESC, 2
        """)
    return found


def idle_decisions(warehouse: Warehouse, source: str) -> list[int]:
    """The lines of decisions that name a party which this source has never had."""
    return sorted(
        line
        for entity in {row.entity for row in warehouse.programme.identity_decisions}
        for line in warehouse.engine.column(t"""
            SELECT line FROM {decisions(warehouse.programme, entity)}
            WHERE left_source = {source} AND NOT left_known OR right_source = {source} AND NOT right_known
        """)
    )
