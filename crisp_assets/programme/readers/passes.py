"""Reads `apply_order.csv`."""

from collections.abc import Iterable

from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.model import Column, Model
from crisp_assets.programme.names import plain_name
from crisp_assets.programme.problems import Place, Problems
from crisp_assets.programme.readers.decisions import FAMILIES
from crisp_assets.programme.rules import Decision, Pass

FILE = "apply_order.csv"

_SHAPE = Shape(
    {
        "apply_sequence": cells.integer,
        "pass_name": plain_name,
        "spec_kind": cells.choice("FEED_TO_CANON", "SOURCE_VALUE_MAP", *FAMILIES),
        "enabled": cells.boolean,
    },
    required=("apply_sequence", "pass_name", "spec_kind"),
)


def read_passes(
    folder: Folder, model: Model, columns: Iterable[tuple[Place, str, Column]], decisions: list[Decision]
) -> list[Pass]:
    """The enabled passes, in order."""
    problems = folder.problems
    sheet = read_csv(folder, FILE, _SHAPE)
    rows = [Pass(file=FILE, line=place.line, **values) for place, values, sound in sheet.records if sound]
    enabled = sorted((row for row in rows if row.enabled), key=lambda row: row.apply_sequence)
    problems.unique(((str(row.apply_sequence), row.place) for row in rows), "apply_sequence")
    problems.unique(((row.pass_name, row.place) for row in rows), "pass_name")
    problems.unique(((row.spec_kind, row.place) for row in enabled), "enabled spec_kind")
    _check_reading_order(enabled, model, decisions, problems)
    if not sheet.complete or len(rows) < len(sheet.records):
        return enabled
    if not enabled or enabled[0].spec_kind != "FEED_TO_CANON":
        place = next((row.place for row in rows if row.spec_kind == "FEED_TO_CANON"), sheet.header)
        problems.add(place, "a FEED_TO_CANON pass must be enabled and come first, since it stamps the source system")
    listed: set[str | None] = {None, *(row.spec_kind for row in rows)}
    for place, label, column in columns:
        if (kind := _stamped_by(column)) not in listed:
            problems.add(place, f"{label} is stamped by {kind}, which has no row in {FILE}")
            listed.add(kind)
    return enabled


def _stamped_by(column: Column) -> str | None:
    return "SOURCE_VALUE_MAP" if column.mapped else column.rule


def _check_reading_order(enabled: list[Pass], model: Model, decisions: list[Decision], problems: Problems) -> None:
    by_kind: dict[str | None, Pass] = {row.spec_kind: row for row in enabled}
    reported = set()
    for decision in decisions:
        columns = model.entities[decision.entity].columns
        for name in (name for name in decision.conditions if name in columns):
            reader, writer = by_kind.get(decision.family), by_kind.get(_stamped_by(columns[name]))
            if not reader or not writer or writer.apply_sequence < reader.apply_sequence:
                continue
            if reader is writer:
                problems.add(decision.place, f"{decision.rule_id} matches on {name}, which its own pass stamps")
            elif (reader.line, writer.line) not in reported:
                reported.add((reader.line, writer.line))
                problems.add(
                    reader.place,
                    f"{reader.pass_name} must come after {writer.pass_name}, which stamps the {name} that "
                    f"{decision.rule_id} matches on at {decision.place}",
                )
