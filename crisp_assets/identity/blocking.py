"""The pairs of profiles that are worth comparing: those that share a key that few others have."""

from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

from crisp_assets.identity.cleaning import compact
from crisp_assets.identity.fields import FAMILY, GIVEN, ORGANISATION, Field, Matcher
from crisp_assets.identity.organisations import words_of
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, all_of

_TELLING_FIRST = (ORGANISATION, FAMILY, GIVEN, "date", "postcode", "address", "text")
_MOST_COMBINED = 6
_NEIGHBOURS = 3
_SMALL_BOOK = 100_000


class _Key(NamedTuple):
    value: Sql
    weak: bool = False  # strangers often share it, so only its smallest blocks are worth the time
    essential: bool = False  # in a block too large to compare whole, each profile still meets its neighbours
    of_text: bool = False  # it reads the values, and not their hashes


def candidates(engine: Engine, matcher: Matcher, fresh: Sql | None) -> Sql:
    """`left_id` and `right_id`, of which one at least is in `fresh`. With None, every profile is fresh."""
    profiles = engine.count(matcher.profiles)
    largest = min(max(5_000_000 // max(profiles, 1), 20), 200)
    found = engine.temp(
        "found", t"SELECT profile_id AS left_id, profile_id AS right_id FROM {matcher.profiles} LIMIT 0"
    )
    # Many keys read each column, so it is hashed once. No hash is stored, since it may change with the engine.
    hashes = [t"CASE WHEN {f.sql} IS NOT NULL THEN hash({f.sql}) END AS {f.sql}" for f in matcher.fields]
    hashed = engine.temp("hashed", t"SELECT profile_id, {hashes} FROM {matcher.profiles}")
    of_text = [*_name_keys(matcher), *(_loose_keys(matcher) if profiles <= _SMALL_BOOK else ())]
    for key in (*_keys(matcher), *(key._replace(of_text=True) for key in of_text)):
        limit = largest // 5 if key.weak else largest
        keyed = t"(SELECT profile_id, {key.value} AS block FROM {matcher.profiles if key.of_text else hashed})"
        wanted, one_fresh = t"", t"true"
        if fresh:
            fresh_hashed = t"(SELECT {hashes} FROM {fresh})"
            wanted = (
                t"SEMI JOIN (SELECT {key.value} AS block FROM {fresh if key.of_text else fresh_hashed}) USING (block)"
            )
            one_fresh = t"left_id IN (SELECT profile_id FROM {fresh}) OR right_id IN (SELECT profile_id FROM {fresh})"
        with engine.scratch():
            members = engine.temp("members", t"FROM {keyed} {wanted} WHERE block IS NOT NULL")
            blocks = t"SELECT block FROM {members} GROUP BY block HAVING count(*)"
            pairs = t"""
                WITH small AS (FROM {members} SEMI JOIN ({blocks} BETWEEN 2 AND {limit}) USING (block))
                SELECT a.profile_id AS left_id, b.profile_id AS right_id
                FROM small AS a JOIN small AS b ON a.block = b.block AND a.profile_id < b.profile_id
            """
            engine.run(t"INSERT INTO {found} FROM ({pairs}) WHERE {one_fresh}")
            if key.essential:
                after = [t"lead(profile_id, {n + 1}) OVER in_block" for n in range(_NEIGHBOURS)]
                engine.run(t"""
                    INSERT INTO {found} FROM (
                        SELECT least(profile_id, other) AS left_id, greatest(profile_id, other) AS right_id FROM (
                            SELECT profile_id, unnest([{after}]) AS other
                            FROM {members} SEMI JOIN ({blocks} > {limit}) USING (block)
                            JOIN {matcher.profiles} USING (profile_id)
                            WINDOW in_block AS (PARTITION BY block ORDER BY {[f.sql for f in matcher.fields]})
                        ) WHERE other <> profile_id
                    ) WHERE {one_fresh}
                """)
    return engine.temp("candidates", t"SELECT DISTINCT left_id, right_id FROM {found}")


def _keys(matcher: Matcher) -> Iterator[_Key]:
    def together(*fields: Field) -> Sql:
        present = all_of(t"{field.sql} IS NOT NULL" for field in fields)
        return t"CASE WHEN {present} THEN hash({[field.sql for field in fields]}) END"

    for field in matcher.of("code", "email", "phone"):
        yield _Key(together(field))
    telling = [field for kind in _TELLING_FIRST for field in matcher.of(kind)]
    for field in telling:
        if field.kind != ORGANISATION:
            yield _Key(together(field), weak=len(matcher.fields) > 1, essential=len(matcher.fields) == 1)
    for one, other in combinations(telling[:_MOST_COMBINED], 2):
        if (one.kind, other.kind) == (FAMILY, GIVEN):  # in either order
            yield _Key(t"hash({one.sql}) // 2 + hash({other.sql}) // 2 + 0 * {together(one, other)}")
        else:
            yield _Key(together(one, other), weak=other.kind == "text")
    if len(telling) > 2:
        yield _Key(together(*telling[:3]), essential=True)


def _name_keys(matcher: Matcher) -> Iterator[_Key]:
    for field in matcher.of(ORGANISATION):
        letters, words = compact(field.sql), words_of(field.sql)
        yield _Key(letters, essential=True)
        yield _Key(t"left({letters}, 7)", weak=True)
        yield _Key(t"right({letters}, 7)", weak=True)
        yield _Key(t"unnest(string_split({field.sql}, ' '))", weak=True)
        # The words in any order, whole and with each left out: one word may be misspelt, or missing.
        hashes = t"list_transform({words}, lambda word: hash(word) >> 8)"
        less_one = t"list_transform(list_append(hashes, 0), lambda one: nullif(list_sum(hashes) - one, 0))"
        yield _Key(t"unnest(list_transform([{hashes}], lambda hashes: {less_one})[1])")


def _loose_keys(matcher: Matcher) -> Iterator[_Key]:
    """For records with a slip in every field. In a large book, too many strangers share these."""
    for given, family in zip(matcher.of(GIVEN), matcher.of(FAMILY), strict=False):
        for end in (t"left", t"right"):
            yield _Key(t"{end}({given.sql}, 2) || {end}({family.sql}, 2)", weak=True)
    for field in matcher.of("email"):
        yield _Key(t"unnest(string_split({field.sql}, '@'))", weak=True)
    for field in matcher.of(ORGANISATION):
        yield _Key(t"unnest([left({field.sql}, 4), lower(right({field.sql}, 4))])", weak=True)
