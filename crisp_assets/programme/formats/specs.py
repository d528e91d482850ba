"""Turns a YAML mapping into a pydantic object, and pydantic's errors into problems."""

import re
from collections.abc import Mapping
from typing import Any

from pydantic import ValidationError

from crisp_assets.programme.base import Spec
from crisp_assets.programme.formats.yaml_file import Node
from crisp_assets.programme.problems import Problems, advice, nearest, quoted

_EXPECTED = {
    "string": "one value",
    "list": "a list, such as [a, b]",
    "dict": "`name: value` pairs",
    "int": "a whole number",
    "float": "a number",
    "bool": "true or false",
}


def entries(node: Node | None, what: str, problems: Problems) -> dict[str, Node]:
    if node is None or node.null:
        return {}
    if not isinstance(node.value, dict):
        problems.add(node.place, f"{what} must be `name: value` pairs, with a space after each colon")
        return {}
    return node.value


def items(node: Node | None, what: str, problems: Problems) -> list[Node]:
    if node is None or node.null:
        return []
    if not isinstance(node.value, list):
        problems.add(node.place, f"{what} must be a list. Start each item with `- `")
        return []
    return node.value


def settings(spec: type[Spec], node: Node, what: str, problems: Problems) -> Node | None:
    """The node with only the keys that `spec` has and that hold a value. None if it is no mapping."""
    given = entries(node, what, problems)
    if not node.null and not isinstance(node.value, dict):
        return None
    allowed = [name for name in spec.model_fields if name not in spec.set_by_loader]
    kept = {}
    for key, child in given.items():
        if key in allowed:
            meant: str | None = key
        else:
            problems.add(child.place, f"{quoted(key)} is not a setting of {what}{advice(key, allowed)}")
            # Carrying on with what was meant avoids a second report that it is missing.
            meant = nearest(key, [name for name in allowed if name not in given], cutoff=0.75)
        if meant and not child.null:
            kept[meant] = child
    return Node(node.place, kept)


def build[S: Spec](spec: type[S], node: Node, what: str, problems: Problems, **given: object) -> S | None:
    """`node` comes from `settings`. `given` holds the fields that are read apart or set by the loader."""
    try:
        return spec.model_validate(node.plain() | given)
    except ValidationError as failure:
        for error in failure.errors():
            path = [step for step in error["loc"] if step != "[key]"]
            problems.add(node.at(*path), _message(error, ".".join(s for s in path if isinstance(s, str)), what))
        return None


def _message(error: Mapping[str, Any], label: str, what: str) -> str:
    kind, value = error["type"], error["input"]
    if kind == "missing":
        return f"{what} needs `{label}`"
    if kind == "value_error":
        return f"{label}: {error['ctx']['error']}"
    if kind == "literal_error":
        choices = re.findall(r"'([^']*)'", error["ctx"]["expected"])
        return f"{label}: {quoted(str(value))} is not allowed{advice(str(value), choices)}"
    found = f", not {quoted(value)}" if isinstance(value, str) else ""
    if expected := _EXPECTED.get(kind.split("_")[0]):
        return f"{label} must be {expected}{found}"
    return f"{label} {error['msg'].removeprefix('Input ').replace('should', 'must')}{found}"
