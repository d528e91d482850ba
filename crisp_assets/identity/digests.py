"""A digest for each of Identity's runs, that shows if the history which it wrote is edited."""

from datetime import datetime

from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql

_WRITTEN = t"""(
    SELECT entity, warehouse_from AS warehouse_time, concat_ws('|', 'joins', party_id, identity_id, source_system,
        party_key) AS entry FROM sp_core_identity.membership
    UNION ALL SELECT entity, warehouse_to, concat_ws('|', 'leaves', party_id, identity_id)
    FROM sp_core_identity.membership WHERE warehouse_to IS NOT NULL
    UNION ALL SELECT entity, warehouse_time, concat_ws('|', 'merge', retired_id, surviving_id)
    FROM sp_core_identity.merge
    UNION ALL SELECT entity, warehouse_time, concat_ws('|', 'split', from_id, to_id) FROM sp_core_identity.split
    UNION ALL SELECT entity, warehouse_time, concat_ws('|', rule_key, version, weights) FROM sp_core_identity.weights
)"""
_SUM = t"CAST(sum(md5_number_lower(entry)) AS VARCHAR)"


def run_digest(entity: str, when: datetime) -> Sql:
    """Null for a run that wrote nothing."""
    return t"(SELECT {_SUM} FROM {_WRITTEN} WHERE entity = {entity} AND warehouse_time = {when})"


def edited_runs(engine: Engine) -> list[tuple[str, datetime | None]]:
    """The entity and time of each run whose rows are not as it wrote them, and of rows that no run wrote."""
    return engine.rows(t"""
        SELECT entity, warehouse_time
        FROM (SELECT entity, warehouse_time, {_SUM} AS found FROM {_WRITTEN} GROUP BY entity, warehouse_time)
        FULL JOIN sp_core_identity.run USING (entity, warehouse_time)
        WHERE found IS DISTINCT FROM digest ORDER BY warehouse_time, entity
    """)
