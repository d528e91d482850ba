"""What the report shows, read from the warehouse at its as-of."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from itertools import groupby
from typing import Any

from crisp_assets.audit.diff import Diff
from crisp_assets.audit.status import overview
from crisp_assets.errors import UsageError, users_query
from crisp_assets.programme.programme import Mart
from crisp_assets.publish.charts import Chart, charts_of
from crisp_assets.publish.marts import entities_behind
from crisp_assets.publish.measures import grain_of, infer_grain, known_total
from crisp_assets.publish.query import as_it_was, named_query, warehouse_time
from crisp_assets.publish.reconciliation import reconciliation
from crisp_assets.publish.sources import left_out_of
from crisp_assets.span.views import LAST_STATED, AsOf
from crisp_assets.warehouse import ledger
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.engine import Engine
from crisp_assets.warehouse.sql import Sql, all_of, inline_table

TABLE_ROWS, CHART_ROWS, PANELS = 200, 20_000, 8
_FATES = ("loaded", "unchanged", "duplicate", "filtered", "held")


@dataclass(frozen=True)
class Table:
    columns: list[str]
    rows: list[tuple[Any, ...]]
    cut: bool = False


@dataclass(frozen=True)
class Figure:
    """A chart of a table whose last column is the value, or with no `kind` the table alone."""

    title: str
    caption: str
    table: Table
    kind: str | None = None
    ratio: bool = False


@dataclass
class Report:
    name: str
    zone: str
    problems: list[str]
    left_out: list[str]
    reconciliation: Table
    release_id: int = 0
    instants: dict[str, datetime | None] = field(default_factory=dict)
    since: str | None = None
    figures: list[Figure] = field(default_factory=list)
    quality: list[Figure] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def read_report(latest: Warehouse, as_of: AsOf, since: str | None) -> Report:
    """By default the waterfalls run from the last mark before the as-of."""
    engine = latest.engine
    lines = reconciliation(latest, latest.programme.sources)
    present = overview(latest)[1], left_out_of(engine, t"({lines})"), _table(engine, lines, CHART_ROWS)
    warehouse = as_it_was(latest, as_of)
    programme = warehouse.programme
    report = Report(warehouse.home.root.name, programme.model.timezone, *present, warehouse.release_id)
    report.instants = engine.records(t"FROM span.as_of")[0]
    end = as_of.warehouse_at or ledger.present_time(engine)
    earlier = t"SELECT arg_max(name, warehouse_time) FROM crisp_ledger.mark WHERE warehouse_time < {end}"
    report.since = since or engine.value(earlier)
    start = warehouse_time(warehouse, report.since) if report.since else None
    if start and start > end:
        raise UsageError(f"--since {since} is after the warehouse time of the report.")
    report.quality = _quality(warehouse, end)

    charts = [(mart, chart) for mart in programme.marts.values() for chart in charts_of(engine, mart)]
    plain = [] if charts else _without_personal_data(warehouse, report.notes)
    for mart in plain:
        with users_query(f"marts/{mart.name}.sql"):
            rows = _table(engine, named_query(warehouse, mart.name, None), TABLE_ROWS)
        report.figures.append(Figure(spoken(mart.name), mart.description, rows))
    waterfalls = []
    for mart, chart in charts:
        grain = infer_grain(warehouse, mart.name)
        panel_keys = chart.get_panel_keys(grain)
        summable = grain.get_summable([*panel_keys, *chart.by])
        if nonadditive := [name for name in (chart.measure, chart.divisor) if name and name not in summable]:
            report.notes.append(
                f"A chart of {mart.name} is omitted: it would sum {nonadditive[0]}, which is not additive. "
                "If it can be summed, list it in the mart's `-- measures:` line and not in `-- nonadditive:`."
            )
        elif chart.kind == "waterfall":
            waterfalls.append((mart, chart, panel_keys))
        else:
            with users_query(f"marts/{mart.name}.sql"):
                query = _added_up(mart, chart, panel_keys)
                report.figures += _panels(engine, mart, chart, len(panel_keys), query, report.notes)

    # These come last, since a diff puts a Span of its own in place.
    moving = [mart for mart in plain if grain_of(engine, mart).measures]
    if start is None:
        report.notes += ["There is no waterfall, as no mark comes before this report."] * bool(waterfalls or moving)
        return report
    caption = f"Why it moved since {report.since}."
    for mart in moving:
        moves = _table(engine, Diff(warehouse, mart.name, as_of, start, end).waterfall(None, False), TABLE_ROWS)
        report.figures.append(Figure(f"{spoken(mart.name)} since {report.since}", caption, moves))
    for mart, chart, panel_keys in waterfalls:
        steps = Diff(warehouse, mart.name, as_of, start, end).by(panel_keys)
        query = t"SELECT {[*panel_keys, 'cause', chart.measure]:name} FROM ({steps})"
        report.figures += _panels(engine, mart, chart, len(panel_keys), query, report.notes, caption)
    return report


def spoken(name: str) -> str:
    return name.replace("_", " ").capitalize()


def _table(engine: Engine, query: Sql, limit: int) -> Table:
    engine.run(t"SET preserve_insertion_order = true")
    rows = engine.rows(t"FROM ({query}) LIMIT {limit + 1}")
    return Table([column[0] for column in engine.connection.description], rows[:limit], len(rows) > limit)


def _without_personal_data(warehouse: Warehouse, notes: list[str]) -> list[Mart]:
    """A page gets passed around, so such a mart is on it only if it asks for a chart."""
    programme, marts = warehouse.programme, []
    for mart in programme.marts.values():
        entities = (programme.entities[name] for name in entities_behind(programme, mart))
        if any(column.personal for entity in entities for column in entity.columns.values()):
            notes.append(f"{mart.name} reads personal data, and is left out. A `-- chart:` line would bring it in.")
        else:
            marts.append(mart)
    return marts


def _added_up(mart: Mart, chart: Chart, panel_keys: list[str]) -> Sql:
    keys, value, name = [*panel_keys, *chart.by], known_total(chart.measure), chart.measure
    if chart.divisor:
        # Under a null key the two sums may cover different facts, such as claims and premium with unknown policies.
        divisor, keys_known = known_total(chart.divisor), all_of(t"{key:name} IS NOT NULL" for key in chart.by)
        value = t"CASE WHEN {keys_known} AND {divisor} > 0 THEN {value} / {divisor} END"
        name = f"{chart.measure} / {chart.divisor}"
    return t"""
        SELECT {keys:name}, {value} AS {name:name} FROM publish.{mart.name:name}
        GROUP BY {keys:name} ORDER BY {keys:name}
    """


def _panels(
    engine: Engine, mart: Mart, chart: Chart, depth: int, query: Sql, notes: list[str], caption: str = ""
) -> list[Figure]:
    """Return a figure for each value of the first `depth` columns of `query`."""
    table, title = _table(engine, query, CHART_ROWS), spoken(mart.name)
    caption = caption or re.split(r"(?<=\.)\s", mart.description)[0]
    if table.cut or not table.rows:
        return [Figure(title, caption, Table(table.columns, table.rows[:TABLE_ROWS], table.cut))]
    figures = [
        Figure(
            ", ".join([title, *("none" if value is None else str(value) for value in panel)]),
            caption,
            Table(table.columns[depth:], [row[depth:] for row in rows]),
            chart.kind,
            ratio=bool(chart.divisor),
        )
        for panel, rows in groupby(table.rows, lambda row: row[:depth])
    ]
    if len(figures) > PANELS:
        notes.append(f"{mart.name} has {len(figures):,} panels of {chart.measure}, and the first {PANELS} are shown.")
    return figures[:PANELS]


def _quality(warehouse: Warehouse, end: datetime) -> list[Figure]:
    engine, sources = warehouse.engine, ([source] for source in warehouse.programme.sources)
    counts = [t"coalesce(sum(CAST(counts ->> {name} AS BIGINT)), 0) AS {name:name}" for name in ("read", *_FATES)]
    by_source = t"""
        SELECT source_system, {LAST_STATED} AS latest_change, count(load_id) AS loads, {counts}
        FROM {inline_table({"source_system": "VARCHAR"}, sources)}
        LEFT JOIN (FROM crisp_ledger.load WHERE warehouse_time <= {end}) USING (source_system)
        GROUP BY source_system ORDER BY source_system
    """
    by_fate = t"""
        SELECT source_system, fate, rows FROM ({by_source}) UNPIVOT (rows FOR fate IN ({_FATES:name}))
        WHERE rows > 0 ORDER BY ALL
    """
    caption = "What became of each row when it was first read, up to the report's warehouse time."
    fates, loads = _table(engine, by_fate, CHART_ROWS), t"SELECT * EXCLUDE ({_FATES:name}) FROM ({by_source})"
    return [
        Figure("Rows by source", caption, fates, "bars" if fates.rows else None),
        Figure("Loads by source", "Up to the report's warehouse time.", _table(engine, loads, CHART_ROWS)),
    ]
