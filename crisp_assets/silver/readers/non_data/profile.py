"""What a table's rows have in common, learnt from the first of them. A feature is one bit of a row's `lacks`."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.programme.feeds import Table
from crisp_assets.programme.types import TEXT
from crisp_assets.silver.readers.arrays import Mask, as_mask, as_numpy, booleans, no_strings, string, strings
from crisp_assets.silver.readers.headers import Header

HEAD_ROWS = 2_000  # the profile is that of so many first rows
TAIL_ROWS = 50  # so many last rows can be a footer
_MAX_FEATURE_COLUMNS = 30

_FIGURE = r"^[^\pL\pN]*(?:[A-Z]{1,3}\$|[A-Z]{3} )?\d[\d.,' \x{a0}\x{202f}]*(?:[eE][-+]?\d+)?[^\pL\pN]*(?:[A-Z]{3})?$"
_TOKEN = r"^\s*\S*\d\S*\s*$"  # as most keys are: one word with a digit in it
_LETTERED_TOKEN = r"^\s*\S*(?:\pL\S*\d|\d\S*\pL)\S*\s*$"
_KEY_PATTERNS = (_TOKEN, _LETTERED_TOKEN)
_HAS_DIGIT, _HAS_LETTER = r"\d", r"\pL"
_DATE = r"^\s*\d{1,4}[-/. ](?:\d\d?|\pL{3,9})[-/. ]\d{2,4}\b"
_FILLERS = ("null", "all", "(all)")  # what a ROLLUP or a pivot table puts in the columns that it has summed over


@dataclass(frozen=True)
class Column:
    """A column that most rows fill, and that is no amount."""

    name: str
    pattern: str | None  # what its cells usually match
    is_strong: bool  # it is a key or a date, and not free text


class Profile:
    def __init__(self, header: Header, table: Table, head: pa.RecordBatch | None) -> None:
        self.header, self.table = header, table
        spelt = (
            spell(each.strip()) for each in (*table.null_values, *_FILLERS) for spell in (str, str.upper, str.title)
        )
        self._fillers = strings(list(spelt))
        self.head = cells = {
            name: self._clear_fillers(head[name]) if head else no_strings(0) for name in header.columns
        }
        types = {column: table.columns[name] for column, name in header.used.items()}
        self.key = [column for column, name in header.used.items() if name in table.key]
        dates = [
            c for c in cells if (c in types and types[c].kind in ("date", "timestamp")) or _is_usual(cells[c], _DATE)
        ]
        common = [column for column in cells if _is_usual(cells[column], None)]

        declared = [column for column, kind in types.items() if kind.numeric and column not in self.key]
        figures = [c for c in cells if c not in (*dates, *self.key) and _is_usual(cells[c].drop_null(), _FIGURE)]
        # Whatever they hold, these are no amounts.
        others = {table.sequence, *(name for name, kind in table.types.items() if not kind.numeric)}
        others |= {name for name in table.text_columns if not table.columns.get(name, TEXT).numeric}
        numeric = [c for c in cells if (c in declared or c in figures) and header.used.get(c, "") not in others]
        references = [
            column
            for column in numeric
            if (column not in declared or (types[column].kind == "integer" and [column] == common[:1]))
            and (len(numeric) > 1 or [column] == common[:1] != common)
            and _is_reference(cells[column], is_first=[column] == common[:1])
        ]
        self.amounts = [column for column in numeric if column not in references]
        loaded = ([c for c in self.amounts if c in listed] for listed in (declared, types, cells))
        self.loaded_amounts = next(filter(None, loaded), [])

        described = [column for column in common if column not in self.amounts][:_MAX_FEATURE_COLUMNS]
        patterns = {column: _choose_pattern(cells[column], column in dates) for column in described}
        self.columns = [
            Column(name, pattern, pattern in _KEY_PATTERNS or name in dates or name in self.key)
            for name, pattern in patterns.items()
        ]
        # Each column has two bits: its cell is empty, and its cell is unlike the others.
        self.strong_bits = sum(3 << 2 * index for index, column in enumerate(self.columns) if column.is_strong)

        # The anchor tells rows apart: a row with a new value like theirs in it is a row of its own.
        self.patterned = {c: each for c, each in patterns.items() if each and (each in _KEY_PATTERNS or c in dates)}
        distinct_counts = {column: len(pc.unique(cells[column].drop_null())) for column in described}
        distinctive = [column for column in described if distinct_counts[column] * 2 > len(cells[column])]
        anchors = {c: code for c in distinctive if (code := _build_code_pattern(cells[c]))} | self.patterned

        def rank_anchor(column: str) -> tuple[bool, bool, bool, int]:
            count = distinct_counts[column]
            is_key = column in self.key and (column in distinctive or (count > 1 and column not in dates))
            return is_key, column in distinctive, column not in dates and count > 1, count

        self.anchor = max(anchors, key=rank_anchor, default=None)
        self.anchor_pattern = anchors.get(self.anchor or "", "")
        self.has_identifier = self.anchor is not None and self.anchor not in dates
        self.is_featureless = bool(self.amounts) and not self.patterned and len(described) < 2

    def clear_fillers(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        for column in self.columns:
            index = batch.schema.get_field_index(column.name)
            batch = batch.set_column(index, column.name, self._clear_fillers(batch[index]))
        return batch

    def list_lacking_columns(self, lacks: int) -> set[str]:
        return {column.name for index, column in enumerate(self.columns) if lacks >> 2 * index & 3}

    def _clear_fillers(self, cells: pa.Array) -> pa.Array:
        is_filler = pc.is_in(cells, self._fillers, skip_nulls=True)
        return pc.if_else(is_filler, string(None), cells) if is_filler.true_count else cells


def match_cells(cells: pa.Array, pattern: str | None) -> Mask:
    return as_mask(cells.is_valid() if pattern is None else pc.match_substring_regex(cells, pattern))


def _is_usual(cells: pa.Array, pattern: str | None) -> bool:
    """Subtotals at several levels can be over half of a short file's rows."""
    return bool(match_cells(cells, pattern).sum() * 5 >= max(len(cells) * 2, 1))


