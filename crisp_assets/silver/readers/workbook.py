"""xlsx workbooks: choosing the sheet, and writing its cells as text."""

import re
import zipfile
import zlib
from collections import defaultdict
from collections.abc import Callable, Generator, Iterator, Sequence
from datetime import date, datetime, time, timedelta
from itertools import batched, chain, islice, zip_longest
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa
from python_calamine import CalamineError, CalamineWorkbook, CellError, SheetMetadata, SheetTypeEnum, SheetVisibleEnum

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.silver import marks
from crisp_assets.silver.readers import headers, limits
from crisp_assets.silver.readers.arrays import Mask, blank_to_null, strings
from crisp_assets.silver.readers.non_data import RowSource, drop_non_data_rows
from crisp_assets.silver.readers.rows import BATCH_ROWS, Rows, batch_of
from crisp_assets.silver.readers.sheet_xml import Package
from crisp_assets.silver.readers.typed import plain_list, plain_numbers
from crisp_assets.silver.values.currencies import has_unlike_currencies

_BATCH_CELLS = 2_000_000  # each is a Python object until its batch is made


class _Formula(str):
    """A formula that has no stored result."""


class _Padded(str):
    """A whole number that its format shows with leading zeros."""


class _Percent(float):
    """A number that its format shows as a percentage."""


class _Signed(str):
    """A number with the currency sign that its format shows, in a column that has unlike signs."""


_MARKS = {CellError: marks.ERROR, _Formula: marks.FORMULA, _Percent: marks.PERCENT}
_SAMPLE_ROWS = 20


