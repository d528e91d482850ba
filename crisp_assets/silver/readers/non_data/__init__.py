"""The rows of a sheet or a CSV file that are not data. docs/files.md has the rules, under "Totals and trailers".

`separators` removes what needs no evidence. `profile` learns what the table's rows have, from the first of them. If
`traits` finds a row that lacks some of that, `review` reads the whole file once more, and decides by arithmetic.
"""

from collections.abc import Callable, Generator
from contextlib import closing
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from crisp_assets.programme.feeds import Feed, Table
from crisp_assets.silver.readers.arrays import as_numpy, booleans, strings
from crisp_assets.silver.readers.headers import Header
from crisp_assets.silver.readers.non_data.profile import HEAD_ROWS, TAIL_ROWS, Profile
from crisp_assets.silver.readers.non_data.review import review_rows
from crisp_assets.silver.readers.non_data.separators import FOLLOWS_GAP, SeparatorFilter, flag_last_batch
from crisp_assets.silver.readers.non_data.summary import Splitter
from crisp_assets.silver.readers.non_data.traits import RowInspector
from crisp_assets.silver.readers.non_data.verdicts import Verdicts
from crisp_assets.silver.readers.rows import Rows

type Batches = Generator[pa.RecordBatch]


@dataclass(frozen=True)
class RowSource:
    header: Header
    head: pa.RecordBatch | None  # the first rows, of which there may be more than HEAD_ROWS
    read_all: Callable[[], Batches]
    # The rows to give. With a true argument it may leave out those that an earlier file had, but not the last ones.
    read_new: Callable[[bool], Batches]
    split_line: Splitter | None = None


def drop_non_data_rows(source: RowSource, table: Table, feed: Feed) -> Rows:
    return _NonDataFilter(source, table, feed).rows


class _NonDataFilter:
    def __init__(self, source: RowSource, table: Table, feed: Feed) -> None:
        self._source, self._table, self._feed = source, table, feed
        self.rows = Rows(source.header.columns, self._stream_data(), source.header.notes)

    def _stream_data(self) -> Batches:
        source, layout = self._source, self._table.layout
        inspector, verdicts = self._review_head()
        # Only the last rows of a file are sure to be parsed, so a verdict on any other needs them all.
        can_skip = not layout.ends_at_blank_row and (verdicts is None or verdicts.is_near_end)
        separators = SeparatorFilter(source.header, layout)
        with closing(source.read_new(can_skip)) as batches:
            for batch, is_last in flag_last_batch(separators.filter(batches), TAIL_ROWS):
                if verdicts is None and inspector and inspector.needs_review(batch, is_last):
                    verdicts = self._review_file(inspector)
                batch = batch.drop_columns(FOLLOWS_GAP)
                if len(batch := self._apply_verdicts(batch, verdicts) if verdicts else batch):
                    yield batch
        self.rows.footer += separators.dropped_row_count
        self.rows.notes += separators.list_notes()
        if verdicts:
            self.rows.notes += verdicts.list_notes()
            self.rows.weighed, self.rows.trailer = verdicts.depends_on_settings, verdicts.trailer
            self.rows.discrepancy = self.rows.discrepancy or verdicts.discrepancy

    def _review_head(self) -> tuple[RowInspector | None, Verdicts | None]:
        """Return an inspector, unless no row can be a total, and the verdicts if the first rows call for a review."""
        source, table = self._source, self._table
        if table.control_totals == []:
            return None, None
        given = [] if source.head is None else [source.head]
        head = next((batch[:HEAD_ROWS] for batch in SeparatorFilter(source.header, table.layout).clean(given)), None)
        inspector = RowInspector(profile := Profile(source.header, table, head))
        if table.control_totals or profile.is_featureless:
            return inspector, self._review_file(inspector)
        if head is None or not inspector.needs_review(head := profile.clear_fillers(head), is_last=False):
            return inspector, None
        # A long file with gaps in its ordinary rows is not read twice for them.
        if len(head) == HEAD_ROWS and not review_rows([head], inspector, self._feed, source.split_line).has_subtotals:
            inspector.accept_usual_gaps(head)
            if not inspector.needs_review(head, is_last=False):
                return inspector, None
        return inspector, self._review_file(inspector)

    def _review_file(self, inspector: RowInspector) -> Verdicts:
        with closing(self._source.read_all()) as batches:
            cleaned = SeparatorFilter(self._source.header, self._table.layout).filter(batches)
            return review_rows(cleaned, inspector, self._feed, self._source.split_line)

    def _apply_verdicts(self, batch: pa.RecordBatch, verdicts: Verdicts) -> pa.RecordBatch:
        lines = as_numpy(batch["_line"])
        if np.isin(lines, list(verdicts.problems)).any():
            problems = pc.coalesce(strings([verdicts.problems.get(line) for line in lines.tolist()]), batch["_problem"])
            batch = batch.set_column(1, "_problem", problems)
        is_dropped = verdicts.find_dropped(lines)
        self.rows.footer += int(is_dropped.sum())
        return batch.filter(booleans(~is_dropped)) if is_dropped.any() else batch
