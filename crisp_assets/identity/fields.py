"""How each kind of value is cleaned, and the levels at which two values can agree."""

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

from crisp_assets.identity import cleaning, organisations, words
from crisp_assets.identity.cleaning import compact
from crisp_assets.programme.programme import IdentityRule
from crisp_assets.warehouse.sql import Sql, any_of, joined

ORGANISATION, GIVEN, FAMILY = "organisation_name", "given_name", "family_name"
SAME, CLOSE, SWAPPED, INITIAL, SIMILAR, DIFFERS = "same", "close", "swapped", "initial", "similar", "differs"
PARTLY, FAINTLY = "partly the same", "two digits apart"
# Parts of a name, which can only tell two subjects apart.
LEGAL_FORM, GENERATION, TITLE = "legal_form", "generation", "title"
PLACES = ("address", "postcode", "phone", "email")

_CLEANERS: dict[str, Callable[[Sql], Sql]] = {
    ORGANISATION: organisations.core,
    GIVEN: cleaning.name,
    FAMILY: cleaning.name,
    "date": cleaning.date,
    "address": cleaning.address,
    "postcode": cleaning.code,
    "phone": cleaning.phone,
    "email": cleaning.email,
    "code": cleaning.code,
    "text": cleaning.plain,
}


class Level(NamedTuple):
    """`m` and `u` are built in: how often this is the level of one subject's two records, and of two strangers'."""

    name: str
    holds: Sql
    m: float
    u: float


@dataclass(frozen=True)
class Field:
    column: str  # in the table of profiles. A pair has it with `_l` and `_r`
    label: str
    kind: str
    cleaned: Sql

    def __getitem__(self, suffix: str) -> Sql:
        return t"{f'{self.column}_{suffix}':name}"

    @property
    def sql(self) -> Sql:
        return t"{self.column:name}"


@dataclass(frozen=True)
class Matcher:
    """One rule's comparison. Parties whose cleaned values are all equal share a profile, which is compared once."""

    key: str  # the same for as long as the rule compares the same columns
    number: int  # the rule's place among its entity's
    rule: IdentityRule
    fields: list[Field]

    @property
    def profiles(self) -> Sql:
        return t"sp_core_identity.{f'profile_{self.key}':name}"

    def of(self, *kinds: str) -> list[Field]:
        return [field for field in self.fields if field.kind in kinds]

    @property
    def levelled(self) -> list[Field]:
        """The fields that have levels with `m` and `u`."""
        return [field for field in self.fields if field.kind not in (ORGANISATION, LEGAL_FORM, GENERATION, TITLE)]

    def levels(self, field: Field) -> list[Level]:
        return _levels(field, self)

    def level(self, field: Field) -> Sql:
        tests = joined(" ", (t"WHEN {level.holds} THEN {level.name}" for level in self.levels(field)))
        return t"CASE WHEN {field['l']} IS NULL OR {field['r']} IS NULL THEN NULL {tests} END"


def matchers(rules: list[IdentityRule]) -> list[Matcher]:
    found = []
    for number, rule in enumerate(rules):
        twins = sum(earlier.compare == rule.compare for earlier in rules[:number])
        key = hashlib.sha256(json.dumps([rule.entity, rule.compare, twins], sort_keys=True).encode()).hexdigest()[:12]
        fields = [Field(f"f{n}", *part) for n, part in enumerate(_parts(rule))]
        found.append(Matcher(key, number, rule, fields))
    return found


def _parts(rule: IdentityRule) -> Iterator[tuple[str, str, Sql]]:
    names = []
    for column, kind in sorted(rule.compare.items()):
        value = t"left(CAST({column:name} AS VARCHAR), 300)"  # comparing takes time by the square of the length
        if kind in ("person_name", GIVEN, FAMILY):
            names.append(value)
        if kind == "person_name":
            yield f"{column} (given)", GIVEN, cleaning.given_part(value)
            yield f"{column} (family)", FAMILY, cleaning.family_part(value)
            continue
        yield column, kind, _CLEANERS[kind](value)
        if kind == ORGANISATION:
            yield f"{column} (legal form)", LEGAL_FORM, organisations.legal_form(value)
    if names:
        yield GENERATION, GENERATION, t"coalesce({[cleaning.generation(name) for name in names]})"
        yield TITLE, TITLE, t"coalesce({[cleaning.titled_sex(name) for name in names]})"


def _slip(left: Sql, right: Sql, shortest: int, edits: int = 1) -> Sql:
    """Jaro is far cheaper than the edit distance, and rules out nearly every pair."""
    return t"""CASE WHEN greatest(length({left}), length({right})) >= {shortest}
        AND jaro_similarity({left}, {right}) >= 0.7 THEN damerau_levenshtein({left}, {right}) <= {edits}
        ELSE false END"""


