"""Ties in the holding area. A tie is worked out afresh with its fact, so its hold only reports it."""

from crisp_assets.conform.pending import Pending
from crisp_assets.programme.model import Entity
from crisp_assets.silver import archive
from crisp_assets.span.views import party_key
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.sql import Sql, among


def record_ties(pending: Pending) -> None:
    engine = pending.warehouse.engine
    feeds = among(t"feed", {table.feed for table in pending.warehouse.programme.tables(pending.source)})
    for entity in pending.entities():
        ties, mine = pending.table(entity.name, "ties"), t"stage = 'tie' AND entity = {entity.name} AND {feeds}"
        if not engine.count(ties) and not engine.count(t"crisp_ledger.hold WHERE {mine}"):
            continue
        message = (
            f"rows disagree about one {entity.name} and nothing decides between them. Within a table, give it a "
            "`sequence` or a fuller key; between tables, give the adaptors a `precedence`"
        )
        engine.run(t"""
            INSERT INTO crisp_ledger.hold BY NAME
            SELECT {ledger.next_id(engine, "hold") - 1} + row_number() OVER (ORDER BY _fact, _row_id) AS hold_id,
                feed, table_name, _row_id AS row_id, 'ROWS_DISAGREE' AS rule_id, 'tie' AS stage, {message} AS message,
                {f"{entity.name}: "} || _fact AS compared, false AS key_unknown, true AS loadable, false AS stops,
                {entity.name} AS entity, _fact AS fact, {ledger.now()} AS held_at, 0 AS event_id
            FROM (SELECT DISTINCT _row_id, _fact FROM {ties}) AS tie
            JOIN crisp_ledger.file ON file_id = {archive.file_of(t"_row_id")}
            ANTI JOIN (SELECT row_id, fact FROM crisp_ledger.hold WHERE {mine} AND decision IS NULL) AS known
                ON known.row_id = tie._row_id AND known.fact = tie._fact;

            UPDATE crisp_ledger.hold
            SET standing = (
                SELECT CASE bool_or(_open) WHEN true THEN 'open' WHEN false THEN 'superseded' ELSE 'withdrawn' END
                FROM {ties} WHERE _row_id = row_id AND _fact = fact
            )
            WHERE {mine} AND (standing IS NULL OR {_derived_again(pending, entity)})
        """)


def _derived_again(pending: Pending, entity: Entity) -> Sql:
    if pending.state.entities[entity.name]:
        return t"true"
    parts = t"_fact AS {entity.key_columns[0]:name}" if len(entity.key) == 1 else t"unnest(_fact)"
    facts = pending.table(entity.name, "facts")
    if entity.name in pending.state.restamped:
        facts = t"{facts} ANTI JOIN {pending.table(entity.name, 'restamped')} USING (_fact)"
    return t"fact IN (SELECT {party_key(entity)} FROM (SELECT {parts} FROM {facts}))"
