"""A mart's keys and additive measures, which its top comment declares as `-- keys: a, b` and `-- measures: x, y`.

`-- per: a` names keys, such as a currency, over which the measures must never be added. `-- nonadditive: x` names
measures, such as an average, that are never added over any key.
"""

import re
from collections.abc import Collection
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cache
from typing import TYPE_CHECKING, Final, Literal

from crisp_assets.errors import UsageError, users_query
from crisp_assets.programme.model import Entity
from crisp_assets.programme.problems import advice
from crisp_assets.programme.programme import AXES, Mart, Programme
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine, is_number
from crisp_assets.warehouse.sql import Sql

if TYPE_CHECKING:
    from crisp_assets.programme.sql_text.additivity import TableColumns

REPORTING_SUFFIX = "_reporting"  # of a column in the reporting currency, which is null without an exchange rate
CHART_FORM = re.compile(r"(\w+)\s+of\s+(\w+)(?:\s*/\s*(\w+))?(?:\s+by\s+(.+?))?(?:\s+over\s+(.+))?", re.IGNORECASE)
NONADDITIVE: Final = "nonadditive"  # in `Totals`, the value of a measure that has no total
type Totals = dict[tuple[str, str], Decimal | float | int | Literal["nonadditive"] | None]  # by mart and measure


@dataclass(frozen=True)
class Grain:
    keys: list[str]
    measures: list[str]
    per: list[str]
    strict: bool  # the measures are declared, so a null in one is an unknown amount and not a nothing
    nonadditive: list[str]  # a subset of `measures`

    def total(self, measure: str) -> Sql:
        null_is_unknown = self.strict or measure.endswith(REPORTING_SUFFIX)
        return known_total(measure) if null_is_unknown else t"coalesce(sum({measure:name}), 0)"

    def get_omitted(self, group_keys: Collection[str]) -> list[str]:
        """Return the measures that `get_summable` omits."""
        return [measure for measure in self.measures if measure not in self.get_summable(group_keys)]

    def get_summable(self, group_keys: Collection[str]) -> list[str]:
        """Return the measures whose sum is meaningful when the mart's rows are grouped by `group_keys`."""
        merges_rows = not set(self.keys) <= set(group_keys)
        return [measure for measure in self.measures if not (merges_rows and measure in self.nonadditive)]


def known_total(measure: str) -> Sql:
    """An aggregate. A sum that passed over an unknown amount would be too small."""
    return t"CASE WHEN count({measure:name}) = count(*) THEN coalesce(sum({measure:name}), 0) END"


def grain_of(engine: Engine, mart: Mart) -> Grain:
    """Undeclared, the measures are the numbers that the mart aggregates or charts, and the keys are the rest.

    `per` and `nonadditive` are only those declared. Use `infer_grain` before summing a measure.
    """
    from crisp_assets.programme.sql_text.additivity import find_aggregated

    types = engine.types(t"FROM publish.{mart.name:name}")
    keys, measures, nonadditive = (_declared(mart, word, list(types)) for word in ("keys", "measures", "nonadditive"))
    strict, nonadditive = measures is not None, nonadditive or []
    if wrong := [n for n in (*(measures or ()), *nonadditive) if not is_number(types[n]) or n in (keys or ())]:
        raise UsageError(f"the measure {wrong[0]} must be a number, and not also a key")
    if measures is None:
        measures = [name for name, kind in types.items() if is_number(kind) and name not in (keys or ())]
        if keys is None:
            fractions = [name for name in measures if not types[name].endswith(("BIGINT", "INTEGER", "SMALLINT"))]
            aggregated = find_aggregated(mart.sql, list(types))
            charted = [name for name, _ in _list_charted(mart) if name in measures]
            measures = [*([name for name in measures if name in aggregated] or fractions), *charted]
    measures = list(dict.fromkeys([*measures, *nonadditive]))
    if keys is None:
        keys = [name for name, kind in types.items() if name not in measures and kind not in ("DOUBLE", "FLOAT")]
    return Grain(keys, measures, _declared(mart, "per", keys) or [], strict, nonadditive)


