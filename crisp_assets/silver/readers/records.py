"""One block of delimited text as cells, with the line that each row starts on.

pyarrow parses, but it counts rows and not lines, and it accepts a quote that never closes. Both are made up for here,
at no cost to a block whose cells hold no line end.
"""

import re
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from crisp_assets.silver.marks import MALFORMED
from crisp_assets.silver.readers.arrays import (
    Integers,
    as_numpy,
    blank_to_null,
    booleans,
    content,
    integers,
    no_strings,
    slices,
    string,
    strings,
    where,
)
from crisp_assets.silver.readers.rows import counted
from crisp_assets.silver.readers.text import BadLine

_QUOTE_ADVICE = (
    "If quotes are escaped with a backslash, set `layout.escape`; if they are plain text, `layout.quote: none`"
)
OPEN_QUOTE = f"opens a quote that does not close, so the file is cut short or has a stray quote. {_QUOTE_ADVICE}"
_SWALLOWED = f"opens a quote that takes in the rows below it, so the quote may be stray. {_QUOTE_ADVICE}"
_STRAY_QUOTE = f"{MALFORMED}the line has text after a closing quote, or a backslash before a quote. {_QUOTE_ADVICE}"
_HAS_NUL = f"{MALFORMED}the line has a NUL byte among its text, so the file may be damaged"
_FIRST_PLACEHOLDER = 0xFDD0  # Unicode keeps this range out of text


@dataclass(frozen=True)
class Dialect:
    delimiter: str
    width: int
    padded: bool
    quote: str = field(default='"', repr=False)  # empty if nothing is quoted
    escape: str | None = field(default=None, repr=False)  # empty if the feed says that there is none

    @property
    def digest_seed(self) -> tuple[object, ...]:
        """Its repr is part of every archived line's digest, so the default quote and escape add nothing to it."""
        return (self,) if (self.quote, self.escape) == ('"', None) else (self, self.quote, self.escape)

    @property
    def mark(self) -> str:
        """The delimiter, in a pattern."""
        return rf"\x{ord(self.delimiter):02x}"

    @property
    def quote_mark(self) -> str:
        """The quote, in a pattern. With no quote it is a byte that `parse` has replaced."""
        return rf"\x{ord(self.quote or '\0'):02x}"

    @property
    def quoted_cell(self) -> str:
        return "Q(?:[^Q]|QQ)*Q".replace("Q", self.quote_mark)

    @property
    def escaped_line_end(self) -> str:
        """An alternative for a pattern, if there is an escape."""
        return rf"|\x{ord(self.escape):02x}\n" if self.escape else ""

    @property
    def padding(self) -> str:
        return " \t".replace(self.delimiter, "")


@dataclass(frozen=True)
class Records:
    cells: list[pa.Array]
    problems: pa.Array
    starts: Integers  # each row's first line, counted from 0
    lines: int  # the lines that the rows take
    unfinished: bytes = b""  # a last row whose quote is still open


def parse(original: bytes, dialect: Dialect) -> Records:
    block, placeholders = _replace_special_bytes(original, dialect)
    quoted = bool(dialect.quote) and dialect.quote.encode() in block
    escaped = bool(dialect.escape and dialect.escape.encode() in block)
    if quoted and dialect.padded:
        block = _unpadded(block, dialect)
    records = _split(block, dialect, quoted)
    if (quoted or escaped) and (any(map(_has_line_end, records.cells)) or _ends_open(block, dialect)):
        if b"\r" in block:  # a cell's line ends must not depend on the system that saved the file
            block = _normalise_line_ends(block)
            records = _split(block, dialect, quoted)
        records = _with_tall_rows(records, block, dialect)
    if quoted:
        records = _flag_stray_quotes(records, block, dialect)
    cells, problems = records.cells, records.problems
    if dialect.padded and not quoted:
        cells = [pc.utf8_trim(cell, dialect.padding) for cell in cells]
    if quoted and b'="' in block:  # written so that a spreadsheet keeps the cell as text
        cells = [pc.replace_substring_regex(cell, '^="([^"]*)"$', r"\1") for cell in cells]
    for placeholder, character in placeholders.items():
        if character == "\0":  # bcp writes it for an empty string, and C programs pad with it
            cells = [pc.utf8_rtrim(cell, placeholder) for cell in cells]
            has_nul = np.any([as_numpy(pc.match_substring(cell, placeholder)) for cell in cells], axis=0)
            problems = pc.coalesce(problems, pc.if_else(booleans(has_nul), string(_HAS_NUL), string(None)))
        cells = [pc.replace_substring(cell, placeholder, character) for cell in cells]
    unfinished = b"".join(original.splitlines(keepends=True)[records.lines :]) if records.unfinished else b""
    return replace(records, cells=[blank_to_null(cell) for cell in cells], problems=problems, unfinished=unfinished)


