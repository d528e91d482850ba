"""What every reader gives: batches of text, with each row's line."""

from collections.abc import Generator, Sequence
from dataclasses import dataclass, field

import pyarrow as pa

from crisp_assets.silver.readers.arrays import Integers, integers, no_strings
from crisp_assets.silver.readers.known import DIGEST

BATCH_ROWS = 131_072
OWN_COLUMNS = ("_line", "_problem", "_plain", "_digest")


@dataclass(frozen=True)
class Trailer:
    """A row that was found to give the figures of its whole table."""

    label_column: str
    label: str
    count_column: str | None
    summed_columns: tuple[str, ...]


@dataclass
class Rows:
    """A table's rows. All but `columns` is final once `batches` is exhausted.

    A batch has `_line`, `_problem` (why the row must be held), `_plain` (`,a,b,`: the columns whose cell was a real
    number, and other `marks`), `_digest` (of its line, if that is all of the row) and then one string column for each
    of `columns`.
    """

    columns: list[str]
    batches: Generator[pa.RecordBatch]
    notes: list[str] = field(default_factory=list)
    footer: int = 0  # the footer and totals rows left out
    marks: set[str] = field(default_factory=set)  # those in any row's `_plain`, other than of numbers
    weighed: bool = False  # a row that could be a total was kept, on the evidence of the key, the types and `decimal`
    discrepancy: str | None = None  # evidence that the rows are incomplete or repeated, for which the extract waits
    trailer: Trailer | None = None


def batch_of(
    columns: Sequence[str],
    cells: Sequence[pa.Array],
    lines: Integers,
    problems: pa.Array | None = None,
    plain: pa.Array | None = None,
    digests: pa.Array | None = None,
) -> pa.RecordBatch:
    own = [no_strings(len(lines)) if array is None else array for array in (problems, plain)]
    own.append(pa.nulls(len(lines), DIGEST) if digests is None else digests)
    return pa.RecordBatch.from_arrays([integers(lines), *own, *cells], [*OWN_COLUMNS, *columns])


def cells_of(batch: pa.RecordBatch) -> list[pa.Array]:
    return list(batch.columns[len(OWN_COLUMNS) :])


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