def infer_grain(warehouse: Warehouse, mart_name: str) -> Grain:
    """Return the mart's grain. Without a `measures` or `per` line, `nonadditive` or `per` is inferred from its SQL."""
    from crisp_assets.programme.sql_text.additivity import TableColumns, classify_columns

    engine, programme = warehouse.engine, warehouse.programme

    def list_columns(name: str) -> list[str]:
        return list(engine.types(t"FROM publish.{name:name}"))

    @cache
    def infer_mart(name: str) -> Grain:
        mart = programme.marts[name]
        grain, declares_per = grain_of(engine, mart), any(word == "per" for word, _ in mart.declared)
        if not grain.measures or not grain.keys or (grain.strict and declares_per):
            return grain
        tables = {"span.as_of": TableColumns(list(AXES))}
        for entity in mart.entities:
            columns = _classify_entity(programme, programme.entities[entity])
            tables |= {f"span.{entity}": columns, f"span.{entity}_timeline": columns}
        for upstream in mart.marts:
            source = infer_mart(upstream)
            additive, nonadditive = source.get_summable([]), source.get_omitted([])
            tables[f"publish.{upstream}"] = TableColumns(list_columns(upstream), additive, nonadditive, source.per)
        summed = [measure for measure, by in _list_charted(mart) if not set(grain.keys) <= {*by, *grain.per}]
        inferred = classify_columns(mart.sql, list_columns(name), tables, summed)
        if not declares_per:
            grain = replace(grain, per=[key for key in grain.keys if key in inferred.per])
        if not grain.strict:
            nonadditive = [m for m in grain.measures if m in grain.nonadditive or m in inferred.nonadditive]
            grain = replace(grain, nonadditive=nonadditive)
        return grain

    return infer_mart(mart_name)


def _classify_entity(programme: Programme, entity: Entity) -> TableColumns:
    """Classify the columns of `entity` in Span. Money is additive, and any other number may be."""
    from crisp_assets.programme.sql_text.additivity import TableColumns

    money = [name for name, column in entity.columns.items() if column.of or column.currency]
    money += [column.of for column in entity.columns.values() if column.of]
    currencies = [column.currency for column in entity.columns.values() if column.currency]
    names = [*entity.stored, "source_system", "valid_from", "valid_to", "system_from", "warehouse_from"]
    names += ["identity_id"] * (entity.name in programme.identity)
    per = [*currencies, *map(entity.native_name, currencies)]
    return TableColumns(names, additive=money, per=per, key=list(entity.key))


def _list_charted(mart: Mart) -> list[tuple[str, list[str]]]:
    """Return each measure and divisor in the `chart` lines of `mart`, with the keys after that line's `by`."""
    charts = filter(None, (CHART_FORM.fullmatch(line) for word, line in mart.declared if word == "chart"))
    return [
        (measure, [key.strip() for key in (chart[4] or "").split(",")])
        for chart in charts
        for measure in filter(None, chart.group(2, 3))
    ]


def compute_totals(warehouse: Warehouse, mart_name: str) -> Totals:
    """Return the mart's row count, and each measure's sum for each value of its `per` keys, or else NONADDITIVE."""
    engine = warehouse.engine
    engine.use_zone(warehouse.programme.model.timezone)
    grain = infer_grain(warehouse, mart_name)
    measures = grain.get_summable(grain.per)
    label = t"concat_ws(' ', {[t"''", *(t'{key:name}' for key in grain.per)]})"
    sums = t"SELECT {[label, *map(grain.total, measures)]} FROM publish.{mart_name:name} GROUP BY ALL ORDER BY 1"
    with users_query(f"marts/{mart_name}.sql"):  # the hash evaluates every column, as publishing will
        row_count = engine.value(t"SELECT count(*), max(hash(*COLUMNS(*))) FROM publish.{mart_name:name}")
        totals: Totals = {(mart_name, "rows"): row_count}
        for per, *values in engine.rows(sums) if measures else ():
            totals |= {(mart_name, measure + per): value for measure, value in zip(measures, values, strict=True)}
    return totals | {(mart_name, measure): NONADDITIVE for measure in grain.get_omitted(grain.per)}


def _declared(mart: Mart, word: str, columns: list[str]) -> list[str] | None:
    lines = [said for declared, said in mart.declared if declared == word]
    return names_in(",".join(lines), word, columns, "keys" if word == "per" else "columns") if lines else None


def names_in(text: str, what: str, columns: Collection[str], among: str) -> list[str]:
    names = list(dict.fromkeys(name.strip() for name in text.split(",") if name.strip()))
    for name in names:
        if name not in columns:
            raise UsageError(f"'{name}' in its {what} is not one of its {among}{advice(name, columns)}")
    return names