def _replace_special_bytes(block: bytes, dialect: Dialect) -> tuple[bytes, dict[str, str]]:
    """Put a placeholder for each NUL and each escape sequence. Return the block, and what each placeholder means.

    `\\N` stays as it is, for `null_values`. pyarrow is left the escapes of line ends and of ordinary characters.
    """
    meanings = {"\0": "\0"}
    if (escape := dialect.escape) and escape.encode() in block:
        block = _normalise_line_ends(block)
        literals = {character: character for character in (escape, dialect.quote, dialect.delimiter) if character}
        controls = {"N": f"{escape}N", "n": "\n", "r": "\r", "t": "\t", "0": "\0"} if escape == "\\" else {}
        meanings |= {escape + character: meaning for character, meaning in (literals | controls).items()}
    placeholders: dict[str, str] = {}
    for sequence, meaning in meanings.items():
        if sequence.encode() in block:
            placeholder = chr(_FIRST_PLACEHOLDER + len(placeholders))
            block, placeholders[placeholder] = block.replace(sequence.encode(), placeholder.encode()), meaning
    return block, placeholders


def _normalise_line_ends(block: bytes) -> bytes:
    return block.replace(b"\r\n", b"\n").replace(b"\r", b"\n")


def _flag_stray_quotes(records: Records, block: bytes, dialect: Dialect) -> Records:
    """Give a problem to each row from which pyarrow would drop a quote, or in which a backslash may escape one."""
    quote, mark = dialect.quote_mark, dialect.mark
    # Without a declared escape, a cell that is not quoted may not have a backslash before a quote.
    plain = rf"[^{mark}\r\n]*"
    if dialect.escape is None and f"\\{dialect.quote}".encode() in block:
        plain = rf"(?:[^{mark}\r\n\\]|\\+[^{mark}\r\n\\{quote}])*\\*"
    cell = rf"(?:{dialect.quoted_cell} *|(?:[^{quote}{mark}\r\n]{plain})?)"
    pattern = rf"^{cell}(?:[{mark}\r\n]{cell})*$"
    if pc.match_substring_regex(slices(block, np.array([0, len(block)])), pattern).true_count:
        return records
    block = _normalise_line_ends(block)
    bounds = _find_line_starts(block)[np.append(records.starts, records.lines)]
    is_sound = pc.match_substring_regex(slices(block, bounds), pattern)
    return replace(records, problems=pc.if_else(is_sound, records.problems, string(_STRAY_QUOTE)))


def _find_line_starts(block: bytes) -> Integers:
    """Return the offset of each line, and then the length of `block`."""
    return np.concatenate([[0], np.flatnonzero(np.frombuffer(block, np.uint8) == ord("\n")) + 1, [len(block)]])


def _split(block: bytes, dialect: Dialect, quoted: bool) -> Records:
    """The rows, as if each took one line."""
    uneven: list[csv.InvalidRow] = []

    def set_aside(row: csv.InvalidRow) -> str:
        uneven.append(row)
        return "skip"

    names = [str(place) for place in range(dialect.width)]
    table = csv.read_csv(
        pa.BufferReader(block),
        csv.ReadOptions(use_threads=False, block_size=len(block) + 1, column_names=names),
        csv.ParseOptions(
            delimiter=dialect.delimiter,
            quote_char=quoted and dialect.quote,
            escape_char=dialect.escape or False,
            ignore_empty_lines=False,
            invalid_row_handler=set_aside,
        ),
        csv.ConvertOptions(
            check_utf8=False, default_column_type=pa.string(), strings_can_be_null=True, null_values=[""]
        ),
    )
    cells = [_whole(column) for column in table.columns]
    count = len(table) + len(uneven)
    if not uneven:
        return Records(cells, no_strings(count), np.arange(count), count)
    places = np.array([row.number - 1 for row in uneven])
    order = integers(np.argsort(np.concatenate([np.delete(np.arange(count), places), places])))
    blank = dialect.delimiter + " \t\u00a0"
    texts = [row.text if row.text.strip(blank) else None for row in uneven]
    causes = [text and _uneven(text, row.actual_columns, dialect) for text, row in zip(texts, uneven, strict=True)]

    def merged(even: pa.Array, added: pa.Array) -> pa.Array:
        return pa.concat_arrays([even, added]).take(order)

    cells = [merged(cells[0], strings(texts)), *(merged(cell, no_strings(len(uneven))) for cell in cells[1:])]
    return Records(cells, merged(no_strings(len(table)), strings(causes)), np.arange(count), count)


def _whole(column: pa.ChunkedArray) -> pa.Array:
    return column.chunk(0) if column.num_chunks == 1 else pa.concat_arrays([no_strings(0), *column.chunks])


