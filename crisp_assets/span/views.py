"""The `span` schema: macros that take an as-of, and views under the as-of of the session."""

from dataclasses import dataclass
from datetime import datetime

from crisp_assets.programme.model import Entity
from crisp_assets.programme.programme import AXES, Programme
from crisp_assets.span.belief import believed
from crisp_assets.warehouse.clock import AMBIGUOUS_SYSTEM_TIME, AMBIGUOUS_TIME, count_arrival_gaps, resolve_time
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.ledger import LATEST
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.storage import AFTER_TIME, conform_table, overlap

# Over one source's loads. It is the last load's time and not the greatest, since a retraction can take it back.
LAST_STATED = t"arg_max_null(latest_system_time, load_id)"


@dataclass(frozen=True)
class AsOf:
    """With no valid time, every period is read. With no system or warehouse time, the latest is."""

    valid_at: datetime | None = None
    system_at: datetime | None = None
    warehouse_at: datetime | None = None

    def apply(self, engine: Engine) -> None:
        for axis in AXES:
            set_instant(engine, axis, getattr(self, axis))


def set_instant(engine: Engine, name: str, time: datetime | None) -> None:
    engine.run(t"SET VARIABLE {f'crisp_{name}':name} = CAST({time} AS TIMESTAMPTZ)")


def instant(name: str) -> Sql:
    return t"CAST(getvariable({f'crisp_{name}'}) AS TIMESTAMPTZ)"


def party_key(entity: Entity) -> Sql:
    """A fact's key as text, which is how Identity and the holding area name it."""
    parts = [
        t"epoch_us({c:name})" if entity.natives[c].kind == "timestamp" else t"{c:name}" for c in entity.key_columns
    ]
    texts = [t"CAST({part} AS VARCHAR)" for part in parts]
    return texts[0] if len(texts) == 1 else t"CAST(to_json([{texts}]) AS VARCHAR)"


def valid_then(valid_at: Sql) -> Sql:
    time = t"CAST({valid_at} AS TIMESTAMPTZ)"
    return t"({time} IS NULL OR (coalesce(valid_from <= {time}, true) AND coalesce({time} < valid_to, true)))"


class History:
    """What the views read. `crisp diff` puts in its place a history in which a load is only partly applied."""

    def facts(self, entity: Entity, system_at: Sql, warehouse_at: Sql) -> Sql:
        return believed(entity, system_at, warehouse_at)

    def members(self, warehouse_at: Sql) -> Sql:
        return t"""(
            FROM sp_core_identity.membership AS _crisp_member
            WHERE warehouse_from <= {warehouse_at} AND coalesce({warehouse_at} < warehouse_to, true)
        )"""

    def clock(self, warehouse_at: Sql) -> Sql:
        """The warehouse time that `span.as_of` goes by."""
        return warehouse_at

    def entity_at(self, programme: Programme, entity: Entity, valid_at: Sql, system_at: Sql, warehouse_at: Sql) -> Sql:
        system, warehouse = (t"coalesce(CAST({at} AS TIMESTAMPTZ), {AFTER_TIME})" for at in (system_at, warehouse_at))
        columns = [*entity.stored, "source_system", "valid_from", "valid_to", "system_from", "warehouse_from"]
        identity = t""
        if entity.name in programme.identity:
            columns.append("identity_id")
            identity = t"""LEFT JOIN (
                SELECT source_system AS _source, party_key AS _party, identity_id FROM {self.members(warehouse)}
                WHERE entity = {entity.name}
            ) ON _source = source_system AND _party = {party_key(entity)}"""
        facts = self.facts(entity, system, warehouse)
        return t"SELECT {columns:name} FROM {facts} {identity} WHERE {valid_then(valid_at)}"


def _as_instant(argument: Sql, zone: str, cast: Sql = t"CAST") -> Sql:
    """Convert a macro's `argument` to TIMESTAMPTZ. With no offset it is in `zone`, whatever the client's zone."""
    text_with_offset = r":[\d:.]+\s*[A-Za-z+-]"
    has_offset = t"""typeof({argument}) = 'TIMESTAMP WITH TIME ZONE'
        OR typeof({argument}) = 'VARCHAR' AND regexp_matches(CAST({argument} AS VARCHAR), {text_with_offset})"""
    return t"""CASE WHEN {has_offset} THEN {cast}({argument} AS TIMESTAMPTZ)
        ELSE timezone({zone}, {cast}({argument} AS TIMESTAMP)) END"""


def _past(given: Sql, zone: str) -> Sql:
    """A mark, or a time that has passed, as a macro's `warehouse_at`. An answer at a later time could still change."""
    text = t"CAST({given} AS VARCHAR)"
    present = t"greatest(now(), {LATEST}, (SELECT max(warehouse_time) FROM crisp_ledger.mark))"
    return t"""
        SELECT CASE
            WHEN _time IS NULL THEN error('warehouse_at ' || {text} || ' is neither a mark nor a time')
            WHEN _time > {present} THEN error('warehouse_at ' || {text} || ' is in the future')
            ELSE _time END AS _time
        FROM (
            SELECT coalesce(max(warehouse_time), {_as_instant(text, zone, t"TRY_CAST")}) AS _time
            FROM crisp_ledger.mark AS _crisp_mark WHERE name = {text}
        )
    """