def _levels(field: Field, matcher: Matcher) -> list[Level]:
    left, right = field["l"], field["r"]
    same, jaro = t"{compact(left)} = {compact(right)}", t"jaro_winkler_similarity({left}, {right})"
    padded = [t"' ' || {side} || ' '" for side in (left, right)]
    within = t"(contains({padded}) OR contains({padded[::-1]}))"
    shortest = t"least(length({left}), length({right}))"
    starts = t"(starts_with({left}, {right}) OR starts_with({right}, {left}))"
    numbers_agree = t"{cleaning.swap(left, r'\D')} = {cleaning.swap(right, r'\D')}"

    def formal(name: Sql) -> Sql:
        return cleaning.respelt(name, words.NICKNAMES)

    misspelt = t"""{_slip(left, right, 4)} OR CASE WHEN jaro_similarity({left}, {right}) >= 0.7
        THEN {cleaning.sound(left)} = {cleaning.sound(right)} ELSE false END"""
    levels: list[tuple[str, Sql, float, float]]
    match field.kind:
        case "given_name":
            short_form = t"{shortest} >= 3 AND {starts} OR {formal(left)} = {formal(right)}"
            levels = [
                (SAME, same, 0.83, 0.005),
                (CLOSE, t"{misspelt} OR {shortest} > 1 AND {within} OR {short_form}", 0.1, 0.003),
                (INITIAL, starts, 0.03, 0.003),
                (SIMILAR, t"{jaro} >= 0.85", 0.02, 0.005),
            ]
        case "family_name":
            levels = [
                (SAME, same, 0.86, 0.001),
                (CLOSE, t"{misspelt} OR {shortest} > 3 AND {within}", 0.07, 0.0005),
                (SIMILAR, t"{jaro} >= 0.85", 0.02, 0.002),
            ]
        case "date":
            turned = t"{left} = substr({right}, 1, 4) || substr({right}, 7, 2) || substr({right}, 5, 2)"
            # A date known only to the year is often entered as 1 January.
            year = t"substr({left}, 1, 4) = substr({right}, 1, 4)"
            vague = t"{year} AND (substr({left}, 5) IN ('0101', '') OR substr({right}, 5) IN ('0101', ''))"
            day_and_month = t"length({left}) = 8 AND substr({left}, 5) = substr({right}, 5)"
            century = t"{day_and_month} AND substr({left}, 3) = substr({right}, 3)"
            days = [t"try_strptime({side}, '%Y%m%d')" for side in (left, right)]
            two_digits = t"CASE WHEN length({left}) = length({right}) THEN hamming({left}, {right}) = 2 END"
            near = t"{year} AND substr({left}, 7) = substr({right}, 7) OR abs(date_diff('day', {days})) <= 35"
            levels = [
                (SAME, t"{left} = {right}", 0.9, 0.00005),
                (SWAPPED, t"{turned} OR {century}", 0.015, 0.00003),
                (CLOSE, _slip(left, right, 6), 0.045, 0.0015),
                (SIMILAR, vague, 0.01, 0.0005),
                (PARTLY, t"{day_and_month} OR {near}", 0.006, 0.005),
                (FAINTLY, two_digits, 0.004, 0.015),
            ]
        case "address":
            reordered = t"list_sort(string_split({left}, ' ')) = list_sort(string_split({right}, ' '))"
            lines = [other for other in matcher.of("address") if other is not field]
            crossed = any_of(t"{left} = {other['r']} OR {right} = {other['l']}" for other in lines)
            alike = t"{_slip(left, right, 5, 2)} OR {shortest} >= 8 AND ({within} OR {reordered})"
            levels = [
                (SAME, same, 0.6, 0.0002),
                (CLOSE, t"CASE WHEN {alike} THEN {numbers_agree} OR {within} ELSE false END", 0.15, 0.0003),
                (SWAPPED, crossed, 0.01, 0.0001),
                (SIMILAR, t"{shortest} >= 5 AND {jaro} >= 0.88", 0.06, 0.003),
            ]
        case "postcode":
            levels = [
                (SAME, t"{left} = {right} OR {shortest} >= 5 AND {starts}", 0.78, 0.001),
                (CLOSE, _slip(left, right, 4), 0.06, 0.01),
            ]
        case "phone":
            levels = [(SAME, t"{left} = {right}", 0.7, 0.00001), (CLOSE, _slip(left, right, 7), 0.03, 0.0001)]
        case "email":
            mailbox = t"split_part({left}, '@', 1) = split_part({right}, '@', 1)"
            levels = [
                (SAME, t"{left} = {right}", 0.7, 0.00001),
                (CLOSE, t"CASE WHEN {_slip(left, right, 8)} THEN {numbers_agree} END", 0.04, 0.0001),
                (SIMILAR, t"{mailbox} OR {jaro} >= 0.93", 0.06, 0.002),
            ]
        case "code":
            levels = [(SAME, t"{left} = {right}", 0.9, 0.00001), (CLOSE, _slip(left, right, 6), 0.04, 0.0002)]
        case _:
            levels = [
                (SAME, same, 0.75, 0.05),
                (CLOSE, t"{_slip(left, right, 5, 2)} OR {shortest} >= 4 AND {within}", 0.1, 0.01),
            ]
    rest = (DIFFERS, t"true", 1 - sum(level[2] for level in levels), 1 - sum(level[3] for level in levels))
    return [Level(*level) for level in (*levels, rest)]
