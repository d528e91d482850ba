"""YAML as a tree of text with line numbers.

No scalar is converted here, so a column named `no` and a version `1.10` stay what they are. The field that a value
fills decides its type.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import yaml

from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.problems import Place, Problems, quoted

MAX_DEPTH = 20
MAX_VALUES = 1_000_000  # with every alias expanded

_LOADER = getattr(yaml, "CBaseLoader", yaml.BaseLoader)


@dataclass
class Node:
    place: Place  # in a mapping, that of its key
    value: str | list[Node] | dict[str, Node]
    null: bool = False  # nothing, `~` or `null`, unquoted
    size: int = 1
    depth: int = 0

    def get(self, step: str | int) -> Node | None:
        if isinstance(self.value, dict):
            return self.value.get(str(step))
        if isinstance(self.value, list) and isinstance(step, int) and step < len(self.value):
            return self.value[step]
        return None

    def at(self, *path: str | int) -> Place:
        """The place of a value below this one, or of the nearest that was written."""
        child = self.get(path[0]) if path else None
        return child.at(*path[1:]) if child else self.place

    def plain(self) -> Any:
        if isinstance(self.value, dict):
            return {key: node.plain() for key, node in self.value.items()}
        return [node.plain() for node in self.value] if isinstance(self.value, list) else self.value


class _Refused(Exception):
    def __init__(self, line: int, message: str) -> None:
        self.line, self.message = line, message


def read_yaml(folder: Folder, file: str) -> Node | None:
    """The file's content, or None once the reason is reported."""
    text = folder.text(file)
    if text is None:
        return None
    try:
        return _Builder(file, text, folder.problems).document()
    except _Refused as refusal:
        folder.problems.add(Place(file, refusal.line), refusal.message)
    except yaml.YAMLError as error:
        line, message = _explain(error, text)
        folder.problems.add(Place(file, line), message)
    return None


def _explain(error: yaml.YAMLError, text: str) -> tuple[int, str]:
    lines = text.split("\n")
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        control = (n for n, line in enumerate(lines, 1) if not line.replace("\t", "").isprintable())
        return next(control, 1), "this is not valid YAML: it holds a control character"
    context = error.context or ""
    unclosed = "quoted scalar" in context or "simple key" in context or "flow" in context
    mark = error.context_mark if unclosed and error.context_mark else error.problem_mark
    index = min(mark.line, len(lines) - 1)
    line = lines[index]
    if re.match(r" *\t", line):
        return index + 1, "YAML does not allow a tab in indentation. Use spaces"
    for number, earlier in enumerate(lines[: index + 1], 1):
        if re.match(r"[ -]*(\w+:)?\xa0", earlier):
            return number, "the line has a no-break space, as text pasted from a page does. Use plain spaces"
    if re.search(r":\s+([*%@`]|['\"].*['\"]\s*[^\s,}\]#]|.*: )", line) and "flow" not in context:
        hint = "Put the whole value in double quotes"
    else:
        hint = "Check the indentation, quotes and brackets"
    return index + 1, f"this is not valid YAML ({' '.join(filter(None, [error.problem, context]))}). {hint}"


class _Builder:
    def __init__(self, file: str, text: str, problems: Problems) -> None:
        self.file, self.problems = file, problems
        self.events: Iterator[Any] = yaml.parse(text, Loader=_LOADER)
        self.anchors: dict[str, Node] = {}

    def document(self) -> Node:
        root = None
        for event in self.events:
            if isinstance(event, yaml.NodeEvent):
                node = self._node(event, 0)
                if root and not node.null:
                    raise _Refused(node.place.line, "a second YAML document starts here. Remove the --- before it")
                root = root or node
        return root or Node(Place(self.file), "", null=True)

    def _node(self, event: Any, depth: int) -> Node:
        place = Place(self.file, event.start_mark.line + 1)
        if isinstance(event, yaml.AliasEvent):
            if event.anchor not in self.anchors:
                raise _Refused(place.line, f"*{event.anchor} names no anchor. Put a value that starts with * in quotes")
            return self.anchors[event.anchor]
        if event.tag and not event.tag.startswith("tag:yaml.org,2002:"):
            self.problems.add(place, f"YAML takes {event.tag} for a tag. Put a value that starts with ! in quotes")
        if isinstance(event, yaml.ScalarEvent):
            null = not event.style and not event.tag and event.value in ("", "~", "null", "Null", "NULL")
            node = Node(place, "null" if null and event.value == "~" else event.value, null)
        elif depth > MAX_DEPTH:
            raise _Refused(place.line, f"the file is nested more than {MAX_DEPTH} levels deep")
        else:
            children = []
            while not isinstance(inner := next(self.events), yaml.CollectionEndEvent):
                children.append(self._node(inner, depth + 1))
            value = (
                children if isinstance(event, yaml.SequenceStartEvent) else self._mapping(children, event.flow_style)
            )
            size, height = sum(c.size for c in children), max((c.depth for c in children), default=0)
            node = Node(place, value, size=size + 1, depth=height + 1)
            if node.size > MAX_VALUES or node.depth > MAX_DEPTH:
                raise _Refused(place.line, f"the file expands past {MAX_VALUES:,} values or {MAX_DEPTH} levels")
        if event.anchor:
            self.anchors[event.anchor] = node
        return node

    def _mapping(self, children: list[Node], flow: bool) -> dict[str, Node]:
        entries: dict[str, Node] = {}
        merged: dict[str, Node] = {}
        pairs = zip(children[::2], children[1::2], strict=True)
        for key, node in pairs:
            if not isinstance(key.value, str):
                raise _Refused(key.place.line, "a key must be a name. Put a value that starts with { or [ in quotes")
            value = node.value
            if flow and isinstance(value, str) and re.search(r"\([^)']*$", value) and "'" not in value:
                value = self._rejoin(key, value, pairs)
            if key.value == "<<":
                for base in value if isinstance(value, list) else [node]:
                    if not isinstance(base.value, dict):
                        raise _Refused(key.place.line, "<< takes an alias of a mapping")
                    merged = base.value | merged
            elif key.value in entries:
                self.problems.add(key.place, f"{quoted(key.value)} is already given at {entries[key.value].place}")
            else:
                entries[key.value] = Node(key.place, value, node.null, node.size, node.depth)
        return merged | entries

    def _rejoin(self, key: Node, start: str, pairs: Iterator[tuple[Node, Node]]) -> str:
        """Between braces a comma ends a value, which cuts `decimal(18,2)` in two."""
        rest, nothing = next(pairs, (key, key))
        whole = f"{start},{rest.value}"
        if nothing.null and re.fullmatch(r"\w+\s*\(\s*\d+\s*,\d+\s*\)", whole):
            return whole
        raise _Refused(key.place.line, f"between braces, a comma cuts off {quoted(start)}. Put the value in quotes")