def _no_capture(entity: Entity) -> Sql:
    """True, but it fails to bind if a macro's argument is a bare name that the entity has too.

    DuckDB pastes arguments into the body, where such a name would quietly mean the entity's own column.
    """
    table = conform_table(entity.name)
    arguments = t"SELECT concat({AXES:name}) FROM {table} AS your_table, {table} AS its_alias"
    return t"typeof(({arguments})) IS NOT NULL"


def _build_system_time_guard(programme: Programme, entity: Entity, system_at: Sql) -> Sql:
    """Return a condition that is true, or raises an error if a wrong clock made `system_at` ambiguous for `entity`."""
    tables = (table for source in programme.sources for table, _ in programme.adaptors(source, entity.name))
    if (gap_count := count_arrival_gaps(tables, system_at, t"now()")) is None:
        return t"true"
    guard = t"SELECT CASE WHEN {gap_count} = 0 THEN true ELSE error({f'system_at {AMBIGUOUS_SYSTEM_TIME}'}) END"
    return t"CASE WHEN system_at IS NULL THEN true ELSE ({guard}) END"


def create_span(engine: Engine, programme: Programme, database: str, history: History | None = None) -> None:
    """Makes the schema afresh in this database."""
    schema, history = t"{database:name}.span", history or History()
    valid, system, warehouse = map(instant, AXES)
    zone = programme.model.timezone
    as_instant, valid_at, system_at = (_as_instant(name, zone) for name in (t"instant", t"valid_at", t"system_at"))
    clock, entity_at = history.clock(warehouse), history.entity_at
    engine.run(t"""
        DROP SCHEMA IF EXISTS {schema} CASCADE;
        CREATE SCHEMA {schema};
        CREATE VIEW {schema}.as_of AS
        SELECT {valid} AS valid_at,
            -- What a source will believe is not known yet, so a mart must not be valued then.
            CASE WHEN {system} IS NULL THEN stated ELSE least({system}, greatest(known, stated)) END AS system_at,
            known AS warehouse_at
        FROM (
            SELECT max(stated) AS stated, coalesce({clock}, {LATEST}) AS known
            FROM (
                SELECT {LAST_STATED} AS stated FROM crisp_ledger.load
                WHERE warehouse_time <= coalesce({clock}, {AFTER_TIME}) GROUP BY source_system
            )
        );
        CREATE MACRO {schema}.day_of(instant) AS CAST(timezone({programme.model.timezone}, {as_instant}) AS DATE);
        CREATE MACRO {schema}.overlap(one, other) AS {overlap("one", "other")};
        -- These two pass over a null, which is an open end.
        CREATE MACRO {schema}.overlap_from(one, other) AS greatest(one.valid_from, other.valid_from);
        CREATE MACRO {schema}.overlap_to(one, other) AS least(one.valid_to, other.valid_to)
    """)
    resolved = t"coalesce({resolve_time(t'_time', t'now()')}, error({f'warehouse_at {AMBIGUOUS_TIME}'}))"
    past = t"CASE WHEN warehouse_at IS NOT NULL THEN (SELECT {resolved} FROM _crisp_past) END"
    for name, entity in programme.entities.items():
        engine.run(t"""
            CREATE MACRO {schema}.{f"{name}_at":name}(valid_at := NULL, system_at := NULL, warehouse_at := NULL)
            AS TABLE WITH _crisp_past AS ({_past(t"warehouse_at", zone)})
            {entity_at(programme, entity, valid_at, system_at, past)} AND {_no_capture(entity)}
                AND {_build_system_time_guard(programme, entity, system_at)};
            CREATE VIEW {schema}.{name:name} AS {entity_at(programme, entity, valid, system, warehouse)};
            CREATE VIEW {schema}.{f"{name}_timeline":name} AS {entity_at(programme, entity, t"NULL", system, warehouse)}
        """)


def ensure_span(warehouse: Warehouse, entities: list[str], source: str) -> dict[str, int]:
    """Puts back any of the schema that a client dropped, and counts the source's present rows in these entities."""
    engine, programme = warehouse.engine, warehouse.programme
    views = set(engine.column(t"SELECT view_name FROM duckdb_views() WHERE schema_name = 'span'"))
    if not views >= {"as_of", *programme.entities, *(f"{name}_timeline" for name in programme.entities)}:
        with engine.transaction():
            create_span(engine, programme, "crisp")
    return {name: engine.count(t"span.{name:name} WHERE source_system = {source}") for name in entities}
