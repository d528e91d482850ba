"""A whole file, reduced to what the arithmetic needs. Long runs of regular rows become one row that has their sums."""

import math
from collections.abc import Callable, Iterable
from dataclasses import astuple, dataclass, fields
from typing import TYPE_CHECKING, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from crisp_assets.programme.feeds import Feed
from crisp_assets.programme.types import DataType
from crisp_assets.silver import marks, values
from crisp_assets.silver.readers.arrays import Integers, Mask, as_mask, as_numpy, booleans, integers, strings, where
from crisp_assets.silver.readers.non_data.profile import TAIL_ROWS, Profile
from crisp_assets.silver.readers.non_data.separators import FOLLOWS_GAP, flag_last_batch
from crisp_assets.silver.readers.non_data.traits import RowInspector
from crisp_assets.silver.values.texts import is_null_value
from crisp_assets.warehouse.sql import Sql, render

if TYPE_CHECKING:
    import duckdb

type Splitter = Callable[[str], list[str]]
type Floats = NDArray[np.float64]
type ControlMatcher = Callable[[duckdb.DuckDBPyConnection, pa.RecordBatch], Integers]

NEAR_ROWS = 1_000  # so many rows on each side of an irregular one are kept singly
_MAX_SPLIT_LINES = 1_000  # of each batch
_DOUBLE = DataType("double")
# What an amount is, where it is not a number.
_UNREADABLE, _SUM_FORMULA = t"CAST('infinity' AS DOUBLE)", t"CAST('-infinity' AS DOUBLE)"


@dataclass(frozen=True)
class Summary:
    lines: Integers
    row_counts: Integers  # 1, or the length of a run
    amounts: Floats  # a column for each of the profile's `amounts`; NaN where there is no number
    unreadable_counts: Integers  # by row and column, as `amounts`
    is_sum_formula: Mask  # by row and column: the cell is a SUM that was never calculated
    lacks: Integers
    labels: Integers
    has_identity: Mask
    is_bare: Mask
    is_irregular: Mask
    is_broken: Mask
    follows_gap: Mask
    controls: Integers  # a bit for each entry of `control_totals` that the row meets
    cell_indexes: Integers  # of the row in `cells`
    cells: pa.Table

    def __len__(self) -> int:
        return len(self.lines)

    def select(self, rows: Integers | Mask | slice) -> Self:
        arrays = (getattr(self, field.name)[rows] for field in fields(self)[:-1])
        return type(self)(*arrays, self.cells)  # type: ignore[call-arg]

    def get_cells(self, index: int) -> dict[str, str]:
        """Return the filled cells of a row, by column."""
        (row,) = self.cells.slice(int(self.cell_indexes[index]), 1).to_pylist()
        return {name: text for name, text in row.items() if text is not None and not name.startswith("_")}

    def get_problem(self, index: int) -> str:
        return str(self.cells["_problem"][int(self.cell_indexes[index])])


class NumberReader:
    """Reads cells as the load will."""

    def __init__(self, connection: duckdb.DuckDBPyConnection, profile: Profile, feed: Feed) -> None:
        self.connection, self._profile, self._feed = connection, profile, feed

    def read_columns(self, rows: pa.Table, columns: dict[str, str]) -> Floats:
        """Read each cell named by a key of `columns`, in the format of the column named by its value."""
        if not columns:
            return np.empty((len(rows), 0))
        selected = [self._build_amount(cell, column) for cell, column in columns.items()]
        relation = self.connection.from_arrow(rows.select(["_plain", *columns])).project(render(t"{selected}"))
        arrays = (column.combine_chunks() for column in relation.to_arrow_table().columns)
        return np.column_stack(
            [np.frombuffer(each.buffers()[1], np.float64, len(each), each.offset * 8) for each in arrays]
        )

    def read_texts(self, texts: list[str]) -> list[float]:
        rows = pa.Table.from_arrays([strings([None] * len(texts)), strings(texts)], ["_plain", "text"])
        return list(self.read_columns(rows, {"text": ""})[:, 0]) if texts else []

    def _build_amount(self, name: str, column: str) -> Sql:
        table = self._profile.table
        used = self._profile.header.used.get(column, "")
        cell = values.Cell.from_column(name, table.formats.get(used))
        number = values.read(cell, table.columns[used] if cell.value_format else _DOUBLE, self._feed, "UTC")
        is_null = is_null_value(cell.text, table.null_values) if table.null_values else t"false"
        is_sum = (
            t"{marks.has(marks.FORMULA, name)} AND regexp_matches({cell.text}, '(?i)^=(SUM|SUBTOTAL)\\([^()]*\\)$')"
        )
        return t"""CASE
            WHEN {cell.text} IS NULL OR {marks.has(marks.MERGED, name)} OR {is_null} THEN CAST('nan' AS DOUBLE)
            ELSE coalesce(CAST({number} AS DOUBLE), CASE WHEN {is_sum} THEN {_SUM_FORMULA} ELSE {_UNREADABLE} END)
        END"""


