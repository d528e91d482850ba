"""Pandera's gate. Each entity's schema is the tritemporal base with the model's columns added."""

from functools import partial

import pandas as pd
import pandera.pandas as pa
import pyarrow
from pandera.errors import SchemaErrors

from crisp_assets.programme.model import Entity
from crisp_assets.programme.programme import Programme
from crisp_assets.programme.types import DataType
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql
from crisp_assets.warehouse.storage import ASSERTION, TOMBSTONE

_BATCH_CELLS = 8_000_000
_INSTANT, _ID, _TEXT = pyarrow.timestamp("us", tz="UTC"), pyarrow.int64(), pyarrow.string()
_ARROW = {"text": _TEXT, "integer": _ID, "double": pyarrow.float64(), "boolean": pyarrow.bool_()}
_ARROW |= {"date": pyarrow.date32(), "timestamp": _INSTANT}


def _column(kind: pyarrow.DataType, *checks: pa.Check, nullable: bool = True) -> pa.Column:
    # Pandera's own type check reads a decimal column value by value, where Arrow's type already says all there is.
    typed = pa.Check(lambda values: values.dtype == pd.ArrowDtype(kind), name=f"type {kind}", ignore_na=False)
    return pa.Column(checks=[typed, *checks], nullable=nullable)


def _ordered(axis: str) -> pa.Check:
    def holds(frame: pd.DataFrame) -> pd.Series:
        return (frame[f"{axis}_from"] < frame[f"{axis}_to"]).fillna(True).astype(bool)

    return pa.Check(holds, name=f"{axis}_from before {axis}_to", ignore_na=False)


def _chained(frame: pd.DataFrame) -> pd.Series:
    closes_something = (frame["record_kind"] != TOMBSTONE) | frame["supersedes_assertion_id"].notna()
    not_itself = (frame["supersedes_assertion_id"] != frame["assertion_id"]).fillna(True)
    return (closes_something & not_itself).fillna(False).astype(bool)


_UNSET = pa.Check(lambda values: values.isna(), name="no warehouse time before load_ready", ignore_na=False)

TRITEMPORAL = pa.DataFrameSchema(
    {
        "assertion_id": _column(_ID, nullable=False),
        "record_kind": _column(_TEXT, pa.Check.isin([ASSERTION, TOMBSTONE]), nullable=False),
        "supersedes_assertion_id": _column(_ID),
        "valid_from": _column(_INSTANT),
        "valid_to": _column(_INSTANT),
        "system_from": _column(_INSTANT, nullable=False),
        "system_to": _column(_INSTANT),
        "warehouse_from": _column(_INSTANT, _UNSET),
        "warehouse_to": _column(_INSTANT, _UNSET),
    },
    checks=[_ordered("valid"), _ordered("system"), pa.Check(_chained, name="sound chain", ignore_na=False)],
    strict=True,
)


def _arrow_type(kind: DataType) -> pyarrow.DataType:
    return pyarrow.decimal128(kind.precision, kind.scale) if kind.kind == "decimal" else _ARROW[kind.kind]


def entity_schema(programme: Programme, entity: Entity, source: str, tombstones: bool = False) -> pa.DataFrameSchema:
    """A tombstone has only the entity's key."""
    columns = {
        "source_system": _column(_TEXT, pa.Check.equal_to(source), nullable=False),
        "extensions": pa.Column(nullable=False),
    }
    for name in entity.key_columns if tombstones else entity.stored:
        vocabulary = entity.columns[name].vocabulary if name in entity.stamps else None
        in_catalogue = (
            [pa.Check.isin(programme.catalogue.get(vocabulary, []), name=f"in the catalogue of {vocabulary}")]
            if vocabulary
            else []
        )
        columns[name] = _column(_arrow_type(entity.stored[name]), *in_catalogue)
    if not tombstones:
        columns |= {
            "source_extract_id": _column(pyarrow.int32(), nullable=False),
            "source_row_id": _column(_ID, nullable=False),
        }
    schema: pa.DataFrameSchema = TRITEMPORAL.add_columns(columns)
    has_key = pa.Check(lambda frame: frame[entity.key_columns].notna().any(axis=1), name="has a key", ignore_na=False)
    schema.checks = [*schema.checks, has_key]
    return schema


def violations(engine: Engine, schema: pa.DataFrameSchema, rows: Sql) -> tuple[int, list[str]]:
    """How many rows are in batches that pass, and what is wrong with the others. No value is quoted."""
    engine.use_zone("UTC")
    found = engine.inspect(t"FROM {rows}", partial(_validate, schema), _BATCH_CELLS // len(schema.columns))
    return sum(count for count, _ in found), sorted({fault for _, faults in found for fault in faults})


def _validate(schema: pa.DataFrameSchema, batch: pyarrow.RecordBatch) -> tuple[int, list[str]]:
    try:
        schema.validate(batch.to_pandas(types_mapper=pd.ArrowDtype), lazy=True, inplace=True)
    except SchemaErrors as errors:
        return 0, list(map(_describe, errors.schema_errors))
    return len(batch), []


def _describe(error: pa.errors.SchemaError) -> str:
    check = error.check.name if isinstance(error.check, pa.Check) else error.check
    subject = error.schema.name or (error.failure_cases if isinstance(error.failure_cases, str) else "a row")
    return f"{subject} fails '{check}'"
