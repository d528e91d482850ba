"""Keeps `sp_core_identity.pair` up to date: the pairs of profiles that match, are in doubt, or are apart."""

from datetime import datetime

from crisp_assets.identity import weights
from crisp_assets.identity.blocking import candidates
from crisp_assets.identity.ceilings import MANY_PLACES
from crisp_assets.identity.fields import ORGANISATION, Matcher, matchers
from crisp_assets.identity.parties import parties_of
from crisp_assets.identity.scoring import scored
from crisp_assets.identity.training import can_train, train
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, among


def compare(engine: Engine, matcher: Matcher, fresh: Sql, when: datetime, retrain: bool) -> int:
    """Compares the fresh profiles, or all of them if the weights are new. Returns the number of pairs compared."""
    using, count = weights.in_force(engine, matcher), engine.count(fresh)
    whole = retrain or 0 < count == engine.count(matcher.profiles)
    if whole:
        pairs = _start_again(engine, matcher)
    elif count:
        pairs = candidates(engine, matcher, fresh)
        _reopen_namesakes(engine, matcher, fresh, pairs)
    else:
        pairs = engine.temp("candidates", t"SELECT left_id, right_id FROM sp_core_identity.pair LIMIT 0")
    if (retrain or (count and not using.version)) and can_train(engine, matcher, pairs):
        pairs = pairs if whole else _start_again(engine, matcher)
        with engine.scratch():
            using = train(engine, matcher, pairs, using.version + 1)
        weights.store(engine, matcher, using, when)
    # Parties with one profile are not always one subject, so the profile is compared with itself.
    engine.run(t"""
        INSERT INTO {pairs} SELECT profile_id, profile_id FROM {parties_of(matcher.rule.entity)}
        ANTI JOIN (FROM sp_core_identity.pair WHERE left_id = right_id) ON left_id = profile_id
        WHERE rule = {matcher.number} AND profile_id IS NOT NULL GROUP BY profile_id HAVING count(*) > 1
    """)
    if compared := engine.count(pairs):
        scores = engine.temp(
            "scores", t"SELECT left_id, right_id, score, apart FROM {scored(engine, matcher, using, pairs)}"
        )
        engine.run(t"""
            INSERT INTO sp_core_identity.pair
            SELECT {matcher.rule.entity}, {matcher.key}, left_id, right_id, score, apart
            FROM {scores} WHERE score >= {weights.DOUBT} OR apart OR left_id = right_id
        """)
    return compared


def _start_again(engine: Engine, matcher: Matcher) -> Sql:
    engine.run(t"DELETE FROM sp_core_identity.pair WHERE rule_key = {matcher.key}")
    return candidates(engine, matcher, None)


def _reopen_namesakes(engine: Engine, matcher: Matcher, fresh: Sql, pairs: Sql) -> None:
    """A name that turns up in more places may prove to be several organisations', so its matches are weighed again."""
    for field in matcher.of(ORGANISATION) if matcher.of("address", "postcode") else ():
        spread = engine.temp(
            "spread",
            t"""
            SELECT profile_id FROM {matcher.profiles} SEMI JOIN {fresh} USING ({field.sql})
            QUALIFY count(*) OVER (PARTITION BY {field.sql}) >= {MANY_PLACES}
            """,
        )
        stale = t"""sp_core_identity.pair WHERE score >= {weights.MATCH} AND left_id <> right_id
            AND (left_id IN (FROM {spread}) OR right_id IN (FROM {spread}))"""
        engine.run(t"INSERT INTO {pairs} SELECT left_id, right_id FROM {stale}; DELETE FROM {stale}")


def drop_unreleased(warehouse: Warehouse) -> None:
    """Forgets the profiles and pairs of rules that are gone. Their weights stay, for a rollback."""
    engine = warehouse.engine
    keys = [matcher.key for rules in warehouse.programme.identity.values() for matcher in matchers(rules)]
    for table in engine.column(t"""
        SELECT table_name FROM duckdb_tables() WHERE schema_name = 'sp_core_identity'
        AND starts_with(table_name, 'profile_') AND NOT {among(t"table_name", (f"profile_{key}" for key in keys))}
    """):
        engine.run(t"""
            DROP TABLE sp_core_identity.{table:name};
            DELETE FROM sp_core_identity.pair WHERE rule_key = {table.removeprefix("profile_")}
        """)
