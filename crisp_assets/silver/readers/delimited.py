"""CSV and its kin: finding the layout, then streaming the rows."""

import csv
import io
import itertools
import re
import sys
from collections import deque
from collections.abc import Generator, Iterator
from concurrent.futures import Future, InterpreterPoolExecutor, ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Table
from crisp_assets.silver.marks import MALFORMED, NUMBERS
from crisp_assets.silver.readers import headers, limits, text
from crisp_assets.silver.readers.arrays import string, strings
from crisp_assets.silver.readers.known import KnownRows
from crisp_assets.silver.readers.records import OPEN_QUOTE, Dialect, parse
from crisp_assets.silver.readers.rows import batch_of, cells_of
from crisp_assets.silver.readers.skipping import BlockParser, Parsed

_DELIMITERS = ",;\t|"
_SAMPLE_ROWS = 50
_BLOCKS_AHEAD = 2
_HEAD_BYTES = 1 << 20
_FEWEST_PATTERN_ROWS, _PATTERN_ROWS = 10, 1000


class DelimitedFile:
    def __init__(self, path: Path, table: Table) -> None:
        self._path, self._table = path, table
        with closing(text.blocks(path, table.layout.encoding)) as blocks:
            self._start = b""
            while len(self._start) < _HEAD_BYTES and (block := next(blocks, b"")):
                self._start += block[: 2 * limits.LINE_BYTES]
        head = io.StringIO(self._start.decode(errors="ignore"), newline="")
        lines = list(itertools.islice(head, limits.ROWS_ABOVE_HEADER + _SAMPLE_ROWS))
        self._dialect = None
        _refuse_other_formats("".join(lines[:_SAMPLE_ROWS]))
        if not any(line.strip() for line in lines) and not head.read().strip():
            self.header = headers.empty_header(table)
            return
        start, dialect = _find_header(lines, table)
        cells, height = _row_at(lines, start, dialect)
        padded = _is_padded(_row_at(lines, start, dialect, keep_spaces=True)[0])
        self._lines_above = start + height
        self._bytes_above = len("".join(lines[: self._lines_above]).encode())
        cells = _to_width_of_rows(cells, lines[self._lines_above :], dialect, headers.get_last_position(table))
        self.header = headers.read_header(cells, table)
        self._dialect = replace(dialect, width=len(self.header.columns), padded=padded)
        if self._bytes_above:
            _check_quotes(lines[start : self._lines_above], start, self._dialect)

    @property
    def is_empty(self) -> bool:
        return self._dialect is None

    def parse_head(self) -> pa.RecordBatch | None:
        """Parse the first rows, or return None if they have a fault, which `batches` will then name."""
        block = self._start[self._bytes_above :][:_HEAD_BYTES] if self._dialect else b""
        if len(block) == _HEAD_BYTES:
            block = block[: max(block.rfind(b"\n"), block.rfind(b"\r")) + 1]
        if not block or self._dialect is None:
            return None
        try:
            records = parse(block, self._dialect)
        except text.BadLine:
            return None
        return batch_of(self.header.columns, records.cells, records.starts + self._lines_above + 1, records.problems)

    def batches(self, known: KnownRows | None = None, skip: bool = True) -> Generator[pa.RecordBatch]:
        """With `known`, rows have digests, and with `skip` most of those that it has are claimed and left out."""
        if self._dialect is None:
            return
        line, unfinished = self._lines_above + 1, b""
        previous = None
        # Footer rows are counted from the end, and a cut is judged against the rows just above it.
        tail = self._table.layout.footer_rows + _PATTERN_ROWS
        with (
            InterpreterPoolExecutor(_BLOCKS_AHEAD) as interpreters,
            ThreadPoolExecutor(_BLOCKS_AHEAD) as pool,
            closing(text.blocks(self._path, self._table.layout.encoding)) as blocks,
        ):
            parser = BlockParser(known, self.header.columns, self._dialect, tail if skip else sys.maxsize, interpreters)
            for block, ahead in self._parsed_ahead(blocks, parser, pool):
                try:
                    if unfinished:  # parsing ahead assumes that a block starts outside quotes
                        block = unfinished + block
                    parsed = parser.settled(block, parser.attempt(block) if unfinished else ahead.result())
                except text.BadLine as fault:
                    raise fault.refusal(line) from None
                records, lines = parsed.records, parsed.records.starts + line
                batch = batch_of(self.header.columns, records.cells, lines, records.problems, digests=parsed.digests)
                line, unfinished = line + records.lines, records.unfinished
                if len(unfinished) > limits.LINE_BYTES:
                    break
                if block[-1] not in b"\r\n" and not unfinished:
                    batch = self._doubt_last_row(batch, previous)
                yield (previous := batch)
        if unfinished:
            raise RefusedFile(f"line {line} {OPEN_QUOTE}")

    def split(self, line: str) -> list[str]:
        return _row_at([line], 0, self._dialect)[0] if self._dialect else []

    def _parsed_ahead(
        self, blocks: Iterator[bytes], parser: BlockParser, pool: ThreadPoolExecutor
    ) -> Iterator[tuple[bytes, Future[Parsed]]]:
        queue: deque[tuple[bytes, Future[Parsed]]] = deque()
        for index, block in enumerate(blocks):
            if index == 0:
                block = block[self._bytes_above :]
            if block:
                queue.append((block, pool.submit(parser.attempt, block)))
            if len(queue) > _BLOCKS_AHEAD:
                yield queue.popleft()
        yield from queue

    def _doubt_last_row(self, batch: pa.RecordBatch, previous: pa.RecordBatch | None) -> pa.RecordBatch:
        """Many whole files have no final line end, so that alone says nothing. A last cell that also stops short of a
        pattern which the whole column keeps was probably cut."""
        if not len(batch) or batch["_problem"][-1].is_valid or not any(cell[-1].is_valid for cell in cells_of(batch)):
            return batch
        column = self.header.columns[-1]
        above = pa.concat_arrays([*([previous[column]] if previous else []), batch[column][:-1]])[-_PATTERN_ROWS:]
        declared = self._table.columns.get(self.header.used.get(column, ""))
        is_number = declared is not None and declared.kind in NUMBERS
        if (
            len(above) < _FEWEST_PATTERN_ROWS
            or above.null_count
            or not _stops_short(batch[column][-1], above, is_number)
        ):
            return batch
        problem = (
            f"{MALFORMED}the file ends inside this line, and {column} is shorter than in every row above, so the file "
            "seems cut short. If it is whole, add a line end"
        )
        return batch.set_column(1, "_problem", pa.concat_arrays([batch["_problem"][:-1], strings([problem])]))


