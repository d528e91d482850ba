"""Reads `grain_expansion.csv`."""

from collections.abc import Iterator

from crisp_assets.programme.feeds import Feed
from crisp_assets.programme.formats import cells
from crisp_assets.programme.formats.csv_file import Shape, read_csv
from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.names import column_name, rule_name
from crisp_assets.programme.problems import Problems
from crisp_assets.programme.readers.source_columns import find_table, need
from crisp_assets.programme.rules import Split
from crisp_assets.programme.types import DATE, TEXT

FILE = "grain_expansion.csv"
A_SPLIT = f"a split in {FILE}"

# Cells lose their outer spaces, so these are spelt out.
_SEPARATORS = {"space": " ", "tab": "\t", "newline": "\n"}
_PERIOD = ("from_column", "through_column", "to_column")
_SHAPE = Shape(
    {
        "rule_id": rule_name,
        "runs_on": cells.choice("silver", "adaptor"),
        "feed": str,
        "table": str,
        "unit": cells.choice("day", "month", "quarter", "year", "list"),
        **dict.fromkeys((*_PERIOD, "list_column"), column_name),
        "separator": lambda cell: _SEPARATORS.get(cell.lower(), cell),
        "apportion": cells.columns,
        "basis": cells.choice("days", "equal"),
    },
    required=("rule_id", "feed", "table", "unit"),
)


def read_splits(folder: Folder) -> list[Split]:
    problems = folder.problems
    sheet = read_csv(folder, FILE, _SHAPE)
    if not sheet.complete:
        problems.excuse(A_SPLIT)
    splits = []
    for place, values, sound in sheet.records:
        if not sound:
            problems.excuse(A_SPLIT, values.get("rule_id"))
            continue
        implied = {"basis": "equal"} if values["unit"] == "list" else {}
        splits.append(split := Split.model_validate(place._asdict() | implied | values))
        for fault in _faults(split):
            problems.add(place, fault)
    return splits


def bind_splits(splits: list[Split], feeds: dict[str, Feed], problems: Problems) -> None:
    """Checks each split against its table, and adds the columns that it reads."""
    for split in splits:
        place = split.place
        if (table := find_table(feeds, split.feed, split.table, place, problems)) is None:
            continue
        if table.extract == "patch":
            problems.add(place, f"{table.label} is a patch, which cannot be split")
        ends = [name for name in (split.from_column, split.through_column, split.to_column) if name]
        need(table, ends, place, problems, DATE)
        need(table, [split.list_column, *split.apportion], place, problems)
        for name in ends:
            if table.types.get(name, DATE).kind not in ("date", "timestamp"):
                problems.add(place, f"{name} bounds a period, so it must be a date in the `types` of {table.label}")
        if table.types.get(split.list_column or "", TEXT) != TEXT:
            problems.add(place, f"{split.list_column} holds a list, so it must be text in the `types` of {table.label}")
        for name in split.apportion:
            if not table.types.get(name, TEXT).exact:
                problems.add(
                    place, f"to apportion {name}, make it a decimal or integer in the `types` of {table.label}"
                )


def _faults(split: Split) -> Iterator[str]:
    if split.unit == "list":
        if not split.list_column:
            yield "a list split needs list_column"
        if split.basis == "days":
            yield "a list has no days, so its basis is equal"
    elif not split.from_column or bool(split.through_column) == bool(split.to_column):
        yield f"a {split.unit} split needs from_column, and one of through_column (included) and to_column (excluded)"
    for name in _PERIOD if split.unit == "list" else ("list_column", "separator"):
        if name in split.model_fields_set:
            yield f"a {split.unit} split does not use {name}. Leave it blank"
