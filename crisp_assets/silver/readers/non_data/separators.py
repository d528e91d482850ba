"""Removing the rows that need no evidence: blank rows, rules of dashes, repeated headers and declared footers."""

from collections import deque
from collections.abc import Iterable, Iterator

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.errors import RefusedFile
from crisp_assets.programme.feeds import Layout
from crisp_assets.silver.readers.arrays import (
    Mask,
    as_mask,
    as_numpy,
    booleans,
    content,
    offsets,
    string,
    strings,
    where,
)
from crisp_assets.silver.readers.headers import Header
from crisp_assets.silver.readers.rows import cells_of, counted

FOLLOWS_GAP = "_follows_gap"  # an added column: the row is under a blank row or a rule
_IS_RULE = "_is_rule"
_RULE_CHARACTERS = "-=_+|"


class SeparatorFilter:
    """Filters one pass over a file, and counts what it drops."""

    def __init__(self, header: Header, layout: Layout) -> None:
        self._header, self._layout = header, layout
        self._repeated_header_count = self._footer_count = self._rule_count = self._trailing_count = 0
        self._has_data = self._has_ended = self._was_separator = False

    @property
    def dropped_row_count(self) -> int:
        return self._footer_count + self._rule_count + self._trailing_count

    def list_notes(self) -> list[str]:
        counts = [
            (self._repeated_header_count, "repeat", " of the header"),
            (self._rule_count, "rule", " of dashes"),
            (self._footer_count, "footer row", ""),
            (self._trailing_count, "row", " below the first blank row"),
        ]
        return [f"{counted(count, noun)}{rest} left out" for count, noun, rest in counts if count]

    def filter(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """Yield the other rows of a whole file, with the column FOLLOWS_GAP."""
        footer_rows = self._layout.footer_rows
        for batch, is_last in flag_last_batch(map(self._drop_blank_rows, batches), footer_rows):
            if is_last:
                self._footer_count = min(footer_rows, len(batch))
                batch = batch[: len(batch) - self._footer_count]
            if len(batch := self._drop_rules(batch)):
                yield batch

    def clean(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        """As `filter`, for rows that need not reach the end of their file."""
        return filter(len, (self._drop_rules(self._drop_blank_rows(batch)) for batch in batches))

    def _drop_blank_rows(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        is_blank, is_rule = _find_blank_rows(batch), _find_rules(batch)
        is_header = self._find_repeated_headers(batch)
        is_separator = np.append(self._was_separator, is_blank | is_rule)
        self._was_separator = bool(is_separator[-1])
        is_kept = ~is_blank & ~is_header
        if self._layout.ends_at_blank_row and len(batch):
            has_data = np.logical_or.accumulate(is_kept & ~is_rule) | self._has_data
            has_ended = np.logical_or.accumulate(is_blank & has_data) | self._has_ended
            self._has_data, self._has_ended = bool(has_data[-1]), bool(has_ended[-1])
            self._trailing_count += int((is_kept & has_ended).sum())
            is_kept &= ~has_ended
        batch = batch.append_column(FOLLOWS_GAP, booleans(is_separator[:-1])).append_column(_IS_RULE, booleans(is_rule))
        return batch if is_kept.all() else batch.filter(booleans(is_kept))

    def _drop_rules(self, batch: pa.RecordBatch) -> pa.RecordBatch:
        self._rule_count += (rule_count := batch[_IS_RULE].true_count)
        return (batch.filter(pc.invert(batch[_IS_RULE])) if rule_count else batch).drop_columns(_IS_RULE)

    def _find_repeated_headers(self, batch: pa.RecordBatch) -> Mask:
        is_header = np.zeros(len(batch), np.bool_)
        named = {index: cell.strip() for index, cell in enumerate(self._header.cells) if cell.strip()}
        if not named or not len(batch):
            return is_header
        # Files that were joined end to end may have a byte-order mark before a header, so the first cell is no test.
        spellings = {spell(cell) for cell in named.values() for spell in (str, str.lower, str.upper, str.title)}
        last_cells = cells_of(batch)[max(named)]
        is_suspect = pc.is_in(last_cells, strings([*spellings, *self._header.cells, *self._header.columns]))
        if not len(suspects := where(is_suspect)):
            return is_header
        rows = batch.filter(is_suspect)
        found = [_extract_letters(cells_of(rows)[index]) for index in named]
        expected = _extract_letters(strings(list(named.values())))
        same = np.all([as_numpy(pc.equal(cell, name)) for cell, name in zip(found, expected, strict=True)], axis=0)
        shuffled = np.all([as_numpy(pc.is_in(cell, expected)) for cell in found], axis=0) & ~same
        for index in np.flatnonzero(shuffled)[:100]:
            if len({cell[index].as_py() for cell in found}) == len(found):
                line = rows["_line"][index].as_py()
                raise RefusedFile(f"line {line} is a second header with another order of columns: split the file there")
        self._repeated_header_count += int(same.sum())
        is_header[suspects[same]] = True
        return is_header


def flag_last_batch(batches: Iterable[pa.RecordBatch], min_rows: int) -> Iterator[tuple[pa.RecordBatch, bool]]:
    """Yield each batch with whether it is the last. That one is joined to those before it until it has `min_rows`."""
    waiting: deque[pa.RecordBatch] = deque()
    for batch in batches:
        waiting.append(batch)
        while len(waiting) > 1 and sum(map(len, waiting)) - len(waiting[0]) >= min_rows:
            yield waiting.popleft(), False
    if waiting:
        yield waiting[0] if len(waiting) == 1 else pa.concat_batches(waiting), True


def _find_blank_rows(batch: pa.RecordBatch) -> Mask:
    cells = [*cells_of(batch), batch["_problem"]]
    if not all(cell.null_count for cell in cells):
        return np.zeros(len(batch), np.bool_)
    return np.logical_and.reduce([as_mask(cell.is_null()) for cell in cells])


def _find_rules(batch: pa.RecordBatch) -> Mask:
    """Find the rows of nothing but dashes. Only those whose first cell ends with one are joined and matched."""
    cells, is_rule = cells_of(batch), np.zeros(len(batch), np.bool_)
    if not cells or not len(batch):
        return is_rule
    first = pc.coalesce(*cells[:2]) if cells[0].null_count and len(cells) > 1 else cells[0]
    if not len(data := np.frombuffer(content(first), np.uint8)):
        return is_rule
    last_bytes = data.take(offsets(first)[1:] - offsets(first)[0] - 1, mode="clip")
    if (is_suspect := np.isin(last_bytes, list(_RULE_CHARACTERS.encode()))).any():
        rows = cells_of(batch.filter(booleans(is_suspect)))
        joined = pc.binary_join_element_wise(*rows, string(""), null_handling="replace")
        is_rule[is_suspect] = as_mask(
            pc.match_substring_regex(joined, rf"^(?:[\s,;]*[{_RULE_CHARACTERS}]){{3,}}[\s,;]*$")
        )
    return is_rule


def _extract_letters(cells: pa.Array) -> pa.Array:
    return pc.utf8_lower(pc.replace_substring_regex(cells, r"[^\pL\pN]", ""))
