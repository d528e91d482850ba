"""Re-applying changed maps and decision tables. The natives are on the stored rows, so the archive is not read."""

from crisp_assets.conform.pending import Pending
from crisp_assets.programme.model import Entity
from crisp_assets.rules.passes import Stamps
from crisp_assets.silver.adaptors import no_claims
from crisp_assets.span.belief import versions
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, any_of, inline_table, joined
from crisp_assets.warehouse.storage import fact_key


def stamped_now(warehouse: Warehouse, entity: Entity, stored: Sql) -> Stamps:
    """What this release's passes make of stored rows, which must have `_feed`."""
    table = warehouse.engine.temp("stamps", Stamps(warehouse, entity, t"").combinations(stored))
    stamps = Stamps(warehouse, entity, table)
    for rule_pass in warehouse.programme.passes:
        stamps.apply(rule_pass)
    return stamps


def add_restamped(pending: Pending, entity: Entity) -> None:
    """Makes pending every stored fact that the rules would now stamp differently."""
    engine, name, key = pending.warehouse.engine, entity.name, fact_key(entity)
    if pending.state.entities.get(name) or not entity.stamps:
        return
    stored = t"""(
        SELECT {list(entity.natives):name}, {[t"{c:name} AS {f'_was_{c}':name}" for c in entity.stamps]}, valid_from,
            valid_to, system_from, system_to, extensions, source_row_id, source_extract_id,
            extensions.source_feed_code AS _feed
        FROM {versions(entity)} WHERE source_system = {pending.source}
    )"""
    stamps = stamped_now(pending.warehouse, entity, stored)
    differs = any_of(t"{c:name} IS DISTINCT FROM {f'_was_{c}':name}" for c in entity.stamps)
    facts = engine.temp("facts", t"SELECT DISTINCT {key} AS _fact FROM {stamps.stamped(stored)} WHERE {differs}")
    if not engine.count(facts):
        return
    if name not in pending.state.entities:
        pending.state.entities[name] = False
        pending.create(name, "rows", no_claims(entity))
        pending.create(name, "facts", t"FROM {facts} LIMIT 0")
        pending.create(name, "several", t"SELECT hash(_fact) AS _hash FROM {facts} LIMIT 0")
        ties = {"_adaptor": "SMALLINT", "_row_id": "BIGINT", "_fact": "VARCHAR", "_open": "BOOLEAN"}
        pending.create(name, "ties", t"FROM {inline_table(ties, [])}")
    derived = pending.table(name, "facts")
    pending.create(name, "restamped", t"FROM {facts} ANTI JOIN {derived} USING (_fact)")
    engine.run(t"""
        INSERT INTO {pending.table(name, "rows")} BY NAME
        SELECT {list(entity.natives):name}, valid_from, valid_to, system_from, system_to, source_row_id AS _row_id,
            source_extract_id AS _extract_id, extensions.split_index AS _split_index,
            {_adaptor(pending, entity)} AS _adaptor
        FROM {stored} WHERE {key} IN (FROM {pending.table(name, "restamped")});
        INSERT INTO {derived} FROM {pending.table(name, "restamped")}
    """)
    pending.state.restamped.append(name)
    pending.create(name, "stamps", pending.stamps(entity).combinations(pending.rows(entity)))


def _adaptor(pending: Pending, entity: Entity) -> Sql:
    """A row may have outlived a release that put the adaptors in another order."""
    alike = [
        t"""_feed = {table.feed} AND extensions.source_table = {table.name}
            AND extensions.split_rule IS NOT DISTINCT FROM {adaptor.split}"""
        for table, adaptor in pending.warehouse.programme.adaptors(pending.source, entity.name)
    ]
    cases = [t"WHEN {test} AND extensions.adaptor = {number} THEN {number}" for number, test in enumerate(alike)]
    cases += [t"WHEN {test} THEN {number}" for number, test in enumerate(alike)]
    return t"CASE {joined(' ', cases)} ELSE 0 END"
