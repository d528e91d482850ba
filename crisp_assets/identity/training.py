"""Learning a rule's weights from its parties, with no labels.

Splink works on samples in a database of its own, in memory, so it leaves nothing in the warehouse or its transaction.
"""

import logging
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from crisp_assets.identity.ceilings import FEW_HOUSEHOLDS, at_level, have_different_dates, housemates, one_place
from crisp_assets.identity.fields import DIFFERS, FAMILY, GIVEN, ORGANISATION, SAME, Field, Matcher
from crisp_assets.identity.organisations import LONGER, MISSPELT, RELATED, SISTER
from crisp_assets.identity.parties import parties_of
from crisp_assets.identity.scoring import scored
from crisp_assets.identity.weights import MATCH, SEED, Weights, built_in
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, all_of, render

FEWEST_PARTIES = 500
_FEWEST_MATCHES, _PROFILES_PER_MATCH = 30, 200
_FEWEST_MISSPELT, _FEWEST_VARIANTS, _VARIANTS_PER_SISTER = 100, 20, 4
# A source with few second records may be followed by another that has the same people.
_LEAST_MATCHES_PER_PARTY, _LEAST_HOUSEHOLD_ODDS = 0.25, 0.25
_RANDOM_PROFILES, _MOST_PAIRS = 700, 100_000
# The built-in figures count for this many pairs, so that a level that the sample lacks keeps a sound weight.
_PRIOR_MATCHES, _PRIOR_STRANGERS, _PRIOR_HOUSEHOLDS = 50, 20_000, 5

type Shares = dict[str, dict[str, float]]


