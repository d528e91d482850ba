"""The passes. Rows that agree on all that the rules read get the same stamps, so each pass works on a small table of
those distinct combinations, and the rows themselves are written only once.

Beside each stamp that table has `_line_<column>`, the line of the rule CSV that fired.
"""

from crisp_assets.programme.model import Entity
from crisp_assets.programme.rules import Decision, Pass
from crisp_assets.programme.types import TEXT, DataType
from crisp_assets.rules.tables import rule_table
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.sql import Sql, all_of, inline_table, joined, same
from crisp_assets.warehouse.storage import BEFORE_TIME

_SIGN = DataType("decimal", 1, 0)
_IN_WINDOW = t"coalesce(rule.applies_from <= _era, true) AND coalesce(_era < rule.applies_until, true)"


def folded(text: Sql) -> Sql:
    """Natives match ignoring case and outer spaces."""
    return t"lower(trim({text}, {' \t\r\n\N{NO-BREAK SPACE}'}))"


class Stamps:
    """The combinations of one entity's rows. The rows need the natives, `system_from` and `_feed`."""

    def __init__(self, warehouse: Warehouse, entity: Entity, table: Sql) -> None:
        self.warehouse, self.engine, self.entity, self.table = warehouse, warehouse.engine, entity, table
        programme = warehouse.programme
        self.decisions = [row for row in programme.decisions if row.entity == entity.name]
        self.mapped = {name: column.vocabulary for name, column in entity.columns.items() if column.mapped}
        matched = {column for row in self.decisions for column in row.conditions}
        matched |= {column.of for name, column in entity.columns.items() if name in matched and column.of}
        matched |= {entity.native_name(name) for name in self.mapped}
        self.inputs = ["_feed", *(name for name in entity.natives if name in matched)]
        dated = [*self.decisions, *(row for row in programme.vocabulary if row.vocabulary in self.mapped.values())]
        turns = sorted({end for row in dated for end in (row.applies_from, row.applies_until) if end}, reverse=True)
        eras = joined(" ", (t"WHEN system_from >= {turn} THEN {turn}" for turn in turns))
        self.era = t"CASE {eras} ELSE {BEFORE_TIME} END" if turns else BEFORE_TIME

    def combinations(self, rows: Sql) -> Sql:
        """The query that `table` is made from: nothing is stamped yet."""
        blanks = [t"CAST(NULL AS VARCHAR) AS source_system"]
        for name, kind in self.entity.stamps.items():
            held_as = _SIGN if self.entity.columns[name].of else kind
            blanks += [t"CAST(NULL AS {held_as}) AS {name:name}", t"CAST(NULL AS INTEGER) AS {f'_line_{name}':name}"]
        return t"""
            SELECT row_number() OVER () AS _combination, *, {blanks}
            FROM (SELECT DISTINCT {self.inputs:name}, {self.era} AS _era FROM {rows})
        """

    def stamped(self, rows: Sql) -> Sql:
        """The rows with `source_system` and their stamps."""
        stamps = [t"{self._value(name, 'rows')} AS {name:name}" for name in self.entity.stamps]
        return t"""(
            SELECT rows.*, {[t"stamps.source_system", *stamps]}
            FROM {rows} AS rows LEFT JOIN {self.table} AS stamps
            ON {same("rows", "stamps", self.inputs)} AND stamps._era = {self.era}
        )"""

    def apply(self, rule_pass: Pass) -> None:
        if rule_pass.spec_kind == "FEED_TO_CANON":
            sources = inline_table(
                {"_of_feed": "VARCHAR", "_code": "VARCHAR"}, self.warehouse.programme.source_of.items()
            )
            self.engine.run(t"UPDATE {self.table} SET source_system = _code FROM {sources} WHERE _of_feed = _feed")
        for name in self.targets(rule_pass):
            found = self._map(name) if name in self.mapped else self._decide(name)
            self.engine.run(t"""
                UPDATE {self.table} AS stamps SET {name:name} = _outcome, {f"_line_{name}":name} = _line
                FROM ({found}) AS found WHERE found._combination = stamps._combination
            """)

    def targets(self, rule_pass: Pass) -> list[str]:
        if rule_pass.spec_kind == "SOURCE_VALUE_MAP":
            return list(self.mapped)
        return [name for name, column in self.entity.columns.items() if column.rule == rule_pass.spec_kind]

    def _value(self, name: str, natives: str) -> Sql:
        """A signed column's stamp is its sign, which the amount then takes."""
        column = self.entity.columns.get(name)
        if column is None or column.of is None:
            return t"stamps.{name:name}"
        amount = t"{natives:name}.{column.of:name}"
        return t"CASE stamps.{name:name} WHEN 1 THEN {amount} WHEN -1 THEN -{amount} END"

    def _map(self, name: str) -> Sql:
        return t"""
            SELECT _combination, rule.core_code AS _outcome, rule.line AS _line
            FROM {self.table} AS stamps
            JOIN (
                FROM {rule_table("source_value_map")}
                WHERE release_id = {self.warehouse.release_id} AND row_kind = 'MAP'
                  AND coalesce(spec_type, spec_entity) = {self.mapped[name]}
            ) AS rule ON {folded(t"rule.native_value")} = {folded(t"stamps.{f'{name}_native':name}")}
            WHERE coalesce(rule.scope_feed = _feed, true) AND {_IN_WINDOW}
              AND (rule.scope_source_system IS NULL OR rule.scope_source_system = stamps.source_system)
            QUALIFY row_number() OVER (
                PARTITION BY _combination ORDER BY rule.scope_feed IS NULL, rule.scope_source_system IS NULL, rule.line
            ) = 1
        """

    def _decide(self, target: str) -> Sql:
        """The surest match wins, unless a rule that might match, if an unknown were known, could say otherwise."""
        rows = [row for row in self.decisions if row.target == target]
        columns = sorted({column for row in rows for column in row.conditions})
        wanted = [t"rule.{f'_wants_{column}':name}" for column in columns]
        matches = [t"{w} IS NULL OR {self._equals(column, w)}" for column, w in zip(columns, wanted, strict=True)]
        possible = [t"{match} OR {self._unknown(column)}" for column, match in zip(columns, matches, strict=True)]
        return t"""
            WITH candidates AS (
                SELECT _combination, rule.outcome, rule.line, rule.matched, coalesce({all_of(matches)}, false) AS sure
                FROM {self.table} AS stamps
                JOIN {self._rules(rows, columns)} AS rule ON {all_of(possible)} AND {_IN_WINDOW}
            ),
            contenders AS (
                FROM candidates QUALIFY matched >= max(matched) FILTER (sure) OVER (PARTITION BY _combination)
            )
            SELECT _combination, min(outcome) AS _outcome, min(line) FILTER (sure) AS _line
            FROM contenders GROUP BY _combination HAVING count(DISTINCT outcome) = 1
        """

    def _rules(self, rows: list[Decision], columns: list[str]) -> Sql:
        fixed = {"outcome": "VARCHAR", "line": "INTEGER", "matched": "INTEGER"}
        fixed |= {"applies_from": "TIMESTAMPTZ", "applies_until": "TIMESTAMPTZ"}
        wants = {f"_wants_{column}": self.entity.stored.get(column, TEXT).sql for column in columns}
        return inline_table(
            fixed | wants,
            (
                [r.outcome, r.line, len(r.conditions), r.applies_from, r.applies_until, *map(r.conditions.get, columns)]
                for r in rows
            ),
        )

    def _equals(self, column: str, wanted: Sql) -> Sql:
        value = self._value(column, "stamps")
        is_native_text = column in self.entity.natives and self.entity.natives[column] == TEXT
        return t"{folded(value)} = {folded(wanted)}" if is_native_text else t"{value} = {wanted}"

    def _unknown(self, column: str) -> Sql:
        if column in self.mapped:
            return t"(stamps.{column:name} IS NULL AND stamps.{f'{column}_native':name} IS NOT NULL)"
        return t"stamps.{column:name} IS NULL" if column in self.entity.stamps else t"false"
