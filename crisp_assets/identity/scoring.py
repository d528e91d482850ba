"""The score of a pair of profiles: the odds, in bits, that they are one subject.

Each field adds log2(m / u) for its level, as in Splink, and the sum is held under a ceiling.
"""

from math import log2

from crisp_assets.identity import organisations
from crisp_assets.identity.ceilings import MIN_PERSONAL_CODE_LENGTH, ceiling, personal, registered, total
from crisp_assets.identity.fields import FAMILY, GIVEN, LEGAL_FORM, ORGANISATION, SAME, Field, Matcher
from crisp_assets.identity.weights import MATCH, Weights
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, joined

SWAP_BITS = -4  # about one second record in twenty has the given name and the family name in each other's place
_EMPLOYER_BITS = 8  # the most that an organisation's name tells of a person, and half as much against
_MAX_ALIAS_PROFILES = 8  # a code or email address in more profiles than this is not one person's
_PRIOR_PROFILES = 1000  # the built-in frequency of a value counts for as much as this many profiles


def scored(engine: Engine, matcher: Matcher, weights: Weights, pairs: Sql, *, review_undated: bool = True) -> Sql:
    """The pairs with each field's values, level and weight; `total`, `ceiling`, `score`; and `apart`.

    A pair that is `apart` is two subjects who resemble each other, and no chain of scores may join them.
    Store the result before filtering it: a filter that is pushed down works out every step again.
    """
    profiles = engine.count(matcher.profiles)
    prior = round(weights.prior(profiles), 4)
    sides = _sides(engine, matcher, weights, pairs, profiles)
    columns = [name for name in engine.types(t"FROM {sides}") if name != "profile_id"]
    both = {f"{name}_{side}": t"{side:name}.{name:name}" for side in "lr" for name in columns}
    rows = t"""
        SELECT left_id, right_id, {_named(both)}, {_swapped(matcher)} AS swapped FROM {pairs}
        JOIN {sides} AS l ON l.profile_id = left_id JOIN {sides} AS r ON r.profile_id = right_id
    """
    turned = {name: t"{name:name}" for name in ("left_id", "right_id", "swapped", *both)} | _turned_back(matcher)
    rows = t"SELECT {_named(turned)} FROM ({rows})"
    steps = []
    for field in matcher.of(ORGANISATION):
        steps += organisations.comparison(
            field.column, registered(matcher), prior, weights.loose_names, weights.few_groups
        )
    steps.append({f"{field.column}_level": matcher.level(field) for field in matcher.levelled})
    steps.append({f"{field.column}_weight": _weight(field, weights) for field in matcher.levelled})
    weighed = [t"{prior}", t"CASE WHEN swapped THEN {SWAP_BITS} ELSE 0 END", *(f["weight"] for f in matcher.levelled)]
    weighed += [t"CASE WHEN {f['l']} = {f['r']} THEN 1 ELSE 0 END" for f in matcher.of(LEGAL_FORM)]
    weighed += [
        t"""CASE WHEN {personal(matcher)} THEN greatest(least({f["weight"]}, {_EMPLOYER_BITS}), {-_EMPLOYER_BITS / 2})
            ELSE {f["weight"]} END"""
        for f in matcher.of(ORGANISATION)
    ]
    weighed.append(t"move")
    steps.append({"move": _move(matcher)})
    limit = ceiling(matcher, weights, review_undated=review_undated)
    steps.append({"total": t"CAST({total(weighed)} AS DOUBLE)", "ceiling": limit.bits})
    steps.append({"score": t"round(least(total, ceiling), 2)"})
    steps.append({"apart": t"coalesce(score < {MATCH} AND total >= {MATCH} AND {limit.contrary}, false)"})
    for step in filter(None, steps):
        rows = t"SELECT *, {_named(step)} FROM ({rows})"
    return t"({rows})"


def _named(columns: dict[str, Sql]) -> list[Sql]:
    return [t"{value} AS {name:name}" for name, value in columns.items()]


def _move(matcher: Matcher) -> Sql:
    """A move changes the address and the postcode together, so the milder of the two is given back."""
    parts = [t"least({[f['weight'] for f in matcher.of(kind)] or 0})" for kind in ("address", "postcode")]
    return t"greatest(-greatest({parts}), 0)"


def _swapped(matcher: Matcher) -> Sql:
    """A name agrees crosswise, and neither does as they stand."""
    if not (matcher.of(GIVEN) and matcher.of(FAMILY)):
        return t"false"
    given, family = matcher.of(GIVEN)[0].sql, matcher.of(FAMILY)[0].sql
    straight, crossed = (
        [t"jaro_similarity(l.{one}, r.{other})" for one, other in zip((given, family), theirs, strict=True)]
        for theirs in ((given, family), (family, given))
    )
    return t"CASE WHEN greatest({crossed}) >= 0.85 THEN greatest({straight}, 0) < 0.8 ELSE false END"


