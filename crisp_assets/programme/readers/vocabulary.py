"""Reads `source_value_map.csv`: the catalogue and the map."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.problems import Place, Problems, quoted
from crisp_assets.programme.readers.windows import clashes, window_cells, window_is_sound
from crisp_assets.programme.rules import SOURCE_SYSTEM, TIMEZONE, VocabularyRow

FILE = "source_value_map.csv"
A_VOCABULARY = f"a vocabulary with CATALOGUE rows in {FILE}"

_MAP_ONLY = frozenset({"native_value", "scope_source_system", "scope_feed", "applies_from", "applies_until"})


@dataclass
class Vocabulary:
    problems: Problems
    rows: list[VocabularyRow] = field(default_factory=list)
    catalogue: dict[str, dict[str, Place]] = field(default_factory=dict)
    complete: bool = True  # false when a row about feeds may have been lost to a reported fault

    def has(self, place: Place, name: str) -> bool:
        return self.problems.known(place, name, self.catalogue, A_VOCABULARY)

    def approves(self, place: Place, name: str, code: str) -> bool:
        """A vocabulary with no catalogue is reported where it is named, not here."""
        return name in self.catalogue and self.problems.known(place, code, self.catalogue[name], _a_code(name))


def read_vocabulary(folder: Folder, zone: tzinfo) -> Vocabulary:
    problems = folder.problems
    shape = Shape(
        {
            "row_kind": cells.choice("CATALOGUE", "MAP"),
            **dict.fromkeys(("spec_type", "spec_entity", "scope_source_system", "scope_feed"), str),
            "native_value": cells.native,
            "core_code": str,
            **window_cells(zone),
        },
        required=("row_kind", "core_code"),
    )
    sheet = read_csv(folder, FILE, shape)
    vocabulary = Vocabulary(problems, complete=sheet.complete)
    if not sheet.complete:
        problems.excuse(A_VOCABULARY)
    for record in sheet.records:
        place, values, sound = record
        name = values.get("spec_type") or values.get("spec_entity")
        faults = list(_faults(values.get("row_kind"), name, set(values))) if sound else []
        for fault in faults:
            problems.add(place, fault)
        if sound and not faults and window_is_sound(record, problems):
            vocabulary.rows.append(row := VocabularyRow(file=FILE, line=place.line, **values))
            if row.row_kind == "CATALOGUE":
                vocabulary.catalogue.setdefault(row.vocabulary, {}).setdefault(row.core_code, place)
            continue
        vocabulary.complete &= name not in (None, SOURCE_SYSTEM, TIMEZONE)
        if name and values.get("row_kind") != "MAP":
            problems.excuse(A_VOCABULARY, name)
            problems.excuse(_a_code(name), values.get("core_code"))
    _check_map(vocabulary)
    return vocabulary


def _a_code(name: str) -> str:
    return f"in the catalogue of {name}"


def _faults(kind: str | None, name: str | None, filled: set[str]) -> Iterator[str]:
    if ("spec_type" in filled) == ("spec_entity" in filled):
        yield "name the vocabulary in exactly one of spec_type and spec_entity"
    scoped = "scope_feed" in filled or "scope_source_system" in filled
    if kind == "CATALOGUE":
        if extra := filled & _MAP_ONLY:
            yield f"a CATALOGUE row takes no {' or '.join(sorted(extra))}. Is this a MAP row?"
    elif "native_value" not in filled and not (name == TIMEZONE and scoped):
        yield "a MAP row needs a native_value"
    elif name in (SOURCE_SYSTEM, TIMEZONE) and filled & {"applies_from", "applies_until"}:
        yield f"a {name} row holds for all time, so it takes no applies_from or applies_until"
    elif name == SOURCE_SYSTEM and scoped:
        yield "a source_system row takes no scope: its native_value is the feed"


def _check_map(vocabulary: Vocabulary) -> None:
    rivals = defaultdict(list)
    for row in vocabulary.rows:
        if row.row_kind == "MAP":
            name = row.vocabulary
            if row.core_code not in vocabulary.catalogue.get(name, ()) and vocabulary.has(row.place, name):
                vocabulary.approves(row.place, name, row.core_code)
            if name != TIMEZONE:  # a zone's rows can name one feed in several ways
                scope = (row.scope_feed, None if row.scope_feed else row.scope_source_system)
                rivals[name, cells.folded(row.native_value or ""), scope].append(row)
    for rows in rivals.values():
        for first, second in clashes(lambda row: row.core_code, rows) if len(rows) > 1 else ():
            vocabulary.problems.add(
                second.place,
                f"{quoted(second.native_value or '')} maps to {second.core_code} here and to {first.core_code} on "
                f"line {first.line}. Remove one, or give them different scopes or applies windows",
            )