def can_train(engine: Engine, matcher: Matcher, pairs: Sql) -> bool:
    """There are enough parties, and enough second records among the stored pairs and these new ones.

    Weights learnt where nobody has two records would take namesakes for them.
    """
    if len(matcher.levelled) < 2 and not matcher.of(ORGANISATION):
        return False
    matched = t"{parties_of(matcher.rule.entity)} WHERE rule = {matcher.number} AND profile_id IS NOT NULL"
    if engine.count(matched) < FEWEST_PARTIES:
        return False
    with engine.scratch():
        sample, every = _sample(engine, pairs, _MOST_PAIRS // 5)
        found = every * _count(engine, matcher, built_in(matcher), sample, t"score >= {MATCH}")[0]
    found += engine.count(
        t"sp_core_identity.pair WHERE rule_key = {matcher.key} AND score >= {MATCH} AND left_id <> right_id"
    )
    return found >= max(_FEWEST_MATCHES, engine.count(matcher.profiles) / _PROFILES_PER_MATCH)


def _count(engine: Engine, matcher: Matcher, weights: Weights, pairs: Sql, *conditions: Sql) -> tuple[int, ...]:
    """How many pairs meet each condition."""
    # Pairs with one missing date count as matches here, or a source with no dates could never be trained on.
    weights = replace(weights, few_namesakes=True)
    rows = engine.temp("scored", t"FROM {scored(engine, matcher, weights, pairs, review_undated=False)}")
    return engine.rows(t"SELECT {[t'count(*) FILTER ({condition})' for condition in conditions]} FROM {rows}")[0]


def _sample(engine: Engine, pairs: Sql, size: int) -> tuple[Sql, int]:
    """One pair in so many."""
    every = max(engine.count(pairs) // size, 1)
    return engine.temp("sample", t"FROM {pairs} WHERE xor(left_id, right_id) % {every} = 0"), every


def train(engine: Engine, matcher: Matcher, pairs: Sql, version: int) -> Weights:
    """`pairs` are all the candidates."""
    weights = replace(built_in(matcher), version=version)
    if len(matcher.levelled) >= 2:
        weights = replace(weights, u=_blend(weights.u, _PRIOR_STRANGERS, _among_strangers(engine, matcher, weights)))
        seen: dict[str, Counter[str]] = defaultdict(Counter)
        for anchor in _anchors(matcher):
            for label, counts in _among_matches(engine, matcher, weights, anchor).items():
                seen[label].update(counts)
        weights = replace(weights, m=_blend(weights.m, _PRIOR_MATCHES, seen))
    sample, every = _sample(engine, pairs, _MOST_PAIRS)
    learn = _of_organisations if _is_of_organisations(matcher) else _of_people
    return learn(engine, matcher, weights, sample, engine.count(matcher.profiles) / every)


def _is_of_organisations(matcher: Matcher) -> bool:
    return bool(matcher.of(ORGANISATION)) and not matcher.of(GIVEN, FAMILY)


def _of_people(engine: Engine, matcher: Matcher, weights: Weights, pairs: Sql, profiles: float) -> Weights:
    """How common second records are, and how common relatives. `pairs` are the share of that many profiles."""
    weights = replace(weights, smallest_world=FEWEST_PARTIES)
    at_one_home = all_of(
        t"coalesce({field['level']} <> {DIFFERS}, true)" for field in matcher.of(FAMILY, "postcode", "address")
    )
    relative = t"total >= {MATCH - 10} AND {housemates(matcher)} AND {at_one_home}"
    same_name = all_of(at_level([field], SAME) for field in matcher.of(GIVEN, FAMILY))
    namesake = t"{same_name} AND {have_different_dates(matcher)} AND {one_place(matcher)}"
    matches, relatives, namesakes = _count(engine, matcher, weights, pairs, t"score >= {MATCH}", relative, namesake)
    odds = (matches + _PRIOR_HOUSEHOLDS) / (relatives + _PRIOR_HOUSEHOLDS) if matcher.of(GIVEN) else 1.0
    return replace(
        weights,
        matches_per_party=round(max(matches / profiles, _LEAST_MATCHES_PER_PARTY), 4),
        few_namesakes=matches >= FEW_HOUSEHOLDS * (namesakes + 1),
        household_odds=round(max(odds, _LEAST_HOUSEHOLD_ODDS), 4),
    )


def _of_organisations(engine: Engine, matcher: Matcher, weights: Weights, pairs: Sql, profiles: float) -> Weights:
    """In a register, a name with more words is a sister company. Where people type names from memory, they drop a
    word about as often as they misspell one. So names are loose if misspellings are the rule, and are enough to
    account for all the pairs with more words. And groups are few if, of the unlike names at one place, few differ by a
    word such as Holdings or Life. Words are dropped if, at one place, names with more words outnumber all the other
    names that overlap, and misspellings can account for them."""
    field = matcher.of(ORGANISATION)[0]
    names = t"count(DISTINCT (least({field['l']}, {field['r']}), greatest({field['l']}, {field['r']})))"
    rows = engine.temp("scored", t"FROM {scored(engine, matcher, replace(weights, few_groups=True), pairs)}")
    misspelt, longer, variants, sisters, longer_there = engine.rows(t"""
        SELECT {names} FILTER ({at_level([field], MISSPELT)}), {names} FILTER ({at_level([field], LONGER)}),
            {names} FILTER ({at_level([field], LONGER, RELATED)} AND {one_place(matcher)}),
            {names} FILTER ({at_level([field], SISTER)} AND {one_place(matcher)}),
            {names} FILTER ({at_level([field], LONGER)} AND {one_place(matcher)})
        FROM {rows}
    """)[0]
    spellings = engine.value(t"SELECT count(DISTINCT {field.sql}) / greatest(count(*), 1) FROM {matcher.profiles}")
    return replace(
        weights,
        loose_names=misspelt >= max(longer, spellings * profiles, _FEWEST_MISSPELT),
        few_groups=variants >= max(_VARIANTS_PER_SISTER * sisters, _FEWEST_VARIANTS),
        dropped_words=misspelt >= longer_there >= max(variants - longer_there + sisters, _FEWEST_VARIANTS),
    )


def _anchors(matcher: Matcher) -> list[list[Field]]:
    """Fields on which to pair records, so as to learn about the others. Relatives share none of these sets."""
    if _is_of_organisations(matcher):
        return [matcher.of(ORGANISATION)[:1]]
    names = [*matcher.of(GIVEN)[:1], *matcher.of(FAMILY)[:1]]
    own = [field for kind in ("date", "email", "code") for field in matcher.of(kind)][:2]
    # Two fields must be left, since one alone cannot tell matches from namesakes.
    most = 2 if len(matcher.levelled) > 3 else 1
    return [anchor[:most] for anchor in (names, *([field, *names[-1:]] for field in own)) if anchor]


def _among_strangers(engine: Engine, matcher: Matcher, start: Weights) -> Shares:
    rows = t"FROM {matcher.profiles} ORDER BY {_shuffled(t'profile_id')} LIMIT {_RANDOM_PROFILES}"
    pairs = min(engine.count(matcher.profiles), _RANDOM_PROFILES) ** 2 / 2
    with _linker(engine, matcher, matcher.levelled, start, rows) as linker:
        linker.training.estimate_u_using_random_sampling(1e6, seed=SEED, min_count_per_level=None, num_chunks=1)
        return _counts(linker._settings_obj.comparisons, matcher.levelled, "u", pairs)


def _among_matches(engine: Engine, matcher: Matcher, start: Weights, anchor: list[Field]) -> Shares:
    learnt = [field for field in matcher.levelled if field not in anchor]
    keyed = t"""(
        SELECT *, concat_ws('|', {[field.sql for field in anchor]}) AS block FROM {matcher.profiles}
        WHERE {all_of(t"{field.sql} IS NOT NULL" for field in anchor)}
    )"""
    blocks = engine.temp(
        "blocks",
        t"""
        SELECT block, count(*) * (count(*) - 1) // 2 AS pairs FROM {keyed}
        GROUP BY block HAVING count(*) BETWEEN 2 AND 30
        QUALIFY sum(pairs) OVER (ORDER BY {_shuffled(t"block")}) <= {_MOST_PAIRS}
        """,
    )
    pairs = engine.value(t"SELECT sum(pairs) FROM {blocks}")
    if not pairs or len(learnt) < 2:
        return {}
    with _linker(engine, matcher, learnt, start, t"FROM {keyed} SEMI JOIN {blocks} USING (block)") as linker:
        session = linker.training.estimate_parameters_using_expectation_maximisation(
            "l.block = r.block", estimate_without_term_frequencies=True
        )
    found = session._core_model_settings_history[-1]
    return _counts(found.comparisons, learnt, "m", pairs * found.probability_two_random_records_match)


def _shuffled(value: Sql) -> Sql:
    return t"md5({SEED} || ':' || {value})"


@contextmanager
def _linker(engine: Engine, matcher: Matcher, fields: list[Field], start: Weights, rows: Sql) -> Iterator[Any]:
    from splink import DuckDBAPI, Linker

    def levels(field: Field) -> Iterator[dict[str, Any]]:
        yield {"sql_condition": render(t"{field['l']} IS NULL OR {field['r']} IS NULL"), "is_null_level": True}
        for level in matcher.levels(field):
            yield {
                "sql_condition": "ELSE" if level.name == DIFFERS else render(level.holds),
                "label_for_charts": level.name,
                "m_probability": start.m[field.label][level.name],
                "u_probability": start.u[field.label][level.name],
            }

    settings = {
        "link_type": "dedupe_only",
        "unique_id_column_name": "profile_id",
        "probability_two_random_records_match": 0.1,
        "em_convergence": 0.002,
        "max_iterations": 15,
        "comparisons": [{"output_column_name": f.column, "comparison_levels": list(levels(f))} for f in fields],
    }
    logging.getLogger("splink").setLevel(logging.ERROR)  # it warns of each level that a sample lacks
    with Engine().connection as connection:
        sample = DuckDBAPI(connection).register(engine.batches(rows).read_all())
        yield Linker(sample, settings, log_level=None, validate_settings=False)


def _counts(comparisons: list[Any], fields: list[Field], which: str, pairs: float) -> Shares:
    """Splink's shares as numbers of pairs. For a level that it never saw, it has a text or nothing."""
    return {
        field.label: {
            level.label_for_charts: share * float(pairs)
            for level in comparison.comparison_levels
            if isinstance(share := getattr(level, f"_{which}_probability"), float) and not level.is_null_level
        }
        for field, comparison in zip(fields, comparisons, strict=True)
    }


def _blend(prior: Shares, strength: int, seen: dict[str, Any]) -> Shares:
    def blended(shares: dict[str, float], counts: dict[str, float]) -> dict[str, float]:
        total = strength + sum(counts.values())
        return {name: float(f"{(strength * p + counts.get(name, 0)) / total:.4g}") for name, p in shares.items()}

    return {label: blended(shares, seen.get(label, {})) for label, shares in prior.items()}
