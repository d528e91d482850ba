"""Where each value of a fact came from: the file and line, the adaptor, the rule row, the release and the load."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

from crisp_assets.audit.history import entity_named, has_key
from crisp_assets.conform.restamp import stamped_now
from crisp_assets.errors import UsageError
from crisp_assets.programme.expressions import Expression
from crisp_assets.programme.model import Entity
from crisp_assets.silver import archive
from crisp_assets.silver.adaptors import BoundAdaptor
from crisp_assets.silver.readability import stated_at
from crisp_assets.silver.splits import children
from crisp_assets.silver.table import SilverTable
from crisp_assets.span.belief import believed
from crisp_assets.span.views import AsOf, valid_then
from crisp_assets.warehouse.database import Warehouse
from crisp_assets.warehouse.releases import released_programme
from crisp_assets.warehouse.sql import Sql, inline_table, of, portable, same
from crisp_assets.warehouse.storage import AFTER_TIME, conform_table

COLUMNS = {
    **dict.fromkeys(("source_system", "key", "valid_from", "valid_to", "system_from", "warehouse_from"), "VARCHAR"),
    **dict.fromkeys(("column", "value", "native", "expression", "source_text", "rule", "rule_id"), "VARCHAR"),
    "rule_file": "VARCHAR",
    "rule_line": "INTEGER",
    "file": "VARCHAR",
    "line": "BIGINT",
    **dict.fromkeys(("extract", "stated_at", "split"), "VARCHAR"),
    **dict.fromkeys(("release_id", "load_id", "assertion_id"), "BIGINT"),
}
_TIMES = ("valid_from", "valid_to", "system_from", "warehouse_from")
MOST_ROWS = 1_000


def explain(
    warehouse: Warehouse, name: str, key: Sequence[str], source: str | None, as_of: AsOf
) -> list[dict[str, Any]]:
    """A record for each value of each row that stands at the as-of."""
    entity = entity_named(warehouse, name)
    system, known = (t"{time}" if time else AFTER_TIME for time in (as_of.system_at, as_of.warehouse_at))
    kinds = {column: kind.sql for column, kind in entity.stored.items()} | dict.fromkeys(_TIMES, "TIMESTAMPTZ")
    texts = [t"CAST({portable(column, kind)} AS VARCHAR) AS {column:name}" for column, kind in kinds.items()]
    rows = warehouse.engine.records(t"""
        SELECT {texts}, source_system, assertion_id, extensions, source_row_id, source_extract_id, release_id, load_id
        FROM {believed(entity, system, known)} AS fact
        WHERE {has_key(warehouse, entity, key, source)} AND {valid_then(t"{as_of.valid_at}")}
        ORDER BY source_system, {of("fact", entity.key_columns)}, fact.valid_from NULLS FIRST LIMIT {MOST_ROWS + 1}
    """)
    if len(rows) > MOST_ROWS:
        raise UsageError(f"More than {MOST_ROWS:,} rows have that key. Give all of it, or --valid-at.")
    return [record for row in rows for record in _Origin(warehouse, entity, row).records()]


def as_rows(records: list[dict[str, Any]]) -> Sql:
    return t"FROM {inline_table(COLUMNS, ([record.get(name) for name in COLUMNS] for record in records))}"


class _Origin:
    """One assertion, under the release that made it."""

    def __init__(self, asked: Warehouse, entity: Entity, row: dict[str, Any]) -> None:
        self.asked, self.row, self.engine = entity, row, asked.engine
        programme = released_programme(asked.home, row["release_id"])
        self.warehouse = replace(asked, release_id=row["release_id"], programme=programme)
        self.entity = programme.entities[entity.name]
        self.table, self.adaptor = programme.adaptors(row["source_system"], entity.name)[row["extensions"]["adaptor"]]
        self.silver = SilverTable(self.warehouse, self.table)
        self.files = self.silver.files
        self.file = self.files[row["source_row_id"] >> archive.LINE_BITS]
        cells = archive.text_rows(asked.home, self.table, [self.file])
        self.cells = self.engine.records(t"FROM {cells} WHERE _row_id = {row['source_row_id']}")[0]

    def records(self) -> Iterator[dict[str, Any]]:
        row, adaptor, own = self.row, self.adaptor, self._own_times()
        shared = {name: row[name] for name in ("source_system", *_TIMES, "release_id", "load_id", "assertion_id")}
        # A snapshot that repeats a row is archived without it, so the line is that of the file where it first came.
        shared |= {
            "key": ", ".join(row[column] or "" for column in self.asked.key_columns),
            "file": f"{self.file.feed}/{self.file.name}",
            "line": row["source_row_id"] % (1 << archive.LINE_BITS),
            "extract": f"E{row['source_extract_id']} {self.files[row['source_extract_id']].name}",
            "stated_at": own["stated_at"],
            "split": self._split(),
        }
        fired = self._fired()
        for name, column in self.asked.columns.items():
            native = row[self.asked.native_name(name)] if column.mapped else row.get(column.of or "")
            record = {"column": name, "value": row[name], "native": native} | self._given(adaptor.columns.get(name))
            yield shared | record | (self._rule(name, fired) if name in self.entity.stamps else {})
        for name, given in (
            ("valid_from", adaptor.valid_from),
            ("valid_to", adaptor.valid_to or adaptor.valid_through),
        ):
            cut = {"rule": self._cut(name)} if own[name] != row[name] else {}
            if given or cut:
                yield shared | {"column": name, "value": row[name]} | self._given(given) | cut

    def _own_times(self) -> dict[str, Any]:
        """The times that the row itself gives. Patches and rival rows can leave its assertion with others."""
        silver, row, extract = self.silver, self.row, self.files[self.row["source_extract_id"]]
        bound = BoundAdaptor(silver, self.adaptor, row["extensions"]["adaptor"])
        rows = t"""(
            SELECT * REPLACE ({extract.time(silver.zone)} AS _extract_time)
            FROM {silver.rows([self.file])} WHERE _row_id = {row["source_row_id"]}
        )"""
        if bound.split:
            rows = t"{children(bound.split, self.table, rows)} WHERE split_index = {row['extensions']['split_index']}"
        start, end = bound.converter.period(self.adaptor)
        stated = stated_at(silver, t"{self.table.extract == 'snapshot' and not extract.changes}")
        texts = [t"{portable(name, 'TIMESTAMPTZ')} AS {name:name}" for name in ("valid_from", "valid_to", "stated_at")]
        return self.engine.records(t"""
            SELECT {texts}
            FROM (SELECT {start.value} AS valid_from, {end.value} AS valid_to, {stated} AS stated_at FROM {rows})
        """)[0]

    def _cut(self, edge: str) -> str:
        """Names the row that stood on the other side of this edge. A patch that deletes leaves none."""
        row, other_edge = self.row, "valid_to" if edge == "valid_from" else "valid_from"
        then = believed(self.entity, *(t"CAST({row[time]} AS TIMESTAMPTZ)" for time in _TIMES[2:]))
        beside = self.engine.value(t"""
            SELECT ' at ' || file.feed || '/' || file.name || ':' || {archive.line_of(t"other.source_row_id")}
            FROM {conform_table(self.entity.name)} AS own
            JOIN {then} AS other ON {same("own", "other", ["source_system", *self.entity.key_columns])}
            JOIN crisp_ledger.file ON file.file_id = {archive.file_of(t"other.source_row_id")}
            WHERE own.assertion_id = {row["assertion_id"]} AND other.{other_edge:name} = own.{edge:name}
        """)
        return f"moved by {'a patch' if self.table.extract == 'patch' else 'a rival row'}{beside or ''}"

    def _given(self, expression: Expression | None) -> dict[str, Any]:
        if expression is None:
            return {}
        read = {name: self.cells[name] for name in sorted(expression.columns) if name in self.cells}
        text = read.get(expression.column) if expression.column else self._listed(read)
        return {"expression": expression.text, "source_text": text}

    @staticmethod
    def _listed(cells: dict[str, Any]) -> str | None:
        return ", ".join(f"{name}={text or ''}" for name, text in cells.items()) or None

    def _split(self) -> str | None:
        if not self.adaptor.split:
            return None
        split = self.warehouse.programme.splits[self.adaptor.split]
        names = filter(
            None, (split.from_column, split.through_column, split.to_column, split.list_column, *split.apportion)
        )
        original = self._listed({name: self.cells[name] for name in names})
        return f"{split.rule_id} ({split.place}), part {self.row['extensions']['split_index']} of {original}"

    def _fired(self) -> dict[str, Any]:
        """The passes keep no trace on the row, so they are run on it again."""
        stored = t"""(
            SELECT *, extensions.source_feed_code AS _feed FROM {conform_table(self.entity.name)}
            WHERE assertion_id = {self.row["assertion_id"]}
        )"""
        return self.engine.records(t"FROM {stamped_now(self.warehouse, self.entity, stored).table}")[0]

    def _rule(self, name: str, fired: dict[str, Any]) -> dict[str, Any]:
        programme, column, line = self.warehouse.programme, self.entity.columns[name], fired[f"_line_{name}"]
        if line is None and column.mapped:
            return {"rule": "unknown: no map row"} if fired[f"{name}_native"] is not None else {}
        if line is None:
            return {"rule": "unknown: no rule matches, or one that might depends on an unknown value"}
        if column.mapped:
            mapping = next(row for row in programme.vocabulary if row.line == line)
            scope = mapping.scope_feed or mapping.scope_source_system
            said = f"{mapping.native_value} → {mapping.core_code}{f' for {scope}' if scope else ''}"
            return {"rule": said, "rule_file": mapping.file, "rule_line": line}
        decision = next(row for row in programme.decisions if (row.family, row.line) == (column.rule, line))
        said = f"{self._listed(decision.conditions) or 'otherwise'} → {decision.outcome}"
        return {"rule": said, "rule_id": decision.rule_id, "rule_file": decision.file, "rule_line": line}
