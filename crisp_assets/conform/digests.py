"""A digest for each load, chained to the one before, that shows if accepted rows are edited or removed."""

import hashlib
import json
from collections.abc import Mapping
from datetime import UTC
from typing import Any

from crisp_assets.warehouse.sql import Sql, trusted
from crisp_assets.warehouse.storage import BASE_COLUMNS, EXTENSIONS

# A first close is stamped by a later load, so it belongs to that load's digest.
_ACCEPTED = {name: kind for name, kind in BASE_COLUMNS.items() if name not in ("system_to", "warehouse_to")}


def rows_sum(columns: Mapping[str, str]) -> Sql:
    """An aggregate over rows that one load inserted. `columns` are the entity's own, with their types at the time."""
    return _sum_of(_ACCEPTED | dict(columns))


def closes_sum() -> Sql:
    return _sum_of({"assertion_id": "BIGINT", "system_to": "TIMESTAMPTZ"})


def _sum_of(columns: Mapping[str, str]) -> Sql:
    cells = [t"{cell}, chr(65535)" for name, kind in columns.items() for cell in _cells(name, kind)]
    # As md5_number_lower, which takes three times as long since it goes through a string of bits.
    return t"count(*) || ':' || coalesce(sum(CAST(md5_number(concat({cells})) >> 64 AS UBIGINT)), 0)"


def _cells(name: str, kind: str) -> list[Sql]:
    if kind.startswith("STRUCT"):
        return [t"{name:name}.{part:name}" for part in EXTENSIONS]
    if kind == "TIMESTAMPTZ":
        return [t"epoch_us({name:name})"]
    if kind == "VARCHAR":
        return [t"coalesce({name:name}, chr(65534))"]
    if kind.startswith("DECIMAL") or kind == "BIGINT":  # the column may have been widened since
        narrowed = t"TRY_CAST({name:name} AS {trusted(kind)})"
        return [
            t"CASE WHEN {narrowed} IS NOT DISTINCT FROM {name:name} THEN CAST({narrowed} AS VARCHAR) ELSE 'altered' END"
        ]
    return [t"{name:name}"]


def load_digest(previous: str | None, load: Mapping[str, Any]) -> str:
    fields = [load[name] for name in ("load_id", "source_system", "release_id", "last_event_id", "counts", "written")]
    return hashlib.sha256(
        json.dumps([previous, load["warehouse_time"].astimezone(UTC).isoformat(), *fields]).encode()
    ).hexdigest()
