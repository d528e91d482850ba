"""Reads `identity_decision.csv`, and refuses decisions that contradict each other."""

import json
import re
from collections import defaultdict, deque
from collections.abc import Collection
from functools import partial

from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.model import Model
from crisp_assets.programme.problems import Problems, quoted
from crisp_assets.programme.readers.vocabulary import Vocabulary
from crisp_assets.programme.rules import SOURCE_SYSTEM, IdentityDecision

FILE = "identity_decision.csv"
PAIR = ("entity", "left_source", "left_key", "right_source", "right_key")
# `crisp identity review` adds these. They are not read.
EVIDENCE = ("probability", "reason", "left_values", "right_values", "evidence")

type Party = tuple[str, str, str]


def read_identity_decisions(
    folder: Folder, model: Model, entities: Collection[str], vocabulary: Vocabulary
) -> list[IdentityDecision]:
    """A row with no decision is a pair that nobody has settled yet, and is passed over."""
    problems, rows = folder.problems, []
    readers = {**dict.fromkeys((*PAIR, *EVIDENCE), str), "decision": cells.choice("same", "different")}
    sheet = read_csv(folder, FILE, Shape(readers, required=(*PAIR, "decision"), may_be_blank=("decision",)))
    sources = {source.lower(): source for source in vocabulary.catalogue.get(SOURCE_SYSTEM, ())}
    for place, values, sound in sheet.records:
        if not sound or "decision" not in values:
            continue
        before, entity = len(problems), values["entity"].lower()
        if not problems.known(place, entity, entities, "an entity with a rule in identity.yaml"):
            continue
        given = {"entity": entity, "decision": values["decision"]}
        parts = len(model.entities[entity].key)
        for source, key in (PAIR[1:3], PAIR[3:]):
            given[source] = sources.get(values[source].lower(), values[source])
            vocabulary.approves(place, SOURCE_SYSTEM, given[source])
            given[key] = problems.parsed(place, key, partial(_key, parts=parts), values[key])
        if len(problems) == before:
            rows.append(IdentityDecision(file=FILE, line=place.line, **given))
    _refuse_contradictions(rows, problems)
    return rows


def _key(cell: str, parts: int) -> str:
    if re.fullmatch(r"\d[.,]\d+E\+\d+", cell):
        raise ValueError(f"{quoted(cell)} is a number that a spreadsheet has rounded. Format the column as text")
    if parts == 1:
        return re.sub(r"^'(?=[=@+-])", "", cell)  # the export's guard against formulas
    try:
        values = json.loads(cell, parse_int=str, parse_float=str)
    except ValueError, RecursionError:
        values = None
    if not isinstance(values, list) or len(values) != parts:
        raise ValueError(f'the key has {parts} columns, so write it as a list, such as ["A","1"], not {quoted(cell)}')
    return json.dumps(values, separators=(",", ":"), ensure_ascii=False)


def _ends(row: IdentityDecision) -> tuple[Party, Party]:
    return (row.entity, row.left_source, row.left_key), (row.entity, row.right_source, row.right_key)


def _refuse_contradictions(rows: list[IdentityDecision], problems: Problems) -> None:
    same: dict[Party, list[tuple[Party, int]]] = defaultdict(list)
    for row in rows:
        left, right = _ends(row)
        if left == right:
            problems.add(row.place, "both sides are one party. Name two")
        elif row.decision == "same":
            same[left].append((right, row.line))
            same[right].append((left, row.line))
    # For each party, the first of its group and the lines that lead there from it.
    reached: dict[Party, tuple[Party, frozenset[int]]] = {}
    for first in (party for party in same if party not in reached):
        reached[first], queue = (first, frozenset()), deque([first])
        while queue:
            party = queue.popleft()
            for other, line in same[party]:
                if other not in reached:
                    reached[other] = (first, reached[party][1] | {line})
                    queue.append(other)
    for row in rows:
        left, right = _ends(row)
        if row.decision == "different" and left != right and left in reached and right in reached:
            (one, way), (other, other_way) = reached[left], reached[right]
            if one == other:
                lines = sorted(way ^ other_way)
                cause = f"line {lines[0]} makes" if len(lines) == 1 else f"lines {', '.join(map(str, lines))} make"
                problems.add(row.place, f"these parties are different here, but {cause} them the same. Remove one row")
