"""The most that a pair can score.

A sum of weights takes the fields to be independent, and they are not for relatives or sister companies, who share a
name and an address. Only what tells such pairs apart can raise the ceiling.
"""

from math import log2
from typing import NamedTuple

from crisp_assets.identity import cleaning, organisations, words
from crisp_assets.identity.fields import (
    CLOSE,
    DIFFERS,
    FAINTLY,
    FAMILY,
    GENERATION,
    GIVEN,
    INITIAL,
    LEGAL_FORM,
    ORGANISATION,
    PARTLY,
    PLACES,
    SAME,
    SIMILAR,
    SWAPPED,
    TITLE,
    Field,
    Matcher,
)
from crisp_assets.identity.weights import DOUBT, MATCH, Weights
from crisp_assets.warehouse.sql import Sql, all_of, any_of, joined

_HELD_BACK, _NO_CEILING = 1, 1000
_SUPPORT = 4.5  # the bits, beside those of the name, without which two people are not merged
_ONE_PLACE = 8  # the bits of address, postcode, phone and email that put two organisations in one place
MANY_PLACES = 4  # a trading name that is found at this many, as a pub's or a church's is, belongs to several
FEW_HOUSEHOLDS = 16  # odds above which a contrary value is more likely a mistake than a relative's
_SIMILAR_CODE_BITS = 4
MIN_PERSONAL_CODE_LENGTH = 5
_LONG_NAME = 6  # from this length, given names with one phonetic key are spellings of one name
_MIN_OMITTED_LETTERS = 3  # by a short form. With fewer, a prefix is often another name: Eva and Evan, Tia and Tiana
_PARENT_AGE_GAP = (15, 80)  # in years. A larger difference between two dates of birth is a typing error
# The most that agreement tells within a household, where a son may have his father's name and twins share a birthday.
_AT_HOME = {GIVEN: 5.0, "date": 5.5, "email": 4.0, "code": 12.0}


class Ceiling(NamedTuple):
    bits: Sql
    contrary: Sql  # what holds the pair back is evidence of two subjects, and not just a lack of evidence


def ceiling(matcher: Matcher, weights: Weights, *, review_undated: bool) -> Ceiling:
    """Where a rule has both kinds of name, a pair with people's names is two people, and the other their employer.

    With `review_undated`, a date of birth on one side only limits the score to the review range.
    """
    if not matcher.of(GIVEN, FAMILY):
        return _of_organisations(matcher, weights) if matcher.of(ORGANISATION) else Ceiling(t"{_NO_CEILING}", t"false")
    people = _of_people(matcher, weights, review_undated)
    if not matcher.of(ORGANISATION):
        return people
    both = zip(people, _of_organisations(matcher, weights), strict=True)
    return Ceiling(*(t"CASE WHEN {personal(matcher)} THEN {one} ELSE {other} END" for one, other in both))


def personal(matcher: Matcher) -> Sql:
    return any_of(t"coalesce({field['l']}, {field['r']}) IS NOT NULL" for field in matcher.of(GIVEN, FAMILY))


def housemates(matcher: Matcher) -> Sql:
    """The pair looks like two people: their given names differ, and nothing of their own agrees."""
    return t"{at_level(matcher.of(GIVEN), DIFFERS)} AND {all_of(t'{_own(f)} <= 1' for f in matcher.of(*_AT_HOME))}"


def have_different_dates(matcher: Matcher) -> Sql:
    """The pair's dates differ by more than a typing error, and no other personal value is the same."""
    return t"{at_level(matcher.of('date'), DIFFERS, FAINTLY)} AND NOT {_share_personal_value(matcher)}"


def _share_personal_value(matcher: Matcher) -> Sql:
    return t"({_share_personal_code(matcher)} OR {at_level(matcher.of('date', 'email'), SAME)})"


def _share_personal_code(matcher: Matcher) -> Sql:
    """A code is the same, and is too long and too rare to be a category."""
    return any_of(t"{_own(field)} > {_SIMILAR_CODE_BITS}" for field in matcher.of("code"))


def one_place(matcher: Matcher) -> Sql:
    return t"{_agreement(matcher.of(*PLACES))} >= {_ONE_PLACE}"


def registered(matcher: Matcher) -> Sql:
    """Two names with their legal forms are as registered, so other words make another company, even at one address."""
    return any_of(t"{field['l']} IS NOT NULL AND {field['r']} IS NOT NULL" for field in matcher.of(LEGAL_FORM))


def at_level(fields: list[Field], *levels: str) -> Sql:
    return any_of(t"coalesce({field['level']} IN ({levels}), false)" for field in fields)


