"""Proposing a table's key and its kind of extract."""

import re
from dataclasses import dataclass
from itertools import combinations
from math import prod

from crisp_assets.onboarding.samples import SampleTable
from crisp_assets.onboarding.types import Types
from crisp_assets.onboarding.words import is_identifier, words
from crisp_assets.programme.types import TEXT
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql

_FEW_ROWS, _MOST_PARTS, _MOST_CANDIDATES = 20, 4, 8
_PARTS = {"year", "month", "period", "seq", "sequence", "line", "version", "section", "lob"}
_CHANGED_AT = re.compile(r"(last_)?(updated?|modified|changed)(_(at|on|date|time|timestamp|ts))?")
_OPERATION = ("op", "operation", "action", "change_type")


@dataclass(frozen=True)
class Keying:
    extract: str
    key: list[str]
    system_time: str | None = None
    deleted: str | None = None


def propose_keying(engine: Engine, table: SampleTable, types: Types) -> Keying:
    changed_at = next((c for c in types if _CHANGED_AT.fullmatch(c) and types[c].kind in ("date", "timestamp")), None)
    key = _key(engine, table, types, changed_at)
    versioned = changed_at in key
    key = [column for column in key if column != changed_at]
    deleted = _deleted(engine, table) if key else None
    if not key:
        table.doubts["key"].append("No columns tell the rows apart, so there is no key and equal rows each count")
    elif engine.count(table.rows) < _FEW_ROWS:
        table.doubts["key"].append("The samples are too small to prove this key")

    changes = "upsert" if key else "append"
    if key and (versioned or deleted):
        return Keying(changes, key, changed_at, deleted)
    if len(table.extracts) == 1:
        table.doubts["extract"].append(
            "One extract cannot show its kind. A snapshot lists everything, so a row that it lacks is retired. "
            f"If each file has only {'new and changed' if key else 'new'} rows, write {changes}"
        )
        return Keying("snapshot", key)
    repeated = _repeated_share(engine, table, key or table.columns)
    table.doubts["extract"].append(
        f"Judged from {repeated:.0%} of the {'keys' if key else 'rows'} of one extract being in the next. "
        f"A snapshot retires the rows that it lacks, and an {changes} does not"
    )
    return Keying("snapshot", key) if repeated >= 0.5 else Keying(changes, key, changed_at if key else None)


def _key(engine: Engine, table: SampleTable, types: Types, changed_at: str | None) -> list[str]:
    """The fewest columns that are filled and unique in each extract. Only those named like a key are tried."""
    lead = [c for c in types if c == table.columns[0] or is_identifier(c)]
    lead = [c for c in lead if types[c].kind in ("text", "integer", "date")]
    parts = [c for c in types if c not in lead and words(c)[-1] in _PARTS and types[c].kind != "decimal"]
    dates = [c for c in types if c not in lead + parts and types[c].kind in ("date", "timestamp")]
    candidates = [*lead[:5], *parts, *sorted(dates, key=lambda c: c != changed_at)][:_MOST_CANDIDATES]
    counts = [t"CASE WHEN count({c:name}) = count(*) THEN count(DISTINCT {c:name}) ELSE 0 END" for c in candidates]
    rows, *distinct = engine.rows(t"SELECT {[t'count(*)', *counts]} FROM {table.rows}")[0]
    variety = dict(zip(candidates, distinct, strict=True))
    first_rows = t"(FROM {table.rows} LIMIT 5000)"
    for size in range(1, _MOST_PARTS + 1):
        for key in combinations(candidates, size):
            possible = key[0] in lead and prod(variety[column] for column in key) * len(table.extracts) >= rows
            if possible and all(_unique(engine, part, key, types) for part in (first_rows, table.rows)):
                return list(key)
    return []


def _unique(engine: Engine, rows: Sql, key: tuple[str, ...], types: Types) -> bool:
    parts = [t"trim({column:name})" if types[column] == TEXT else t"{column:name}" for column in key]
    return not engine.rows(t"SELECT 1 FROM {rows} GROUP BY _extract, {parts} HAVING count(*) > 1 LIMIT 1")


def _deleted(engine: Engine, table: SampleTable) -> str | None:
    for column in (column for column in table.columns if column in _OPERATION):
        codes = engine.column(t"SELECT DISTINCT upper({column:name}) FROM {table.rows} WHERE {column:name} NOTNULL")
        for spelling in (("I", "U", "D"), ("INSERT", "UPDATE", "DELETE")):
            if codes and set(codes) <= set(spelling):
                return f"upper({column}) = '{spelling[-1]}'"
    return None


def _repeated_share(engine: Engine, table: SampleTable, columns: list[str]) -> float:
    share: float | None = engine.value(t"""
        WITH given AS (SELECT DISTINCT _extract, hash({columns:name}) AS key FROM {table.rows})
        SELECT count(later.key) / nullif(count(*), 0) FROM given
        LEFT JOIN given AS later ON later.key = given.key AND later._extract = given._extract + 1
        WHERE given._extract < {len(table.extracts) - 1}
    """)
    return share or 0
