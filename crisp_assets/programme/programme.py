"""All of `rules_data`, loaded and valid."""

# ruff: noqa: RUF012 (pydantic copies defaults)

from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

from pydantic import PositiveInt

from crisp_assets.programme.base import ExpressionField, Names, Spec
from crisp_assets.programme.feeds import Adaptor, Feed, Table
from crisp_assets.programme.formats.yaml_file import Node
from crisp_assets.programme.model import Entity, Model
from crisp_assets.programme.rules import Check, Decision, IdentityDecision, Pass, Split, VocabularyRow

COMPARE_KINDS = (
    "organisation_name", "given_name", "family_name", "person_name", "date", "address", "postcode", "phone", "email",
    "code", "text",
)  # fmt: skip
AXES = ("valid_at", "system_at", "warehouse_at")


class IdentityRule(Spec):
    entity: str
    where: ExpressionField | None = None  # over the entity's stored columns
    identifiers: Names = []
    compare: dict[str, str] = {}  # a stored column, and one of COMPARE_KINDS
    max_cluster: PositiveInt = 50


@dataclass(frozen=True)
class Mart:
    name: str
    sql: str  # one query, with no closing semicolon
    description: str  # the comment at the top
    entities: frozenset[str]  # those it reads through Span
    marts: frozenset[str]  # those it reads, as `name` or `publish.name`
    axes: frozenset[str]  # the columns of `span.as_of` that it may read
    declared: tuple[tuple[str, str], ...]  # the lines such as `-- keys: a, b`, as the word and what follows


@dataclass(frozen=True)
class Programme:
    folder: Path
    model: Model
    feeds: dict[str, Feed]
    passes: list[Pass]  # the enabled ones, in order
    vocabulary: list[VocabularyRow]
    decisions: list[Decision]
    splits: dict[str, Split]
    checks: list[Check]
    identity: dict[str, list[IdentityRule]]  # by entity. A party follows the first rule that it meets
    identity_decisions: list[IdentityDecision]
    marts: dict[str, Mart]  # each after the marts that it reads
    source_of: dict[str, str]  # feed → source system
    zone_of: dict[str, str]  # feed → IANA zone
    # For the file and line of a later problem: `feed_yaml[feed].at("tables", table, "conform", 0, "columns", name)`.
    feed_yaml: dict[str, Node] = field(default_factory=dict, compare=False, repr=False)
    identity_yaml: dict[str, list[Node]] = field(default_factory=dict, compare=False, repr=False)  # by entity

    @property
    def entities(self) -> dict[str, Entity]:
        return self.model.entities

    @cached_property
    def catalogue(self) -> dict[str, list[str]]:
        codes: dict[str, list[str]] = {}
        for row in self.vocabulary:
            if row.row_kind == "CATALOGUE":
                codes.setdefault(row.vocabulary, []).append(row.core_code)
        return {name: list(dict.fromkeys(listed)) for name, listed in codes.items()}

    @property
    def sources(self) -> list[str]:
        return self.catalogue.get("source_system", [])

    def tables(self, source: str | None = None) -> list[Table]:
        feeds = (feed for feed in self.feeds.values() if source in (None, self.source_of[feed.name]))
        return [table for feed in feeds for table in feed.tables.values()]

    def adaptors(self, source: str, entity: str) -> list[tuple[Table, Adaptor]]:
        return [(table, a) for table in self.tables(source) for a in table.conform if a.entity == entity]
