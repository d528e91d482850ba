"""`sp_core_conform_rule`: the rule CSVs of every release, as tables."""

import json
from collections.abc import Sequence
from datetime import datetime

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.rules import Check, Decision, Pass, Row, Split, VocabularyRow
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, inline_table

_TYPES = {
    "line": "INTEGER",
    "apply_sequence": "INTEGER",
    "enabled": "BOOLEAN",
    "applies_from": "TIMESTAMPTZ",
    "applies_until": "TIMESTAMPTZ",
}


def rule_table(name: str) -> Sql:
    return t"sp_core_conform_rule.{f'conform_rule_{name}':name}"


def store_rules(warehouse: Warehouse) -> None:
    programme = warehouse.programme
    tables: dict[str, tuple[type[Row], Sequence[Row]]] = {
        "apply_order": (Pass, programme.passes),
        "source_value_map": (VocabularyRow, programme.vocabulary),
        "grain_expansion": (Split, list(programme.splits.values())),
        "integrity_check": (Check, programme.checks),
    }
    for family in ("FINANCIAL_SIGN", "LIFECYCLE", "MEASURE_ELIGIBILITY"):
        tables[f"{family.lower()}_rule"] = (Decision, [row for row in programme.decisions if row.family == family])
    for name, (kind, rows) in tables.items():
        columns = {field: _TYPES.get(field, "VARCHAR") for field in kind.model_fields}
        listed = inline_table(columns, ([_cell(getattr(row, field)) for field in columns] for row in rows))
        query = t"SELECT {warehouse.release_id} AS release_id, * FROM {listed}"
        warehouse.engine.run(t"""
            CREATE TABLE IF NOT EXISTS {rule_table(name)} AS {query} LIMIT 0;
            INSERT INTO {rule_table(name)} BY NAME {query}
        """)


def _cell(value: object) -> object:
    match value:
        case None | str() | int() | datetime():
            return value
        case Expression():
            return value.text
        case dict() | list():
            return json.dumps(value)
        case frozenset():
            return json.dumps(sorted(value))
    return str(value)