def total(parts: list[Sql]) -> Sql:
    return t"({joined(' + ', parts, empty='0')})"


def _agreement(fields: list[Field]) -> Sql:
    """How rare the values are on which the pair agrees. A namesake would have a similar email address."""
    return total([
        t"""CASE WHEN {f["level"]} = {SAME} THEN -log2(greatest({f["share_l"]}, {f["share_r"]}))
            WHEN {f.kind == "email"} AND {f["level"]} = {SIMILAR} THEN 0 ELSE greatest({f["weight"]}, 0) END"""
        for f in fields
    ])  # fmt: skip


def _own(field: Field) -> Sql:
    """What a field that is a subject's own tells between two subjects at one address."""
    most, level = _AT_HOME[field.kind], field["level"]
    if field.kind == "code":  # a short one is a class, and neighbours may be numbered in a row
        limit = t"""CASE WHEN length({field["l"]}) < {MIN_PERSONAL_CODE_LENGTH} THEN 0
            WHEN {level} = {SAME} THEN {most} ELSE {_SIMILAR_CODE_BITS} END"""
    else:
        limit = t"""CASE WHEN {level} = {SAME} THEN {most} WHEN {level} IN ({SWAPPED}, {CLOSE}) THEN {most - 1}
            WHEN {level} = {INITIAL} THEN 2 WHEN {level} IN ({PARTLY}, {FAINTLY}) THEN -2 ELSE 1 END"""
    return t"least({field['weight']}, {limit})"


def _feminine_form(field: Field) -> Sql:
    """Paul and Paula, or Mario and Maria: a slip apart, and often a couple."""
    tests = (
        t"""length({his}) > 3 AND starts_with({hers}, rtrim({his}, 'O'))
            AND substr({hers}, length(rtrim({his}, 'O')) + 1) IN ({words.FEMININE_ENDINGS})"""
        for his, hers in ((field["l"], field["r"]), (field["r"], field["l"]))
    )
    return any_of(tests)


def _may_be_two_names(field: Field) -> Sql:
    """The given names are not equal, and are not evidently variants of one name.

    One edit is no evidence of a typing error: Jayden and Kayden, Maria and Marina, Kristen and Kirsten.
    """
    left, right = field["l"], field["r"]
    is_long = t"greatest(length({left}), length({right})) >= {_LONG_NAME}"
    variants = [
        t"{cleaning.respelt(left, words.NICKNAMES)} = {cleaning.respelt(right, words.NICKNAMES)}",
        t"{is_long} AND {cleaning.sound(left)} = {cleaning.sound(right)}",
    ]
    for full, short in ((left, right), (right, left)):
        is_abbreviated = t"length({short}) = 1 OR length({full}) - length({short}) >= {_MIN_OMITTED_LETTERS}"
        variants.append(t"starts_with({full}, {short}) AND ({is_abbreviated})")
        variants.append(t"starts_with({full}, {short} || ' ') OR ends_with({full}, ' ' || {short})")  # a middle name
    return t"""CASE WHEN {at_level([field], CLOSE, INITIAL, SIMILAR, DIFFERS)}
        THEN {_feminine_form(field)} OR NOT {any_of(variants)} ELSE false END"""


def _have_aliased_names(matcher: Matcher) -> Sql:
    """One side's code or email address also occurs with the other side's given name, in any profile."""
    return any_of(
        t"coalesce(list_contains({field[f'aliases_{side}']}, {given[other_side]}), false)"
        for given in matcher.of(GIVEN)[:1]
        for field in matcher.of("code", "email")
        for side, other_side in ("lr", "rl")
    )


def _has_parent_age_gap(field: Field) -> Sql:
    """The years of birth could be a parent's and a child's, even if only one digit differs."""
    left, right = (t"TRY_CAST(substr({field[side]}, 1, 4) AS INTEGER)" for side in "lr")
    minimum, maximum = _PARENT_AGE_GAP
    return t"coalesce(abs({left} - {right}) BETWEEN {minimum} AND {maximum}, false)"