class Sheet:
    def __init__(self, book: CalamineWorkbook, package: Package, name: str, table: Table) -> None:
        self.name, self.marks = name, set[str]()
        self._hidden = package.scan(name)
        self._epoch = marks.EPOCH_1904 if package.is_1904 else marks.EPOCH_1900
        self._sheet = book.get_sheet_by_name(name, load_merged_cells=True)
        self._left = self._sheet.start[1] if self._sheet.start else 0
        self._width = self._sheet.width
        top = [
            [_TEXT[type(cell)](cell) or "" for cell in row]
            for row in islice(self._rows(), limits.ROWS_ABOVE_HEADER + 1)
        ]
        self.is_empty = not self._sheet.start
        self._header_row = headers.choose(top, table) if top else 0
        self.header_cells = top[self._header_row] if top else []

    def batches(self, header: headers.Header) -> Generator[pa.RecordBatch]:
        line = self._header_row + 2
        merged = self._merged_down()
        rows = islice(self._as_shown(merged), line - 1, None)
        for chunk in batched(rows, min(BATCH_ROWS, _BATCH_CELLS // max(self._width, 1)), strict=False):
            yield self._batch(header, list(zip(*chunk, strict=True)), line, merged)
            line += len(chunk)

    def _rows(self) -> Iterator[list[Any]]:
        return self._sheet.iter_rows(preserve_errors=True, empty_as_none=True) if self._sheet.start else iter(())

    def _as_shown(self, merged: dict[int, Mask]) -> Iterator[list[Any]]:
        """The rows, with what the sheet shows or means where that is not the stored value."""
        formulas, shown, mixed_columns = self._hidden.uncalculated, self._hidden.shown, self._find_mixed_currencies()
        if not (merged or formulas or shown):
            yield from self._rows()
            return
        below = (
            [None] * self._width
            for _ in range(self._sheet.end[0] + 1 if self._sheet.end else 0, max(formulas, default=-1) + 1)
        )
        above: list[Any] = []
        for index, row in enumerate(chain(self._rows(), below)):
            for column, style in shown.get(index, {}).items():
                if 0 <= (place := column - self._left) < self._width and type(row[place]) in (int, float):
                    row[place] = _apply_style(row[place], style, column in mixed_columns)
            for column, formula in formulas.get(index, {}).items():
                if 0 <= (place := column - self._left) < self._width:
                    row[place] = _Formula(formula)
            for place, covered in merged.items():
                if covered[index]:
                    row[place] = above[place]
            yield (above := row)

    def _find_mixed_currencies(self) -> set[int]:
        signs = defaultdict(set)
        for index, styles in self._hidden.shown.items():
            for column, style in styles.items():
                if isinstance(style, str) and style != "%" and index > self._header_row:
                    signs[column].add(style)
        return {column for column, found in signs.items() if has_unlike_currencies(found)}

    def list_row_shapes(self, has_header: bool) -> list[tuple[bool | None, ...]]:
        """For some first rows, whether each cell from column A is a number or a date, or None if it is empty."""
        rows = islice(self._rows(), self._header_row + 1 if has_header else 0, None)
        shapes = (
            (*[None] * self._left, *map(_is_figure, row)) for row in rows if any(cell is not None for cell in row)
        )
        return list(islice(shapes, _SAMPLE_ROWS))

    def _merged_down(self) -> dict[int, Mask]:
        """By column, the rows that a merge from the row above covers."""
        covered: dict[int, Mask] = {}
        height = self._sheet.end[0] + 1 if self._sheet.end else 0
        rows = max(height, max(self._hidden.uncalculated, default=0) + 1)
        for (top, left), (bottom, _) in self._sheet.merged_cell_ranges:
            if self._header_row < top < bottom and 0 <= (place := left - self._left) < self._width:
                covered.setdefault(place, np.zeros(rows, np.bool_))[top + 1 : min(bottom + 1, height)] = True
        return covered

    def _batch(
        self, header: headers.Header, columns: list[Sequence[Any]], line: int, merged: dict[int, Mask]
    ) -> pa.RecordBatch:
        count = len(columns[0])
        cells, numeric, marked = [], {}, dict[str, Mask]()
        for place, (column, values) in enumerate(zip(header.columns, columns, strict=True)):
            kinds = set(map(type, values))
            numeric[column] = _are(values, kinds, (float, int, _Percent, _Signed))
            texts = values if kinds <= {str, type(None)} else [_TEXT[type(value)](value) for value in values]
            cells.append(blank_to_null(plain_numbers(strings(texts), numeric[column])))
            marked |= {mark + column: _are(values, kinds, (kind,)) for kind, mark in _MARKS.items() if kind in kinds}
            if place in merged:
                marked[marks.MERGED + column] = merged[place][line - 1 : line - 1 + count]
        self.marks.update(marked)
        return batch_of(
            header.columns,
            cells,
            np.arange(line, line + count),
            plain=plain_list(numeric | marked | {self._epoch: np.ones(count, np.bool_)}, count),
        )


def open_workbook(path: Path, table: Table, feed: Feed) -> Rows:
    try:
        with zipfile.ZipFile(path) as archive, path.open("rb") as file:
            package = Package(archive)
            with CalamineWorkbook.from_filelike(file) as book:
                listed = [each for each in book.sheets_metadata if each.typ == SheetTypeEnum.WorkSheet]
                sheet, others = _choose(book, package, table, listed)
                unread = _list_unread_sheets(package, table, feed, [each.name for each in listed], sheet, others)
    except (zipfile.BadZipFile, zlib.error, EOFError, KeyError, ParseError, CalamineError, RuntimeError) as error:
        raise RefusedFile("the workbook is cut short or damaged: ask for it again") from error
    header = headers.empty_header(table) if sheet.is_empty else headers.read_header(sheet.header_cells, table)
    batches = list(sheet.batches(header))  # they may be read twice, and are far smaller than the sheet

    def read_batches(_: bool = False) -> Generator[pa.RecordBatch]:
        yield from batches

    rows = drop_non_data_rows(RowSource(header, next(iter(batches), None), read_batches, read_batches), table, feed)
    rows.marks = {marks.NO_HEADER} if sheet.is_empty else sheet.marks
    if unread:
        rows.notes.append(f"sheets with rows that no table reads: {', '.join(unread)}")
    if continued := [other.name for other in others if other.name in unread and _continues_sheet(other, sheet)]:
        rows.discrepancy = (
            f"sheet {continued[0]} has rows like those of {sheet.name}, with no header, and is not read. Give it the "
            f"header and land it as a file of its own, or name {sheet.name} in `layout.sheet` if it is not data"
        )
    return rows


def _choose(
    book: CalamineWorkbook, package: Package, table: Table, listed: list[SheetMetadata]
) -> tuple[Sheet, list[Sheet]]:
    """Return the table's sheet, and the others that had to be loaded to find it."""
    names = ", ".join(sheet.name for sheet in listed)
    if requested := table.layout.sheet:
        for sheet in listed:
            if _is_named(sheet.name, requested):
                return Sheet(book, package, sheet.name, table), []
        raise RefusedFile(f"`layout.sheet` is {requested}, but the sheets are {names}")
    visible = [sheet for sheet in listed if sheet.visible == SheetVisibleEnum.Visible] or listed
    sheets = [Sheet(book, package, sheet.name, table) for sheet in visible]
    filled = [sheet for sheet in sheets if not sheet.is_empty]
    if len(filled) < 2 and sheets and len(visible) == len(listed):
        return (filled or sheets)[0], []
    fitting = [sheet for sheet in filled if not table.columns or headers.is_header(sheet.header_cells, table)]
    if len(fitting) == 1:
        return fitting[0], [sheet for sheet in filled if sheet is not fitting[0]]
    if fitting:
        names = ", ".join(sheet.name for sheet in fitting)
        raise RefusedFile(f"sheets {names} could each be the table: name one in `layout.sheet`")
    advice = f"no visible sheet has the table's columns. The sheets are {names}: name one in `layout.sheet`"
    if not filled:
        raise RefusedFile(advice)
    nearest = filled[headers.choose([sheet.header_cells for sheet in filled], table)]
    raise RefusedFile(f"{advice}. In {nearest.name}, {headers.why_not_header(nearest.header_cells, table)}")


def _is_named(name: str, requested: str | None) -> bool:
    return requested is not None and name.strip().casefold() == requested.strip().casefold()


def _list_unread_sheets(
    package: Package, table: Table, feed: Feed, names: list[str], chosen: Sheet, loaded: list[Sheet]
) -> list[str]:
    """List the sheets with values, less those that this table or another of the feed would read."""
    tables = [other for other in feed.tables.values() if other.name != table.name and other.files]
    read = {chosen.name, *(name for name in names if any(_is_named(name, other.layout.sheet) for other in tables))}
    read |= {sheet.name for sheet in loaded if any(headers.is_header(sheet.header_cells, other) for other in tables)}
    return [name for name in names if name not in read and package.has_values(name)]


def _continues_sheet(other: Sheet, sheet: Sheet) -> bool:
    """Return whether `other` starts with a row that has the shape of one of the rows of `sheet`, and not a header."""
    shapes = sheet.list_row_shapes(has_header=True)
    first = other.list_row_shapes(has_header=False)[0]

    def is_alike(shape: tuple[bool | None, ...]) -> bool:
        pairs = list(zip_longest(first, shape))
        shared = [ours == theirs for ours, theirs in pairs if ours is not None and theirs is not None]
        return all(shared) and len(shared) * 2 > sum(pair != (None, None) for pair in pairs)

    return any(first) and any(map(is_alike, shapes))


def _is_figure(cell: object) -> bool | None:
    return (
        None if cell is None else not isinstance(cell, str) or bool(re.search(r"\d", cell) and " " not in cell.strip())
    )


def _apply_style(number: float, style: int | str, is_mixed: bool) -> object:
    if isinstance(style, int):
        return _Padded(f"{int(number):0{style}}") if float(number).is_integer() else number
    if style == "%":
        return _Percent(number)
    return _Signed(f"{style}{_number(number)}") if is_mixed else number


def _are(values: Sequence[Any], kinds: set[type], wanted: tuple[type, ...]) -> Mask:
    if kinds.isdisjoint(wanted) or kinds.issubset(wanted):
        return np.full(len(values), not kinds.isdisjoint(wanted))
    return np.fromiter(map(wanted.__contains__, map(type, values)), np.bool_)


def _number(value: float) -> str:
    """Excel shows 15 digits. Where those make a much shorter number, the rest were noise."""
    text = repr(value)
    if len(text) > 16 and abs(value) < 1e12 and len(shown := f"{value:.15g}") < 15:
        return shown
    return text


def _moment(value: datetime) -> str:
    """A day's fraction in a float is only good to the millisecond, and a whole second can come back just short."""
    if value.microsecond >= 999_000 and value.year < 9999:
        value += timedelta(milliseconds=1)
    return value.isoformat(" ", "seconds" if value.microsecond <= 1000 else "milliseconds")


_TEXT: dict[type, Callable[[Any], str | None]] = {
    type(None): lambda _: None,
    bool: lambda value: "true" if value else "false",
    float: _number,
    _Percent: _number,
    datetime: _moment,
    CellError: lambda error: error.value,
    **dict.fromkeys((str, int, date, time, timedelta, _Formula, _Padded, _Signed), str),
}
