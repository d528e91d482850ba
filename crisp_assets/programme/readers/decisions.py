"""Reads the decision tables: sign, lifecycle and eligibility."""

from collections import defaultdict
from datetime import tzinfo
from itertools import combinations_with_replacement

from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import NOTES, Record, Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.model import Column, Entity, Family, Model
from crisp_assets.programme.names import rule_name
from crisp_assets.programme.problems import Place, Problems, quoted
from crisp_assets.programme.readers.model import AN_ENTITY, column_of
from crisp_assets.programme.readers.vocabulary import Vocabulary
from crisp_assets.programme.readers.windows import clashes, window_cells, window_is_sound
from crisp_assets.programme.rules import SOURCE_SYSTEM, Decision

FAMILIES: tuple[Family, ...] = ("FINANCIAL_SIGN", "LIFECYCLE", "MEASURE_ELIGIBILITY")


def read_decisions(folder: Folder, model: Model, vocabulary: Vocabulary, zone: tzinfo) -> list[Decision]:
    problems = folder.problems
    shape = Shape(
        {"rule_id": rule_name, "entity": str, "target": str, "outcome": str, **window_cells(zone)},
        required=("rule_id", "entity", "target", "outcome"),
        open=True,
    )
    decisions: list[Decision] = []
    for family in FAMILIES:
        sheet = read_csv(folder, f"{family.lower()}_rule.csv", shape)
        named = [(record.values["rule_id"], record.place) for record in sheet.records if "rule_id" in record.values]
        problems.unique(named, "rule_id")
        reader = _Reader(family, sheet.header, shape, model, vocabulary, zone)
        rows = (
            reader.decision(record) for record in sheet.records if record.sound and window_is_sound(record, problems)
        )
        decisions += filter(None, rows)
    _report_ties(decisions, problems)
    return decisions


class _Reader:
    def __init__(
        self, family: Family, header: Place, shape: Shape, model: Model, vocabulary: Vocabulary, zone: tzinfo
    ) -> None:
        self.family, self.header, self.shape = family, header, shape
        self.model, self.vocabulary, self.zone = model, vocabulary, zone
        self.problems = vocabulary.problems
        self.matchable = {
            name: {c: Column(type=data_type) for c, data_type in entity.stored.items()}
            | entity.columns
            | {SOURCE_SYSTEM: Column(vocabulary=SOURCE_SYSTEM)}
            for name, entity in model.entities.items()
        }
        self.anywhere = {name for columns in self.matchable.values() for name in columns}

    def decision(self, record: Record) -> Decision | None:
        place, values = record.place, record.values
        if not self.problems.known(place, values["entity"], self.model.entities, AN_ENTITY):
            return None
        entity = self.model.entities[values["entity"]]
        columns = self.matchable[entity.name]
        outcome = self._outcome(place, entity, values["target"], values["outcome"])
        conditions: dict[str, str | None] = {}
        for name, cell in values.items():
            if name in self.shape.cells or (name in NOTES and name not in columns):
                continue
            # A header that no entity has is one mistake, however many rows fill it.
            at = place if name in self.anywhere else self.header
            known = self.problems.known(at, name, columns, column_of(entity.name))
            conditions[name] = self._value(place, name, columns[name], cell) if known else None
        if outcome is None or None in conditions.values():
            return None
        fields = {name: value for name, value in values.items() if name in self.shape.cells} | {"outcome": outcome}
        return Decision.model_validate(fields | place._asdict() | {"family": self.family, "conditions": conditions})

    def _outcome(self, place: Place, entity: Entity, target: str, cell: str) -> str | None:
        if not self.problems.known(place, target, entity.columns, column_of(entity.name)):
            return None
        column = entity.columns[target]
        if column.rule != self.family:
            belongs = f"Move the row to {column.rule.lower()}_rule.csv" if column.rule else "See model.yaml"
            self.problems.add(place, f"the target {entity.name}.{target} has no `rule: {self.family}`. {belongs}")
            return None
        if self.family == "FINANCIAL_SIGN":
            return self.problems.parsed(place, "outcome", _sign, cell)
        return self._value(place, "outcome", column, cell)

    def _value(self, place: Place, label: str, column: Column, cell: str) -> str | None:
        if column.vocabulary is not None:
            return cell if self.vocabulary.approves(place, column.vocabulary, cell) else None
        return self.problems.parsed(place, label, lambda text: cells.typed(text, column.type, self.zone), cell)


def _sign(cell: str) -> str:
    if abs(value := cells.number(cell)) != 1:
        raise ValueError(f"{quoted(cell)} is not a sign. Use 1 or -1")
    return str(int(value))


def _report_ties(decisions: list[Decision], problems: Problems) -> None:
    """Rows are joined on the columns that both match on, so the cost follows the rows and not their pairs."""
    rivals: dict[tuple[str, str, int], dict[frozenset[str], list[Decision]]] = defaultdict(lambda: defaultdict(list))
    for row in decisions:
        rivals[row.entity, row.target, len(row.conditions)][frozenset(row.conditions)].append(row)
    reported = set()
    for by_columns in rivals.values():
        for pair in combinations_with_replacement(by_columns, 2):
            shared, sides = sorted(pair[0] & pair[1]), list(dict.fromkeys(pair))
            groups: dict[tuple[str, ...], list[list[Decision]]] = {}
            for side, columns in enumerate(sides):
                for row in by_columns[columns]:
                    values = tuple(row.conditions[name] for name in shared)
                    groups.setdefault(values, [[] for _ in sides])[side].append(row)
            for group in (group for group in groups.values() if all(group) and sum(map(len, group)) > 1):
                for first, second in clashes(lambda row: row.outcome, *group):
                    if second.place not in reported:
                        reported.add(second.place)
                        problems.add(second.place, _tie(first, second))


def _tie(first: Decision, second: Decision) -> str:
    both = ", ".join(f"{name} {value}" for name, value in (first.conditions | second.conditions).items())
    return (
        f"{second.rule_id} ({second.outcome}) could tie with {first.rule_id} ({first.outcome}) on line {first.line}, "
        f"for {f'a row with {both}' if both else 'any row'}. Make one of them match on more columns, or on other values"
    )
