"""Reads `identity.yaml`."""

from crisp_assets.programme.formats.specs import build, items, settings
from crisp_assets.programme.formats.yaml_file import Node
from crisp_assets.programme.model import Model
from crisp_assets.programme.problems import Problems, quoted
from crisp_assets.programme.programme import COMPARE_KINDS, IdentityRule
from crisp_assets.programme.readers.model import AN_ENTITY, column_of, readable
from crisp_assets.programme.readers.vocabulary import Vocabulary
from crisp_assets.programme.rules import ELIGIBILITY, ELIGIBLE, INELIGIBLE


def read_identity(
    document: Node | None, model: Model, problems: Problems
) -> tuple[dict[str, list[IdentityRule]], dict[str, list[Node]]]:
    """The rules, and the YAML of each, by entity."""
    rules: dict[str, list[IdentityRule]] = {}
    nodes: dict[str, list[Node]] = {}
    for written in items(document, "the file", problems):
        node = settings(IdentityRule, written, "an identity rule", problems)
        rule = node and build(IdentityRule, node, "an identity rule", problems)
        if not node or not rule:
            continue
        for name, kind in rule.compare.items():
            problems.known(node.at("compare", name), kind, COMPARE_KINDS, "a kind of value")
        if not rule.identifiers and not rule.compare:
            problems.add(node.place, "an identity rule needs `identifiers`, `compare` or both")
        if not problems.known(node.at("entity"), rule.entity, model.entities, AN_ENTITY):
            continue
        for earlier, its in zip(rules.get(rule.entity, []), nodes.get(rule.entity, []), strict=True):
            if earlier.where is None or (rule.where and earlier.where.sql == rule.where.sql):
                problems.add(
                    node.at("entity"),
                    f"{rule.entity} already has an identity rule, at {its.place}, that takes all of this rule's "
                    "parties. Give each rule its own `where`",
                )
        entity, what = model.entities[rule.entity], column_of(rule.entity)
        for index, name in enumerate(rule.identifiers):
            problems.known(node.at("identifiers", index), name, entity.stored, what)
        for name in rule.compare:
            problems.known(node.at("compare", name), name, entity.stored, what)
        for name in sorted(rule.where.columns if rule.where else ()):
            problems.known(node.at("where"), name, readable(entity), what)
        rules.setdefault(rule.entity, []).append(rule)
        nodes.setdefault(rule.entity, []).append(node)
    return rules, nodes


def check_eligibility(vocabulary: Vocabulary) -> None:
    for code, place in vocabulary.catalogue.get(ELIGIBILITY, {}).items():
        if code not in (ELIGIBLE, INELIGIBLE):
            vocabulary.problems.add(
                place, f"{quoted(code)} is not a code of {ELIGIBILITY}. Use {ELIGIBLE} or {INELIGIBLE}"
            )