def _stops_short(last: pa.Scalar, above: pa.Array, is_number: bool) -> bool:
    def shapes(cells: pa.Array) -> list[str]:
        whole = pc.replace_substring_regex(cells, r"^.*?([.,]\d+)?$", r"\1") if is_number else cells
        return list(pc.unique(pc.replace_substring_regex(whole, r"\d", "9")).to_pylist())

    known, (shape,) = shapes(above), shapes(pa.repeat(last if last.is_valid else string(""), 1))
    return len(set(map(len, known))) == 1 and any(each.startswith(shape) and each != shape for each in known)


def _refuse_other_formats(start: str) -> None:
    if "\0" in start[:2] or start.count("\0") * 3 > len(start):
        raise RefusedFile(f"line 1 has NUL bytes, as UTF-16 and binary files do. {text.SET_ENCODING}")
    if re.match(r"(?is)\s*(?:<|mime-version:)", start):
        if re.search(r"(?i)<(?:!doctype html|html|table|body)[\s>]|content-type: *text/html", start):
            raise RefusedFile("the file is HTML, whatever its name says: open it in Excel, and save it as xlsx or CSV")
        if start.lstrip().startswith("<?xml"):
            raise RefusedFile("the file is XML, whatever its name says: save it as xlsx or CSV")


def _find_header(lines: list[str], table: Table) -> tuple[int, Dialect]:
    """Each line is tried as the start of a row, so that a stray quote in a title cannot hide the header."""
    layout = table.layout
    quote, escape = ("" if each == "none" else each for each in (layout.quote, layout.escape))
    dialects = [
        Dialect(delimiter, 0, False, '"' if quote is None else quote, escape)
        for delimiter in layout.delimiter or _DELIMITERS
        if delimiter not in (quote, escape)
    ]

    def widest(start: int) -> tuple[int, Dialect]:
        def fit(dialect: Dialect) -> tuple[bool, int]:
            cells = _row_at(lines, start, dialect)[0]
            return headers.is_header(cells, table), len(cells)

        return start, max(dialects, key=fit)

    starts = range(min(len(lines), limits.ROWS_ABOVE_HEADER + 1))
    return widest(headers.choose((_row_at(lines, *widest(start))[0] for start in starts), table))


def _row_at(lines: list[str], start: int, dialect: Dialect, keep_spaces: bool = False) -> tuple[list[str], int]:
    """The cells of the row that starts at a line, and how many lines it takes."""
    reader = csv.reader(
        lines[start:],
        delimiter=dialect.delimiter,
        quotechar=dialect.quote or None,
        quoting=csv.QUOTE_MINIMAL if dialect.quote else csv.QUOTE_NONE,
        escapechar=dialect.escape or None,
        skipinitialspace=not keep_spaces and dialect.delimiter != " ",
    )
    try:
        return next(reader), reader.line_num
    except csv.Error:  # a cell of over 128 KiB, which no header has
        return [], 1


def _check_quotes(lines: list[str], start: int, dialect: Dialect) -> None:
    """A quote left open in the header would take rows into it."""
    try:
        if parse("".join(lines).encode(), dialect).unfinished:
            raise text.BadLine(0, OPEN_QUOTE)
    except text.BadLine as fault:
        raise fault.refusal(start + 1) from None


def _is_padded(cells: list[str]) -> bool:
    """One stray space in a wide header is a slip, and not a layout."""
    padded = sum(cell != cell.strip(" \t") for cell in cells)
    return padded > 0 and padded >= min(2, len(cells) // 2)


def _to_width_of_rows(cells: list[str], lines: list[str], dialect: Dialect, last_position: int) -> list[str]:
    """Some programs end every row with a delimiter but not the header, or the reverse.

    `last_position` is that of the last unnamed column that the table reads.
    """
    rows = [_row_at([line], 0, dialect)[0] for line in lines[:_SAMPLE_ROWS] if line.strip()]
    if not rows or any(len(row) == len(cells) for row in rows):
        return cells
    width = len(rows[0])
    if width > len(cells):
        agreed = len(rows) > 1 and all(len(row) == width and not "".join(row[len(cells) :]).strip() for row in rows[:2])
        return cells + [""] * (width - len(cells)) if agreed or last_position > len(cells) else cells
    return cells if "".join(cells[width:]).strip() else cells[:width]