def _choose_pattern(cells: pa.Array, is_date: bool) -> str | None:
    """Return the narrowest pattern that is usual among `cells`. One exception may be a trailer's."""
    if is_date:
        return next((each for each in (_DATE, r"\d{5}", _HAS_DIGIT) if _is_usual(cells, each)), None)
    first = cells[0].as_py() or ""
    if first.isalpha() and len(first) < 4 and match_cells(cells, f"^{first}$").sum() == len(cells) - 1 > 2:
        return f"^{first}$"  # a record type
    pattern = next((each for each in (_TOKEN, _HAS_DIGIT, _HAS_LETTER) if _is_usual(cells, each)), None)
    token_count, lettered_count = (int(match_cells(cells, each).sum()) for each in _KEY_PATTERNS)
    return _LETTERED_TOKEN if pattern == _TOKEN and lettered_count >= max(token_count - 1, 2) else pattern


def _is_reference(cells: pa.Array, is_first: bool) -> bool:
    """Return whether a column of numbers names its rows: it comes first, is long and even, or rises in small steps."""
    digits = cells.filter(booleans(match_cells(cells, r"^\d{1,18}$")))
    if len(digits) < 2 or match_cells(cells, _FIGURE).sum() > len(digits):
        return False
    lengths, steps = as_numpy(pc.binary_length(digits)), np.diff(as_numpy(digits))
    return bool(
        is_first or lengths.min() == lengths.max() > 5 or ((steps > 0) & (steps < 50)).sum() * 10 >= len(steps) * 8
    )


def _build_code_pattern(cells: pa.Array) -> str | None:
    """Return a pattern for a column of codes without digits, such as `AB` and `CD`, which have one length and case."""
    if not len(lengths := as_numpy(pc.utf8_length(cells.drop_null()))):
        return None
    length = int(np.bincount(lengths).argmax())
    patterns = (rf"^\p{{{case}}}{{{length}}}$" for case in ("Lu", "Ll") if length <= 20)
    return next((pattern for pattern in patterns if match_cells(cells, pattern).sum() * 2 > len(cells)), None)
