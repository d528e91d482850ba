"""Rule CSVs, as Excel and people save them."""

import csv
import io
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from typing import Any, NamedTuple

from crisp_assets.programme.formats.folder import Folder
from crisp_assets.programme.names import snake_case
from crisp_assets.programme.problems import Place, Problems, advice, nearest, quoted

NOTES = frozenset({"note", "notes", "description", "comment", "comments", "remark", "remarks"})
MAX_TITLE_ROWS = 50

_EXCEL_ERRORS = frozenset({"#NAME?", "#REF!", "#VALUE!", "#DIV/0!", "#SPILL!"})


@dataclass(frozen=True)
class Shape:
    """The columns of one kind of file, each with the function that reads its cells."""

    cells: Mapping[str, Callable[[str], object]]
    required: tuple[str, ...]
    open: bool = False  # other columns are kept, as text
    may_be_blank: tuple[str, ...] = ()  # required columns whose cells are not


class Record(NamedTuple):
    place: Place
    values: dict[str, Any]  # the cells that are neither blank nor faulty
    sound: bool


class Sheet(NamedTuple):
    records: list[Record]
    header: Place
    complete: bool  # false when some rows could not be read at all


def read_csv(folder: Folder, file: str, shape: Shape) -> Sheet:
    """A file that is left out has no rows."""
    problems = folder.problems
    text = folder.text(file) if file in folder.names else ""
    if text is None or not text.strip(" \n\t,;"):
        return Sheet([], Place(file), text is not None)
    found = _find_header(text, shape.cells)
    if found is None:
        problems.add(Place(file), f"no header row was found. It needs the columns {', '.join(shape.required)}")
        return Sheet([], Place(file), False)
    delimiter, header_line = found
    header = Place(file, header_line)
    records: list[Record] = []
    names: list[str | None] | None = []
    for line, cells in _rows(text, delimiter):
        place = Place(file, line)
        if cells is None:
            problems.add(
                place, "a quote is out of place. Put the whole cell in quotes, and double each quote inside it"
            )
            return Sheet(records, header, False)
        if line < header_line:
            if sum(map(bool, cells)) >= max(3, len(shape.required)):
                problems.add(place, f"this row is above the header on line {header_line}. Move the header to the top")
        elif line == header_line:
            if (names := _names(cells, shape, header, problems)) is None:
                return Sheet([], header, False)
        elif names and any(cells) and not (cells[0].startswith("#") and not any(cells[1:])):
            records += _record(place, names, cells, shape, problems)
    return Sheet(records, header, True)


def _rows(text: str, delimiter: str) -> Iterator[tuple[int, list[str] | None]]:
    """Each row with its first line. A row that cannot be read is None, and the last."""
    # Strict, since an open quote would otherwise swallow the rows after it.
    reader = csv.reader(io.StringIO(text), delimiter=delimiter, skipinitialspace=True, strict=True)
    line = 1
    try:
        for cells in reader:
            yield line, [cell.strip() for cell in cells]
            line = reader.line_num + 1
    except csv.Error:
        yield line, None


def _find_header(text: str, known: Collection[str]) -> tuple[str, int] | None:
    """The delimiter and the line that give the most known column names."""
    stated = re.match(r'"?sep=(.)', text, re.I)
    best, found = 1, None
    for delimiter in stated[1] if stated else ",;\t|":
        with suppress(ValueError):  # a stated delimiter that csv cannot use
            for line, cells in islice(_rows(text[:100_000], delimiter), MAX_TITLE_ROWS):
                if (score := len({snake_case(cell) for cell in cells or () if len(cell) < 50} & set(known))) > best:
                    best, found = score, (delimiter, line)
    return found


def _names(cells: list[str], shape: Shape, place: Place, problems: Problems) -> list[str | None] | None:
    """Each column's name: empty if it has no header, None if it is not read."""
    given = [snake_case(cell) for cell in cells]
    names: list[str | None] = []
    for cell, name in zip(cells, given, strict=True):
        if name and name in names:
            problems.add(place, f"the column {name} is given twice")
            names.append(None)
        elif not name or name in shape.cells or shape.open:
            names.append(name)
        elif name in NOTES:
            names.append(None)
        else:
            problems.add(place, f"{quoted(cell)} is not a column of this file{advice(name, [*shape.cells, 'note'])}")
            names.append(nearest(name, shape.cells.keys() - given, cutoff=0.75))
    missing = [name for name in shape.required if name not in names]
    for name in missing:
        misspelt = nearest(name, set(given) - shape.cells.keys(), cutoff=0.75)
        problems.add(place, f"the column {name} is missing" + (f". Is '{misspelt}' meant for it?" if misspelt else ""))
    return None if missing else names


def _record(place: Place, names: list[str | None], cells: list[str], shape: Shape, problems: Problems) -> list[Record]:
    before, values, filled = len(problems), {}, set()
    for index, cell in enumerate(cells):
        name = names[index] if index < len(names) else ""
        if not cell or name is None:
            continue
        filled.add(name)
        if not name:
            problems.add(place, f"{quoted(cell)} is under no header. A cell that holds the delimiter needs quotes")
        elif cell in _EXCEL_ERRORS:
            problems.add(place, f"{name}: {cell} is a spreadsheet's error. Format the cell as text and type it again")
        elif (value := problems.parsed(place, name, shape.cells.get(name, str), cell)) is not None:
            values[name] = value
    if not filled or (shape.open and filled <= NOTES):
        return []
    if blank := [name for name in shape.required if name not in filled and name not in shape.may_be_blank]:
        problems.add(place, f"{', '.join(blank)} must not be blank")
    return [Record(place, values, len(problems) == before)]