def _uneven(text: str, found: int, dialect: Dialect) -> str:
    cause = "a value may hold a delimiter without quotes" if found > dialect.width else "it may be cut short"
    advice = ". If a backslash escapes the next character, set `layout.escape`" * (
        dialect.escape is None and "\\" in text
    )
    return f"{MALFORMED}the line has {counted(found, 'cell')} and the header has {dialect.width}, so {cause}{advice}"


def _has_line_end(cells: pa.Array) -> bool:
    data = np.frombuffer(content(cells), np.uint8)
    return bool(len(data) and data.min() <= ord("\r") and ((data == ord("\n")) | (data == ord("\r"))).any())


def _cell(dialect: Dialect) -> str:
    """A cell as pyarrow sees it: only a quote at its start is special."""
    return f"(?:{dialect.quoted_cell})?(?:{_build_plain_cell_pattern(dialect)})?"


def _build_plain_cell_pattern(dialect: Dialect) -> str:
    ends, escaped = rf"{dialect.mark}\r\n", dialect.escaped_line_end
    return rf"(?:[^{dialect.quote_mark}{ends}]{escaped})(?:[^{ends}]{escaped})*"


def _is_open(row: bytes, dialect: Dialect) -> bool:
    if dialect.escape and row.endswith(f"{dialect.escape}\n".encode()):
        return True
    pattern = f"^(?:{_cell(dialect)}{dialect.mark})*{dialect.quoted_cell.removesuffix(dialect.quote_mark)}$"
    return bool(pc.match_substring_regex(slices(row, np.array([0, len(row)])), pattern).true_count)


def _ends_open(block: bytes, dialect: Dialect) -> bool:
    end = len(block) - (2 if block.endswith(b"\r\n") else 1)
    start = block.rfind(b"\n", 0, end) + 1
    return _is_open(block[max(start, block.rfind(b"\r", start, end) + 1) :], dialect)


def _with_tall_rows(records: Records, block: bytes, dialect: Dialect) -> Records:
    """Renumbers rows that take several lines, checks their quotes, and sets aside a last row that is still open."""
    heights = np.ones(len(records.starts), np.int64)
    for cells in filter(_has_line_end, records.cells):
        heights += as_numpy(pc.count_substring(cells, "\n"))
    starts = np.cumsum(heights) - heights
    bounds = np.append(_find_line_starts(block)[starts], len(block))
    last = block[bounds[-2] :]
    unfinished = last if _is_open(last, dialect) else b""
    count = len(starts) - bool(unfinished)
    tall = np.flatnonzero(heights[:count] > 1)
    _check_quotes(slices(block, bounds).take(integers(tall)), starts[tall], dialect)
    cells = [each[:count] for each in records.cells]
    return Records(cells, records.problems[:count], starts[:count], int(heights[:count].sum()), unfinished)


def _check_quotes(rows: pa.Array, starts: Integers, dialect: Dialect) -> None:
    """Refuses a row of several lines whose quoting is broken, or in which two lines are each as wide as a row."""
    mark, quote = dialect.mark, dialect.quote_mark
    cell = rf"(?:{dialect.quoted_cell} *|{_build_plain_cell_pattern(dialect)}|)"
    broken = pc.invert(pc.match_substring_regex(rows, rf"^{cell}(?:{mark}{cell})*\n?$"))
    # In prose a space follows a comma, and those commas are not counted. Nor are any in a cell that closes on its line.
    bare = pc.replace_substring_regex(rows, rf"(?m)(^|{mark}){quote}(?:[^{quote}\n]|{quote}{quote})*{quote}", r"\1x")
    if not dialect.padded:
        bare = pc.replace_substring(bare, dialect.delimiter + " ", " ")
    lines = pc.split_pattern(bare, "\n")
    flat = lines.flatten()
    wide = as_numpy(pc.count_substring(flat, dialect.delimiter)) >= dialect.width - 1
    wide &= as_numpy(pc.binary_length(flat)) > 0
    swallowing = np.bincount(as_numpy(pc.list_parent_indices(lines))[wide], minlength=len(rows)) > 1
    if len(bad := np.union1d(where(broken), np.flatnonzero(swallowing))):
        raise BadLine(int(starts[bad[0]]), _SWALLOWED)


def _unpadded(block: bytes, dialect: Dialect) -> bytes:
    """pyarrow takes a quote for text if a space comes before it."""
    space, mark = f"[{re.escape(dialect.padding)}]*", dialect.mark
    unclosed = dialect.quoted_cell.removesuffix(dialect.quote_mark)
    pattern = rf"{space}({dialect.quoted_cell}|{unclosed}$|[^{mark}\r\n]*?){space}({mark}|\r|\n|$)"
    whole = slices(block, np.array([0, len(block)]))
    return bytes(content(pc.replace_substring_regex(whole, pattern, r"\1\2")))