def summarise_rows(
    batches: Iterable[pa.RecordBatch],
    inspector: RowInspector,
    numbers: NumberReader,
    split_line: Splitter | None,
    match_controls: ControlMatcher,
) -> Summary | None:
    """Return None if there are no rows."""
    profile, parts = inspector.profile, list[Summary]()
    previous: pa.RecordBatch | None = None
    for batch, is_last in flag_last_batch(batches, TAIL_ROWS):
        batch = _split_broken_lines(batch, profile, split_line)
        controls, batch = match_controls(numbers.connection, batch), profile.clear_fillers(batch)
        # A row's traits depend on the row above it, which may be in the batch before.
        above = [] if previous is None else [previous]
        is_irregular = inspector.find_irregular_rows(batch)
        is_irregular[0] |= inspector.find_irregular_rows(pa.concat_batches([*above, batch[:1]]))[-1]
        is_single = _widen_mask(is_irregular | (controls > 0))
        starts = np.flatnonzero(is_single | np.append(True, is_single[:-1]))
        kept, previous = batch.take(integers(starts)), batch[-1:]
        traits = inspector.compute_traits(pa.concat_batches([*above, kept]))
        lacks, labels, has_identity, is_bare = (each[len(above) :] for each in astuple(traits))
        is_irregular = is_irregular[starts]
        if is_last:
            is_irregular[-TAIL_ROWS:] |= ((lacks > 0) & ~has_identity)[-TAIL_ROWS:]
        amounts = numbers.read_columns(pa.Table.from_batches([batch]), {column: column for column in profile.amounts})
        parts.append(
            Summary(
                lines=as_numpy(kept["_line"]),
                row_counts=np.diff(starts, append=len(batch)),
                amounts=_sum_runs(amounts, starts),
                unreadable_counts=np.add.reduceat((amounts == np.inf).astype(np.int64), starts),
                is_sum_formula=amounts[starts] == -np.inf,
                lacks=lacks,
                labels=labels,
                has_identity=has_identity,
                is_bare=is_bare,
                is_irregular=is_irregular,
                is_broken=as_mask(kept["_problem"].is_valid()),
                follows_gap=as_mask(kept[FOLLOWS_GAP]),
                controls=controls[starts],
                cell_indexes=np.arange(len(kept)) + sum(map(len, parts)),
                cells=pa.Table.from_batches([kept]),
            )
        )
    if not parts:
        return None
    arrays = (np.concatenate([getattr(part, field.name) for part in parts]) for field in fields(Summary)[:-1])
    return Summary(*arrays, pa.concat_tables([part.cells for part in parts]))  # type: ignore[call-arg]


def _widen_mask(mask: Mask) -> Mask:
    """Add the NEAR_ROWS rows on each side of each true one, and at both ends."""
    counts = np.cumsum(np.pad(mask, NEAR_ROWS + 1, constant_values=True))
    return np.asarray(counts[2 * NEAR_ROWS + 1 : -1] > counts[: len(mask)])


def _sum_runs(amounts: Floats, starts: Integers) -> Floats:
    finite = np.where(np.isfinite(amounts), amounts, np.nan)
    sums, ends = finite[starts], np.append(starts[1:], len(amounts))
    for index in np.flatnonzero(ends - starts > 1):
        sums[index] = [math.fsum(np.nan_to_num(column).data) for column in finite[starts[index] : ends[index]].T]
    return sums


def _split_broken_lines(batch: pa.RecordBatch, profile: Profile, split_line: Splitter | None) -> pa.RecordBatch:
    """A line with the wrong number of cells is whole in its first one. Trailers often stop at their last figure."""
    columns = profile.header.columns
    if split_line is None or batch["_problem"].null_count == len(batch):
        return batch
    is_whole_line = np.logical_and.reduce(
        [as_mask(batch["_problem"].is_valid()), *(as_mask(batch[c].is_null()) for c in columns[1:])]
    )
    is_whole_line[where(booleans(is_whole_line))[_MAX_SPLIT_LINES // 2 : -_MAX_SPLIT_LINES // 2]] = False
    mask = booleans(is_whole_line)
    rows = [split_line(line or "") for line in batch[columns[0]].filter(mask).to_pylist()]
    for index, column in enumerate(columns):
        cells = strings([row[index].strip() if index < len(row) else None for row in rows])
        replaced = pc.replace_with_mask(batch[column], mask, cells)
        batch = batch.set_column(batch.schema.get_field_index(column), column, replaced)
    return batch
