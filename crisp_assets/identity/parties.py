"""What Identity knows of each party: its rule, its identifiers and its profile, as Conform last had them."""

from datetime import datetime

from crisp_assets.identity import cleaning
from crisp_assets.identity.eligibility import eligible
from crisp_assets.identity.fields import Matcher
from crisp_assets.programme.model import Entity
from crisp_assets.span.belief import assertions, changed_since
from crisp_assets.span.views import party_key
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, any_of, joined, same


def parties_of(entity: str) -> Sql:
    return t"(FROM sp_core_identity.party WHERE entity = {entity})"


def latest(warehouse: Warehouse, entity: Entity, matchers: list[Matcher], which: Sql) -> Sql:
    """A row for each party among `which` assertions: its last valid period that meets a rule, the first it meets."""
    rules = joined(" ", (t"WHEN {m.rule.where or True} THEN {m.number}" for m in matchers))
    read = list(dict.fromkeys(name for m in matchers for name in (*m.rule.identifiers, *m.rule.compare)))
    return t"""(
        SELECT source_system, {party_key(entity)} AS _key, system_to IS NULL AS _stands, {read:name},
            CASE WHEN system_to IS NOT NULL THEN NULL {rules} END AS _rule,
            {eligible(warehouse.programme, entity)} AS _eligible
        FROM {assertions(entity)} WHERE {which}
        QUALIFY row_number() OVER (
            PARTITION BY source_system, _key ORDER BY _stands DESC, _rule IS NULL, valid_from DESC NULLS LAST
        ) = 1
    )"""


def refresh(warehouse: Warehouse, entity: Entity, matchers: list[Matcher], since: datetime | None) -> dict[str, Sql]:
    """Reads the parties that loads have touched since then, or all. Returns each rule's new profiles, by its key."""
    engine, which = warehouse.engine, t"true"
    if since:
        key = t"(source_system, {party_key(entity)})"
        which = t"{key} IN (SELECT {key} FROM {changed_since(entity, since)})"
    rows = engine.temp("rows", t"FROM {latest(warehouse, entity, matchers, which)}")
    read = engine.temp(
        "read",
        t"""
        SELECT source_system, _key AS party_key, _stands AS stands, _rule AS rule,
            CAST(NULL AS VARCHAR[]) AS identifiers, CAST(NULL AS UBIGINT) AS profile_id
        FROM {rows} WHERE _rule IS NULL
        """,
    )
    fresh = {}
    for matcher in matchers:
        columns = [field.sql for field in matcher.fields]
        identifiers = [cleaning.code(t"{name:name}") for name in matcher.rule.identifiers]
        values = [t"CASE WHEN _eligible THEN {field.cleaned} END AS {field.sql}" for field in matcher.fields]
        cleaned = engine.temp(
            "cleaned",
            t"""
            SELECT *, CASE WHEN {any_of(t"{column} IS NOT NULL" for column in columns)}
                THEN CAST(md5_number(to_json([{[matcher.key, *columns]}])) >> 64 AS UBIGINT) END AS profile_id
            FROM (
                SELECT {[t"source_system, _key, CAST([{identifiers}] AS VARCHAR[]) AS identifiers", *values]}
                FROM {rows} WHERE _rule = {matcher.number}
            )
            """,
        )
        profiles = t"SELECT DISTINCT {[t'profile_id', *columns]} FROM {cleaned}"
        engine.run(t"""
            INSERT INTO {read}
            SELECT source_system, _key, true, {matcher.number}, identifiers, profile_id FROM {cleaned};
            CREATE TABLE IF NOT EXISTS {matcher.profiles} AS {profiles} LIMIT 0
        """)
        fresh[matcher.key] = engine.temp(
            "fresh", t"{profiles} ANTI JOIN {matcher.profiles} USING (profile_id) WHERE profile_id IS NOT NULL"
        )
        engine.run(t"INSERT INTO {matcher.profiles} FROM {fresh[matcher.key]}")
    _store(warehouse, entity.name, read)
    _forget_unused(warehouse, entity.name, matchers)
    return fresh


def _store(warehouse: Warehouse, entity: str, read: Sql) -> None:
    facts = ["stands", "rule", "identifiers", "profile_id"]
    highest = warehouse.engine.value(t"SELECT coalesce(max(party_id), 0) FROM sp_core_identity.party")
    warehouse.engine.run(t"""
        CREATE TEMP TABLE _changed_parties AS
        SELECT coalesce(old.party_id, {highest} + row_number() OVER (
                PARTITION BY old.party_id IS NULL ORDER BY source_system, party_key
            )) AS party_id, new.*
        FROM {read} AS new LEFT JOIN {parties_of(entity)} AS old USING (source_system, party_key)
        WHERE NOT ({same("old", "new", facts)});
        DELETE FROM sp_core_identity.party WHERE party_id IN (SELECT party_id FROM _changed_parties);
        INSERT INTO sp_core_identity.party BY NAME SELECT {entity} AS entity, * FROM _changed_parties;
        DROP TABLE _changed_parties
    """)


def _forget_unused(warehouse: Warehouse, entity: str, matchers: list[Matcher]) -> None:
    """A corrected or retired party takes its profile with it, and the profile its links."""
    engine = warehouse.engine
    used = t"(SELECT profile_id FROM {parties_of(entity)} WHERE profile_id IS NOT NULL)"
    for matcher in matchers:
        gone = engine.temp("gone", t"SELECT profile_id FROM {matcher.profiles} ANTI JOIN {used} USING (profile_id)")
        engine.run(t"""
            DELETE FROM {matcher.profiles} WHERE profile_id IN (FROM {gone});
            DELETE FROM sp_core_identity.pair WHERE left_id IN (FROM {gone}) OR right_id IN (FROM {gone})
        """)
