"""Refusing the files of Delta, Hudi and Iceberg tables.

Only such a table's metadata says which of its Parquet files and rows are current, so reading the files as plain Parquet
would restore deleted and replaced rows.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

import pyarrow.parquet as pq

from crisp_assets.errors import RefusedFile

_UUID = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_DIRECTORY_MARKERS = {
    "_delta_log": "a Delta table",
    ".hoodie": "a Hudi table",
    **{f".hoodie_partition_metadata{suffix}": "a partition of a Hudi table" for suffix in ("", ".parquet")},
}
_ICEBERG_METADATA_NAME = re.compile(rf"(?:v\d+|\d{{5,}}-[\w-]+|{_UUID})(?:\.gz|\.gzip)?\.metadata\.json(?:\.gz)?")
_ICEBERG_DATA_NAME = re.compile(rf"\d{{5}}-\d+-{_UUID}.*")  # partition, task, operation
_HUDI_DATA_NAME = re.compile(r".+_\d+-\d+-\d+_\d{14,17}\.parquet")  # file group, write token, instant


def check_directories(paths: Iterable[Path]) -> None:
    """Raises RefusedFile if one of `paths` is such a table or is inside one, before or after resolving symlinks."""
    forms = {Path(normalise(path)) for path in paths for normalise in (os.path.abspath, os.path.realpath)}
    for directory in sorted({ancestor for path in forms for ancestor in (path, *path.parents)}):
        if description := _describe_directory(directory):
            raise _build_refusal(f"{directory} is {description}")


def check_data_file(path: Path, metadata: pq.FileMetaData) -> None:
    """Raises RefusedFile if the footer and name of `path` show that it was copied from an Iceberg or Hudi table."""
    footer_keys, schema = metadata.metadata or {}, metadata.schema.to_arrow_schema()
    has_field_ids = all(b"PARQUET:field_id" in (field.metadata or {}) for field in schema)
    if b"iceberg.schema" in footer_keys or (has_field_ids and _ICEBERG_DATA_NAME.fullmatch(path.name)):
        raise _build_refusal("the file is part of an Iceberg table")
    # An export of a Hudi table can keep its metadata columns, so they alone prove nothing.
    is_hudi_base_file = "_hoodie_commit_time" in schema.names and _HUDI_DATA_NAME.fullmatch(path.name)
    if b"hoodie_min_record_key" in footer_keys or is_hudi_base_file:
        raise _build_refusal("the file is part of a Hudi table")


def _describe_directory(directory: Path) -> str | None:
    for marker, description in _DIRECTORY_MARKERS.items():
        if (directory / marker).exists(follow_symlinks=False):
            return description
    metadata_names = (path.name for path in (directory / "metadata").glob("*.metadata.json*"))
    return "an Iceberg table" if any(map(_ICEBERG_METADATA_NAME.fullmatch, metadata_names)) else None


def _build_refusal(finding: str) -> RefusedFile:
    return RefusedFile(
        f"{finding}, whose Parquet files include deleted and replaced rows: "
        "export its current rows as plain Parquet to a directory outside the table"
    )