def _turned_back(matcher: Matcher) -> dict[str, Sql]:
    names = [*matcher.of(GIVEN)[:1], *matcher.of(FAMILY)[:1]]
    return {
        f"{field.column}_{part}": t"CASE WHEN swapped THEN {other[part]} ELSE {field[part]} END"
        for field, other in zip(names, reversed(names), strict=True)
        for part in ("r", "share_r")
    }


def probability(score: Sql) -> Sql:
    return t"round(1 / (1 + pow(2, -{score})), 3)"


def _sides(engine: Engine, matcher: Matcher, weights: Weights, pairs: Sql, profiles: int) -> Sql:
    """The profiles in these pairs, with how common each of their values is among all profiles."""
    used = t"(SELECT unnest([left_id, right_id]) AS profile_id FROM {pairs})"
    sides = engine.temp("sides", t"FROM {matcher.profiles} SEMI JOIN {used} USING (profile_id)")
    added, joins = [t"side.*"], []
    for field in matcher.levelled:
        counts = engine.temp(
            "counts",
            t"""
            SELECT {field.sql} AS value, count(*) AS sharing FROM {matcher.profiles}
            SEMI JOIN {sides} USING ({field.sql}) GROUP BY 1 HAVING count(*) > 2
            """,
        )
        filled = engine.value(t"SELECT count({field.sql}) FROM {matcher.profiles}")
        usual = t"CAST({weights.u[field.label][SAME]} AS DOUBLE)"
        if field.kind in ("code", "address") and not weights.version:  # it may be a sex, or a house number
            usual = t"""CASE WHEN length({field.sql}) < 4 OR {field.kind == "code"}
                AND NOT regexp_matches({field.sql}, {r"\d"}) THEN 0.1 ELSE {usual} END"""
        others = t"coalesce({field['counts']}.sharing, 2) - 1.5"
        added.append(t"({others} + {_PRIOR_PROFILES} * {usual}) / {filled + _PRIOR_PROFILES} AS {field['share']}")
        joins.append(t"LEFT JOIN {counts} AS {field['counts']} ON {field['counts']}.value = {field.sql}")
    for given in matcher.of(GIVEN)[:1]:
        for field in matcher.of("code", "email"):  # `aliases`: the given names of all profiles with this value
            added.append(t"{field['names']}.aliases AS {field['aliases']}")
            joins.append(t"""LEFT JOIN (
                SELECT {field.sql} AS value, list({given.sql}) AS aliases
                FROM {matcher.profiles} SEMI JOIN {sides} USING ({field.sql})
                WHERE length({field.sql}) >= {MIN_PERSONAL_CODE_LENGTH}
                GROUP BY 1 HAVING count(*) BETWEEN 2 AND {_MAX_ALIAS_PROFILES}
            ) AS {field["names"]} ON {field["names"]}.value = {field.sql}""")
    for field in matcher.of(ORGANISATION):
        wanted = t"(SELECT {field.sql} AS name FROM {sides})"
        bits = organisations.word_bits(matcher.profiles, field.sql, wanted, weights.population(profiles))
        added += [t"{field['bits']}.words AS {field['words']}", t"{field['sites']}.sites AS {field['places']}"]
        where = [place.sql for kind in ("postcode", "address") for place in matcher.of(kind)]
        joins.append(t"""LEFT JOIN (
            SELECT {field.sql} AS name, count(DISTINCT {where[0] if where else None}) AS sites
            FROM {matcher.profiles} SEMI JOIN {sides} USING ({field.sql}) GROUP BY 1
        ) AS {field["sites"]} ON {field["sites"]}.name = {field.sql}""")
        joins.append(t"LEFT JOIN ({bits}) AS {field['bits']} ON {field['bits']}.name = {field.sql}")
    return engine.temp("sides", t"SELECT {added} FROM {sides} AS side {joined(' ', joins)}")


def _weight(field: Field, weights: Weights) -> Sql:
    m, u = weights.m[field.label], weights.u[field.label]
    # Agreeing on a common value tells little, and nearly agreeing on it tells no more.
    exact = t"log2({m[SAME]} / greatest({field['share_l']}, {field['share_r']}))"
    near = joined(" ", (t"WHEN {n} THEN least({round(log2(m[n] / u[n]), 4)}, {exact})" for n in m if n != SAME))
    return t"CASE {field['level']} WHEN {SAME} THEN greatest({exact}, 0) {near} ELSE 0 END"
