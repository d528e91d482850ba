"""The Parquet columns that DuckDB reads inexactly, and that pyarrow reads instead.

DuckDB drops the zone of INT96 timestamps and of those with only a legacy annotation, both of which are in UTC. It reads
a decimal of more than 38 digits as a double.
"""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from crisp_assets.silver.readers.rows import BATCH_ROWS

_MAX_DUCKDB_PRECISION = 38


@dataclass(frozen=True)
class _Column:
    leaf_indices: list[int]
    exact_type: pa.DataType


class ExactColumns:
    """Reads those columns of one file in row order, with timestamps in UTC and wide decimals as strings."""

    def __init__(self, path: Path, metadata: pq.FileMetaData) -> None:
        self._path = path
        self._columns: dict[int, _Column] = {}
        leaves = enumerate(metadata.schema)
        for index, field in enumerate(metadata.schema.to_arrow_schema()):
            own_leaves = dict(next(leaves) for _ in range(_count_leaves(field.type)))
            if any(_is_utc_timestamp(leaf) or _is_wide_decimal(leaf) for leaf in own_leaves.values()):
                exact_type = _get_exact_type(field.type, iter(own_leaves.values()))
                self._columns[index] = _Column(list(own_leaves), exact_type)
        self.indices = list(self._columns)  # among the file's top-level columns
        self._schema = pa.schema((str(index), column.exact_type) for index, column in self._columns.items())
        self._buffer, self._batches = pa.Table.from_batches([], self._schema), self._read_batches()

    def read_rows(self, row_count: int) -> pa.Table:
        """Returns the next `row_count` rows. Each column is named by its index."""
        while len(self._buffer) < row_count:
            self._buffer = pa.concat_tables([self._buffer, next(self._batches)])
        rows, self._buffer = self._buffer.slice(0, row_count), self._buffer.slice(row_count)
        return rows

    def _read_batches(self) -> Iterator[pa.Table]:
        leaf_indices = [index for column in self._columns.values() for index in column.leaf_indices]
        # Nanoseconds overflow after the year 2262, and 9999-12-31 is a common end date.
        with pq.ParquetFile(self._path, coerce_int96_timestamp_unit="us") as file:
            # Unlike `file.iter_batches`, this selects by index, so column names may repeat.
            for batch in file.reader.iter_batches(BATCH_ROWS, range(file.num_row_groups), leaf_indices):
                yield pa.Table.from_arrays(batch.columns, self._schema.names).cast(self._schema)
        raise pa.ArrowInvalid("the file has fewer rows than DuckDB read from it")


def _is_utc_timestamp(leaf: pq.ColumnSchema) -> bool:
    annotation = json.loads(leaf.logical_type.to_json())
    return bool(leaf.physical_type == "INT96" or annotation.get("is_from_converted_type"))


def _is_wide_decimal(leaf: pq.ColumnSchema) -> bool:
    return bool(leaf.logical_type.type == "DECIMAL" and leaf.precision > _MAX_DUCKDB_PRECISION)


def _get_storage_type(data_type: pa.DataType) -> pa.DataType:
    return data_type.storage_type if isinstance(data_type, pa.BaseExtensionType) else data_type


def _count_leaves(data_type: pa.DataType) -> int:
    storage_type = _get_storage_type(data_type)
    return sum(_count_leaves(storage_type.field(index).type) for index in range(storage_type.num_fields)) or 1


def _get_exact_type(data_type: pa.DataType, leaves: Iterator[pq.ColumnSchema]) -> pa.DataType:
    """Consumes one of `leaves` for each primitive type in `data_type`, depth first as in the Parquet schema."""
    storage_type = _get_storage_type(data_type)
    if pa.types.is_struct(storage_type):
        return pa.struct([field.with_type(_get_exact_type(field.type, leaves)) for field in storage_type])
    if pa.types.is_map(storage_type):
        return pa.map_(_get_exact_type(storage_type.key_type, leaves), _get_exact_type(storage_type.item_type, leaves))
    if storage_type.num_fields:
        return pa.large_list(_get_exact_type(storage_type.value_type, leaves))
    leaf = next(leaves)
    if _is_utc_timestamp(leaf):
        return pa.timestamp("us", "UTC")
    return pa.string() if _is_wide_decimal(leaf) else data_type
