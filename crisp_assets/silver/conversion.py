"""Turning the result of a user's expression into the type that is wanted of it, without silent loss."""

from dataclasses import dataclass

from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.feeds import Adaptor, Feed
from crisp_assets.programme.types import BOOLEAN, TIMESTAMP, DataType
from crisp_assets.silver import marks, values
from crisp_assets.silver.values.cells import WORKBOOK_EPOCH
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, inline_table, joined
from crisp_assets.warehouse.storage import data_type
from crisp_assets.warehouse.zones import lift

# The year 9999 in any zone.
_OPEN_END = t"TIMESTAMPTZ '9998-12-31 10:00:00+00'"
_NAIVE = ("DATE", "TIMESTAMP", "TIMESTAMP_S", "TIMESTAMP_MS", "TIMESTAMP_NS")


@dataclass(frozen=True)
class Converted:
    value: Sql
    problem: Sql = t"CAST(NULL AS VARCHAR)"  # why the row must be held, else null
    can_fail: bool = False


@dataclass(frozen=True)
class Converter:
    """Converts expressions over these columns. The SQL must run with the engine in `zone`."""

    engine: Engine
    columns: dict[str, DataType]
    feed: Feed
    zone: str

    def convert(self, expression: Expression, wanted: DataType, what: str) -> Converted:
        given = self._engine_type(expression)
        raw = t"{expression}" if expression.column else t"TRY({expression})"
        # Wrapped in a list, a null result is told apart from an error.
        cases = (
            [] if expression.column else [t"WHEN TRY([{expression}]) IS NULL THEN {f'the expression for {what} fails'}"]
        )
        if data_type(given) == wanted:
            value = raw
            if wanted.kind == "double" and not expression.column:  # a division by zero gives no error
                cases.append(t"WHEN NOT isfinite({raw}) THEN {f'{what} is not a number'}")
        elif wanted.kind == "timestamp" and given in _NAIVE:
            value = lift(t"CAST({raw} AS TIMESTAMP)", self.zone)
        elif wanted.kind == "text" or (wanted.kind == "date" and given.startswith("TIMESTAMP")):
            value = t"CAST({raw} AS {wanted})"
        else:
            text = t"nullif(CAST({raw} AS VARCHAR), '')"
            cell = values.Cell(text, is_number=t"{given != 'VARCHAR'}", workbook_epoch=WORKBOOK_EPOCH)
            if expression.column and given == "VARCHAR":
                if wanted.kind in ("decimal", "double"):  # an amount counts once
                    text = t"CASE WHEN NOT {marks.has(marks.MERGED, expression.column)} THEN {text} END"
                cell = values.Cell.from_column(expression.column, text=text)
            value = values.read(cell, wanted, self.feed, self.zone)
            why = values.why_unreadable(cell, wanted, self.feed)
            cases.append(t"WHEN {text} IS NOT NULL AND {value} IS NULL THEN {f'{what} '} || {why}")
        return Converted(value, first_of(cases), True) if cases else Converted(value)

    def condition(self, expression: Expression | None, what: str, default: bool) -> Converted:
        return self.convert(expression, BOOLEAN, what) if expression else Converted(t"{default}")

    def period(self, adaptor: Adaptor) -> tuple[Converted, Converted]:
        """An adaptor's valid_from and valid_to. Null is unbounded."""
        start = end = Converted(t"CAST(NULL AS TIMESTAMPTZ)")
        if adaptor.valid_from:
            start = self.convert(adaptor.valid_from, TIMESTAMP, "valid_from")
        if last := adaptor.valid_to or adaptor.valid_through:
            given = self.convert(last, TIMESTAMP, "valid_to" if adaptor.valid_to else "valid_through")
            value = given.value
            if adaptor.valid_through:
                day = t"{last}" if last.column and self._engine_type(last) == "DATE" else t"CAST({value} AS DATE)"
                value = lift(t"CAST({day} + 1 AS TIMESTAMP)", self.zone)
            end = Converted(t"CASE WHEN {given.value} < {_OPEN_END} THEN {value} END", given.problem, given.can_fail)
        return start, end

    def _engine_type(self, expression: Expression) -> str:
        if expression.column:
            kind = self.columns[expression.column]
            return "TIMESTAMP WITH TIME ZONE" if kind == TIMESTAMP else kind.sql
        empty = inline_table({"_row_id": "BIGINT"} | {name: kind.sql for name, kind in self.columns.items()}, [])
        return self.engine.type_of(t"SELECT {expression} FROM {empty}")


def first_of(cases: list[Sql]) -> Sql:
    return t"CASE {joined(' ', cases)} END"
