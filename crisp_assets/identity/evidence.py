"""The values and the weighing of pairs of parties, in words. These hold personal data, and are never logged."""

from crisp_assets.identity import weights
from crisp_assets.identity.fields import GENERATION, LEGAL_FORM, ORGANISATION, TITLE, Matcher, matchers
from crisp_assets.identity.organisations import forms_differ
from crisp_assets.identity.parties import latest, parties_of
from crisp_assets.identity.scoring import SWAP_BITS, scored
from crisp_assets.identity.weights import MATCH
from crisp_assets.span.views import party_key
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, joined, union_all

SEPARATOR = " | "


def described(warehouse: Warehouse, name: str, parties: Sql) -> Sql:
    """The parties whose `party_id` is in `parties`, each with the `described` values that its rule reads."""
    entity, listed = warehouse.programme.entities[name], matchers(warehouse.programme.identity[name])
    wanted = warehouse.engine.temp("wanted", t"FROM {parties_of(name)} SEMI JOIN {parties} USING (party_id)")
    rows = latest(
        warehouse,
        entity,
        listed,
        t"(source_system, {party_key(entity)}) IN (SELECT (source_system, party_key) FROM {wanted})",
    )

    def values(matcher: Matcher) -> Sql:
        columns = dict.fromkeys([*matcher.rule.compare, *matcher.rule.identifiers])
        return t"concat_ws({SEPARATOR}, {[t'{column} || {": "} || {column:name}' for column in columns]})"

    by_rule = joined(" ", (t"WHEN {matcher.number} THEN {values(matcher)}" for matcher in listed))
    return warehouse.engine.temp(
        "described",
        t"""
        SELECT * FROM {wanted} JOIN (
            SELECT source_system, _key AS party_key, _eligible AS eligible, CASE _rule {by_rule} END AS described
            FROM {rows}
        ) USING (source_system, party_key)
        """,
    )


def weighed(warehouse: Warehouse, name: str, pairs: Sql) -> Sql:
    """For pairs of profiles of one rule: `score`, `apart`, `limited` by a ceiling, and each field's `evidence`."""
    engine = warehouse.engine
    queries = [
        t"SELECT left_id, right_id, score, apart, false AS limited, '' AS evidence FROM sp_core_identity.pair LIMIT 0"
    ]
    for matcher in (matcher for matcher in matchers(warehouse.programme.identity[name]) if matcher.fields):
        using = weights.in_force(engine, matcher)
        parts = [
            t"{field.label} || ' ' || {field['level']} || printf(' %+.1f', CAST({field['weight']} AS DOUBLE))"
            for field in (*matcher.of(ORGANISATION), *matcher.levelled)
        ]
        notes = [(t"swapped", f"names swapped {SWAP_BITS:+.1f}")]
        notes += [(forms_differ(f["l"], f["r"]), "legal forms differ") for f in matcher.of(LEGAL_FORM)]
        notes += [(t"{f['l']} = {f['r']}", "legal forms agree +1.0") for f in matcher.of(LEGAL_FORM)]
        notes += [(t"{f['l']} IS DISTINCT FROM {f['r']}", "Jr or Sr differs") for f in matcher.of(GENERATION)]
        notes += [(t"{f['l']} <> {f['r']}", "Mr or Mrs differs") for f in matcher.of(TITLE)]
        parts += [t"CASE WHEN {holds} THEN {note} END" for holds, note in notes]
        parts.append(t"CASE WHEN move > 0 THEN printf('a move counts once %+.1f', CAST(move AS DOUBLE)) END")
        parts.append(t"{f'prior {using.prior(engine.count(matcher.profiles)):+.1f}'}")
        parts.append(t"CASE WHEN ceiling < total THEN printf('ceiling %+.1f', CAST(ceiling AS DOUBLE)) END")
        queries.append(t"""
            SELECT left_id, right_id, score, apart, score < {MATCH} AND total >= {MATCH},
                concat_ws({SEPARATOR}, {parts})
            FROM {scored(engine, matcher, using, pairs)}
        """)
    return engine.temp("weighed", union_all(queries))