def _of_people(matcher: Matcher, weights: Weights, review_undated: bool) -> Ceiling:
    (generation,) = matcher.of(GENERATION)
    (title,) = matcher.of(TITLE)
    his_and_hers = [t"{title['l']} <> {title['r']}"]
    if weights.household_odds < FEW_HOUSEHOLDS:
        his_and_hers += map(_feminine_form, matcher.of(GIVEN))
    couple = t"{any_of(his_and_hers)} AND NOT {at_level(matcher.of('date'), SAME, SWAPPED, CLOSE)}"
    relatives = t"coalesce({generation['l']} <> {generation['r']} OR {couple}, false)"
    own = [_own(field) for field in matcher.of(*_AT_HOME)]
    # A family name is shared at home, so it can only count against.
    against = [t"least({field['weight']}, 0) / 2" for field in matcher.of(FAMILY)]
    against.append(t"CASE WHEN {generation['l']} IS DISTINCT FROM {generation['r']} THEN -2 ELSE 0 END")
    against.append(t"CASE WHEN swapped THEN -1 ELSE 0 END")
    # The odds were counted among families. They say nothing of lodgers and colleagues.
    strangers = t"{housemates(matcher)} AND {at_level(matcher.of(FAMILY), DIFFERS)}"
    odds = t"least({round(log2(weights.household_odds), 4)}, CASE WHEN {strangers} THEN 0 END)"
    at_home = total([odds, *own, *against]) if own else t"{_NO_CEILING}"
    support = [_agreement(matcher.of("date", *PLACES))]
    support += [t"greatest({field['weight']}, 0)" for field in matcher.of(ORGANISATION)]
    # Until they are counted, these may be a sex and a country, which do not add up to anything.
    classes = [_agreement([field]) for field in matcher.of("text", "code")]
    support += classes if weights.version else [t"greatest({[0, *classes]})"]
    # Twins share a date of birth, and a missing date cannot tell a son from his father. A personal code settles both.
    # Training alone never does: it counts relatives in the whole book, and cannot tell which pairs they are.
    one_name = [_share_personal_code(matcher)]
    if weights.household_odds >= FEW_HOUSEHOLDS:
        one_name += [at_level(matcher.of("email"), SAME), _have_aliased_names(matcher)]
    two_names = any_of(map(_may_be_two_names, matcher.of(GIVEN)))
    twins = t"{two_names} AND NOT {any_of(one_name)}"
    age_gap = any_of(map(_has_parent_age_gap, matcher.of("date")))
    parent_and_child = t"{age_gap} AND NOT {_share_personal_value(matcher)}"
    doubts = [t"{total(support)} < {_SUPPORT}", relatives, twins, parent_and_child]
    if review_undated:
        one_undated = any_of(t"({field['l']} IS NULL) <> ({field['r']} IS NULL)" for field in matcher.of("date"))
        doubts.append(t"{one_undated} AND NOT {_share_personal_value(matcher)}")
    if not weights.few_namesakes:
        doubts.append(have_different_dates(matcher))
    held = t"CASE WHEN {any_of(doubts)} THEN {_HELD_BACK} END"
    contrary = at_level(matcher.of(GIVEN, "date"), DIFFERS, PARTLY, FAINTLY)
    two_below = MATCH if weights.household_odds < FEW_HOUSEHOLDS else DOUBT
    two_people = any_of([t"{at_home} < {two_below} AND {contrary}", relatives, twins, parent_and_child])
    return Ceiling(t"least({at_home}, {held})", two_people)


def _of_organisations(matcher: Matcher, weights: Weights) -> Ceiling:
    names, forms, place = matcher.of(ORGANISATION), matcher.of(LEGAL_FORM), one_place(matcher)
    abroad = any_of(organisations.forms_differ(field["l"], field["r"]) for field in forms)
    namesakes = t"""{at_level(matcher.of(*PLACES), DIFFERS)} AND NOT {place}
        AND {all_of(t"coalesce({field['l']}, {field['r']}) IS NULL" for field in forms)}
        AND {any_of(t"greatest({field['places_l']}, {field['places_r']}) >= {MANY_PLACES}" for field in names)}"""
    one_line = at_level(matcher.of("phone", "email"), SAME)
    one_door = at_level(matcher.of("address"), SAME, CLOSE)
    mostly_shared = all_of([one_door, any_of(t"{field['weight']} > 0" for field in names)])
    bits = t"""CASE
        WHEN {abroad} OR {namesakes} THEN {_HELD_BACK}
        WHEN {at_level(names, organisations.SAME, organisations.MISSPELT)}
            OR {at_level(names, organisations.SIMILAR)} AND {place}
            OR {at_level(names, organisations.LONGER)}
                AND ({weights.loose_names} OR {place} AND ({weights.dropped_words} OR NOT {registered(matcher)}))
            OR {at_level(names, organisations.RELATED)} AND {weights.few_groups} AND NOT {registered(matcher)}
                AND ({one_line} OR {mostly_shared})
            THEN {_NO_CEILING}
        WHEN {at_level(names, organisations.DIFFERS)} AND NOT {one_line} THEN {DOUBT - 1}
        ELSE {_HELD_BACK} END"""
    return Ceiling(t"{bits} + {total([t'greatest({_own(field)}, 0)' for field in matcher.of('code')])}", abroad)
