"""A rule's weights: built in, or trained and stored under a version."""

import json
from dataclasses import asdict, dataclass
from datetime import datetime
from math import log2

from crisp_assets.identity.fields import Matcher
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.engine import Engine

SEED = 1
MATCH, DOUBT = round(log2(0.9 / 0.1), 2), round(log2(0.2 / 0.8), 2)  # scores, in bits
# A handful of parties is a sample of a larger world, in which a name can still belong to two.
SMALLEST_WORLD = 10_000


@dataclass(frozen=True)
class Weights:
    m: dict[str, dict[str, float]]  # by field's label, then by level
    u: dict[str, dict[str, float]]
    matches_per_party: float = 0.5
    household_odds: float = 1.0  # that two records of one family and home are one person, and not two
    smallest_world: int = SMALLEST_WORLD
    loose_names: bool = False  # organisations' names are typed so freely that one with more words is a variant
    few_groups: bool = False  # trading names that overlap, at one address, are seldom those of sister companies
    dropped_words: bool = False  # at one address, a registered name with more words is a variant
    few_namesakes: bool = False  # relatives with one name and home are rare, so a different date is only weighed
    version: int = 0  # 0 is built in

    def population(self, profiles: int) -> int:
        return max(profiles, self.smallest_world)

    def prior(self, profiles: int) -> float:
        """The odds, in bits, that two records picked at random are one subject."""
        return log2(2 * self.matches_per_party / self.population(profiles))


def built_in(matcher: Matcher) -> Weights:
    levels = {field.label: matcher.levels(field) for field in matcher.levelled}
    return Weights(
        m={label: {level.name: level.m for level in listed} for label, listed in levels.items()},
        u={label: {level.name: level.u for level in listed} for label, listed in levels.items()},
    )


def in_force(engine: Engine, matcher: Matcher) -> Weights:
    stored = engine.value(
        t"SELECT arg_max(weights, version) FROM sp_core_identity.weights WHERE rule_key = {matcher.key}"
    )
    return Weights(**json.loads(stored)) if stored else built_in(matcher)


def store(engine: Engine, matcher: Matcher, weights: Weights, when: datetime) -> None:
    values = [matcher.rule.entity, matcher.key, weights.version, when, ledger.actor(), SEED]
    engine.run(t"""
        INSERT INTO sp_core_identity.weights
        SELECT {values}, count(*), {json.dumps(asdict(weights))} FROM {matcher.profiles}
    """)
